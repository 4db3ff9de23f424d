"""Seeded batik-like tiles with exact symmetry. A layout places the large motifs, and a hand fills them in."""

import cmath
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from sp_batik_jax.data.synthetic import drawing as d
from sp_batik_jax.data.synthetic.drawing import DIAGONAL, Points, Shape
from sp_batik_jax.data.synthetic.hand import DARK, LIGHT, Hand
from sp_batik_jax.images import Picture
from sp_batik_jax.symmetry.cell import HEXAGONAL, SQUARE, Cell


def _medallions(hand: Hand, radius: float, to_corner: float, least: float) -> None:
    """One of this radius at the centre, and at the corners one that takes at `least` that share of the rest."""
    hand.motif(hand.canvas.corner, (to_corner - radius) * hand.uniform(least, 1), 0.6)
    hand.motif(hand.canvas.centre, radius, framed=0.8)


def _knot(hand: Hand, points: Points, smallest: float, largest: float) -> None:
    """A rosette on a ground that is cleared for it."""
    radius = hand.uniform(smallest, largest)
    hand.clear(d.disc(points, radius))
    hand.rosette(points, radius)


def _heart(hand: Hand, radius: float) -> None:
    """The motif at the centre, over the roots of what grows from it."""
    hand.clear(d.disc(hand.canvas.centre, radius * 0.8))
    hand.motif(hand.canvas.centre, radius)


def _ceplok(hand: Hand) -> None:
    """Medallions at the centre and the corners."""
    _medallions(hand, hand.uniform(0.62, 0.98), 1.36, 0.75)


def _kawung(hand: Hand) -> None:
    """Four ovals of sugar-palm fruit about each crossing, each with its seeds."""
    along = d.halved(hand.canvas.centre / DIAGONAL - DIAGONAL.real)
    paired, width = d.quartered(along), hand.uniform(0.56, 0.76)
    form, reach = hand.pick(((d.oval, 0.62), (d.oval, 0.6), (d.leaf, 0.68)))
    fruit, ground = form(along, -reach, reach, width), hand.ground
    flesh = hand.paint(fruit)
    outside = hand.room
    for _ in range(hand.pick((0, 1, 1, 2))):
        fruit, flesh = fruit + hand.line * hand.uniform(1.1, 1.8), hand.ink(flesh)
        hand.fill(fruit, flesh)
    hand.room, hand.ground = -fruit, flesh
    if hand.chance(0.2):
        hand.petal(along, -0.42, 0.44, width * 0.42)
    elif hand.chance(0.5):
        hand.rosette(*hand.pick(((paired - 0.2, hand.uniform(0.07, 0.125)), (along, width * 0.29))))
    else:
        hand.sprig(*hand.pick(((along, -0.42), (paired, 0.0))), 0.44, width * 0.25)
    if hand.chance(hand.busy * 0.7):
        hand.finish()
    hand.room, hand.ground = outside, ground
    for points in (hand.canvas.centre, hand.canvas.corner):
        hand.rosette(points, hand.uniform(0.06, 0.125))


def _nitik(hand: Hand) -> None:
    """Stars and lozenges built of dots on a grid, after woven patola cloth."""
    canvas, count = hand.canvas, round(8.5 + hand.busy * 4)
    cells = np.rint(canvas.centre * count)
    within = canvas.centre - cells / count
    dot = hand.pick((d.diamond(within / DIAGONAL, 0.48 / count), d.disc(within, 0.36 / count)))
    border = int(hand.rng.integers(count - 1, count + 3))
    for points, steps, room in (
        (canvas.centre, cells, border - 2),
        (canvas.corner, d.mirror(cells - count * (1 + 1j)), 2 * count - border - 2),
    ):
        x, y, reach = steps.real, steps.imag, room // 3
        star = (y >= 1) & (x > y) & (x - y <= reach + 1) & (y <= reach)
        petals = (y <= np.minimum(x - 1, room - 1 - x) * 0.7) & (x > 1)
        rays = (x - y <= 1) & (x > 1) & (x + y < room - 1) | (y == 0) & (x > 3) & (x < room - 1)
        hand.fill(d.diamond(points, (room + 1.1) / count), field := hand.pick((DARK, hand.ink(hand.ground))))
        hand.fill(np.where(hand.pick((star, star, petals, rays)), dot, 1), ink := hand.ink(field))
        hand.fill(np.where((x + y == room) | (x + y == 0), dot, 1), hand.ink(field, ink))
    hand.fill(np.where(cells.real + cells.imag == border, dot, 1), hand.ink(hand.ground))
    _knot(hand, canvas.edge, 0.12, 0.34)
    hand.room = np.zeros_like(hand.room)  # the grid leaves no gaps to fill


