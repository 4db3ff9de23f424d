"""A flat tile: a smooth field for each colour, and the one renderer that turns those into pixels at any size.

Fields and weights are rounded to whole numbers and every sum is exact, so pixels that a flip, turn or half shift maps
to each other come out equal to the last bit, on any processor.

Fields that have a hexagonal group keep it at any square size, about the first pixel's centre. Their spline is the mean
of three, one along each pair of the lattice's three directions, so that it favours none.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterator

import numpy as np
from jaxtyping import Float, Float32, Int, Int16, Shaped, UInt8

from sp_batik_jax.symmetry import GROUPS, IDENTITY, Operation, detection

# A layout's unit: rows of cells, each the tile under an operation.
Cells = list[list[Operation]]
Labels = UInt8[np.ndarray, "_ _"]
Planes = Float[np.ndarray, "_ _ _"]
# The fields that matter in a rectangle, and their values there.
Patch = tuple[Int[np.ndarray, "_"], Planes]

BLOCK = [[IDENTITY]]
_THIRDS = [turn.matrix for turn in sorted(GROUPS["p3"])]
MAX_FIELDS = 64
_LEVELS = 2**13
_WEIGHT_SCALE = 2**14
# The side of what is rendered at once, in pixels and in samples: small enough to stay in the processor's cache.
_PATCH = 128


@functools.lru_cache(maxsize=512)
def _weights(
    source: int, target: int, start: int, stop: int, hexagonal: bool = False
) -> tuple[range, Float[np.ndarray, "_ _"]]:
    """The samples that reach some of `target` pixels, which may lie past the tile's edges, and their weights."""
    centres = 2 * np.arange(start, stop) * source + (0 if hexagonal else source - target)
    taps = range(centres[0] // (2 * target) - 1, centres[-1] // (2 * target) + 3)
    distance = np.abs(centres[:, None] - 2 * target * np.array(taps)) / (2 * target)
    far, near = (2 - distance).clip(0), (1 - distance).clip(0)
    return taps, np.rint((far * far * far - 4 * near * near * near) * (_WEIGHT_SCALE / 6))


def spline(source: int, target: int) -> Float32[np.ndarray, "target source"]:
    """The matrix that enlarges a periodic line of samples as the renderer does."""
    taps, weights = _weights(source, target, 0, target)
    matrix = weights @ np.eye(source)[np.array(taps) % source]
    return (matrix / matrix.sum(axis=1, keepdims=True)).astype(np.float32)


def piece(tile: Shaped[np.ndarray, "_ _ ..."], cells: Cells, rows: range, columns: range) -> np.ndarray:
    """A rectangle of the endless cloth that the layout makes of the tile."""
    height, width = tile.shape[:2]
    if min(rows.start, columns.start) >= 0 and rows.stop <= height and columns.stop <= width:
        return tile[rows.start : rows.stop, columns.start : columns.stop]
    (row, y), (column, x) = np.divmod(np.array(rows)[:, None], height), np.divmod(np.array(columns), width)
    if cells == BLOCK:
        return tile[y[:, 0]][:, x]
    moves = np.array(cells, bool)[row % len(cells), column % len(cells[0])]
    flip_y, flip_x, shift_y, shift_x = moves.transpose(2, 0, 1)[1:5]
    y, x = (y - shift_y * (height // 2)) % height, (x - shift_x * (width // 2)) % width
    return tile[np.where(flip_y, height - 1 - y, y), np.where(flip_x, width - 1 - x, x)]


@dataclasses.dataclass(frozen=True, eq=False)
class Flat:
    """Each point takes the colour of its strongest field. Several fields may have one colour.

    `fields` holds the control points of uniform cubic B-splines, at the centres of a grid over the whole repeat.
    `palette` has a colour for each, with a fourth channel if one of them is bare cloth.
    """

    fields: Shaped[np.ndarray, "_ _ _"]
    palette: UInt8[np.ndarray, "_ _"]

    @functools.cached_property
    def levels(self) -> Int16[np.ndarray, "_ _ _"]:
        """The fields as the whole numbers that are drawn."""
        if self.fields.dtype == np.int16:
            return self.fields
        fields = np.nan_to_num(np.asarray(self.fields, np.float32))
        return np.rint(fields * (_LEVELS / max(float(np.abs(fields).max()), 1e-20))).astype(np.int16)

    def _controls(self, cells: Cells, rows: range, columns: range) -> Patch:
        """The fields that matter in a rectangle, and their control points there."""
        return np.arange(len(self.palette)), piece(self.levels, cells, rows, columns).transpose(2, 0, 1).astype(float)

    @functools.cached_property
    def _is_threefold(self) -> bool:
        return detection.is_threefold(self.fields)

    def _spline(self, shape: tuple[int, int], cells: Cells, rows: range, columns: range, hexagonal: bool) -> Patch:
        (from_rows, down), (from_columns, across) = (
            _weights(source, target, span.start, span.stop, hexagonal)
            for source, target, span in zip(self.fields.shape[:2], shape, (rows, columns), strict=True)
        )
        which, controls = self._controls(cells, from_rows, from_columns)
        return which, down * MAX_FIELDS @ (np.ascontiguousarray(controls) @ across.T)

    def _hexagonal_spline(self, shape: tuple[int, int], rows: range, columns: range) -> Patch:
        """Three times over. The fields look the same turned, so the other two splines are this one read elsewhere."""
        total, present = np.zeros((len(self.palette), len(rows), len(columns))), np.zeros(len(self.palette), bool)
        corners = np.array([*itertools.product((rows[0], rows[-1]), (columns[0], columns[-1]))]).T
        for turn in _THIRDS:
            turned = turn @ corners
            down, across = (range(min(at), max(at) + 1) for at in turned.tolist())
            which, values = self._spline(shape, BLOCK, down, across, True)
            first = values[:, turned[0, 0] - turned[0].min() :, turned[1, 0] - turned[1].min() :]
            strides = (values.strides[0], *(values.strides[1:] @ turn).tolist())
            view = np.lib.stride_tricks.as_strided(first, (len(which), *total.shape[1:]), strides)
            total[which if len(which) < len(total) else slice(None)] += view
            present[which] = True
        return np.flatnonzero(present), total if present.all() else total[present]

    def _patches(
        self, shape: tuple[int, int], cells: Cells, rows: range, columns: range
    ) -> Iterator[tuple[tuple[slice, slice], Patch, int]]:
        """For each patch of a rectangle of cloth whose tiles are `shape`: its place, and how many splines it sums."""
        axes, hexagonal = [], shape[0] == shape[1] and cells == BLOCK and self._is_threefold
        most = _PATCH >> hexagonal  # turned, a patch is twice as long
        for source, target, span in zip(self.fields.shape[:2], shape, (rows, columns), strict=True):
            step = max(1, min(most, most * target // source))
            bounds = itertools.pairwise([*span[::step], span.stop])
            axes.append([(slice(a - span.start, b - span.start), range(a, b)) for a, b in bounds])
        for (ys, down), (xs, across) in itertools.product(*axes):
            if hexagonal:
                yield (ys, xs), self._hexagonal_spline(shape, down, across), len(_THIRDS)
            else:
                yield (ys, xs), self._spline(shape, cells, down, across, False), 1

    def strongest(self, shape: tuple[int, int], cells: Cells = BLOCK) -> Labels:
        """Each pixel's field, in a tile of (height, width) whose neighbours are the layout's."""
        labels = np.empty(shape, np.uint8)
        for place, (which, values), _ in self._patches(shape, cells, range(shape[0]), range(shape[1])):
            values += which[:, None, None]  # carried in the spare low bits, which is far quicker than argmax
            labels[place] = values.max(axis=0).astype(np.int64) & (MAX_FIELDS - 1)
        return labels

    def values(self, shape: tuple[int, int], cells: Cells, rows: range, columns: range) -> Float32[np.ndarray, "_ _ _"]:
        """The fields at the pixels' centres, in a rectangle of cloth whose tiles are `shape`. No two are ever equal."""
        planes = np.zeros((len(self.palette), len(rows), len(columns)), np.float32)
        for (ys, xs), (which, values), count in self._patches(shape, cells, rows, columns):
            planes[which, ys, xs] = np.rint(values / (count * _WEIGHT_SCALE**2 * MAX_FIELDS / 8)) * MAX_FIELDS
        planes += np.arange(len(planes), dtype=np.float32)[:, None, None]
        return planes

    def pixels(self, side: int | tuple[int, int], cells: Cells = BLOCK) -> UInt8[np.ndarray, "_ _ _"]:
        """The tile at a square side or at (height, width), with hard edges and only the palette's colours."""
        labels = self.strongest(side if isinstance(side, tuple) else (side, side), cells)
        pixels = np.empty((*labels.shape, self.palette.shape[1]), np.uint8)
        for top in range(0, len(labels), _PATCH):  # `take` widens its indices to eight bytes
            pixels[top : top + _PATCH] = self.palette.take(labels[top : top + _PATCH], axis=0)
        return pixels
