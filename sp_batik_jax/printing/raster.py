"""A cloth's pixels, as images that libvips works out only as they are needed.

For a file, each part's period is drawn once and copied. For a preview, only what is in view is drawn.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyvips
from jaxtyping import Float
from PIL import Image

from sp_batik_jax import images, symmetry
from sp_batik_jax.images import resampling
from sp_batik_jax.inks import palettes
from sp_batik_jax.inks.drawing import Drawing
from sp_batik_jax.inks.flat import Labels, Planes, colour_table
from sp_batik_jax.printing import geometry
from sp_batik_jax.printing.cloth import Cloth
from sp_batik_jax.printing.geometry import Box, Matrix, Part
from sp_batik_jax.symmetry import units

_BLOCK = 192
# A flat tile up to this many pixels long is looked up in an enlargement. A longer one has its fields interpolated.
_LOOKED_UP = 400
_OVERSAMPLING = 3
# A tile holds no more detail than this many samples for each of its own can show.
_ENLARGEMENT = 4
_LARGEST_ENLARGEMENT = 4096
# A slanting repeat is copied in squares of at least this side, and no more of them than this.
_COPIED_SIDE = 512
_MOST_COPIES = 2000
_PREVIEWED_PIXELS = 2048**2


def _enlarged(tile: Drawing, layout: str, shape: tuple[int, int]) -> np.ndarray:
    """A flat tile's strongest fields, or a shaded one's colours."""
    return tile.flat.strongest(shape, units.cells(layout)) if tile.flat else tile.at(shape, layout)


_kept = functools.lru_cache(maxsize=12)(_enlarged)


def _is_fine(tile: Drawing, lengths: Float[np.ndarray, "2"]) -> bool:
    """Whether its fields' own samples lie so close on the page that straight lines between them will do."""
    if not tile.fields or tile.fields.is_painted:
        return False
    return bool(lengths.max() > _LOOKED_UP and (2 * np.array(tile.fields.shape[::-1]) > lengths).all())


def _grid(tile: Drawing, layout: str, lengths: Float[np.ndarray, "2"], looked_up: int) -> tuple[int, int]:
    """The height and width of the array to draw a tile from, when its sides are so many pixels long."""
    own = np.array((tile.flat or tile).shape[::-1])
    sides = np.minimum(lengths, np.maximum(own, np.minimum(_ENLARGEMENT * own, _LARGEST_ENLARGEMENT)))
    if _is_fine(tile, lengths):
        return int(own[1]), int(own[0])
    if tile.flat:
        sides = _OVERSAMPLING * lengths if lengths.max() <= looked_up else np.maximum(sides, lengths / 2)
    width, height = (2 * math.ceil(side / 2 - 1e-6) for side in sides)
    return (max(height, width),) * 2 if tile.is_hexagonal_in(layout) else (height, width)


class _Block(NamedTuple):
    """A rectangle of the page, and where it lies among the samples of some `rows` and `columns` of the cloth."""

    width: int
    height: int
    rows: range
    columns: range
    steps: Matrix  # from a pixel on the page to samples
    start: geometry.Point  # its corner, from the first of those samples

    @classmethod
    def of(cls, width: int, height: int, steps: Matrix, start: geometry.Point) -> "_Block":
        corners = np.array([*itertools.product((0, width), (0, height))]) @ steps.T + start
        low, high = np.floor(corners.min(axis=0)).astype(int) - 2, np.ceil(corners.max(axis=0)).astype(int) + 2
        return cls(width, height, range(low[1], high[1]), range(low[0], high[0]), steps, start - low)

    def interpolated(self, samples: np.ndarray, kernel: Image.Resampling) -> np.ndarray:
        affine = np.column_stack([self.steps, self.start]).ravel().tolist()
        return np.asarray(Image.fromarray(samples).transform(self[:2], Image.Transform.AFFINE, affine, kernel))

    def nearest(self, samples: Labels) -> Labels:
        """Not by Pillow, whose fixed-point arithmetic would settle ties differently from one repeat to the next."""
        x, y = np.arange(self.width) + 0.5, np.arange(self.height)[:, None] + 0.5
        across, down = (
            (by_x * x + (by_y * y + at + 1e-6)).astype(int)
            for (by_x, by_y), at in zip(self.steps, self.start, strict=True)
        )
        return samples[down, across]

    def strongest(self, fields: Planes) -> Labels:
        labels = np.empty((self.height, self.width), np.uint8)
        most = np.full(labels.shape, -np.inf, np.float32)
        for label in np.flatnonzero((fields == fields.max(axis=0)).any(axis=(1, 2))):
            field = self.interpolated(fields[label], resampling.TRIANGLE)
            np.putmask(labels, field > most, label)
            np.maximum(most, field, out=most)
        return labels