def _truntum(hand: Hand) -> None:
    """Flowers scattered like stars."""
    large = hand.uniform(0.32, 0.7)
    hand.rosette(hand.canvas.centre, large)
    hand.rosette(hand.canvas.corner, min(large, 0.62))
    hand.rosette(hand.canvas.edge, min(0.93 - large, large * hand.uniform(0.6, 1)))


def _jlamprang(hand: Hand) -> None:
    """Straight or curved borders that cross at knots, with a motif in each cell."""
    canvas, middle = hand.canvas, hand.pick((0.42, 0.5, 0.5, 0.6, 0.707)) * (1 + 1j)
    start, end, knots = hand.pick(
        [(1, middle, [canvas.edge])] * 2 + [(1, 1 + 1j, [canvas.corner]), (0, 1 + 1j, [canvas.centre, canvas.corner])]
    )
    bulge = math.pi * 0.75 - cmath.phase(middle - 1) if end == middle else 0.0  # meets its reflection without a kink
    hand.band(*d.followed(canvas.centre, d.arch(complex(start), end, bulge, bulge)), hand.uniform(0.14, 0.22))
    for knot in knots:
        _knot(hand, knot, 0.12, 0.32)


def _lung(hand: Hand) -> None:
    """Sprigs and tendrils that grow from a flower."""
    centre, radius, reach = hand.canvas.centre, hand.uniform(0.2, 0.42), hand.uniform(1.0, 1.3)
    if hand.chance(0.4):
        hand.curl(centre - 0.2, hand.uniform(0.44, 0.54), 4.0, hand.ink(hand.ground))
        hand.petal(centre / DIAGONAL, 0.75, reach, 0.22)
    else:
        hand.sprig(centre / DIAGONAL, radius * 0.8, reach, hand.uniform(0.28, 0.4))
    _heart(hand, radius)


def _bintang(hand: Hand) -> None:
    """Medallions in a honeycomb, with smaller flowers between them."""
    _medallions(hand, hand.uniform(0.6, 0.92), 1.14, 0.8)


def _anyaman(hand: Hand) -> None:
    """Borders that weave hexagons, stars or rings, with a motif in each cell."""
    canvas, sixth = hand.canvas, d.TWELFTH
    end, bulge = hand.pick(((sixth / sixth.real, 0.0), (sixth * sixth.real, 0.0), (sixth * 0.62, -0.3), (sixth, 0.26)))
    hand.band(*d.followed(canvas.centre, d.arch(1 + 0j, end, bulge, bulge)), hand.uniform(0.1, 0.19))
    _knot(hand, canvas.edge, 0.08, 0.2)


def _kembang(hand: Hand) -> None:
    """Six petals or sprigs that reach from each flower to the next."""
    centre, radius = hand.canvas.centre, hand.uniform(0.24, 0.44)
    if hand.chance(0.5):
        hand.petal(centre, radius, 2 - radius, hand.uniform(0.34, 0.5))
    else:
        hand.sprig(d.around(centre, 6, between=True), radius * 0.8, 1.05, hand.uniform(0.22, 0.3))
    _heart(hand, radius)


def _mlinjon(hand: Hand, half: float, blades: int) -> None:
    """The row of lozenges between two bands of parang: dark if the bands are light, and light if they are dark."""
    row, spacing = hand.canvas.centre - d.NEXT_BAND / 2, d.PITCH / hand.pick((2, 2, 3))
    under = DARK if 0.6 * hand.tones[blades] + 0.4 * hand.tones[hand.ground] > 115 else LIGHT
    hand.fill(np.abs(row.imag) - half, under)
    if hand.chance(0.6):
        hand.fill(np.abs(np.abs(row.imag) - half) - hand.line * 0.5, hand.ink(hand.ground, under))
    each = d.repeated(row, spacing)
    lozenge = d.kite(each, -spacing * 0.48, spacing * 0.48, half * 1.4)
    hand.fill(lozenge, ink := hand.pick((2, hand.ink(under, DARK, LIGHT))))
    hand.fill(hand.pick((lozenge + half * 0.26, d.disc(each, half * 0.22))), hand.pick((under, hand.ink(ink))))


