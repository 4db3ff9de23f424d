"""Training's check that its images have the symmetries that it enforces."""

import sys
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import UInt8

from sp_batik_jax import images as pictures
from sp_batik_jax import symmetry
from sp_batik_jax.errors import UserError
from sp_batik_jax.images import Picture
from sp_batik_jax.symmetry import Operation, detection, seams

# Training refuses a symmetry if over this share of the images have an error past this.
REFUSED_SHARE = 0.25
PLAINLY_LACKS = 0.6
_CHECKED_IMAGES = 400
_WORDS = {
    "h": "the left-right flip",
    "v": "the top-bottom flip",
    "n": "the flip about the falling diagonal",
    "p": "the flip about the rising diagonal",
    "r90": "a quarter turn",
    "r180": "a half turn",
    "r270": "a quarter turn",
}


def thumbnail(image: Picture) -> Picture:
    return pictures.resize(pictures.coarsened(image, 2 * detection.SIZE), detection.SIZE, wrap=seams.is_seamless(image))


def require_symmetry(
    images: Sequence[Picture] | UInt8[np.ndarray, "_ _ _ 3"], operations: Iterable[Operation], setting: str
) -> None:
    """Refuses operations that the images plainly lack, and says so if they only roughly have them.

    `setting` is the config field that asks for them. A large set is judged on a fixed sample.
    """
    wanted = symmetry.names(operations)
    if not wanted:
        return
    sample = np.sort(np.random.default_rng(0).permutation(len(images))[:_CHECKED_IMAGES])
    measured = np.stack([detection.errors(thumbnail(np.asarray(images[index]))) for index in sample])
    each = {name: detection.worst(measured, [symmetry.OPERATIONS[name]]) for name in wanted}
    largest = np.max(list(each.values()), axis=0)
    if np.mean(largest > PLAINLY_LACKS) > REFUSED_SHARE:
        shares = {name: np.mean(error > PLAINLY_LACKS) for name, error in each.items()}
        lacked = [name for name in wanted if shares[name] >= max(shares.values()) / 2]
        has = detection.name(detection.common(measured))
        fitting = "" if has == "p1" else has
        raise UserError(
            f"{setting} enforces a symmetry that {np.mean(largest > PLAINLY_LACKS):.0%} of the images lack: "
            f"{', '.join(lacked)} ({lacked[0]} is {_WORDS.get(lacked[0], 'a glide or shift')}). "
            f"They share {has} ({symmetry.ORIENTATIONS[has]}), so pass --{setting}={fitting or repr('')}, "
            "or centre them with `prepare SRC --out=DIR --group=GROUP`; `inspect SRC` shows the details."
        )
    if (rough := np.mean(largest > detection.HAS)) > detection.ODD_SHARE:
        print(
            f"{rough:.0%} of the images have the symmetry of {setting} roughly at best; `inspect SRC` shows them, "
            "and `prepare SRC --out=DIR --group=GROUP` makes it exact.",
            file=sys.stderr,
        )
