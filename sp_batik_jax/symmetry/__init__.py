"""Flips and wallpaper groups as pixel permutations: the one definition behind SPE, detection and exact symmetry.

Functions take NumPy or JAX images shaped (..., height, width, channels) and return the same kind. Beside this
module, `cell` says how an array lies on the page, `typical` finds a set's cell, `detection` finds the group that images
have, `units` lays them side by side, and `seams` measures their joins.

The twelve square and oblong groups act about the array's middle, which lies between pixels. The five hexagonal groups
act on a square array in the cell `HEXAGONAL`, about the centre of pixel [0, 0]: a sixth of a turn anticlockwise takes
(row, column) to (row − column, row), wrapping round. So a hexagonal tile's sample i stands at i / side from that
centre at every size. `images.resize` and `flat.Flat` keep it there.
"""

import functools
import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped

from sp_batik_jax.errors import UserError

Images = Shaped[Any, "... _height _width _channels"]
_SIXTH = np.array([[1, -1], [1, 0]])


class Operation(NamedTuple):
    """An isometry of a repeat: transpose, then flip, then shift by half a period, wrapping round.

    One of a hexagonal repeat transposes, then turns by `sixths`. The two kinds don't combine.
    """

    transpose: bool = False
    flip_y: bool = False
    flip_x: bool = False
    shift_y: bool = False
    shift_x: bool = False
    sixths: int = 0

    @property
    def matrix(self) -> Int[np.ndarray, "2 2"]:
        """What it does to a (row, column) offset from its centre, before any shift."""
        flips = np.diag([1 - 2 * self.flip_y, 1 - 2 * self.flip_x])
        return np.linalg.matrix_power(_SIXTH, self.sixths) @ (flips[:, ::-1] if self.transpose else flips)

    def __call__(self, images: Images) -> Images:
        xp = images.__array_namespace__()
        if self.sixths:
            *batch, height, width, channels = images.shape
            if height != width:
                raise ValueError("only a square array can be turned by sixths")
            (a, b), (c, d) = np.rint(np.linalg.inv(self.matrix)).astype(np.int32)
            rows, columns = np.indices((height, width), np.int32, sparse=True)
            sources = (a * rows + b * columns) % height * width + (c * rows + d * columns) % width
            return xp.take(images.reshape(*batch, height * width, channels), sources, axis=-2, mode="clip")
        if self.transpose:
            images = xp.swapaxes(images, -3, -2)
        for axis, flip, shift in ((-3, self.flip_y, self.shift_y), (-2, self.flip_x, self.shift_x)):
            if flip:
                images = xp.flip(images, axis=axis)
            if shift:
                images = xp.roll(images, images.shape[axis] // 2, axis=axis)
        return images

    def then(self, other: "Operation") -> "Operation":
        """The single operation that equals this one followed by `other`."""
        if self.sixths or other.sixths:
            if any(self[1:5] + other[1:5]):
                raise ValueError("hexagonal operations don't combine with flips and shifts")
            sixths = other.sixths + (-self.sixths if other.transpose else self.sixths)
            return Operation(self.transpose != other.transpose, sixths=sixths % 6)
        carried = self
        if other.transpose:
            carried = Operation(self.transpose, self.flip_x, self.flip_y, self.shift_x, self.shift_y)
        return Operation(*(mine != theirs for mine, theirs in zip(carried[:5], other[:5], strict=True)))

    def fits(self, height: int, width: int) -> bool:
        """Whether it maps a tile of this shape onto itself, pixel for pixel."""
        odd_shift = (self.shift_y and height % 2) or (self.shift_x and width % 2)
        return not odd_shift and (height == width or not (self.transpose or self.sixths))

    def permutation(self, size: int) -> Int[np.ndarray, "size size"]:
        """For each output pixel, the flat index of the input pixel that lands there."""
        return self(np.arange(size * size, dtype=np.int32).reshape(size, size, 1))[..., 0]


Group = frozenset[Operation]
IDENTITY = Operation()
_ABOUT_CENTRE = {
    "h": Operation(flip_x=True),
    "v": Operation(flip_y=True),
    "n": Operation(transpose=True),
    "p": Operation(transpose=True, flip_y=True, flip_x=True),
    "r90": Operation(transpose=True, flip_y=True),
    "r180": Operation(flip_y=True, flip_x=True),
    "r270": Operation(transpose=True, flip_x=True),
}
_SHIFTS = {"x": Operation(shift_x=True), "y": Operation(shift_y=True), "xy": Operation(shift_y=True, shift_x=True)}
FLIPS = ("h", "v", "n", "p")
# All 31 but the identity. "h+y" is the flip h followed by half a period along y: a glide.
SQUARE_OPERATIONS = {
    **_ABOUT_CENTRE,
    **_SHIFTS,
    **{f"{a}+{b}": turn.then(shift) for a, turn in _ABOUT_CENTRE.items() for b, shift in _SHIFTS.items()},
}
# Turns, and mirrors by their angle on the page, both anticlockwise. The mirror at 120° is the square's "n".
HEXAGONAL_OPERATIONS = {
    **{f"t{60 * sixths}": Operation(sixths=sixths) for sixths in range(1, 6)},
    **{f"m{(120 + 30 * sixths) % 180}": Operation(transpose=True, sixths=sixths) for sixths in (2, 3, 4, 5, 1)},
    "n": _ABOUT_CENTRE["n"],
}
OPERATIONS = SQUARE_OPERATIONS | HEXAGONAL_OPERATIONS

# Each group's generators, and the same in words. A bare name has its axes along the tile's edges, upright if it can.
_NAMED = {
    "p1": ("", "no mirror, turn or glide"),
    "p2": ("r180", "a half turn about the centre"),
    "pm": ("h", "an upright mirror"),
    "pm_turned": ("v", "a level mirror"),
    "pg": ("h+y", "an upright glide"),
    "pg_turned": ("v+x", "a level glide"),
    "cm": ("h xy", "an upright mirror, in a half-drop repeat"),
    "cm_turned": ("v xy", "a level mirror, in a half-drop repeat"),
    "cm_diagonal": ("n", "a mirror along the falling diagonal"),
    "cm_antidiagonal": ("p", "a mirror along the rising diagonal"),
    "pmm": ("h v", "upright and level mirrors"),
    "pmg": ("h v+x", "an upright mirror and a level glide"),
    "pmg_turned": ("v h+y", "a level mirror and an upright glide"),
    "pgg": ("r180 h+xy", "upright and level glides"),
    "cmm": ("h v xy", "upright and level mirrors, in a half-drop repeat"),
    "cmm_diagonal": ("n p", "mirrors along both diagonals"),
    "p4": ("r90", "quarter turns about the centre"),
    "p4m": ("h n", "upright, level and diagonal mirrors"),
    "p4g": ("r90 h+xy", "quarter turns about the centre, with mirrors between the centres"),
    "p3": ("t120", "threefold turns, on a hexagonal lattice"),
    "p3m1": ("t120 m90", "threefold turns, with a mirror through every centre"),
    "p31m": ("t120 m0", "threefold turns, with mirrors along the lattice's lines"),
    "p6": ("t60", "sixfold turns, on a hexagonal lattice"),
    "p6m": ("t60 m0", "sixfold turns and six mirrors"),
}


def closure(generators: Iterable[Operation]) -> Group:
    """Every operation that the given ones combine into, with the identity."""
    found = frozenset({IDENTITY, *generators})
    products = frozenset(a.then(b) for a, b in itertools.product(found, repeat=2))
    return found if products == found else closure(products)


GROUPS = {name: closure(OPERATIONS[word] for word in words.split()) for name, (words, _) in _NAMED.items()}
ORIENTATIONS = {name: words for name, (_, words) in _NAMED.items()}


def group(name: str) -> Group:
    """The operations of a named group."""
    if name not in GROUPS:
        raise UserError(f"There is no symmetry group {name!r}; choose one of {', '.join(GROUPS)}.")
    return GROUPS[name]


def is_hexagonal(operations: Iterable[Operation]) -> bool:
    """Whether any of them needs a hexagonal lattice."""
    return any(operation.sixths for operation in operations)


def require_one_kind(operations: Group) -> None:
    """Refuses a mixture of square and hexagonal operations."""
    if is_hexagonal(operations) and not operations <= GROUPS["p6m"]:
        raise UserError("This mixes square and hexagonal symmetry, and no tile has both; keep one kind.")


def names(operations: Iterable[Operation]) -> list[str]:
    """The operations' names in a fixed order, without the identity."""
    wanted = set(operations)
    return [name for name, operation in OPERATIONS.items() if operation in wanted]


def parse_sets(text: str) -> list[list[Operation]]:
    """Reads SPE's operations: flips ("hv"), a group ("p4g"), or sets that take turns ("[hv,np]"). "" is no set."""
    sets = []
    for word in filter(None, text.replace(" ", "").strip("[]").split(",")):
        if word in GROUPS and word != "p1":
            sets.append([OPERATIONS[name] for name in names(GROUPS[word])])
        elif set(word) <= set(FLIPS) and len(set(word)) == len(word):
            sets.append([OPERATIONS[letter] for letter in word])
        else:
            raise UserError(f"{word!r} is neither flips out of h, v, n and p nor one of {', '.join([*GROUPS][1:])}.")
    return sets


def preserving(members: Group) -> list[Operation]:
    """The operations that turn any tile of this group into another tile of it: the safe augmentations."""
    candidates = [IDENTITY, *(HEXAGONAL_OPERATIONS if is_hexagonal(members) else SQUARE_OPERATIONS).values()]
    return [op for op in candidates if {op.then(g) for g in members} == {g.then(op) for g in members}]


@functools.cache
def representatives(name: str, size: int) -> Int[np.ndarray, "size size"]:
    """For each pixel, the flat index of the one in its orbit that all the others copy.

    It is the leftmost, then the highest; for p4m, the lower triangle of the top-left quadrant.
    """
    by_column = np.arange(size * size, dtype=np.int32).reshape(size, size).T[..., None]
    first = functools.reduce(np.minimum, (op(by_column) for op in group(name)))[..., 0]
    return first % size * size + first // size


@functools.cache
def _orbits(name: str, size: int) -> tuple[Int[np.ndarray, "operations orbits"], Int[np.ndarray, "size size"]]:
    """The flat indices of each orbit's pixels, and each pixel's orbit."""
    firsts, orbit = np.unique(representatives(name, size), return_inverse=True)
    return np.stack([op.permutation(size).ravel()[firsts] for op in sorted(group(name))]), orbit.reshape(size, size)


def copy_exact(images: Images, name: str) -> Images:
    """Gives every orbit one value, so the symmetry holds to the last bit. Continuous only across mirrors."""
    *batch, size, _, channels = images.shape
    return images.reshape(*batch, size * size, channels)[..., representatives(name, size), :]


def average(images: Images, operations: Iterable[Operation]) -> Images:
    """The mean of floating-point images under the operations."""
    moved = [op(images) for op in sorted(operations)]
    return sum(moved[1:], moved[0]) / len(moved)


def difference(first: Images, second: Images) -> Float[Any, "..."]:
    """The mean absolute difference of each pair of uint8 images, in grey levels."""
    return abs(first.astype(np.int16) - second).mean(axis=(-3, -2, -1))


def mirrored_axes(name: str) -> tuple[bool, bool]:
    """Whether the tile's bottom half mirrors its top, and whether its right half mirrors its left."""
    return OPERATIONS["v"] in group(name), OPERATIONS["h"] in group(name)


def window(tiles: Images, name: str) -> Images:
    """The smallest rectangle that the group's upright and level mirrors bound: all that the networks see."""
    half_y, half_x = mirrored_axes(name)
    return tiles[..., : tiles.shape[-3] >> half_y, : tiles.shape[-2] >> half_x, :]


def unfold(windows: Images, name: str) -> Images:
    """Mirrors windows out to whole tiles."""
    xp = windows.__array_namespace__()
    for axis, mirrored in zip((-3, -2), mirrored_axes(name), strict=True):
        if mirrored:
            windows = xp.concat([windows, xp.flip(windows, axis=axis)], axis=axis)
    return windows


def symmetrise(windows: Images, name: str) -> Images:
    """Makes floating-point windows exactly symmetric without tearing them.

    Copying is continuous where mirrors bound the copied region, as for p4m's triangle. The other groups have a
    rotation, glide or shift on that boundary, so they are averaged first and the copy only removes rounding.
    """
    members = group(name)
    if members == closure(members & {OPERATIONS["h"], OPERATIONS["v"]}):
        return windows
    if name == "p4m":  # a select, whose gradient is far cheaper than a gather's
        xp = windows.__array_namespace__()
        return xp.where(np.tri(windows.shape[-2], dtype=bool)[..., None], windows, OPERATIONS["n"](windows))
    if is_hexagonal(members):  # the same as below, but reading each pixel once and not up to twelve times
        *batch, size, _, channels = windows.shape
        pixels, orbit = _orbits(name, size)
        return windows.reshape(*batch, size * size, channels)[..., pixels, :].mean(axis=-3)[..., orbit, :]
    return window(copy_exact(average(unfold(windows, name), members), name), name)