def _painter(
    tile: Drawing, layout: str, lengths: Float[np.ndarray, "2"], shape: tuple[int, int], looked_up: int
) -> Callable[[_Block], np.ndarray]:
    """What draws a block from the tile's `_grid`."""
    cells, flat, is_fine = units.cells(layout), tile.flat, _is_fine(tile, lengths)
    if flat and (is_fine or lengths.max() > looked_up):

        def between_fields(block: _Block) -> Labels:
            if is_fine:
                own = units.piece(flat.levels, cells, block.rows, block.columns)
                return block.strongest(own.transpose(2, 0, 1).astype(np.float32, order="C"))
            return block.strongest(flat.values(shape, cells, block.rows, block.columns))

        return between_fields
    enlarged = (_kept if math.prod(shape) <= _PREVIEWED_PIXELS else _enlarged)(tile, layout, shape)

    def from_enlargement(block: _Block) -> np.ndarray:
        samples = units.piece(enlarged, cells, block.rows, block.columns)
        return block.nearest(samples) if flat else block.interpolated(samples, resampling.CUBIC)

    return from_enlargement


def _window(tile: Drawing, part: Part, box: Box, looked_up: int = _LOOKED_UP) -> np.ndarray:
    """Any rectangle of a part's endless repeat, as `_enlarged` gives a tile."""
    matrix = part.matrix * max(1, 2 / np.linalg.norm(part.matrix, axis=0).max())  # anything smaller is a blur
    lengths = np.linalg.norm(matrix, axis=0)
    shape = _grid(tile, part.layout, lengths, looked_up)
    steps = np.array(shape[::-1])[:, None] * np.linalg.inv(matrix)
    paint = _painter(tile, part.layout, lengths, shape, looked_up)
    drawn = np.empty((box[3] - box[1], box[2] - box[0], *(() if tile.flat else tile.pixels.shape[2:])), np.uint8)
    for top, left in itertools.product(range(0, drawn.shape[0], _BLOCK), range(0, drawn.shape[1], _BLOCK)):
        block = drawn[top : top + _BLOCK, left : left + _BLOCK]
        start = steps @ (np.add(box[:2], (left, top)) - part.origin) + tile.is_hexagonal_in(part.layout) / 2
        block[:] = paint(_Block.of(block.shape[1], block.shape[0], steps, start))
    return drawn


def _flipped(image: pyvips.Image, across: bool, down: bool) -> pyvips.Image:
    image = image.fliphor() if across else image
    return image.flipver() if down else image


