"""A seeded hand that draws batik-like motifs: petals, tendrils, rosettes, borders and filler."""

import cmath
import colorsys
import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from jaxtyping import Float
from numpy.random import Generator

from sp_batik_jax.data.synthetic import drawing as d
from sp_batik_jax.data.synthetic.drawing import DIAGONAL, Points, Shape

T = TypeVar("T")
Ink = int

DARK, LIGHT = 0, 1
# A tile is 2 wide. Dots of a smaller radius, or closer together, would be lost on a model that sees it at 128 px.
_DOT, _GAP = 0.026, 0.03
_LUMA = (0.3, 0.59, 0.11)
_PETALS = (d.leaf, d.leaf, d.leaf, d.oval, d.kite, d.drop, d.drop)
# The side of a frame, as its depth and the angles at its ends: two stars, two lobes, a pointed arch and an ogee.
_FRAMES = (0.55, 0.0, 0.0), (0.5, -0.3, -0.3), (0.42, 0.9, 0.9), (0.3, 0.7, 0.7), (0.45, 0.4, 0.7), (0.45, -0.4, 1.2)
# How many petals a ring may have, and how many lobes a frame, from the fewest.
_COUNTS = {"p4m": ((4, 8, 8, 12, 16), (4, 4, 4, 8, 8, 12, 16)), "p6m": ((6, 6, 12, 12, 18), (6, 6, 6, 6, 6, 12, 12))}
# The darkest dye, the lightest, and the rest in the order that they are added. Earlier palettes are used more.
_PALETTES = (
    "24150e f3e4c2 8a4b20 d09a4a 5a2f18",  # soga of Solo
    "1d1410 e6c487 9a5a26 62301a f6ecd2",
    "2e1a12 f5ecd7 a8642c d9b271 6e2a1c",
    "141c33 f7f1e1 8d4f24 c9974e 2c4a78",  # soga over indigo, as in Yogyakarta
    "101b38 f2e7cd b9782f 27497c 7b3a1e 8fa9c4",
    "17151a f4efe4 7d3f22 bd8a55 4d5a70",
    "0e1a3a f3f1e7 2f5f9e 8fb2d6",  # kelengan: indigo alone
    "16307a fbfaf5 4f86c9 aecdea e3ac38",
    "131d3b f4e8cf a82f2a 35608f d9a44e",  # bang-biru of the north coast
    "4a1016 f6e9d2 b5302b e09a7c 26355c",  # the red of Lasem
    "17261f f3e7c8 b23a2c 3f7a52 dca93f 27456e",  # bang-ijo
    "1a1214 f7eedb a01f27 e0a528 2f6b45",  # Madura
    "10303a f1e6c9 2c7f86 d98a3b 9ccabd b5402f",
    "23264f fbf1e0 d4566c 4fa09b f0bd5a efb0ae",  # Pekalongan
    "33162e f3e6d6 8c3a62 d99a62 7f9468",
    "20301c f0e8c6 667d35 cfae4a 94492a",
)


def _dyes(rng: Generator) -> Float[np.ndarray, "inks 3"]:
    """Three to six inks: mostly from a traditional bath, and otherwise on two hues picked freely."""
    if rng.random() < 0.82:
        palette = _PALETTES[int(len(_PALETTES) * rng.random() ** 1.35)]
        bath = np.array(list(bytes.fromhex(palette)), float).reshape(-1, 3)
    else:
        hue, other, vivid = rng.random(), rng.uniform(0.3, 0.7), rng.uniform(0.2, 0.55)
        tones = (hue, 0.15), (0.12, 0.93), (hue, 0.38), (hue + other, 0.6), (hue, 0.72), (hue + other, 0.33)
        bath = np.array([colorsys.hls_to_rgb(hue % 1, lightness, vivid) for hue, lightness in tones]) * (255, 248, 228)
    bath = bath[: rng.choice((3, 4, 4, 5, 5, 6, 6))]
    return (bath * rng.uniform(0.92, 1.05, (len(bath), 1)) + rng.normal(0, 3, bath.shape)).clip(0, 255)


