"""From one image to one centred, square patch, or the reason that it gives none."""

import math
from typing import NamedTuple

import numpy as np

from sp_batik_jax import images, symmetry
from sp_batik_jax.data.repeats import centring, cutting, framing, lattice, similarity
from sp_batik_jax.data.repeats.cutting import UNIT_CORNERS, Corners, Cut
from sp_batik_jax.data.repeats.lattice import Basis
from sp_batik_jax.images import Picture

SMALLEST_IMAGE = 24
SMALLEST_CLOTH_CELL = 40
# The least correlation that is taken: between a cloth's repeats, and across a photographed tile.
CLOTH_MATCH = 0.62
TILE_MATCH = 0.7
# And under each operation of a group that is to be made exact. What a file lacks, its designer left out on purpose.
GROUP_MATCH = {"repeat": 0.8, "tile": 0.7, "tile photo": 0.6, "cloth": 0.6}
_EXACT = 0.97
_NOT_IN_VIEW = "It may repeat, but no whole repeat is in view. Show at least two each way."
_NO_PATTERN = "No regular repeat or single tile was found. Photograph cloth flat, evenly lit and square on."


class LeftOutError(Exception):
    """The image gives no patch. The message says why, in words for the report."""


class Patch(NamedTuple):
    pixels: Picture
    kind: str
    """One of "repeat" (exact), "cloth" (rough repeats), "tile" (the whole image) or "tile photo" (a part)."""
    basis: Basis
    """The smallest repeat's two vectors."""
    corners: Corners
    """Where the patch lies in the image, give or take a repeat."""
    group: str
    symmetry: float
    """The mean correlation under the group's operations, before any was made exact."""
    confidence: float


class _Found(NamedTuple):
    kind: str
    basis: Basis
    cuts: list[Cut]


def sides(corners: Corners) -> Basis:
    return UNIT_CORNERS.T @ corners


def _copies(cell: Basis) -> np.ndarray:
    """How many cells, across and down, come nearest to a square."""
    lengths = lattice.lengths(cell)
    return np.rint(lengths.max() / lengths - 0.05).astype(int)


def turn(corners: Corners) -> float:
    """Degrees clockwise from level."""
    x, y = sides(corners)[0]
    return math.degrees(math.atan2(y, x))


def _second_is_upright(cuts: list[Cut]) -> bool:
    turns = [abs(turn(cut.corners)) for cut in cuts]
    return len(cuts) > 1 and turns[0] > 20 and turns[1] < 10 and lattice.skew(sides(cuts[1].corners)) < 0.15


def _design(image: Picture, basis: Basis, size: int) -> _Found:
    cells = lattice.cells(basis, most=6)
    cuts = [cutting.from_design(image, basis, cell * _copies(cell)[:, None], size) for cell in cells]
    return _Found("repeat", basis, cuts)


def _tile(image: Picture, size: int) -> _Found:
    """The whole image, or a smaller repeat that shows only when it is laid beside itself."""
    height, width = image.shape[:2]
    whole = np.diag([float(width), float(height)])
    if centring.may_repeat_within(image):
        cell = image if max(height, width) <= 4 * size else images.fit(image, 4 * size)
        doubled, scale = np.tile(cell, (2, 2, 1)), np.diag(whole) / cell.shape[1::-1]
        basis = lattice.exact(doubled)
        if basis is not None and lattice.area(basis * scale) < 0.75 * width * height:
            cuts = _design(doubled, basis, size).cuts
            moved = [cut._replace(corners=cut.corners * scale - [width / 2, height / 2]) for cut in cuts]
            return _Found("repeat", basis * scale, moved)
    return _Found("tile", whole, [Cut(image, (UNIT_CORNERS + 0.5) @ whole, similarity.match(image, whole))])


