"""Writing, replacing and tidying our files, so that none is half-written, replaced unasked or left behind."""

import contextlib
import functools
import itertools
import os
import platform
import shutil
import sys
import time
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from sp_batik_jax.errors import UserError

_PARTIAL = ".partial-"
_THIS_COMPUTER = f"{_PARTIAL}{zlib.crc32(platform.node().encode()):08x}"
# Whether a writer on another computer is alive can't be asked, so what it has not touched for this long is given up.
_ABANDONED_SECONDS = 86_400


def expanded(path: str | os.PathLike) -> Path:
    """A path as a user gave it. Shells leave the ~ in --out=~/x alone, and a folder named ~ is dangerous to delete."""
    return Path(os.path.expanduser(path))  # noqa: PTH111, which unlike Path's leaves a name such as ~draft.png alone


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _is_abandoned(partial: Path) -> bool:
    import psutil  # here, since there is seldom anything to ask it

    match partial.name.removeprefix(_THIS_COMPUTER).split("-"):
        case ["", process, _] if process.isdecimal() and not psutil.pid_exists(int(process)):
            return True
    return time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS


@functools.cache
def _tidy_once(folder: Path) -> None:
    """Removes what killed processes were writing there."""
    for partial in folder.glob(f"{_PARTIAL}*"):
        with contextlib.suppress(OSError):  # it may be another user's, or have just been finished
            if _is_abandoned(partial):
                _remove(partial)


@contextlib.contextmanager
def scratch(folder: Path, suffix: str = "") -> Iterator[Path]:
    """A hidden path for a file or a folder. It is removed after the block, or after a kill by a later one."""
    folder.mkdir(parents=True, exist_ok=True)
    _tidy_once(folder.absolute())
    path = folder / f"{_THIS_COMPUTER}-{os.getpid()}-{uuid.uuid4().hex[:12]}{suffix}"
    try:
        yield path
    finally:
        _remove(path)


def numbered(stem: str, form: str = "{}-{}") -> Iterator[str]:
    """The stem, and then without end the stem with 2, 3 and so on, to try until one is free."""
    yield stem
    yield from (form.format(stem, number) for number in itertools.count(2))


def refuse_existing(path: Path, overwrite: bool = False) -> None:
    """For a check before the work that `replacing` would refuse only after."""
    if path.exists() and not overwrite:
        raise UserError(f"{path} already exists; choose another --out, or pass --overwrite.")


@contextlib.contextmanager
def replacing(paths: Iterable[Path], overwrite: bool, outdated: Iterable[Path] = ()) -> Iterator[dict[Path, Path]]:
    """Yields a scratch path for each path. Only if the block finishes do they all take their places.

    The `outdated` files are ours, and belong with what is replaced. They are then removed, so that two sets can't mix.
    """
    wanted = list(paths)
    left_over = [path for path in outdated if path not in wanted]
    for path in wanted:
        refuse_existing(path, overwrite)
    if left_over and not overwrite:
        raise UserError(
            f"{left_over[0]} already exists, from another design; choose another --out, or pass --overwrite."
        )
    with contextlib.ExitStack() as unfinished:
        partials = {path: unfinished.enter_context(scratch(path.parent, path.suffix)) for path in wanted}
        yield partials
        for partial in partials.values():
            with partial.open("rb+") as written:
                os.fsync(written.fileno())
        for path, partial in partials.items():
            partial.replace(path)
    for path in left_over:
        path.unlink(missing_ok=True)
        print(f"Removed {path}, which belonged with what was replaced", file=sys.stderr)


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """`replacing` for one file, whatever is there."""
    with replacing([path], overwrite=True) as partials:
        yield partials[path]


def write(path: Path, content: bytes | str) -> None:
    """Writes or replaces a file atomically; text is UTF-8."""
    with atomic(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def write_new(contents: Mapping[Path, bytes], overwrite: bool = False, outdated: Iterable[Path] = ()) -> None:
    """`replacing` for files whose content differs from what is there. Repeating a command is therefore harmless."""
    changed = [path for path, data in contents.items() if not (path.is_file() and path.read_bytes() == data)]
    with replacing(changed, overwrite, (path for path in outdated if path not in contents)) as partials:
        for path, partial in partials.items():
            partial.write_bytes(contents[path])


@contextlib.contextmanager
def locked(path: Path, refusal: str = "") -> Iterator[None]:
    """Holds a lock that dies with its process. If another has it, this refuses in those words, or without any waits."""
    import filelock  # here, since it imports asyncio and `--help` imports this module

    try:
        held = filelock.FileLock(path, blocking=not refusal).acquire()
    except filelock.Timeout:
        raise UserError(refusal) from None
    with held:
        yield