def _moved(image: pyvips.Image, operation: symmetry.Operation) -> pyvips.Image:
    image = _flipped(image, operation.flip_x, operation.flip_y)
    return image.wrap(x=image.width // 2 * operation.shift_x, y=image.height // 2 * operation.shift_y)


def _unit(tile: Drawing, part: Part) -> pyvips.Image:
    """One upright period. If its tiles lie square on the pixels, their symmetries hold to the last bit."""
    if not geometry.is_upright(part.matrix):
        width, height = np.rint(part.period.diagonal()).astype(int).tolist()
        return pyvips.Image.new_from_array(_window(tile, part, (0, 0, width, height)))
    cells, (width, height) = units.cells(part.layout), np.rint(part.matrix.diagonal()).astype(int).tolist()
    one = pyvips.Image.new_from_array(_enlarged(tile, part.layout, (height, width)))
    return pyvips.Image.arrayjoin([_moved(one, op) for row in cells for op in row], across=len(cells[0]))


def _upright(tile: Drawing, part: Part, drawn: dict[tuple[object, ...], pyvips.Image]) -> pyvips.Image:
    """A part that repeats along the page's edges. Those that differ only by quarter turns are `drawn` once."""
    turn = np.sign(np.rint(part.matrix if geometry.is_upright(part.matrix) else part.period))
    unturned = part.moved(turn.T, -turn.T @ np.rint(part.origin))
    key = part.role, *unturned.matrix.round(6).ravel()
    if key not in drawn:
        drawn[key] = _unit(tile, unturned)
    unit = _flipped(drawn[key] if turn[0, 0] else drawn[key].rot90().fliphor(), *(turn.sum(axis=1) < 0).tolist())
    left, top, right, bottom = part.box
    x, y = (((left, top) - np.rint(part.origin)).astype(int) % (unit.width, unit.height)).tolist()
    copies = unit.replicate(-(-(x + right - left) // unit.width), -(-(y + bottom - top) // unit.height))
    return copies.crop(x, y, right - left, bottom - top)


def _slanting(tile: Drawing, part: Part) -> pyvips.Image:
    """A part put together from squares, each cut from the same place in the one period that is drawn."""
    left, top, right, bottom = part.box
    width, height, period = right - left, bottom - top, np.rint(part.period).astype(int)
    side = max(_COPIED_SIDE, math.isqrt(width * height // _MOST_COPIES))
    low, high = period.clip(max=0).sum(axis=1), period.clip(min=0).sum(axis=1) + side
    if (high - low).prod() >= width * height:
        return pyvips.Image.new_from_array(_window(tile, part, part.box))
    first, last = (low + np.array([left, top])).tolist(), (high + np.array([left, top])).tolist()
    patch = pyvips.Image.new_from_array(_window(tile, part, (first[0], first[1], last[0], last[1])))
    corners = np.array([(x, y) for y in range(0, height, side) for x in range(0, width, side)])
    within = corners - np.floor(corners @ np.linalg.inv(period).T + 1e-11).astype(int) @ period.T - low
    squares = [patch.crop(x, y, side, side) for x, y in within.tolist()]
    return pyvips.Image.arrayjoin(squares, across=-(-width // side)).crop(0, 0, width, height)


def _drawn(cloth: Cloth, view: Box | None, scale: float) -> Iterator[tuple[Part, Box, pyvips.Image]]:
    drawn: dict[tuple[object, ...], pyvips.Image] = {}
    for part in cloth.plan.parts:
        tile, part = cloth.tiles[part.role], part.moved(scale * np.eye(2), np.zeros(2))
        if view is None:
            upright = geometry.is_upright(part.period)
            yield part, part.box, _upright(tile, part, drawn) if upright else _slanting(tile, part)
        elif box := overlap(part.box, view):
            # An enlargement no larger than the view is quicker than interpolating all through it.
            looked_up = max(_LOOKED_UP, math.isqrt((box[2] - box[0]) * (box[3] - box[1])) // _OVERSAMPLING)
            yield part, box, pyvips.Image.new_from_array(_window(tile, part, box, looked_up))


def overlap(first: Box, second: Box) -> Box | None:
    """What two boxes share, if anything."""
    left, top, right, bottom = (*map(max, first[:2], second[:2]), *map(min, first[2:], second[2:]))
    return (left, top, right, bottom) if left < right and top < bottom else None


def _composed(
    cloth: Cloth,
    view: Box | None,
    scale: float,
    convert: Callable[[Drawing, pyvips.Image], pyvips.Image],
    blank: list[int],
) -> pyvips.Image:
    left, top, right, bottom = view or (0, 0, int(cloth.plan.width), int(cloth.plan.height))
    whole = pyvips.Image.black(right - left, bottom - top).new_from_image(blank)
    for part, box, image in _drawn(cloth, view, scale):
        image, x, y = convert(cloth.tiles[part.role], image), box[0] - left, box[1] - top
        if len(part.outline) == 3:  # half of a mitred corner
            inward = np.sign(2 * part.outline[0] - part.outline[1] - part.outline[2])
            columns, rows = pyvips.Image.xyz(image.width, image.height).bandsplit()
            edge = inward @ (part.outline[1] - box[:2] - 0.5) - 0.01
            inside = columns * float(inward[0]) + rows * float(inward[1]) > float(edge)
            image = inside.ifthenelse(image, whole.crop(x, y, image.width, image.height))
        whole = image if (image.width, image.height) == (whole.width, whole.height) else whole.insert(image, x, y)
    return whole


def _looked_up(image: pyvips.Image, table: np.ndarray) -> pyvips.Image:
    return image.maplut(pyvips.Image.new_from_array(table[None]))


def places(cloth: Cloth, view: Box | None = None, scale: float = 1.0) -> pyvips.Image:
    """Each pixel's place among the cloth's inks: in the whole file, or in a view of it at some scale."""
    return _composed(
        cloth,
        view,
        scale,
        lambda tile, image: _looked_up(image, tile.require_flat().places(cloth.inks)),
        [len(cloth.inks)],
    )


def colours(
    cloth: Cloth, view: Box | None = None, scale: float = 1.0, inked: pyvips.Image | None = None
) -> pyvips.Image:
    """The same in colour. Bare cloth is transparent unless the ground is named, and so is a view past the edges.

    `inked` is the whole file's `places`, if they have been drawn already.
    """
    channels = max((tile.flat.palette if tile.flat else tile.pixels).shape[-1] for tile in cloth.tiles.values())
    channels = 4 if view else channels if cloth.ground is None else 3

    def table(inks: palettes.Inks) -> np.ndarray:
        return colour_table(inks if cloth.ground is None else np.vstack([inks, cloth.ground]), 4)[:, :channels]

    def convert(tile: Drawing, image: pyvips.Image) -> pyvips.Image:
        if not tile.flat:
            return image.bandjoin(255) if image.bands < channels else image
        return _looked_up(image, table(tile.inks)[tile.flat.places()])

    if cloth.is_flat and not view:
        return _looked_up(places(cloth) if inked is None else inked, table(cloth.inks))
    return _composed(cloth, view, scale, convert, [*images.CLEAR[:channels]])
