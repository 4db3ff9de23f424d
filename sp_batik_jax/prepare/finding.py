"""What an image shows: an exact repeat, a tile, a cloth or a photo of one tile. Each gives one seamless cut."""

import math
from typing import NamedTuple

import numpy as np

from sp_batik_jax import images, symmetry
from sp_batik_jax.images import Picture
from sp_batik_jax.prepare import cell_choice, centring, cloth_photos, cutting, framing, lattice, similarity
from sp_batik_jax.prepare.cutting import UNIT_CORNERS, Corners, Cut
from sp_batik_jax.prepare.lattice import Basis
from sp_batik_jax.symmetry import detection
from sp_batik_jax.symmetry.cell import HEXAGONAL, Cell

SMALLEST_IMAGE = 24
SMALLEST_CLOTH_CELL = 36
# The least correlation that is taken: between a cloth's repeats, and across a photographed tile.
CLOTH_MATCH = 0.6
TILE_MATCH = 0.7
# A warp that stretches repeats by more than this has forced a match. Past the second match, no better one is sought.
_MOST_BEND = 0.13
_SURE_MATCH = 0.7
_USUAL_STRIPES = 0.25
# An image that shows this many repeats, matching this well, is a cloth and never one tile.
_MANY_REPEATS = 4
_SOME_MATCH = 0.5
EXACT = 0.97
_NOT_IN_VIEW = "It may repeat, but no whole repeat is in view. Show at least two each way."
_NO_PATTERN = "No regular repeat or single tile was found. Photograph cloth flat, evenly lit and square on."


class LeftOutError(Exception):
    """The image gives no patch. The message says why, in words for the report."""


class Found(NamedTuple):
    kind: str
    cut: Cut
    basis: Basis
    """The cut's sides, without perspective."""


def _whole(image: Picture, cell: Cell | None = None) -> Found:
    whole = np.diag(np.array(image.shape[1::-1], float))
    cut = Cut(image, (UNIT_CORNERS + 0.5) @ whole, similarity.match(image, whole))
    return Found("tile", cut, whole if cell is None else cell.matrix.T * image.shape[1])


def _inner_repeat(tile: Picture, size: int) -> Basis | None:
    """A smaller repeat that shows when a seamless tile is laid beside itself, in the tile's widths and heights."""
    if not centring.may_repeat_within(tile):
        return None
    tile = tile if max(tile.shape[:2]) <= 4 * size else images.fit(tile, 4 * size)
    basis = lattice.exact(np.tile(tile, (2, 2, 1)))
    steps = None if basis is None else basis / tile.shape[1::-1]
    return steps if steps is not None and lattice.area(steps) < 0.75 else None


def _design(image: Picture, basis: Basis, size: int) -> Found:
    cut = cutting.from_design(image, basis := lattice.shortest(basis), size)
    # A watermark favours the long shifts that step over it, and the cut is free of it.
    if (steps := _inner_repeat(cut.pixels, size)) is not None:
        cut = cutting.from_design(image, basis := lattice.shortest(steps @ basis), size)
    return Found("repeat", cut, basis)


def _repeats(image: Picture, reading: cloth_photos.Cloth) -> float:
    return image.shape[0] * image.shape[1] / lattice.area(reading.basis)