def _parang(hand: Hand) -> None:
    """A slanting band of S-shaped blades, each broad in the middle and curled at both ends."""
    half, slant = hand.uniform(0.2, 0.27), hand.uniform(0.72, 0.88)
    top, curl = d.NEXT_BAND.imag / 2 - half - hand.line * 1.6, hand.uniform(0.19, 0.24)
    stem = hand.line * 0.6 + hand.uniform(0.02, 0.035)
    curve, shaft = d.hook(slant, top - stem, curl, hand.uniform(0.85, 1.1))
    # Each point is seen from the blades on both sides of it.
    centre = hand.canvas.centre
    before = np.floor((centre.real - centre.imag / math.tan(slant)) / d.PITCH) * d.PITCH
    points: Points = np.concat([centre - before, centre - before - d.PITCH])
    seen, _ = d.followed(points, curve)
    straight = points / d.turn(slant)

    def nearer(shape: Float[np.ndarray, " twice"]) -> Shape:
        return shape.reshape(2, -1).min(axis=0)

    width = d.PITCH * math.sin(slant) * hand.uniform(0.74, 0.86)
    body = d.leaf(straight, -shaft * 1.12, shaft * 1.12, width)
    tendril = np.minimum(np.abs(seen.imag) - stem, d.disc(points - complex(curve[-1]), stem * 1.55))
    blend = np.maximum(0.12 - np.abs(body - tendril), 0) ** 2 / 0.48
    ink = LIGHT if hand.tones[hand.ground] < 140 and hand.chance(0.7) else hand.ink(hand.ground)
    blade = nearer(np.minimum(body, tendril) - blend)
    if hand.chance(0.5):
        hand.fill(blade - hand.line * 1.1, hand.ink(ink, hand.ground))
    hand.fill(blade, ink)
    inner, side = hand.ink(ink), d.quartered(straight)
    body += width * hand.uniform(0.16, 0.26)
    core = nearer(body)
    beads = nearer(np.maximum(d.disc(d.repeated(side, 0.17), hand.dot * 1.3), side.real - 0.43))
    veins = d.veins(side, hand.line * 4)
    match hand.rng.integers(5):
        case 0:
            hand.fill(nearer(np.maximum(veins - hand.line * 0.6, body - width * 0.08)), inner)
        case 1:
            hand.fill(np.abs(core) - hand.line * 0.6, inner)
            hand.fill(beads, hand.ink(ink, inner))
        case 2:
            hand.fill(nearer(d.drop(side, 0.12, shaft * 0.8, width * 0.3)), inner)
            hand.fill(nearer(d.diamond(side, 0.1)), hand.ink(ink, inner))
        case _:
            hand.fill(core, inner)
            hand.fill(hand.pick((beads, core + width * 0.13)), hand.ink(inner))
    _mlinjon(hand, half, ink)


class Collection(NamedTuple):
    """Tiles that share a group and a cell. Designs take the layouts in turn, so one listed twice is twice as common."""

    group: str
    cell: Cell
    layouts: Sequence[Callable[[Hand], None]]


# By the name that follows "synthetic:".
COLLECTIONS = {
    "": Collection(
        "p4m",
        SQUARE,
        (_ceplok, _kawung, _truntum, _ceplok, _nitik, _lung, _jlamprang, _ceplok, _kawung, _lung, _ceplok),
    ),
    "sixfold": Collection("p6m", HEXAGONAL, (_bintang, _anyaman, _kembang, _bintang, _anyaman)),
    "parang": Collection(
        "p2", Cell.of(np.array([[d.PITCH, d.NEXT_BAND.real], [0, d.NEXT_BAND.imag]])).turned(45), (_parang,)
    ),
}


def family(design: int, collection: str = "") -> str:
    """The name of the layout that a design follows, such as kawung."""
    layouts = COLLECTIONS[collection].layouts
    return layouts[design % len(layouts)].__name__.lstrip("_")


def tile(design: int, size: int, seed: int = 0, collection: str = "") -> Picture:
    """A seed's design of that number: the same one at every size."""
    group, _, layouts = COLLECTIONS[collection]
    hand = Hand(np.random.default_rng([seed, design]), size, group)
    layouts[design % len(layouts)](hand)
    if len(hand.canvas.wedge.probes):
        hand.finish()
    return hand.canvas.picture()