class Hand:
    """Draws one design in one manner, and keeps track of the room that is left on the present ground."""

    def __init__(self, rng: Generator, size: int, group: str) -> None:
        self.rng, self.dyes = rng, _dyes(rng).astype(np.float32)
        self.uniform = rng.uniform
        self.tones = (self.dyes * _LUMA).sum(axis=1).tolist()
        self.uses = [0.0] * len(self.dyes)
        self.ground = self.pick((DARK, DARK, DARK, DARK, LIGHT, LIGHT, LIGHT, 2, 2, len(self.dyes) - 1))
        self.canvas = d.Canvas(size, self.dyes[self.ground], group)
        self.rings, self.lobes = _COUNTS.get(group, _COUNTS["p4m"])
        self.room: Shape = np.full(len(self.canvas.centre), 2, np.float32)
        self.busy = rng.random()  # from bold and simple to fine and full
        self.line = 0.05 - 0.023 * self.busy**0.6 + rng.uniform(-0.004, 0.004)
        self.dot = max(_DOT, self.line * 0.85)
        # Shapes are parted by a line of bare wax, by a dark line, or by a gap as in a stencil.
        self.outline = self.pick((LIGHT, LIGHT, DARK, DARK, None))
        self.petals = self.pick(_PETALS), self.pick(_PETALS)

    def pick(self, options: Sequence[T]) -> T:
        """One at random; an option that is listed twice is twice as likely."""
        return options[int(self.rng.integers(len(options)))]

    def chance(self, odds: float) -> bool:
        """True that share of the time."""
        return self.rng.random() < odds

    def ink(self, *beside: Ink) -> Ink:
        """An ink that stands out from the first of these and differs from the rest, favouring those least used."""

        def merit(ink: Ink) -> float:
            contrast = min(abs(self.tones[ink] - self.tones[beside[0]]), 85) / 14
            return contrast - 5 * beside.count(ink) - min(self.uses[ink], 2.5) + self.rng.random() * 1.5

        chosen = max(range(len(self.dyes)), key=merit)
        self.uses[chosen] += 0.5
        return chosen

    def fill(self, shape: Shape, ink: Ink) -> None:
        """Inks a shape, and takes it from the room that is left."""
        self.canvas.fill(shape, self.dyes[ink])
        self.room = np.minimum(self.room, shape)

    def clear(self, shape: Shape) -> None:
        """Returns a shape, and a line's width about it, to the ground's colour."""
        self.canvas.fill(shape - self.line, self.dyes[self.ground])

    def paint(self, shape: Shape) -> Ink:
        """Draws a shape with its outline, and returns its ink."""
        if self.outline is None or abs(self.tones[self.outline] - self.tones[self.ground]) < 60:
            self.clear(shape)
            ink = self.ink(self.ground)
        else:
            shape = shape + self.line * 0.4
            self.fill(shape - self.line, self.outline)
            ink = self.ink(self.outline, self.ground)
        self.fill(shape, ink)
        return ink

    def petal(self, points: Points, start: float, end: float, width: float, count: int = 0) -> None:
        """A petal along the level axis, with as much filler (isen-isen) as it has room for."""
        form = self.pick(self.petals)
        shape = form(points, start, end, width)
        if count:  # in a ring, stop short of the next petal
            shape = np.maximum(shape, (points / d.turn(math.pi / count)).imag + self.line * 0.4)
        under = self.paint(shape)
        length, rim = end - start, self.line * 1.7
        if width < rim * 2 + self.dot * 2 or length < 0.2 or self.chance(0.3 - 0.3 * self.busy):
            return
        middle = d.halved(points) - start - length * (0.65 if form is d.drop else 0.52)
        ink, core = self.ink(under), shape + max(rim, width * 0.24)
        match self.rng.integers(6 if width > 0.23 else 3):
            case 0:
                self.fill(d.leaf(middle, -length * 0.28, length * 0.26, max(width * 0.25, 0.045)), ink)
            case 1:
                reach = 0.081 * int((length * 0.5 - 0.08) / 0.16)
                self.fill(np.maximum(d.disc(d.repeated(middle, 0.081), _DOT), np.abs(middle.real) - reach - 0.04), ink)
            case 2:
                self.fill(core, ink)
            case 3:  # sawut: veins from a midrib
                self.fill(np.maximum(d.veins(middle, self.line * 3.2) - self.line / 2, shape + rim * 0.8), ink)
            case _:
                self.fill(shape + rim, ink)
                self.fill(shape + rim + max(self.line, width * 0.13), self.ink(ink))

    def curl(self, points: Points, height: float, tail: float, ink: Ink) -> None:
        """A tendril (ukel) that swells, thins and ends in a bead."""
        turns = 1.4 if height > self.line * 11 else 1.15 if height > self.line * 6 else 0.85  # as many as fit
        curve = d.scroll(height, turns, tail)
        seen, length = d.followed(points, curve)
        swell = np.sin((seen.real / length).clip(0, 0.5) * math.tau) * (height * self.uniform(0, 0.09))
        stem = np.abs(seen.imag) - self.line * 0.55 - swell
        self.fill(np.minimum(stem, d.disc(points - complex(curve[-1]), self.dot * 1.1 + height * 0.04)), ink)

    def sprig(self, points: Points, start: float, end: float, half: float) -> None:
        """A stem along the level axis, with tendrils or leaves that reach `half` to each side, and a bud."""
        side, length, tip = d.halved(points) - start, end - start, 0.3
        form, stem = self.pick((d.leaf, d.drop)), self.ink(self.ground)
        if half > self.line * 5 and self.chance(0.55):
            height = min(half, length * 0.48)
            self.curl(side, height, length / height * 2.2 - 2, stem)
            tip = 0.48
        elif length > half * 3.2 or self.chance(0.35):
            pairs, reach = 2 + (length > 0.65), half * 1.25
            rows = [(side - length * 0.55 * row / pairs) / DIAGONAL for row in range(pairs)]
            width = min(reach * 0.45, length * 0.4 / pairs)
            self.paint(np.min([form(each, 0.02, reach, width) for each in rows], axis=0))
            tip = 0.55
        else:
            for turn, reach in ((0.75, 0.6), (0.25, 0.82)) if half > 0.19 else ((0.4, 0.72),):
                self.paint(form(d.bent(side, turn, length * 0.85), 0.0, length * reach, max(half * 0.42, 0.085)))
        self.fill(np.abs(side - side.real.clip(0, length * 0.6)) - self.line / 2, stem)
        self.petal(points, start + length * tip, end, min(half * 0.85, length * 0.32))

    def rosette(self, points: Points, radius: float) -> None:
        """Rings of petals or sprigs, from the outside in."""
        if radius < 0.13:
            under = self.paint(self.pick((d.disc, d.disc, d.diamond))(points, max(radius, self.dot * 1.6)))
            if radius > self.line * 1.5 + self.dot:
                self.fill(d.disc(points, max(radius * 0.36, _DOT)), self.ink(under))
            return
        count = self.pick([n for n in self.rings if n == self.rings[0] or radius / n > 0.042 - 0.016 * self.busy])
        turned = self.chance(0.5)
        front, back = d.around(points, count, turned), d.around(points, count, not turned)
        width = radius * min(0.56, self.uniform(2.9, 3.8) / count)
        if radius > 0.3 and self.chance(0.75 if count == 4 else 0.5):
            self.petal(back, radius * 0.2, radius, width * (0.6 if count == 4 else 1), count)
            radius *= 1 if count == 4 else 0.82  # so that more than slivers of the back row show
        if count == 4 and radius > 0.5 and self.chance(0.7):
            self.sprig(front, radius * 0.15, radius, radius * 0.36)
        else:
            self.petal(front, radius * 0.1, radius, width, count)
        inner = radius * (self.uniform(0.36, 0.48) if count > 8 or radius > 0.55 else 0.25)
        if inner > 0.13:
            self.clear(d.disc(points, inner))
        self.rosette(points, inner)

    def band(self, seen: Points, length: float, width: float) -> None:
        """A border along the level axis: plain, striped, beaded, hatched or toothed."""
        shape = np.abs(seen.imag) - width / 2
        under = self.paint(shape)
        if width < self.line * 2.2 + _DOT * 2:
            return
        inner = width - self.line * 2.2
        spacing = length / max(1, round(length / self.pick((inner + self.line, inner * 1.3 + self.line))))
        cell = d.repeated(seen, spacing)
        marks = (
            d.disc(cell, inner / 2),
            d.disc(cell, inner / 2),
            d.diamond(cell, inner * 0.62),
            np.abs(seen.imag) - inner * 0.3,
            np.maximum(np.abs(cell.real) - spacing / 4, shape + self.line * 0.8),
        )
        self.fill(self.pick(marks), self.ink(under))

    def medallion(self, points: Points, radius: float) -> None:
        """A round, lobed, starred or ogee frame, with a rosette on a ground of its own."""
        count = self.pick(self.lobes if radius > 0.6 else self.lobes[1:4])
        wedge = math.pi / count
        depth, *angles = self.pick(((0, wedge, wedge), (wedge * 0.47, 0.0, 0.0), *_FRAMES, _FRAMES[-1]))
        dip = 1 - wedge * depth
        radius *= dip**-0.3
        curve = d.arch(complex(radius), cmath.rect(radius * dip, wedge), *angles)
        lobes = d.around(points, count, self.chance(0.35))
        seen, length = d.followed(lobes, curve)
        width = self.pick((self.line * 1.4, 0.07 if radius > 0.55 else 0.045))
        if radius > 0.55 and (length > 0.34 or depth < 0.2) and self.chance(0.5):  # sharp bends would break the marks
            width = self.line * 2.2 + 0.06
        self.clear(seen.imag)
        outside, ground = np.minimum(self.room, seen.imag), self.ground
        self.ground = self.ink(ground)
        self.fill(seen.imag + 0.01, self.ground)
        if width > 0.08:
            self.band(seen + 0.5j * width, length, width)
        else:
            self.fill(np.abs(seen.imag + width / 2) - width / 2, self.ink(self.ground, ground))
        self.room = -seen.imag - width
        inner = float(np.abs(curve).min()) - width - self.line * 1.6
        if inner > 0.55 and self.chance(0.3):
            self.medallion(points, inner * 0.8)
        else:
            if dip < 0.8 and inner > 0.3:
                self.petal(lobes, inner * 0.3, radius - width * 1.5 - 0.08, inner * min(0.5, wedge))
            self.rosette(points, inner - 0.08 * (inner > 0.4 and self.chance(0.5)))
        self.finish()
        self.room, self.ground = outside, ground

    def motif(self, points: Points, radius: float, framed: float = 0.5) -> None:
        """A medallion, with the odds `framed` if there is room for one, or else a rosette."""
        (self.medallion if radius > 0.33 and self.chance(framed) else self.rosette)(points, radius)

    def dots(self, rows: int) -> None:
        """Rows of dots (cecek) that follow all that is drawn so far."""
        ink = self.ink(self.ground)
        for _ in range(rows):
            if places := d.dotted(self.canvas.wedge, self.room, self.dot + _GAP, self.dot * 2 + _GAP * 0.85):
                self.fill(np.min([d.disc(self.canvas.centre - at, self.dot) for at in places], axis=0), ink)

    def finish(self) -> None:
        """Puts a motif in each wide gap, and covers the rest of the ground with curls, leaves, lines or dots."""
        centre, cover = self.canvas.centre, self.pick(("dots",) * 3 + ("curls", "leaves") * 2 + ("lines",))
        ink, form = self.ink(self.ground), self.pick((d.leaf, d.drop))
        probes, apart, mirrored = self.canvas.wedge[:3]
        for _ in range(8):
            fit = np.minimum(self.room[: len(probes)], apart + 0.015) - self.line * 1.2
            # Places on a mirror look deliberate. The last term breaks ties, which rounding would otherwise decide.
            best = int((fit * (1 + 0.3 * mirrored + 0.001 * np.abs(probes - 0.3j))).argmax())
            at, radius = complex(probes[best]), float(fit[best])
            if radius < (0.075 if mirrored[best] > 1 or cover in ("curls", "leaves") else 0.1 + 0.08 * self.busy):
                break
            points = (centre - at) / (1j if at.real == 1 else d.turn(cmath.phase(at)))
            if mirrored[best] > 1:
                self.motif(centre - at, radius, 0.3)
            elif cover == "curls" and not mirrored[best]:
                self.curl(points + 0.9j * radius, radius * 1.8, 0.6, ink)
            elif radius < 0.16:
                self.fill(form(points, -radius * 1.2, radius * 1.2, radius * 1.2), ink)
            elif self.chance(0.3):
                self.rosette(points, radius)
            else:
                self.sprig(points * self.pick((1, -1)), -radius * 1.05, radius * 1.1, radius * 0.9)
            self.room = np.minimum(self.room, d.disc(points, radius * 0.7))  # keeps dots out of a curl
        if cover == "lines" and self.chance(self.busy):
            bars = np.abs(d.repeated(centre / self.canvas.wedge.slope, math.sqrt(2) / 18).real) - 0.016
            self.fill(np.maximum(bars, self.line - self.room), ink if self.ground == 2 else 2)
        elif self.chance(self.busy * (1.5 if cover == "dots" else 0.5)):
            self.dots(self.pick((1, 1, 4)))