def _cloth(image: Picture, basis: Basis, size: int) -> _Found:
    cells = [cell * _copies(cell)[:, None] for cell in lattice.cells(basis, most=2)]
    cuts = [cut for cell in cells if (cut := cutting.from_cloth(image, cell, size))]
    if not cuts:
        raise LeftOutError(_NOT_IN_VIEW)
    if (match := max(cut.match for cut in cuts)) < CLOTH_MATCH:
        raise LeftOutError(f"Its repeats are too unlike: they match {match:.0%}, and {CLOTH_MATCH:.0%} is needed.")
    side, needed = math.sqrt(lattice.area(cells[0])), min(SMALLEST_CLOTH_CELL, size // 2)
    if side < needed:
        raise LeftOutError(f"Its repeat is only {side:.0f} px, and {needed} is needed. Photograph it closer.")
    cuts = [cut for cut in cuts if cut.match >= CLOTH_MATCH]
    # Hand-drawn motifs have a right way up, however symmetric they measure.
    return _Found("cloth", basis, [cuts[1], cuts[0]] if _second_is_upright(cuts) else cuts)


def _is_finished_tile(image: Picture) -> bool:
    """Edges that are blank, or fall on a line of the design, leave an exact symmetry as the only sign of a tile."""
    if framing.edges_meet(image):
        return True
    fit = centring.Symmetries(image).best()
    order, centred = len(symmetry.GROUPS[fit.group]), np.abs(fit.offset).max() < 0.004
    # Symmetric but off-centre on a plain ground, it is a picture of a tile, with a margin to trim.
    return bool(fit.match > _EXACT and order >= (2 if centred else 4) and (centred or not framing.has_backdrop(image)))


def _photo(image: Picture, size: int) -> _Found:
    reasons, period = [], None
    for basis in lattice.rough(image):
        try:
            return _cloth(image, basis, size)
        except LeftOutError as error:
            reasons.append(str(error))
        # A crop of little more than one repeat has no neighbour to match, but its mirrors can still frame it.
        cell = lattice.cells(basis, most=2)[0]
        if reasons == [_NOT_IN_VIEW] and np.abs(cell).trace() > 0.95 * np.abs(cell).sum():
            period = lattice.lengths(cell)
    cut = framing.from_tile_photo(image, size, period)
    if cut is None or cut.match < TILE_MATCH:
        raise LeftOutError([*reasons, _NO_PATTERN][0])
    return _Found("tile photo", sides(cut.corners), [cut])


def _find(image: Picture, size: int) -> _Found:
    """Tries the surest evidence first."""
    if min(image.shape[:2]) < SMALLEST_IMAGE:
        raise LeftOutError(f"It is only {image.shape[1]}×{image.shape[0]} px, and {SMALLEST_IMAGE} is needed.")
    if (basis := lattice.exact(image)) is not None:
        # A repeat too large to see whole rests on the image's corners alone, and a seamless edge outweighs those.
        too_large = np.any(np.abs(basis).sum(axis=0) > 1.005 * np.array(image.shape[1::-1]))
        return _tile(image, size) if too_large and framing.edges_meet(image) else _design(image, basis, size)
    planes, _ = similarity.reduced(image, 128)
    detail = np.abs(planes - similarity.blurred(planes, 2.0))[:, 3:-3, 3:-3].max(initial=0)
    if detail < max(3, 0.05 * np.ptp(planes, axis=(1, 2)).max()):
        raise LeftOutError("It is blank, or only a wash of colour or a fine texture.")
    return _tile(image, size) if _is_finished_tile(image) else _photo(image, size)


def _turned(cut: Cut) -> Cut:
    return Cut(np.ascontiguousarray(np.rot90(cut.pixels)), cut.corners[[1, 3, 0, 2]], cut.match)


def _for_group(cuts: list[Cut], group: str, needed: float) -> tuple[Cut, centring.Fit]:
    """The first cut, upright or on its side, that has the group about as well as any."""
    on_side = [] if symmetry.OPERATIONS["r90"] in symmetry.group(group) else [_turned(cut) for cut in cuts]
    best = cuts[0], centring.Symmetries(cuts[0].pixels).fit(group)
    for cut in [*cuts[1:], *on_side]:
        if best[1].match < _EXACT and (fit := centring.Symmetries(cut.pixels).fit(group)).match > best[1].match + 0.08:
            best = cut, fit
    weakest = float(best[1].matches.min(initial=1))
    if weakest < needed:
        own = centring.Symmetries(cuts[0].pixels).best().group
        raise LeftOutError(
            f"It is {own}, and not nearly {group}: it matches {max(weakest, 0):.0%}, and {needed:.0%} is needed."
        )
    return best


def _for_itself(cuts: list[Cut]) -> tuple[Cut, centring.Fit]:
    """The first cut, unless it would tip over a pattern that has an upright and a larger cell would not."""
    fit = centring.Symmetries(cuts[0].pixels).best()
    if not fit.group.startswith("p4") and _second_is_upright(cuts):
        return cuts[1], centring.Symmetries(cuts[1].pixels).best()
    return cuts[0], fit


def patch(image: Picture, size: int, group: str | None = None) -> Patch:
    """The image's repeat, centred on its symmetry. With a group, that symmetry is made exact."""
    found = _find(image, size)
    cut, fit = _for_group(found.cuts, group, GROUP_MATCH[found.kind]) if group else _for_itself(found.cuts)
    pixels = centring.recentred(cut.pixels, fit.offset, size)
    corners = cut.corners + fit.offset @ sides(cut.corners)
    pixels = centring.made_exact(pixels, group) if group else pixels
    confidence = min(cut.match, fit.match) if group else cut.match
    return Patch(pixels, found.kind, found.basis, corners, fit.group, fit.match, confidence)
