"""A piece's pixels, as images that libvips works out only as they are needed.

For a file, each part's period is drawn once and copied. For a preview, only what is in view is drawn.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np
import pyvips
from jaxtyping import Float
from PIL import Image

from sp_batik_jax import images, symmetry
from sp_batik_jax.inks import fields, flat, palettes
from sp_batik_jax.patterns import colour, layouts
from sp_batik_jax.patterns.tiles import Tile
from sp_batik_jax.printing import geometry
from sp_batik_jax.printing.geometry import Box, Matrix, Part
from sp_batik_jax.printing.pieces import Piece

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


def _enlarged(tile: Tile, layout: str, shape: tuple[int, int]) -> np.ndarray:
    """A flat tile's strongest fields, or a shaded one's colours."""
    return tile.flat.strongest(shape, layouts.cells(layout)) if tile.flat else tile.at(shape, layout)


_kept = functools.lru_cache(maxsize=12)(_enlarged)


def _is_fine(tile: Tile, lengths: Float[np.ndarray, "2"]) -> bool:
    """Whether its fields' own samples lie so close on the page that straight lines between them will do."""
    if not tile.fields or isinstance(tile.fields, fields.Painted):
        return False
    return bool(lengths.max() > _LOOKED_UP and (2 * np.array(tile.fields.fields.shape[1::-1]) > lengths).all())


def _grid(tile: Tile, layout: str, lengths: Float[np.ndarray, "2"], looked_up: int) -> tuple[int, int]:
    """The height and width of the array to draw a tile from, when its sides are so many pixels long."""
    own = np.array((tile.flat.fields if tile.flat else tile.pixels).shape[1::-1])
    sides = np.minimum(lengths, np.maximum(own, np.minimum(_ENLARGEMENT * own, _LARGEST_ENLARGEMENT)))
    if _is_fine(tile, lengths):
        return int(own[1]), int(own[0])
    if tile.flat:
        sides = _OVERSAMPLING * lengths if lengths.max() <= looked_up else np.maximum(sides, lengths / 2)
    width, height = (2 * math.ceil(side / 2 - 1e-6) for side in sides)
    return (max(height, width),) * 2 if tile.is_hexagonal_in(layout) else (height, width)


def _transformed(
    planes: Iterator[np.ndarray], steps: Matrix, start: geometry.Point, size: tuple[int, int], kernel: Image.Resampling
) -> Iterator[np.ndarray]:
    affine = np.column_stack([steps, start]).ravel().tolist()
    return (
        np.asarray(Image.fromarray(each).transform(size, Image.Transform.AFFINE, affine, kernel)) for each in planes
    )


def _window(tile: Tile, part: Part, box: Box, looked_up: int = _LOOKED_UP) -> np.ndarray:
    """Any rectangle of a part's endless repeat, as `_enlarged` gives a tile."""
    matrix = part.matrix * max(1, 2 / np.linalg.norm(part.matrix, axis=0).max())  # anything smaller is a blur
    lengths, cells = np.linalg.norm(matrix, axis=0), layouts.cells(part.layout)
    shape = _grid(tile, part.layout, lengths, looked_up)
    steps = np.array(shape[::-1])[:, None] * np.linalg.inv(matrix)
    interpolated = tile.flat if lengths.max() > looked_up or _is_fine(tile, lengths) else None
    if not interpolated:
        array = (_kept if math.prod(shape) <= _PREVIEWED_PIXELS else _enlarged)(tile, part.layout, shape)
    drawn = np.empty((box[3] - box[1], box[2] - box[0], *(() if tile.flat else array.shape[2:])), np.uint8)
    for top, left in itertools.product(range(0, drawn.shape[0], _BLOCK), range(0, drawn.shape[1], _BLOCK)):
        block = drawn[top : top + _BLOCK, left : left + _BLOCK]
        size = block.shape[1], block.shape[0]
        start = steps @ (np.add(box[:2], (left, top)) - part.origin) + tile.is_hexagonal_in(part.layout) / 2
        corners = np.array([*itertools.product((0, size[0]), (0, size[1]))]) @ steps.T + start
        low, high = np.floor(corners.min(axis=0)).astype(int) - 2, np.ceil(corners.max(axis=0)).astype(int) + 2
        rows, columns, start = range(low[1], high[1]), range(low[0], high[0]), start - low
        if interpolated:
            if _is_fine(tile, lengths):
                values = (
                    flat.piece(interpolated.levels, cells, rows, columns)
                    .transpose(2, 0, 1)
                    .astype(np.float32, order="C")
                )
            else:
                values = interpolated.values(shape, cells, rows, columns)
            winners = np.flatnonzero((values == values.max(axis=0)).any(axis=(1, 2)))
            strongest = np.full(block.shape, -np.inf, np.float32)
            planes = _transformed((values[each] for each in winners), steps, start, size, Image.Resampling.BILINEAR)
            for winner, plane in zip(winners, planes, strict=True):
                np.putmask(block, plane > strongest, winner)
                np.maximum(strongest, plane, out=strongest)
        elif tile.flat:
            x, y = np.arange(size[0]) + 0.5, np.arange(size[1])[:, None] + 0.5
            across, down = ((a * x + (b * y + at + 1e-6)).astype(int) for (a, b), at in zip(steps, start, strict=True))
            block[:] = flat.piece(array, cells, rows, columns)[down, across]
        else:
            source = iter([flat.piece(array, cells, rows, columns)])
            block[:] = next(_transformed(source, steps, start, size, Image.Resampling.BICUBIC))
    return drawn


