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
from typing import ClassVar

import numpy as np
from jaxtyping import Float, Int, Int16, Shaped, UInt8

from sp_batik_jax import images
from sp_batik_jax.inks import palettes, spline
from sp_batik_jax.symmetry import GROUPS, detection, units
from sp_batik_jax.symmetry.units import BLOCK, Cells

Labels = UInt8[np.ndarray, "_height _width"]
Planes = Float[np.ndarray, "_fields _height _width"]
# The fields that matter in a rectangle, and their values there.
Patch = tuple[Int[np.ndarray, " _fields"], Planes]

_THIRDS = [turn.matrix for turn in sorted(GROUPS["p3"])]
MAX_FIELDS = 64
_LEVELS = 2**13
# The side of what is rendered at once, in pixels and in samples: small enough to stay in the processor's cache.
_PATCH = 128


def colour_table(inks: palettes.Inks, channels: int) -> UInt8[np.ndarray, "_places _channels"]:
    """Each place's pixel: in RGB, or with transparency and a last place for the bare cloth."""
    if channels == 3:
        return inks
    return np.vstack([np.insert(inks, 3, 255, axis=1), np.array(images.CLEAR, np.uint8)])


@dataclasses.dataclass(frozen=True, eq=False)
class Flat:
    """Each point takes the colour of its strongest field. Several fields may have one colour.

    `fields` holds the control points of uniform cubic B-splines, at the centres of a grid over the whole repeat.
    `palette` has a colour for each, with a fourth channel if one of them is bare cloth.
    """

    fields: Shaped[np.ndarray, "_height _width _fields"]
    palette: UInt8[np.ndarray, "_fields _channels"]
    # Whether it is no more than its pixels, so that nothing is lost if only they are kept.
    is_painted: ClassVar[bool] = False

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width of its grid."""
        return self.fields.shape[0], self.fields.shape[1]

    @functools.cached_property
    def inks(self) -> palettes.Inks:
        """Its distinct colours, from dark to light."""
        is_printed = self.palette[:, 3:].all(axis=1)
        return palettes.dark_to_light(np.unique(self.palette[is_printed, :3], axis=0))

    def places(self, inks: palettes.Inks | None = None) -> UInt8[np.ndarray, " _fields"]:
        """Each field's place among its own inks, or among others that include them. Bare cloth is after the last."""
        inks = self.inks if inks is None else inks
        same = (self.palette[:, None, :3] == inks).all(axis=2) & self.palette[:, None, 3:].all(axis=2)
        return np.insert(same, len(inks), True, axis=1).argmax(axis=1).astype(np.uint8)

    def recoloured(self, colours: palettes.Inks) -> "Flat":
        """The same fields, with a new colour for each ink. Inks given one colour become one, and no curve moves."""
        return dataclasses.replace(self, palette=colour_table(colours, self.palette.shape[1])[self.places()])

    @functools.cached_property
    def levels(self) -> Int16[np.ndarray, "_height _width _channels"]:
        """The fields as the whole numbers that are drawn."""
        if self.fields.dtype == np.int16:
            return self.fields
        fields = np.nan_to_num(np.asarray(self.fields, np.float32))
        return np.rint(fields * (_LEVELS / max(float(np.abs(fields).max()), 1e-20))).astype(np.int16)

    def _controls(self, cells: Cells, rows: range, columns: range) -> Patch:
        """The fields that matter in a rectangle, and their control points there."""
        return np.arange(len(self.palette)), units.piece(self.levels, cells, rows, columns).transpose(2, 0, 1).astype(
            float
        )

    @functools.cached_property
    def is_threefold(self) -> bool:
        """Whether the fields have a hexagonal group exactly, which the quick form of their spline relies on."""
        return detection.is_threefold(self.fields)

    def _spline(self, shape: tuple[int, int], cells: Cells, rows: range, columns: range, hexagonal: bool) -> Patch:
        (from_rows, down), (from_columns, across) = (
            spline.weights(source, target, span.start, span.stop, hexagonal)
            for source, target, span in zip(self.shape, shape, (rows, columns), strict=True)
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
            # A view that walks through the values along the turned axes, from where the first corner went.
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
        axes, hexagonal = [], shape[0] == shape[1] and cells == BLOCK and self.is_threefold
        most = _PATCH // 2 if hexagonal else _PATCH  # turned, a patch is twice as long
        for source, target, span in zip(self.shape, shape, (rows, columns), strict=True):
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

    def values(self, shape: tuple[int, int], cells: Cells, rows: range, columns: range) -> Planes:
        """The fields at the pixels' centres, in a rectangle of cloth whose tiles are `shape`. No two are ever equal."""
        planes = np.zeros((len(self.palette), len(rows), len(columns)), np.float32)
        for (ys, xs), (which, values), count in self._patches(shape, cells, rows, columns):
            planes[which, ys, xs] = np.rint(values / (count * spline.WEIGHT_SCALE**2 * MAX_FIELDS / 8)) * MAX_FIELDS
        planes += np.arange(len(planes), dtype=np.float32)[:, None, None]
        return planes

    def pixels(
        self, side: int | tuple[int, int], cells: Cells = BLOCK
    ) -> UInt8[np.ndarray, "_height _width _channels"]:
        """The tile at a square side or at (height, width), with hard edges and only the palette's colours."""
        labels = self.strongest(side if isinstance(side, tuple) else (side, side), cells)
        pixels = np.empty((*labels.shape, self.palette.shape[1]), np.uint8)
        for top in range(0, len(labels), _PATCH):  # `take` widens its indices to eight bytes
            pixels[top : top + _PATCH] = self.palette.take(labels[top : top + _PATCH], axis=0)
        return pixels
