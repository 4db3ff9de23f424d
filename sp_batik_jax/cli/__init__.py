"""The command line. Each command is a module with `add_arguments(parser)` and `run(args)`.

Commands import the rest of the package inside `run`, so that `--help` loads neither JAX nor NumPy.
"""

import argparse
import atexit
import errno
import gc
import importlib
import logging
import os
import re
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from sp_batik_jax import devices, files
from sp_batik_jax.errors import UserError

COMMANDS = {
    "train": "train a model, or resume its run (the default command)",
    "generate": "draw tiles from a run or an exported model",
    "vary": "draw variations near one seed",
    "blend": "draw the steps between two seeds",
    "animate": "make a looping animation through seeds",
    "project": "find the model's nearest pattern to an image",
    "remake": "draw a file again from the recipe recorded in it",
    "repeat": "write cloth, a scarf, one exact repeat or films for a printer",
    "colour": "reduce a tile to flat colours, recolour it, write separations",
    "vector": "trace a tile to an SVG pattern, or a PDF in spot colours",
    "sheet": "show designs to a client, in repeat and in colourways",
    "studio": "choose patterns in the browser",
    "inspect": "measure the symmetry, seams and duplicates of a set of images",
    "prepare": "turn scans and photos into a training set",
    "evaluate": "score a run, or one folder against another",
    "reproduce": "run the paper's protocol and write its tables",
    "verify": "check the networks and the step against PyTorch",
    "benchmark": "time the step beside PyTorch",
    "import-torch": "make a run from a FastGAN checkpoint",
    "export": "write a run's generator as one file",
    "kept": "list what a run keeps on disk and why, or free some of it",
}
# These compute nothing with JAX, or do so in workers that set themselves up.
_WITHOUT_DEVICE = {"repeat", "colour", "vector", "sheet", "inspect", "prepare", "kept", "reproduce", "benchmark"}
# The renderer multiplies many small matrices. On a busy computer, threads that wait for each other slow it tenfold.
_SMALL_PRODUCTS = {"generate", "vary", "blend", "animate", "repeat", "colour", "vector", "sheet", "remake", "studio"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}; see `{self.prog} --help`.")


def _dispatch(arguments: list[str]) -> None:
    parser = _Parser(description="SP-BatikGAN: learn symmetric, repeating patterns from about a thousand images.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", dest="command")
    parsers = {
        name: commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        for name, text in COMMANDS.items()
    }
    if not arguments or arguments[0] in ("-h", "--help"):
        parser.print_help()
        return
    name, *rest = ["train", *arguments] if arguments[0].startswith("-") else arguments
    if name not in COMMANDS:
        parser.error(f"There is no command {name!r}")
    command = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
    command.add_arguments(parsers[name])
    args, unknown = parsers[name].parse_known_args(rest)
    if hasattr(args, "overrides"):
        args.overrides = unknown
    elif unknown:
        parsers[name].error(f"Unrecognised arguments: {' '.join(unknown)}")
    if name in _SMALL_PRODUCTS:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if name not in _WITHOUT_DEVICE:
        devices.set_up(training=name == "train")
    command.run(args)


def _expanded(argument: str) -> str:
    found = re.fullmatch(r"(--[^=]+=)?(~.*)", argument, re.DOTALL)
    return f"{found[1] or ''}{files.expanded(found[2])}" if found else argument


def _silence_orbax() -> None:
    """It logs a trace for an error that it also raises, and after a failed read one more for each still in flight."""
    logging.getLogger("absl").setLevel(logging.CRITICAL)
    report = sys.unraisablehook
    sys.unraisablehook = lambda lost: None if str(lost.exc_value) == "Event loop is closed" else report(lost)


def _skip_last_collection() -> None:
    """Python would spend half a second freeing JAX's objects as it exits. Torch's complain if they are left."""
    if "torch" not in sys.modules:
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs one command. Anything that a user can put right ends as one line and a non-zero exit."""
    _silence_orbax()
    atexit.register(_skip_last_collection)
    for ending in devices.ending_signals():  # so that partial files are cleared away
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    try:
        _dispatch([*map(_expanded, sys.argv[1:] if arguments is None else arguments)])
        sys.stdout.flush()
    except BrokenPipeError:  # as when `head` has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush would complain
        sys.exit(141)
    except UserError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        advice = "free some space" if error.errno == errno.ENOSPC else "check the path and its permissions"
        sys.exit(f"error: {error}; {advice}, then run the command again.")
    except MemoryError:
        sys.exit("error: Out of memory; close other programs, then run the command again.")
    except KeyboardInterrupt:
        sys.exit(130)