def _cloth(image: Picture, reading: cloth_photos.Cloth, size: int, keep: bool = False) -> Found:
    if reading.tracked is None:
        raise LeftOutError(_NOT_IN_VIEW)
    if keep:
        return Found("cloth", cloth_photos.cut(image, reading, size), reading.basis)
    if reading.bend > _MOST_BEND:
        raise LeftOutError("Its repeats are too bent or too irregular to straighten. Lay the cloth flat.")
    cut = cloth_photos.cut(image, reading, size)
    best = cell_choice.choices(cut.pixels, reading.basis)[0]
    if best.form != "bands":  # lines of text and planks match along their length without repeating
        free = max(0.0, reading.stripes - _USUAL_STRIPES) / (1 - _USUAL_STRIPES)
        cut = cut._replace(match=max(0.0, (reading.match - free) / (1 - free)))
    if cut.match < CLOTH_MATCH:
        raise LeftOutError(
            f"Its repeats are too unlike: they match {percent(cut.match)}, and {CLOTH_MATCH:.0%} is needed."
        )
    side, needed = math.sqrt(lattice.area(best.steps @ reading.basis)), min(SMALLEST_CLOTH_CELL, size // 2)
    if side < needed:
        raise LeftOutError(f"Its repeat is only {math.floor(side)} px, and {needed} is needed. Photograph it closer.")
    return Found("cloth", cut, reading.basis)


def percent(share: float) -> str:
    """Rounded down, so that a figure which falls short never reads as enough."""
    return f"{math.floor(100 * max(share, 0))}%"


def _tile(image: Picture, size: int) -> Found:
    """The whole of a seamless image, unless it holds a smaller repeat."""
    if (steps := _inner_repeat(image, size)) is None:
        return _whole(image)
    tile = image if max(image.shape[:2]) <= 4 * size else images.fit(image, 4 * size)
    extent = np.array(image.shape[1::-1])
    scale, basis = extent / tile.shape[1::-1], lattice.shortest(steps * extent)
    cut = cutting.from_design(np.tile(tile, (2, 2, 1)), basis / scale, size)
    return Found("repeat", cut._replace(corners=cut.corners * scale - extent / 2), basis)


def _is_finished_tile(image: Picture) -> bool:
    """Edges that are blank, or fall on a line of the design, leave an exact symmetry as the only sign of a tile."""
    if framing.edges_meet(image):
        return True
    fit = centring.Symmetries(image).best(EXACT)
    order, centred = len(symmetry.GROUPS[fit.group]), np.abs(fit.offset).max() < 0.004
    # Symmetric but off-centre on a plain ground, it is a picture of a tile, with a margin to trim.
    return bool(fit.match > EXACT and order >= (2 if centred else 4) and (centred or not framing.has_backdrop(image)))


def _tile_or_cloth(image: Picture, size: int) -> Found:
    """Edges also meet on a whole number of repeats, with a watermark on one or with dark corners."""
    if framing.has_many_copies(image, _MANY_REPEATS):
        dark = framing.has_dark_corners(image)
        # A designer may vary a motif within a tile. So, in an evenly lit one, most repeats must be true copies.
        match, bend, count = (CLOTH_MATCH, _MOST_BEND, 2 * _MANY_REPEATS) if dark else (0.98, 0.02, _MANY_REPEATS - 0.5)
        reading = next(cloth_photos.readings(image), None) if dark or not framing.is_symmetric(image) else None
        if reading and reading.match >= match and reading.bend <= bend and _repeats(image, reading) >= count:
            return _cloth(image, reading, size)
    return _tile(image, size)


def _upright_period(image: Picture, reading: cloth_photos.Cloth) -> similarity.Vector | None:
    """A crop of little more than one repeat has no neighbour to match, but its mirrors can still frame it."""
    cell = cell_choice.plain_cells(reading.basis)[0] @ reading.basis
    upright = np.abs(cell).trace() > 0.95 * np.abs(cell).sum()
    return lattice.lengths(cell) if upright and 4 * lattice.area(cell) > image.shape[0] * image.shape[1] else None


def _photo(image: Picture, size: int, keep: bool) -> Found:
    taken: list[Found] = []
    refused: list[tuple[cloth_photos.Cloth, str]] = []
    for reading in cloth_photos.readings(image):
        try:
            taken.append(_cloth(image, reading, size))
        except LeftOutError as error:
            refused.append((reading, str(error)))
        if taken and taken[-1].cut.match >= _SURE_MATCH:
            break
    if taken:
        return max(taken, key=lambda found: found.cut.match)
    best, reason = max(refused, key=lambda each: each[0].match - each[0].bend, default=(None, _NO_PATTERN))
    period = _upright_period(image, refused[0][0]) if refused else None
    cut = framing.from_tile_photo(image, size, period)
    if cut is not None and (cut.match >= TILE_MATCH or (keep and (best is None or cut.match > best.match))):
        # Many repeats are symmetric together too, and would pass for one tile.
        sides = cutting.sides(cut.corners)
        repeating = (each for each, _ in refused if each.match >= _SOME_MATCH and each.bend <= _MOST_BEND)
        several = any(lattice.area(sides) > _MANY_REPEATS * lattice.area(each.basis) for each in repeating)
        if not several and not framing.has_many_copies(cut.pixels, _MANY_REPEATS**2):
            if period is not None and np.allclose(lattice.lengths(sides), period, rtol=0.1):  # then it can be lapped
                cut = cut._replace(pixels=cloth_photos.between_corners(image, cut.corners, size)[0].pixels)
            return Found("tile photo", cut, sides)
    if not keep:
        raise LeftOutError(
            reason if best is None or best.tracked is None or best.match > cloth_photos.HOPELESS else _NO_PATTERN
        )
    return _whole(image) if best is None or best.tracked is None else _cloth(image, best, size, keep)


def _has_centrepiece(image: Picture, basis: Basis) -> bool:
    """Whether something breaks the repeat, but shares the whole image's symmetry, as no watermark does."""
    planes, scale = similarity.reduced(image, 128)
    planes = similarity.blurred(planes, 1.5)[:, 5:-5, 5:-5]
    fitting = (step for step in basis / scale if (np.abs(step) + 4 < planes.shape[:0:-1]).all())
    return any(similarity.largest_difference(planes, step) > 20 for step in fitting) and framing.is_symmetric(image)


def _find(image: Picture, size: int, keep: bool) -> Found:
    """Tries the surest evidence first."""
    if min(image.shape[:2]) < SMALLEST_IMAGE:
        raise LeftOutError(f"It is only {image.shape[1]}×{image.shape[0]} px, and {SMALLEST_IMAGE} is needed.")
    if (basis := lattice.exact(image)) is not None:
        # A repeat too large to see whole rests on the image's corners alone, and a seamless edge outweighs those.
        too_large = np.any(np.abs(basis).sum(axis=0) > 1.005 * np.array(image.shape[1::-1]))
        whole = (too_large or _has_centrepiece(image, basis)) and framing.edges_meet(image)
        return _tile(image, size) if whole else _design(image, basis, size)
    planes, _ = similarity.reduced(image, 128)
    detail = np.abs(planes - similarity.blurred(planes, 2.0))[:, 3:-3, 3:-3].max(initial=0)
    if detail < max(3, 0.05 * np.ptp(planes, axis=(1, 2)).max()):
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
