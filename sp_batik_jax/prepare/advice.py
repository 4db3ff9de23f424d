"""Which symmetry a set has, what to run for it, and training's check that it has what is enforced."""

import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import UInt8

from sp_batik_jax import devices, files, symmetry
from sp_batik_jax import images as pictures
from sp_batik_jax.errors import UserError
from sp_batik_jax.images import Picture
from sp_batik_jax.prepare import ledger
from sp_batik_jax.symmetry import Operation, detection, seams

# Training refuses a symmetry if over this share of the images have an error past this.
_REFUSED_SHARE = 0.25
_PLAINLY_LACKS = 0.6
_CHECKED_IMAGES = 400
# A hand-drawn repeat has a symmetry up to about this error, and a file that was made with it stays under the second.
ROUGHLY = 0.75
_BY_DESIGN = 0.1
# Fewer images than this are too few to learn from scratch.
_FEW = 100
# Steps that adapt the starter to so few. In another group than its own, its first block is new and has to be learnt.
_STARTER_STEPS = 150
_OTHER_GROUP_STEPS = 650
_DEFAULT_SIZE = 256  # of `prepare`'s patches
_WORDS = {
    "h": "the left-right flip",
    "v": "the top-bottom flip",
    "n": "the flip about the falling diagonal",
    "p": "the flip about the rising diagonal",
    "r90": "a quarter turn",
    "r180": "a half turn",
    "r270": "a quarter turn",
    **{name: f"a turn of {name[1:]}° on a hexagonal lattice" for name in symmetry.OPERATIONS if name[0] == "t"},
    **{name: f"the mirror at {name[1:]}° on a hexagonal lattice" for name in symmetry.OPERATIONS if name[0] == "m"},
}


class Advice(NamedTuple):
    """The commands to run, in this order. Either may be None."""

    prepare: str | None
    train: str | None


def program() -> str:
    """How this process was started, for the commands that it suggests."""
    return f"python {shlex.quote(sys.argv[0])}" if Path(sys.argv[0]).name == "main.py" else "sp-batik"


def thumbnail(image: Picture, hexagonal: bool = False) -> Picture:
    """The image at the size that symmetry is measured at. A file with no cell may still show that it is hexagonal."""
    if hexagonal or detection.is_threefold(image):
        return pictures.resize(image, detection.SIZE, True, True)
    return pictures.resize(pictures.coarsened(image, 2 * detection.SIZE), detection.SIZE, wrap=seams.is_seamless(image))


def usual_group(measured: detection.Errors) -> tuple[str, float]:
    """The largest group that most of the images have, at least roughly, and the share that have it."""
    shares = {name: float(np.mean(detection.worst(measured, ops) <= ROUGHLY)) for name, ops in symmetry.GROUPS.items()}
    shared = detection.name(detection.common(measured))
    if shared != "p1" and np.median(detection.worst(measured, symmetry.GROUPS[shared])) < _BY_DESIGN:
        return shared, shares[shared]  # what exact tiles only roughly have, their designer left out on purpose
    # Quarter turns say more than a half shift does, so groups count by their kinds of turn and mirror.
    kinds = {name: len({op.matrix.tobytes() for op in ops}) for name, ops in symmetry.GROUPS.items()}
    usual = max(
        (name for name in shares if shares[name] > 0.5), key=lambda name: (kinds[name], name == shared, shares[name])
    )
    return usual, shares[usual]


def _train_words(source: str, group: str, count: int) -> list[str]:
    few, gpu = count < _FEW, devices.expects_gpu()
    words = ["--config=inks:large" if gpu and not few else "--config=inks", f"--config.data.source={source}"]
    if group != "p4m":
        words.append(f"--config.symmetry.exact={group}")
    if not gpu and not any(symmetry.mirrored_axes(group)):  # a step would have four times the pixels of p4m's
        words.append("--config.model.size=64")
    if few:
        steps = _STARTER_STEPS if group == "p4m" else _OTHER_GROUP_STEPS
        words += ["--config.train.init_from=starter", f"--config.train.steps={steps}"]
    return words


def commands(source: str, group: str | None, count: int, ready: bool) -> Advice:
    """What to run on this machine for `count` images of which most have `group`, or whose group is not yet known.

    They are `ready` if they are tiles that all have it. Otherwise they are prepared, if possible from their photos.
    """
    prepare = None
    if not ready:
        photos, side = ledger.origin(files.expanded(source))
        if photos:  # the source is what `prepare` made of them
            words = [*photos, f"--out={source}"]
            if side != _DEFAULT_SIZE:
                words.append(f"--size={side}")
        else:
            out = f"prepared-{group or 'again'}" if Path(source).name == "prepared" else "prepared"
            words, source = [source, f"--out={out}"], out
        if group:
            words.append(f"--group={group}")
        prepare = f"{program()} prepare {shlex.join(words)}"
    return Advice(prepare, f"{program()} {shlex.join(_train_words(source, group, count))}" if group else None)


def require_symmetry(
    images: Sequence[Picture] | UInt8[np.ndarray, "_count _height _width 3"],
    operations: Iterable[Operation],
    setting: str,
    source: str = "SRC",
) -> None:
    """Refuses operations that the images plainly lack, and says so if they only roughly have them.

    `setting` is the config field that asks for them. A large set is judged on a fixed sample.
    """
    wanted = symmetry.names(operations)
    if not wanted:
        return
    sample = np.sort(np.random.default_rng(0).permutation(len(images))[:_CHECKED_IMAGES])
    hexagonal = symmetry.is_hexagonal(symmetry.OPERATIONS[name] for name in wanted)
    measured = np.stack([detection.errors(thumbnail(np.asarray(images[index]), hexagonal)) for index in sample])
    each = {name: detection.worst(measured, [symmetry.OPERATIONS[name]]) for name in wanted}
    largest = np.max(list(each.values()), axis=0)
    lacking = np.mean(largest > _PLAINLY_LACKS)
    if lacking > _REFUSED_SHARE:
        shares = {name: np.mean(error > _PLAINLY_LACKS) for name, error in each.items()}
        lacked = [name for name in wanted if shares[name] >= max(shares.values()) / 2]
        usual, share = usual_group(measured)
        ready = usual == detection.name(detection.common(measured))
        advised = commands(source, usual, round(share * len(images)), ready)
        has = f"They share {usual}" if ready else f"{share:.0%} of them have {usual}, at least roughly"
        fitting = f"pass --{setting}={'' if usual == 'p1' and 'spe' in setting else usual}, or " * ready
        raise UserError(
            f"{setting} enforces a symmetry that {lacking:.0%} of the images lack: "
            f"{', '.join(lacked)} ({lacked[0]} is {_WORDS.get(lacked[0], 'a glide or shift')}). "
            f"{has} ({symmetry.ORIENTATIONS[usual]}), so {fitting}run "
            f"{' and then '.join(f'`{command}`' for command in advised if command)}; "
            f"`inspect {shlex.quote(source)}` shows the details."
        )
    if (rough := np.mean(largest > detection.HAS)) > detection.ODD_SHARE:
        print(
            f"{rough:.0%} of the images have the symmetry of {setting} roughly at best; `inspect SRC` shows them, "
            "and `prepare SRC --out=DIR --group=GROUP` makes it exact.",
            file=sys.stderr,
        )
