"""Which symmetries a set of images shares (the paper's Eq. 1), and training's check that it has those it enforces."""

import sys
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Float, UInt8
from scipy import ndimage

from sp_batik_jax import images as pictures
from sp_batik_jax import symmetry
from sp_batik_jax.errors import UserError
from sp_batik_jax.images import Picture
from sp_batik_jax.symmetry import Operation

Errors = Float[np.ndarray, "count operations"]

SIZE = 64
# An image has a symmetry up to the first error, and plainly lacks it past the second.
HAS = 0.3
PLAINLY_LACKS = 0.6
# The shares of a set that may go without a symmetry that it is said to have, and that it may still be trained with.
ODD_SHARE = 0.1
REFUSED_SHARE = 0.25

_ALL = list(symmetry.OPERATIONS.values())
_PERMUTATIONS = np.stack([operation.permutation(SIZE).ravel() for operation in _ALL])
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
ORIENTATIONS = {
    "p1": "no mirror, turn or glide",
    "p2": "a half turn about the centre",
    "pm": "an upright mirror",
    "pm_turned": "a level mirror",
    "pg": "an upright glide",
    "pg_turned": "a level glide",
    "cm": "an upright mirror, in a half-drop repeat",
    "cm_turned": "a level mirror, in a half-drop repeat",
    "cm_diagonal": "a mirror along the falling diagonal",
    "cm_antidiagonal": "a mirror along the rising diagonal",
    "pmm": "upright and level mirrors",
    "pmg": "an upright mirror and a level glide",
    "pmg_turned": "a level mirror and an upright glide",
    "pgg": "upright and level glides",
    "cmm": "upright and level mirrors, in a half-drop repeat",
    "cmm_diagonal": "mirrors along both diagonals",
    "p4": "quarter turns about the centre",
    "p4m": "upright, level and diagonal mirrors",
    "p4g": "quarter turns about the centre, with mirrors between the centres",
}


def thumbnail(image: Picture) -> Picture:
    return pictures.resize(pictures.coarsened(image, 2 * SIZE), SIZE, wrap=pictures.is_seamless(image))


def errors(small: UInt8[np.ndarray, "64 64 3"]) -> Float[np.ndarray, " operations"]:
    """A thumbnail's error under each of `symmetry.OPERATIONS`: 0 if it is unchanged, about 1 if it is unrelated.

    It is the RMS change over √2 times the image's contrast. Broad shading counts for a fifth, so that a vignette,
    which has every symmetry, can't stand in for the pattern.
    """
    pixels = small.astype(np.float32)
    detail = (pixels - 0.8 * ndimage.gaussian_filter(pixels, (3, 3, 0), mode="wrap")).reshape(-1, 3)
    detail -= detail.mean(axis=0)
    changes = ((np.take(detail, moved, axis=0) - detail).ravel() for moved in _PERMUTATIONS)
    squares = np.array([np.einsum("i,i", change, change) for change in changes])
    # The 4 is two grey levels squared, so that a nearly blank image is not judged on its noise.
    return np.sqrt(squares / detail.size / (2 * (detail.var() + 4)))


def worst(measured: Errors, operations: Iterable[Operation]) -> Float[np.ndarray, " count"]:
    """Each image's largest error under these operations."""
    return measured[:, [_ALL.index(op) for op in operations if op != symmetry.IDENTITY]].max(axis=1, initial=0)


def common(measured: Errors) -> frozenset[Operation]:
    """The group of operations that all but a few odd images have."""
    found = frozenset({symmetry.IDENTITY})
    for index in np.argsort(measured.mean(axis=0), kind="stable"):
        larger = symmetry.closure({*found, _ALL[index]})
        if np.mean(worst(measured, larger) > HAS) <= ODD_SHARE:
            found = larger
    return found


def group_name(operations: frozenset[Operation]) -> str:
    """The largest named group among the operations; of equals, the one with most mirrors through the centre."""
    flips = {symmetry.OPERATIONS[flip] for flip in symmetry.FLIPS}
    within = [name for name, members in symmetry.GROUPS.items() if members <= operations]
    return max(within, key=lambda name: (len(symmetry.GROUPS[name]), len(symmetry.GROUPS[name] & flips)))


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
    measured = np.stack([errors(thumbnail(np.asarray(images[index]))) for index in sample])
    each = {name: worst(measured, [symmetry.OPERATIONS[name]]) for name in wanted}
    largest = np.max(list(each.values()), axis=0)
    if np.mean(largest > PLAINLY_LACKS) > REFUSED_SHARE:
        shares = {name: np.mean(error > PLAINLY_LACKS) for name, error in each.items()}
        lacked = [name for name in wanted if shares[name] >= max(shares.values()) / 2]
        has = group_name(common(measured))
        fitting = "" if has == "p1" else has
        raise UserError(
            f"{setting} enforces a symmetry that {np.mean(largest > PLAINLY_LACKS):.0%} of the images lack: "
            f"{', '.join(lacked)} ({lacked[0]} is {_WORDS.get(lacked[0], 'a glide or shift')}). "
            f"They share {has} ({ORIENTATIONS[has]}), so pass --{setting}={fitting or repr('')}, "
            "or centre them with `prepare SRC --out=DIR --group=GROUP`; `inspect SRC` shows the details."
        )
    if (rough := np.mean(largest > HAS)) > ODD_SHARE:
        print(
            f"{rough:.0%} of the images have the symmetry of {setting} roughly at best; `inspect SRC` shows them, "
            "and `prepare SRC --out=DIR --group=GROUP` makes it exact.",
            file=sys.stderr,
        )
