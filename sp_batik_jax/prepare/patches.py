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

# By the kind of image, the least correlation under each operation of a group that is to be made exact.
# What a file lacks, its designer left out on purpose.
_GROUP_MATCH = {"repeat": 0.8, "tile": 0.7, "tile photo": 0.6, "cloth": 0.6}
_FILES = ("repeat", "tile")
# The share by which a symmetric cell may be stretched in a photo, and in a file, and still be made regular.
_PHOTO_PLAY = 0.04
_FILE_PLAY = 0.005
_EXACT_IN_PHOTOS = 0.94
# Threefold turns are held to this correlation where the usual cell shows no symmetry, unless the repeat is exact.
_UNRIVALLED_MATCH = 0.7
_LEAST_SLACK = 0.03  # by which they may match worse
_CLEARLY_BETTER = 0.08  # the correlation by which a later cell must win
_ON_ITS_SIDE = np.array([[0, 1], [-1, 0]])


class Patch(NamedTuple):
    """A square training tile, and what was learnt in cutting it."""

    pixels: Picture
    cell: Cell
    form: str
    """How the cell was chosen: see `cell_choice.Choice`."""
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
    if found.kind in ("repeat", "cloth"):
        *choices, hexagonal = cell_choice.choices(found.cut.pixels, found.basis)
    else:  # the user or the tile has chosen, though a rhombus may need its other side to be the hexagonal cell
        choices = [cell_choice.Choice(np.eye(2, dtype=int), "plain")]
        hexagonal = cell_choice.hexagonal(found.basis, keep_first=True)
    if group is None:
        choices = choices[:1]
        if cell_choice.is_nearly_hexagonal(hexagonal.steps @ found.basis):
            choices.append(hexagonal)
    elif symmetry.is_hexagonal(members := symmetry.group(group)):
        choices = [hexagonal]
    elif group not in ("p1", "p2") and symmetry.OPERATIONS["r90"] not in members:  # so its direction matters
        choices += [each._replace(steps=_ON_ITS_SIDE @ each.steps) for each in choices]
    for steps, form in choices:
        yield _Option(cutting.rebased(found.cut, steps, size), steps @ found.basis, form)


def _for_itself(found: Found, size: int) -> tuple[_Option, centring.Fit]:
    """The usual cell, unless the pattern has threefold turns about as clearly as anything that this one shows."""
    first, *others = _options(found, size, None)
    exact = finding.EXACT if found.kind in _FILES else _EXACT_IN_PHOTOS
    fit = centring.Symmetries(first.cut.pixels).best(exact)
    for other in others:
        turns = centring.Symmetries(other.cut.pixels, hexagonal=True).best(exact)
        unrivalled = fit.group == "p1" and found.kind != "repeat"
        rival = _UNRIVALLED_MATCH if unrivalled else fit.match
        slack = max(_LEAST_SLACK, 1 - rival)
        if turns.group != "p1" and turns.match > rival - slack:
            return other, turns
    return first, fit


def _for_group(found: Found, size: int, group: str, needed: float) -> tuple[_Option, centring.Fit]:
    """The first cell, upright or on its side, that has the group about as well as any."""
    options = _options(found, size, group)
    tried = ((each, centring.Symmetries(each.cut.pixels, each.form == "hexagonal").fit(group)) for each in options)
    best, fit = next(tried)
    while fit.match < finding.EXACT and (other := next(tried, None)):
        if other[1].match > fit.match + _CLEARLY_BETTER:
            best, fit = other
    weakest = max(0.0, float(fit.matches.min(initial=1)))
    if weakest < needed:
        own = _for_itself(found, size)[1].group
        roughly = symmetry.GROUPS[group] <= symmetry.GROUPS[own]
        verdict = f"It is only roughly {group}" if roughly else f"It is nearer {own} than {group}"
        figures = f"matches {finding.percent(weakest)}, and {needed:.0%} is needed"
        raise LeftOutError(f"{verdict}: the weakest of {group}'s symmetries {figures}.")
    return best, fit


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
    found = finding.find(image, size, cell, corners, keep)
    if group:
        insisted = keep or corners is not None
        needed = 0.0 if insisted else _GROUP_MATCH["cloth" if cell else found.kind]  # a cell may be a photo's
        (cut, sides, form), fit = _for_group(found, size, group, needed)
    else:
        (cut, sides, form), fit = _for_itself(found, size)
    offset = fit.offset - 0.5 / size * (form == "hexagonal")  # whose centre is that of the first pixel
    pixels, confidence = centring.recentred(cut.pixels, offset, size), cut.match
    if group:
        pixels, confidence = centring.made_exact(pixels, group), min(cut.match, fit.match)
    play = _FILE_PLAY if found.kind in _FILES else _PHOTO_PLAY
    shape = Cell.of(sides.T) if form == "bands" or cell else cell_choice.settled(sides, fit.group, play)
    placed = cut.corners + offset @ cutting.sides(cut.corners)
    return Patch(
        pixels, shape, form, found.kind, cutting.sides(found.cut.corners), placed, fit.group, fit.match, confidence
    )
