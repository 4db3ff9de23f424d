"""What an image shows: an exact repeat, a tile, a cloth or a photo of one tile. Each gives one seamless cut."""

import math
from typing import NamedTuple

import numpy as np

from sp_batik_jax import symmetry
from sp_batik_jax.images import Picture
from sp_batik_jax.prepare import cell_choice, centring, cloth_photos, cutting, framing, lattice, similarity
from sp_batik_jax.prepare.cloth_photos import Reading
from sp_batik_jax.prepare.cutting import UNIT_CORNERS, Corners, Cut
from sp_batik_jax.prepare.lattice import Basis
from sp_batik_jax.prepare.similarity import Vector, extent_of
from sp_batik_jax.symmetry import detection
from sp_batik_jax.symmetry.cell import HEXAGONAL, Cell

# Sides in pixels.
_SMALLEST_IMAGE = 24
_SMALLEST_CLOTH_CELL = 36
_GLANCE = 128  # at which an image is checked for being blank, or for a centrepiece
_MOST_DETAIL = 4  # times the patch's side: a tile is shrunk to this before it is laid beside itself

# The least correlation that is taken: between a cloth's repeats, across a photographed tile, and as a file's symmetry.
_CLOTH_MATCH = 0.6
_TILE_MATCH = 0.7
EXACT = 0.97
_SURE_MATCH = 0.7  # past which no better reading is sought
_MOST_BEND = 0.13  # a warp that stretches repeats by more has forced a match
_USUAL_STRIPES = 0.25  # any pattern keeps this much correlation along some line
# An image that shows this many repeats, matching this well, is a cloth and never one tile.
_MANY_REPEATS = 4
_SOME_MATCH = 0.5
# Repeats that match this well and bend this little are true copies.
_COPY_MATCH = 0.98
_COPY_BEND = 0.02

_SMALLER = 0.75  # of a tile's area: an inner repeat has half at most
_CENTRED = 0.004  # of a tile's side
_UPRIGHT = 0.95  # the share of a cell's sides that lies along the image's
_SAME_PERIOD = 0.1  # a share of it
_FITS = 1.005  # times the image's side
_CENTREPIECE_BLUR = 1.5  # pixels
_CENTREPIECE_TRIM = 5
_LEAST_OVERLAP = 4  # pixels, which a shift by a fraction of one needs
_CENTREPIECE_LEVELS = 20
# An image is blank if a blur changes it by under so many grey levels, or this share of its range.
_BLANK_LEVELS = 3
_BLANK_SHARE = 0.05
_BLANK_BLUR = 2.0  # pixels
_BLANK_TRIM = 3

_NOT_IN_VIEW = "It may repeat, but no whole repeat is in view. Show at least two each way."
_NO_PATTERN = "No regular repeat or single tile was found. Photograph cloth flat, evenly lit and square on."


class LeftOutError(Exception):
    """The image gives no patch. The message says why, in words for the report."""


class Found(NamedTuple):
    """A cut, and the `kind` of image that it came from: see `patches.Patch`."""

    kind: str
    cut: Cut
    basis: Basis
    """The cut's sides, without perspective."""


def _whole(image: Picture, cell: Cell | None = None) -> Found:
    whole = np.diag(extent_of(image).astype(float))
    cut = Cut(image, (UNIT_CORNERS + 0.5) @ whole, similarity.match(image, whole))
    return Found("tile", cut, whole if cell is None else cell.matrix.T * image.shape[1])


def _inner_repeat(tile: Picture, size: int) -> Basis | None:
    """A smaller repeat that shows when a seamless tile is laid beside itself, in the tile's widths and heights."""
    if not centring.may_repeat_within(tile):
        return None
    tile = similarity.at_most(tile, _MOST_DETAIL * size)
    if (basis := lattice.exact(np.tile(tile, (2, 2, 1)))) is None:
        return None
    steps = basis / extent_of(tile)
    return steps if lattice.area(steps) < _SMALLER else None


def _design(image: Picture, basis: Basis, size: int) -> Found:
    cut = cutting.from_design(image, basis := lattice.shortest(basis), size)
    # A watermark favours the long shifts that step over it, and the cut is free of it.
    if (steps := _inner_repeat(cut.pixels, size)) is not None:
        cut = cutting.from_design(image, basis := lattice.shortest(steps @ basis), size)
    return Found("repeat", cut, basis)


