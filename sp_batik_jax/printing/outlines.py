"""A layout's unit as filled shapes, one layer for each ink, which SVG and PDF both draw."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np
from jaxtyping import Bool, Float
from scipy import ndimage

from sp_batik_jax.errors import UserError
from sp_batik_jax.inks import tracing
from sp_batik_jax.inks.flat import Flat, Planes
from sp_batik_jax.printing import discs, lengths
from sp_batik_jax.printing.cloth import Cloth
from sp_batik_jax.printing.geometry import Matrix, Part, Point
from sp_batik_jax.symmetry import units

# Fields are sampled up to this many times between their control points, on a grid within these sides.
_ENLARGEMENT = 12
_TRACED_SIDES = (1024, 2048)
# In samples of that grid.
_UNDERLAP = 3
_OVERLAP = 8
# A trap is spread over this many samples at least, which are this many centimetres apart at most.
_SAMPLES_IN_TRAP = 2
_SPACING = 0.01
# A larger pattern is traced in bands, for memory's sake, and since libxml2 refuses a path of over 10 MB.
_BAND_SAMPLES = 40_000_000
_BAND_EDGES = 300_000
_MAX_REPEATS = 100_000


@dataclasses.dataclass(frozen=True)
class Shapes:
    """Lengths are in samples, and an ink is a place among the cloth's."""

    tile: tuple[int, int]  # width and height
    unit: tuple[int, int]
    # Shapes run on this far past the unit, so a renderer has no edge there to soften into a hairline.
    margin: int
    shift: float  # of the cell's corner from the first sample's
    under: int | None  # the ink that fills the unit before the layers do
    layers: dict[int, list[tracing.Curves]]

    def placing(self, part: Part) -> tuple[Matrix, Point]:
        """From samples to the page."""
        steps = part.matrix / self.tile
        return steps, part.origin - steps @ np.full(2, self.shift)

    def repeats(self, part: Part) -> Iterator[tuple[int, int]]:
        """The corner, in samples, of each unit that reaches the part."""
        steps, origin = self.placing(part)
        period = steps * self.unit
        corners = (part.outline - origin) @ np.linalg.inv(period).T
        low, high = np.floor(corners.min(axis=0) + 1e-6).astype(int), np.ceil(corners.max(axis=0) - 1e-6).astype(int)
        if math.prod((high - low).tolist()) > _MAX_REPEATS:
            raise UserError(f"A PDF can't hold over {_MAX_REPEATS:,} repeats; lower the size, or write one with --one.")
        for place in itertools.product(range(low[0], high[0]), range(low[1], high[1])):
            start = origin + period @ place
            reaches = start + period.clip(min=0).sum(axis=1) > part.outline.min(axis=0)
            if (reaches & (start + period.clip(max=0).sum(axis=1) < part.outline.max(axis=0))).all():
                yield place[0] * self.unit[0], place[1] * self.unit[1]


def _strongest(values: Planes, chosen: Bool[np.ndarray, " _fields"]) -> Float[np.ndarray, "_height _width"]:
    return functools.reduce(np.maximum, itertools.compress(values, chosen), np.full_like(values[0], -(2**23)))


def _grid(flat: Flat, part: Part, trap: float, per_cm: float) -> tuple[int, int]:
    """The rows and columns, both even, at which a tile's fields are sampled for tracing."""
    longest = max(flat.shape)
    side = min(_ENLARGEMENT * longest, float(np.clip(longest, *_TRACED_SIDES)))
    if trap:
        length = float(np.linalg.norm(part.matrix, axis=0).max())
        side = min(length / min(trap / _SAMPLES_IN_TRAP, _SPACING * per_cm), _TRACED_SIDES[1])
    rows, columns = (2 * max(1, round(each * side / longest / 2)) for each in flat.shape)
    return rows, columns


def _bands(down: range, count: int, overlap: int) -> Iterator[range]:
    step = math.ceil(len(down) / count)
    return (range(top, min(top + step + overlap, down.stop)) for top in down[::step])


def _traced(cloth: Cloth, part: Part) -> Shapes:
    tile, cells, bare = cloth.tiles[part.role], units.cells(part.layout), len(cloth.inks)
    flat = tile.require_flat()
    places, trap = flat.places(cloth.inks), lengths.allowance(cloth.settings.trap) * cloth.settings.per_cm
    rows, columns = _grid(flat, part, trap, cloth.settings.per_cm)
    height, width = rows * len(cells), columns * len(cells[0])
    labels = places[flat.strongest((rows, columns), cells)]
    areas = np.bincount(labels.ravel(), minlength=bare + 1)

    # Each ink runs a little way under those drawn after it, so that nothing can show between them.
    if trap:  # lightest first
        order, footprint = list(range(bare))[::-1], discs.trap_disc(trap, part.matrix / (columns, rows))
    else:  # largest first
        order, footprint = np.argsort(-areas[:-1], kind="stable").tolist(), np.ones((2 * _UNDERLAP + 1,) * 2, bool)
    order = [ink for ink in order if areas[ink]]
    first = bare if trap or areas[bare] else order.pop(0)

    margin = max(rows, columns) // 32 + 4
    across, down = range(-margin, width + margin), range(-margin, height + margin)
    edges = int(np.count_nonzero(labels[1:] != labels[:-1])) * height * width // labels.size
    count = 1 + max(edges // _BAND_EDGES, len(places) * len(across) * len(down) // _BAND_SAMPLES)
    layers: dict[int, list[tracing.Curves]] = {ink: [] for ink in order}
    for band in _bands(down, count, max(_OVERLAP, len(footprint))):
        values = flat.values((rows, columns), cells, band, across)
        under = _strongest(values, places == first)
        for index, ink in enumerate(order):
            # Both are positive where the ink may lie: near its own places, and over none that is drawn before it.
            own = _strongest(values, places == ink)
            spread = ndimage.maximum_filter(own - _strongest(values, places != ink), footprint=footprint)
            allowed = (_strongest(values, np.isin(places, order[index:])) if trap else own) - under
            curves = tracing.outlines(np.minimum(allowed, spread), (-margin, band.start), (columns, rows))
            layers[ink] += [curves] if len(curves.starts) else []
            under = np.maximum(under, own)
    shift = tile.is_hexagonal_in(part.layout) / 2
    return Shapes((columns, rows), (width, height), margin, shift, None if first == bare else first, layers)


def of(cloth: Cloth) -> dict[str, Shapes]:
    """The shapes of each role's tile."""
    parts = {part.role: part for part in reversed(cloth.exact_plan.parts)}
    return {role: _traced(cloth, parts[role]) for role in cloth.tiles}
