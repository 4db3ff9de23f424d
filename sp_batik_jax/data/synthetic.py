"""Seeded batik-like tiles with exact p4m symmetry, in four of Java's geometric families."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.random import Generator

from sp_batik_jax.data.drawing import (
    DIAGONAL,
    Canvas,
    Colour,
    Points,
    Shape,
    around,
    beads,
    diamond,
    disc,
    kite,
    leaf,
    line,
    mirror,
    oval,
    square,
)
from sp_batik_jax.images import Picture

T = TypeVar("T")


class Dyes(NamedTuple):
    dark: Colour
    main: Colour
    accent: Colour
    light: Colour


_PALETTES = (
    "24150e 8a4b20 c98f42 f3e4c2",  # soga of Solo
    "1d1410 6f3a1c b5722f efdcb4",
    "141c33 8d4f24 c9974e f5ecd7",  # soga over indigo, as in Yogyakarta
    "101b38 27497c b9782f f2e7cd",
    "0e1a3a 24508c 7fa6cc f3f1e7",  # kelengan: indigo alone
    "12264d 3a679e a3bfd8 f6f1e2",
    "131d3b 96302a d19a4a f4e8cf",  # bang-biru of the north coast
    "14262e 2c5f6e c2853b f1e6c9",
)
_DYES = np.array([list(bytes.fromhex(palette)) for palette in _PALETTES], np.float32).reshape(-1, 4, 3)


def _pick(rng: Generator, options: Sequence[T]) -> T:
    return options[int(rng.integers(len(options)))]


def _eye(canvas: Canvas, points: Points, radius: float, dyes: Dyes) -> None:
    canvas.fill(disc(points, radius), dyes.dark)
    canvas.outlined(disc(points, radius * 0.8), dyes.main, dyes.light, radius * 0.35)


def _flower(canvas: Canvas, rng: Generator, points: Points, radius: float, dyes: Dyes) -> None:
    """Petals over a second row of petals, round an eye."""
    count = _pick(rng, (4, 8, 8, 12) if radius > 0.4 else (4, 4, 8))
    petal = _pick(rng, (leaf, leaf, oval, kite))
    turned = bool(rng.integers(2))
    width = radius * min(0.5, rng.uniform(3.0, 3.8) / count)
    front, back = around(points, count, turned), around(points, count, not turned)
    colour, vein, behind = _pick(
        rng,
        (
            (dyes.light, dyes.main, dyes.accent),
            (dyes.accent, dyes.dark, dyes.light),
            (dyes.light, dyes.accent, dyes.main),
        ),
    )
    canvas.outlined(
        leaf(back, radius * 0.1, radius * rng.uniform(0.8, 1.05), width * 0.9) - 0.01, behind, dyes.dark, 0.016
    )
    canvas.outlined(petal(front, radius * 0.08, radius, width) - 0.012, colour, dyes.dark, 0.016)
    if radius > 0.24:
        canvas.fill(petal(front, radius * 0.3, radius * 0.8, width * 0.36), vein)
    if radius > 0.45 and rng.random() < 0.6:
        _flower(canvas, rng, points, radius * 0.42, dyes)
    else:
        _eye(canvas, points, radius * rng.uniform(0.18, 0.26), dyes)


def _frame(rng: Generator, points: Points, radius: float) -> Shape:
    """The outline of a medallion, reaching `radius` along the axes."""
    match rng.integers(6):
        case 0:
            return diamond(points, radius * 1.1)
        case 1:
            return np.minimum(diamond(points, radius * 1.06), square(points, radius * 0.75))
        case 2:
            return disc(points - radius * 0.48, radius * 0.54).clip(max=disc(points, radius * 0.6))
        case 3:
            lobes = disc(around(points, _pick(rng, (8, 12, 16))) - radius * 0.74, radius * 0.28)
            return np.minimum(lobes, disc(points, radius * 0.8))
        case 4:
            return np.maximum(diamond(points, radius * 1.33), square(points, radius * 0.94))
    return disc(points, radius)


def _medallion(canvas: Canvas, rng: Generator, points: Points, radius: float, dyes: Dyes, field: Colour) -> None:
    frame = _frame(rng, points, radius)
    band = rng.uniform(0.05, 0.1)
    canvas.outlined(frame, _pick(rng, (dyes.light, dyes.accent)), dyes.dark, 0.016)
    canvas.outlined(frame + band, field, dyes.dark, 0.016)
    canvas.stipple(frame + band + 0.03, DIAGONAL.real / 13, 0.009, dyes.light)
    _flower(canvas, rng, points, (radius - band) * rng.uniform(0.8, 0.92), dyes)


def _ceplok(rng: Generator, size: int, dyes: Dyes) -> Canvas:
    """Medallions at the centre and the corners, with leaves between."""
    ground, field, other = _pick(
        rng,
        ((dyes.dark, dyes.main, dyes.main), (dyes.main, dyes.dark, dyes.dark), (dyes.light, dyes.dark, dyes.main)),
    )
    ink = dyes.main if ground is dyes.light else dyes.light
    canvas = Canvas(size, ground)
    radius = rng.uniform(0.66, 0.9)
    canvas.stipple(square(canvas.centre, 2.0), DIAGONAL.real / 10, 0.012, ink)
    sprig = around(canvas.edge, 4, between=bool(rng.integers(2)))
    reach = rng.uniform(0.3, 0.42)
    canvas.outlined(leaf(sprig, 0.0, reach, reach * 0.45) - 0.01, dyes.accent, dyes.dark, 0.018)
    canvas.fill(leaf(sprig, reach * 0.25, reach * 0.8, reach * 0.14), dyes.dark)
    _eye(canvas, canvas.edge, 0.07, dyes)
    _medallion(canvas, rng, canvas.corner, 1.41 - radius + rng.uniform(-0.06, 0.02), dyes, other)
    _medallion(canvas, rng, canvas.centre, radius, dyes, field)
    return canvas


def _kawung(rng: Generator, size: int, dyes: Dyes) -> Canvas:
    """Four ovals of sugar-palm fruit about each crossing, each with its seeds."""
    ground, skin, flesh, seed = _pick(
        rng,
        (
            (dyes.dark, dyes.accent, dyes.light, dyes.main),
            (dyes.dark, dyes.main, dyes.light, dyes.dark),
            (dyes.main, dyes.dark, dyes.light, dyes.main),
            (dyes.dark, dyes.light, dyes.main, dyes.light),
            (dyes.light, dyes.dark, dyes.main, dyes.light),
            (dyes.main, dyes.light, dyes.dark, dyes.accent),
        ),
    )
    canvas = Canvas(size, ground)
    along = canvas.centre / DIAGONAL
    length = math.sqrt(2)
    if rng.random() < 0.55:
        width = rng.uniform(0.66, 0.84)
        fruit = oval(along, 0.09, length - 0.09 - (width - 0.66) * 0.3, width)
    else:
        width = rng.uniform(0.6, 0.8)
        fruit = leaf(along, 0.02, length - 0.02, width)
    rim = rng.uniform(0.05, 0.09)
    canvas.outlined(fruit, skin, dyes.dark, 0.012)
    canvas.outlined(fruit + rim, flesh, dyes.dark, 0.012)
    middle = along - length / 2
    paired = np.abs(middle.real) + 1j * np.abs(middle.imag)
    match rng.integers(5):
        case 0:
            canvas.outlined(disc(paired - 0.19, rng.uniform(0.09, 0.125)), dyes.accent, seed, 0.045)
            canvas.fill(diamond(paired, 0.05), seed)
        case 1:
            canvas.fill(leaf(mirror(paired - 0.2), -0.02, 0.17, 0.075), seed)
        case 2:
            canvas.fill(leaf(paired, -0.43, 0.43, width * 0.36), seed)
            canvas.fill(disc(paired - 0.13 * np.rint(paired.real / 0.13).clip(max=2), 0.032), flesh)
        case 3:
            canvas.fill(leaf(paired, 0.16, 0.46, 0.12), seed)
            canvas.fill(leaf(around(paired, 8), 0.02, 0.19, 0.07), seed)
            canvas.fill(disc(paired, 0.045), dyes.accent)
        case _:
            canvas.fill(kite(paired, -0.46, 0.46, width * 0.5), seed)
            canvas.outlined(kite(paired, -0.3, 0.3, width * 0.32), dyes.accent, flesh, 0.025)
    canvas.fill(line(fruit + rim + 0.045, 0.009), seed)
    room = 0.707 - width / 2
    if rng.random() < 0.6:
        _flower(canvas, rng, canvas.edge, room * 0.95, dyes)
    else:
        canvas.outlined(leaf(canvas.edge, 0.0, room * 1.4, room * 0.42), dyes.accent, dyes.dark, 0.012)
        canvas.outlined(diamond(canvas.edge, room * 0.5), dyes.dark, dyes.accent, 0.035)
    _eye(canvas, canvas.centre, rng.uniform(0.08, 0.14), dyes)
    canvas.outlined(diamond(canvas.corner, rng.uniform(0.1, 0.17)), dyes.accent, dyes.dark)
    return canvas


def _nitik(rng: Generator, size: int, dyes: Dyes) -> Canvas:
    """Stars and lozenges built of square dots, after woven patola cloth."""
    ground, bright, second, third = _pick(
        rng,
        (
            (dyes.dark, dyes.light, dyes.accent, dyes.main),
            (dyes.dark, dyes.light, dyes.accent, dyes.main),
            (dyes.main, dyes.light, dyes.accent, dyes.dark),
        ),
    )
    canvas = Canvas(size, ground)
    count = _pick(rng, (10, 11, 12, 13))
    cells = np.rint(canvas.centre * count)
    dot = square(canvas.centre - cells / count, 0.28 / count) - 0.14 / count
    border = int(rng.integers(count - 1, count + 2))
    for points, steps, room in (
        (canvas.centre, cells, border - 2),
        (canvas.corner, mirror(cells - count * (1 + 1j)), 2 * count - border - 2),
    ):
        x, y = steps.real, steps.imag
        reach = int(room * rng.uniform(0.6, 0.7))
        canvas.fill(diamond(points, (room + 0.6) / count), _pick(rng, (third, ground)))
        motif = _pick(
            rng,
            (
                (y >= 1) & (x > y) & (x - y <= reach // 2 + 1) & (y <= reach // 2),  # the eight-pointed star
                (y <= np.minimum(x - 1, room - 1 - x) * 0.7) & (x > 1),
                ((x + y) % 3 == room % 3) & (x + y < room) | (y == 0) & (x < room),
                (x - y <= 1) & (x > 1) & (x + y < room) | (y == 0) & (x > 2) & (x < room),
            ),
        )
        canvas.fill(np.where(motif, dot, 1), bright)
        canvas.fill(np.where((x + y == room) & ~motif, dot, 1), second)
        canvas.fill(diamond(points, 1.1 / count), second)
    canvas.fill(np.where(cells.real + cells.imag == border, dot, 1), bright)
    if rng.random() < 0.7:
        radius = rng.uniform(0.2, 0.3)
        canvas.outlined(diamond(canvas.edge, radius + 0.1), dyes.dark, dyes.accent, 0.03)
        _flower(canvas, rng, canvas.edge, radius * 0.9, dyes)
    return canvas


def _truntum(rng: Generator, size: int, dyes: Dyes) -> Canvas:
    """Jasmine buds scattered like stars over a night sky."""
    canvas = Canvas(size, _pick(rng, (dyes.dark, dyes.dark, (dyes.dark + dyes.main) / 2)))
    between = mirror(canvas.centre - (0.5 + 0.5j))
    large = rng.uniform(0.44, 0.62)
    small = min(0.97 - large, rng.uniform(0.32, 0.44))
    if rng.random() < 0.5:
        canvas.fill(leaf(between, 0.02, 0.19, 0.08), dyes.accent)
    else:
        canvas.fill(beads(between, 0.11, 0.026), dyes.accent)
    canvas.fill(disc(between, 0.04), dyes.light)
    for points, radius in ((canvas.centre, large), (canvas.corner, large * rng.uniform(0.8, 1)), (canvas.edge, small)):
        count = _pick(rng, (8, 8, 8, 12))
        petal, colour = _pick(rng, (leaf, leaf, oval, kite)), _pick(rng, (dyes.light,) * 3 + (dyes.accent,))
        rays, gaps = around(points, count), around(points, count, between=True)
        if rng.random() < 0.5:
            canvas.fill(disc(points, radius * 0.72), dyes.main)
        canvas.fill(petal(rays, radius * 0.27, radius, radius * 2.6 / count), colour)
        canvas.fill(leaf(rays, radius * 0.42, radius * 0.82, radius * 0.6 / count), dyes.main)
        canvas.fill(disc(gaps - radius * 0.92, radius * 0.07), dyes.accent)
        canvas.outlined(disc(points, radius * 0.2), dyes.dark, dyes.accent, radius * 0.12)
    return canvas


_FAMILIES = {"kawung": _kawung, "ceplok": _ceplok, "nitik": _nitik, "truntum": _truntum}
_ORDER = ("ceplok", "kawung", "truntum", "ceplok", "nitik", "kawung", "ceplok")


def family(design: int) -> str:
    return _ORDER[design % len(_ORDER)]


def tile(design: int, size: int, seed: int = 0) -> Picture:
    """A seed's design of that number: the same one at every size."""
    rng = np.random.default_rng([seed, design])
    bath = _DYES[rng.integers(len(_DYES))] * rng.uniform(0.93, 1.04, (4, 1)) + rng.normal(0, 2, (4, 3))
    dyes = Dyes(*bath.clip(0, 255).astype(np.float32))
    return _FAMILIES[family(design)](rng, size, dyes).picture()