def _repeats(image: Picture, basis: Basis) -> float:
    """How many the image has room for."""
    return extent_of(image).prod() / lattice.area(basis)


def _cloth(image: Picture, reading: Reading, size: int, keep: bool = False) -> Found:
    if reading.tracked is None:
        raise LeftOutError(_NOT_IN_VIEW)
    if reading.bend > _MOST_BEND and not keep:
        raise LeftOutError("Its repeats are too bent or too irregular to straighten. Lay the cloth flat.")
    cut = cloth_photos.cut(image, reading, size)
    return Found("cloth", cut if keep else _vetted(cut, reading, size), reading.basis)


def _vetted(cut: Cut, reading: Reading, size: int) -> Cut:
    """A cloth's cut with the match that it has earned, unless its repeats are too unlike or too small."""
    best = cell_choice.choices(cut.pixels, reading.basis)[0]
    if best.form != "bands":  # lines of text and planks match along their length without repeating
        unearned = max(0.0, reading.stripes - _USUAL_STRIPES) / (1 - _USUAL_STRIPES)
        cut = cut._replace(match=max(0.0, (cut.match - unearned) / (1 - unearned)))
    if cut.match < _CLOTH_MATCH:
        raise LeftOutError(
            f"Its repeats are too unlike: they match {percent(cut.match)}, and {_CLOTH_MATCH:.0%} is needed."
        )
    side, needed = math.sqrt(lattice.area(best.steps @ reading.basis)), min(_SMALLEST_CLOTH_CELL, size // 2)
    if side < needed:
        raise LeftOutError(f"Its repeat is only {math.floor(side)} px, and {needed} is needed. Photograph it closer.")
    return cut


def percent(share: float) -> str:
    """Rounded down, so that a figure which falls short never reads as enough."""
    return f"{math.floor(100 * max(share, 0))}%"


def _tile(image: Picture, size: int) -> Found:
    """The whole of a seamless image, unless it holds a smaller repeat."""
    if (steps := _inner_repeat(image, size)) is None:
        return _whole(image)
    tile, extent = similarity.at_most(image, _MOST_DETAIL * size), extent_of(image)
    scale, basis = extent / extent_of(tile), lattice.shortest(steps * extent)
    cut = cutting.from_design(np.tile(tile, (2, 2, 1)), basis / scale, size)
    return Found("repeat", cut._replace(corners=cut.corners * scale - extent / 2), basis)


def _is_finished_tile(image: Picture) -> bool:
    """Edges that are blank, or fall on a line of the design, leave an exact symmetry as the only sign of a tile."""
    if framing.edges_meet(image):
        return True
    fit = centring.Symmetries(image).best(EXACT)
    order = len(symmetry.GROUPS[fit.group])
    if fit.match <= EXACT:
        return False
    if np.abs(fit.offset).max() < _CENTRED:
        return order >= 2
    # Symmetric but off-centre on a plain ground, it is a picture of a tile, with a margin to trim.
    return order >= 4 and not framing.has_backdrop(image)


def _tile_or_cloth(image: Picture, size: int) -> Found:
    """Edges also meet on a whole number of repeats, with a watermark on one or with dark corners."""
    if not framing.has_many_copies(image, _MANY_REPEATS):
        return _tile(image, size)
    if framing.has_dark_corners(image):
        match, bend, count = _CLOTH_MATCH, _MOST_BEND, 2.0 * _MANY_REPEATS
    elif framing.is_symmetric(image):
        return _tile(image, size)
    else:  # a designer may vary a motif within a tile, so in an evenly lit one most repeats must be true copies
        match, bend, count = _COPY_MATCH, _COPY_BEND, _MANY_REPEATS - 0.5
    reading = next(cloth_photos.readings(image), None)
    if reading and reading.match >= match and reading.bend <= bend and _repeats(image, reading.basis) >= count:
        return _cloth(image, reading, size)
    return _tile(image, size)


def _upright_period(image: Picture, reading: Reading) -> Vector | None:
    """A crop of little more than one repeat has no neighbour to match, but its mirrors can still frame it."""
    cell = cell_choice.plain_cells(reading.basis)[0] @ reading.basis
    upright = np.abs(cell).trace() > _UPRIGHT * np.abs(cell).sum()
    return similarity.lengths(cell) if upright and _repeats(image, cell) < _MANY_REPEATS else None


def _holds_many(cut: Cut, readings: list[Reading]) -> bool:
    """Many repeats are symmetric together too, and would pass for one tile."""
    area = lattice.area(cutting.sides(cut.corners))
    repeating = (each for each in readings if each.match >= _SOME_MATCH and each.bend <= _MOST_BEND)
    several = any(area > _MANY_REPEATS * lattice.area(each.basis) for each in repeating)
    return several or framing.has_many_copies(cut.pixels, _MANY_REPEATS**2)


def _photo(image: Picture, size: int, keep: bool) -> Found:
    """The best reading as cloth; failing that, one tile; failing that, with `keep`, the least bad reading."""
    taken: list[Found] = []
    refused: list[tuple[Reading, str]] = []
    for reading in cloth_photos.readings(image):
        try:
            taken.append(found := _cloth(image, reading, size))
            if found.cut.match >= _SURE_MATCH:
                break
        except LeftOutError as error:
            refused.append((reading, str(error)))
    if taken:
        return max(taken, key=lambda found: found.cut.match)

    readings = [reading for reading, _ in refused]
    best, reason = max(refused, key=lambda each: each[0].match - each[0].bend, default=(None, _NO_PATTERN))
    period = _upright_period(image, readings[0]) if readings else None
    if cut := framing.from_tile_photo(image, size, period):
        is_best_guess = keep and (not best or cut.match > best.match)
        if (cut.match >= _TILE_MATCH or is_best_guess) and not _holds_many(cut, readings):
            sides = cutting.sides(cut.corners)
            if period is not None and np.allclose(similarity.lengths(sides), period, rtol=_SAME_PERIOD):
                lapped, _ = cloth_photos.between_corners(image, cut.corners, size)
                cut = cut._replace(pixels=lapped.pixels)
            return Found("tile photo", cut, sides)
    if best and best.tracked:
        if keep:
            return _cloth(image, best, size, keep)
        if best.match <= cloth_photos.HOPELESS:
            reason = _NO_PATTERN
    raise LeftOutError(reason)


def _has_centrepiece(image: Picture, basis: Basis) -> bool:
    """Whether something breaks the repeat, but shares the whole image's symmetry, as no watermark does."""
    planes, scale = similarity.reduced(image, _GLANCE)
    planes = similarity.blurred(planes, _CENTREPIECE_BLUR, _CENTREPIECE_TRIM)
    fitting = (step for step in basis / scale if np.all(np.abs(step) + _LEAST_OVERLAP < extent_of(planes[0])))
    broken = any(similarity.largest_difference(planes, step) > _CENTREPIECE_LEVELS for step in fitting)
    return broken and framing.is_symmetric(image)


def _is_blank(image: Picture) -> bool:
    planes, _ = similarity.reduced(image, _GLANCE)
    kept = slice(_BLANK_TRIM, -_BLANK_TRIM)
    detail = np.abs(planes - similarity.blurred(planes, _BLANK_BLUR))[:, kept, kept].max(initial=0)
    return bool(detail < max(_BLANK_LEVELS, _BLANK_SHARE * np.ptp(planes, axis=(1, 2)).max()))


def _find(image: Picture, size: int, keep: bool) -> Found:
    """Tries the surest evidence first."""
    extent = width, height = extent_of(image)
    if extent.min() < _SMALLEST_IMAGE:
        raise LeftOutError(f"It is only {width}×{height} px, and {_SMALLEST_IMAGE} is needed.")
    if (basis := lattice.exact(image)) is not None:
        # A repeat too large to see whole rests on the image's corners alone, and a seamless edge outweighs those.
        too_large = np.any(np.abs(basis).sum(axis=0) > _FITS * extent)
        whole = (too_large or _has_centrepiece(image, basis)) and framing.edges_meet(image)
        return _tile(image, size) if whole else _design(image, basis, size)
    if _is_blank(image):
        raise LeftOutError("It is blank, or only a wash of colour or a fine texture.")
    return _tile_or_cloth(image, size) if _is_finished_tile(image) else _photo(image, size, keep)


def find(image: Picture, size: int, cell: Cell | None, corners: Corners | None, keep: bool) -> Found:
    """The repeat that the user marked, that the file declares, or that shows. With `keep` there is always one."""
    if corners is not None:
        return Found("corners", *cloth_photos.between_corners(image, corners, size))
    if cell is not None or detection.is_threefold(image):
        return _whole(image, cell or HEXAGONAL)
    try:
        return _find(image, size, keep)
    except LeftOutError:
        if not keep:
            raise
        return _whole(image)
