"""From one image to one centred patch and its cell, or the reason that it gives none."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sp_batik_jax import symmetry
from sp_batik_jax.images import Picture
from sp_batik_jax.prepare import cell_choice, centring, cutting, finding
from sp_batik_jax.prepare.cutting import Corners, Cut
from sp_batik_jax.prepare.finding import Found, LeftOutError
from sp_batik_jax.prepare.lattice import Basis
from sp_batik_jax.symmetry.cell import Cell

# And under each operation of a group that is to be made exact. What a file lacks, its designer left out on purpose.
GROUP_MATCH = {"repeat": 0.8, "tile": 0.7, "tile photo": 0.6, "cloth": 0.6}
_FILES = ("repeat", "tile")
# The share by which a symmetric cell may be stretched in a photo, and in a file, and still be made regular.
_PHOTO_PLAY, _FILE_PLAY = 0.04, 0.005
_EXACT_IN_PHOTOS = 0.94


class Patch(NamedTuple):
    pixels: Picture
    cell: Cell
    form: str
    """How the cell was chosen: see `shaping.Choice`."""
    kind: str
    """One of "repeat" (exact), "cloth" (rough), "tile" (the whole image), "tile photo" (a part) or "corners"."""
    basis: Basis
    """The smallest repeat's two vectors."""
    corners: Corners
    """Where the patch lies in the image, give or take a repeat."""
    group: str
    symmetry: float
    """The mean correlation under the group's operations, before any was made exact."""
    confidence: float


class _Option(NamedTuple):
    cut: Cut
    sides: Basis
    form: str


def _options(found: Found, size: int, group: str | None) -> Iterator[_Option]:
    """The cells that are worth trying for a group, or for whatever symmetry the pattern has."""
    members = symmetry.group(group or "p1")
    if found.kind in ("repeat", "cloth"):
        choices = cell_choice.choices(found.cut.pixels, found.basis)
    else:  # the user or the tile has chosen, though a rhombus may need its other side to be the hexagonal cell
        choices = [
            cell_choice.Choice(np.eye(2, dtype=int), "plain"),
            cell_choice.hexagonal(found.basis, keep_first=True),
        ]
    *plain, hexagonal = choices
    if group is None:
        choices = [plain[0], *[hexagonal] * cell_choice.is_nearly_hexagonal(hexagonal.steps @ found.basis)]
    elif symmetry.is_hexagonal(members):
        choices = [hexagonal]
    else:
        turns = len(members) > 1 and symmetry.OPERATIONS["r90"] not in members and group != "p2"
        choices = plain + [each._replace(steps=np.array([[0, 1], [-1, 0]]) @ each.steps) for each in plain] * turns
    for steps, form in choices:
        yield _Option(cutting.rebased(found.cut, steps, size), steps @ found.basis, form)


def _for_itself(found: Found, size: int) -> tuple[_Option, centring.Fit]:
    """The usual cell, unless the pattern has threefold turns about as clearly as anything that this one shows."""
    first, *others = _options(found, size, None)
    exact = finding.EXACT if found.kind in _FILES else _EXACT_IN_PHOTOS
    fit = centring.Symmetries(first.cut.pixels).best(exact)
    for other in others:
        turns = centring.Symmetries(other.cut.pixels, hexagonal=True).best(exact)
        usual = fit.match if fit.group != "p1" else 1.0 if found.kind == "repeat" else 0.7
        if turns.group != "p1" and turns.match > usual - max(0.03, 1 - usual):
            return other, turns
    return first, fit


def _for_group(found: Found, size: int, group: str, needed: float) -> tuple[_Option, centring.Fit]:
    """The first cell, upright or on its side, that has the group about as well as any."""
    fits = (
        (each, centring.Symmetries(each.cut.pixels, each.form == "hexagonal").fit(group))
        for each in _options(found, size, group)
    )
    best = next(fits)
    while best[1].match < finding.EXACT and (other := next(fits, None)):
        best = other if other[1].match > best[1].match + 0.08 else best
    weakest = max(0.0, float(best[1].matches.min(initial=1)))
    if weakest < needed:
        own = _for_itself(found, size)[1].group
        roughly = symmetry.GROUPS[group] <= symmetry.GROUPS[own]
        verdict = f"It is only roughly {group}" if roughly else f"It is nearer {own} than {group}"
        figures = f"matches {finding.percent(weakest)}, and {needed:.0%} is needed"
        raise LeftOutError(f"{verdict}: the weakest of {group}'s symmetries {figures}.")
    return best


def patch(
    image: Picture,
    size: int,
    group: str | None = None,
    *,
    cell: Cell | None = None,
    corners: Corners | None = None,
    keep: bool = False,
) -> Patch:
    """The image's repeat, centred on its symmetry. With a group, that symmetry is made exact.

    An image with a `cell` is a tile already. `corners` says where the repeat is, and `keep` takes the best guess.
    """
    found, keep = finding.find(image, size, cell, corners, keep), keep or corners is not None
    (cut, sides, form), fit = (
        _for_group(found, size, group, 0.0 if keep else GROUP_MATCH["cloth" if cell else found.kind])
        if group
        else _for_itself(found, size)
    )
    offset = fit.offset - 0.5 / size * (form == "hexagonal")  # whose centre is that of the first pixel
    pixels = centring.recentred(cut.pixels, offset, size)
    pixels = centring.made_exact(pixels, group) if group else pixels
    play = _FILE_PLAY if found.kind in _FILES else _PHOTO_PLAY
    shape = Cell.of(sides.T) if form == "bands" or cell else cell_choice.settled(sides, fit.group, play)
    placed = cut.corners + offset @ cutting.sides(cut.corners)
    confidence = min(cut.match, fit.match) if group else cut.match
    return Patch(
        pixels, shape, form, found.kind, cutting.sides(found.cut.corners), placed, fit.group, fit.match, confidence
    )