def _flipped(image: pyvips.Image, across: bool, down: bool) -> pyvips.Image:
    image = image.fliphor() if across else image
    return image.flipver() if down else image


def _moved(image: pyvips.Image, operation: symmetry.Operation) -> pyvips.Image:
    image = _flipped(image, operation.flip_x, operation.flip_y)
    return image.wrap(x=image.width // 2 * operation.shift_x, y=image.height // 2 * operation.shift_y)


def _unit(tile: Tile, part: Part) -> pyvips.Image:
    """One upright period. If its tiles lie square on the pixels, their symmetries hold to the last bit."""
    if not geometry.is_upright(part.matrix):
        width, height = np.rint(part.period.diagonal()).astype(int).tolist()
        return pyvips.Image.new_from_array(_window(tile, part, (0, 0, width, height)))
    cells, (width, height) = layouts.cells(part.layout), np.rint(part.matrix.diagonal()).astype(int).tolist()
    one = pyvips.Image.new_from_array(_enlarged(tile, part.layout, (height, width)))
    return pyvips.Image.arrayjoin([_moved(one, op) for row in cells for op in row], across=len(cells[0]))


def _upright(tile: Tile, part: Part, units: dict[tuple[object, ...], pyvips.Image]) -> pyvips.Image:
    """A part that repeats along the page's edges. Those that differ only by quarter turns share one of `units`."""
    turn = np.sign(np.rint(part.matrix if geometry.is_upright(part.matrix) else part.period))
    unturned = part.moved(turn.T, -turn.T @ np.rint(part.origin))
    key = part.role, *unturned.matrix.round(6).ravel()
    if key not in units:
        units[key] = _unit(tile, unturned)
    unit = _flipped(units[key] if turn[0, 0] else units[key].rot90().fliphor(), *(turn.sum(axis=1) < 0).tolist())
    left, top, right, bottom = part.box
    x, y = (((left, top) - np.rint(part.origin)).astype(int) % (unit.width, unit.height)).tolist()
    cloth = unit.replicate(-(-(x + right - left) // unit.width), -(-(y + bottom - top) // unit.height))
    return cloth.crop(x, y, right - left, bottom - top)


def _slanting(tile: Tile, part: Part) -> pyvips.Image:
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


def _drawn(piece: Piece, view: Box | None, scale: float) -> Iterator[tuple[Part, Box, pyvips.Image]]:
    units: dict[tuple[object, ...], pyvips.Image] = {}
    for part in piece.plan.parts:
        tile, part = piece.tiles[part.role], part.moved(scale * np.eye(2), np.zeros(2))
        if view is None:
            upright = geometry.is_upright(part.period)
            yield part, part.box, _upright(tile, part, units) if upright else _slanting(tile, part)
        elif box := overlap(part.box, view):
            # An enlargement no larger than the view is quicker than interpolating all through it.
            looked_up = max(_LOOKED_UP, math.isqrt((box[2] - box[0]) * (box[3] - box[1])) // _OVERSAMPLING)
            yield part, box, pyvips.Image.new_from_array(_window(tile, part, box, looked_up))


def overlap(first: Box, second: Box) -> Box | None:
    left, top, right, bottom = (*map(max, first[:2], second[:2]), *map(min, first[2:], second[2:]))
    return (left, top, right, bottom) if left < right and top < bottom else None


def _composed(
    piece: Piece,
    view: Box | None,
    scale: float,
    convert: Callable[[Tile, pyvips.Image], pyvips.Image],
    blank: list[int],
) -> pyvips.Image:
    left, top, right, bottom = view or (0, 0, int(piece.plan.width), int(piece.plan.height))
    whole = pyvips.Image.black(right - left, bottom - top).new_from_image(blank)
    for part, box, image in _drawn(piece, view, scale):
        image, x, y = convert(piece.tiles[part.role], image), box[0] - left, box[1] - top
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


def places(piece: Piece, view: Box | None = None, scale: float = 1.0) -> pyvips.Image:
    """Each pixel's place among the piece's inks: in the whole file, or in a view of it at some scale."""
    return _composed(
        piece, view, scale, lambda tile, image: _looked_up(image, piece.places(colour.flat_of(tile))), [len(piece.inks)]
    )


def colours(
    piece: Piece, view: Box | None = None, scale: float = 1.0, inked: pyvips.Image | None = None
) -> pyvips.Image:
    """The same in colour. Bare cloth is transparent unless the ground is named, and so is a view past the edges.

    `inked` is the whole file's `places`, if they have been drawn already.
    """
    channels = max((tile.flat.palette if tile.flat else tile.pixels).shape[-1] for tile in piece.tiles.values())
    channels = 4 if view else channels if piece.ground is None else 3

    def table(inks: palettes.Inks) -> np.ndarray:
        bare = images.CLEAR if piece.ground is None else (*piece.ground, 255)
        return np.vstack([np.insert(inks, 3, 255, axis=1), np.array(bare, np.uint8)])[:, :channels]

    def convert(tile: Tile, image: pyvips.Image) -> pyvips.Image:
        if not tile.flat:
            return image.bandjoin(255) if image.bands < channels else image
        inks, place = fields.inks(tile.flat)
        return _looked_up(image, table(inks)[place])

    if piece.is_flat and not view:
        return _looked_up(places(piece) if inked is None else inked, table(piece.inks))
    return _composed(piece, view, scale, convert, [*images.CLEAR[:channels]])
