"""Where everything lies on a piece of cloth, worked out without drawing any of it.

A piece is a list of parts, each a polygon filled with one tile's repeat. Lengths are in the file's pixels, from its
top left corner, with y downward. For a raster file every period is a whole number of them.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping

import numpy as np
from jaxtyping import Float

from sp_batik_jax.errors import UserError
from sp_batik_jax.printing import lengths
from sp_batik_jax.printing.settings import Print
from sp_batik_jax.symmetry import units
from sp_batik_jax.symmetry.cell import Cell

Matrix = Float[np.ndarray, "2 2"]
Point = Float[np.ndarray, "2"]
Outline = Float[np.ndarray, "_corners 2"]
# Left, top, right and bottom.
Box = tuple[int, int, int, int]

MAX_TILE_PIXELS = 250_000_000
MAX_SIDE = 250_000
MAX_PIXELS = 10_000_000_000
_TILES_SHOWN = 4
_QUARTER = np.array([[0.0, -1.0], [1.0, 0.0]])
# A slanting pattern's rectangle is the smallest that needs no more stretch and turn than this, if one this small does.
_STRETCH = 0.03
_TURN = 2.0
_MOST_UNITS = 64
_REACH = 24
_SIDES_TRIED = 60


@dataclasses.dataclass(frozen=True, eq=False)
class Part:
    """A polygon that is filled with one tile's repeat."""

    role: str  # which tile fills it: "tile", "border" or "corner"
    layout: str
    matrix: Matrix  # its columns are the tile's two sides
    origin: Point  # the corner of the layout's first tile
    period: Matrix  # two steps after which the pixels repeat
    outline: Outline  # an upright rectangle, or half of a square starting from its right angle

    def moved(self, linear: Matrix, shift: Point) -> "Part":
        """Under a linear map and then a shift."""
        vectors = linear @ self.matrix, linear @ self.origin + shift, linear @ self.period
        return Part(self.role, self.layout, *vectors, self.outline @ linear.T + shift)

    @property
    def box(self) -> Box:
        """The whole pixels that it spans."""
        left, top, right, bottom = (round(at + 1e-6) for at in (*self.outline.min(axis=0), *self.outline.max(axis=0)))
        return left, top, right, bottom


@dataclasses.dataclass(frozen=True)
class Plan:
    """What is about to be made. `width` and `height` are in pixels, and take in the bleed."""

    settings: Print
    exact: bool  # whether lengths are left unrounded, for a vector file
    parts: tuple[Part, ...]
    width: float | int
    height: float | int
    bleed: float | int
    # The share by which the pattern is longer one way than it should be, and the degrees it is turned, to fit.
    stretch: float
    turn: float
    # The border's repeats along the top and down a side, and its worse stretch.
    border_repeats: tuple[int, int] | None = None
    border_stretch: float = 0.0

    @property
    def centimetres(self) -> tuple[float, float]:
        """The width and height once the bleed is trimmed off."""
        return (self.width - 2 * self.bleed) / self.settings.per_cm, (
            self.height - 2 * self.bleed
        ) / self.settings.per_cm

    @property
    def tile_centimetres(self) -> float:
        """The main tile's width, as it will print."""
        return math.hypot(*self.parts[0].matrix[:, 0]) / self.settings.per_cm

    @property
    def trimmed(self) -> str:
        """The size in the user's own unit."""
        return lengths.written(self.settings.size or self.settings.tile_size, *self.centimetres)

    def summary(self) -> str:
        """Such as "90×90 cm, 10,630×10,630 px at 300 dpi, tiles 7.99 cm wide"."""
        bleed = lengths.written(self.settings.bleed, self.bleed / self.settings.per_cm)
        said = [self.trimmed + (f" and {bleed} of bleed" if self.bleed else "")]
        said += [] if self.exact else [f"{self.width:,}×{self.height:,} px at {self.settings.dpi} dpi"]
        said += [f"tiles {lengths.written(self.settings.tile_size, self.tile_centimetres)} wide"]
        changes = [f"stretched {self.stretch:.1%}"] if self.stretch >= 0.002 else []
        changes += [f"set at {self.settings.angle + self.turn:.1f}°"] if abs(self.turn) >= 0.1 else []
        said += [f"{' and '.join(changes)} to fit"] if changes else []
        if self.border_repeats:
            said += ["a border of {}×{} repeats".format(*self.border_repeats)]
            said[-1] += f" stretched {self.border_stretch:.1%}" if self.border_stretch >= 0.002 else ""
        return ", ".join(said)


def is_upright(matrix: Matrix) -> bool:
    """Whether both columns lie along the page's edges."""
    return int(np.count_nonzero(np.abs(matrix) > 1e-6)) == 2


def _rectangle(left: float | int, top: float | int, right: float | int, bottom: float | int) -> Outline:
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)], float)


def _distortion(change: Float[np.ndarray, "*n 2 2"]) -> tuple[np.ndarray, np.ndarray]:
    """The stretch and the turn, in degrees, that a linear map makes."""
    lengthening = np.linalg.svd(change, compute_uv=False)
    turn = np.arctan2(change[..., 0, 1] - change[..., 1, 0], change[..., 0, 0] + change[..., 1, 1])
    return np.asarray(lengthening[..., 0] / lengthening[..., 1] - 1), np.asarray(np.degrees(turn))


def nearest_rectangle(unit: Matrix) -> tuple[Matrix, Point]:
    """The whole numbers of a lattice's two steps that most nearly span an upright rectangle, and its two sides."""
    steps = np.array([pair for pair in itertools.product(range(-_REACH, _REACH + 1), repeat=2) if math.gcd(*pair) == 1])
    on_page, sides = steps @ unit.T, []
    for axis in (0, 1):
        astray = np.where(on_page[:, axis] > 0, np.abs(on_page[:, 1 - axis]), np.inf)
        sides.append(steps[np.argsort(astray, kind="stable")[:_SIDES_TRIED]])
    spans = np.stack(np.broadcast_arrays(sides[0][:, None], sides[1]), axis=-1).reshape(-1, 2, 2).astype(float)
    units = np.abs(np.rint(np.linalg.det(spans)))
    spans, units = spans[units > 0], units[units > 0]
    sizes = np.linalg.norm(unit @ spans, axis=1)
    changes = sizes[..., None] * np.linalg.inv(unit @ spans)
    stretch, turn = _distortion(changes)
    cost = np.where(np.linalg.det(changes) > 0, np.maximum(stretch / _STRETCH, np.abs(turn) / _TURN), np.inf)
    best = np.lexsort((cost, units, cost.clip(1), np.isinf(cost) | (units > _MOST_UNITS)))[0]
    return spans[best], sizes[best]


def _whole(length: float | int, exact: bool, multiple: int = 1) -> float | int:
    return length if exact else multiple * round(length / multiple)


def _lattice(wanted: Matrix, settings: Print, exact: bool) -> tuple[Matrix, Matrix]:
    """A tile's two sides, and the period that they give."""
    counts, matrix = np.array(units.counts(settings.layout)), wanted
    if settings.one:
        span, sides = nearest_rectangle(wanted * counts)
        matrix = sides[:, None] * np.linalg.inv(span) / counts
        if not is_upright(matrix):
            sides = np.array([max(2, _whole(side, exact, 2)) for side in sides.tolist()], float)
            return sides[:, None] * np.linalg.inv(span) / counts, np.diag(sides)
    if not exact:  # even, so that half a tile is a whole number of pixels too
        across = math.hypot(*matrix[:, 0])
        slanting = np.rint(matrix * _whole(across, exact, 2) / across)
        matrix = 2 * np.rint(np.round(matrix, 6) / 2) if is_upright(slanting) else slanting
    return matrix, matrix * counts


def _sides(wanted: Matrix, matrix: Matrix, settings: Print, exact: bool, bordered: bool) -> list[float | int]:
    """The width and height, without the bleed."""
    asked = _TILES_SHOWN * np.linalg.norm(wanted, axis=0)
    if settings.size:
        asked = np.array(lengths.size(settings.size)) / lengths.CM_PER_INCH * settings.dpi
    multiple, sides = 2 if settings.centre or bordered else 1, []
    for axis, side in enumerate(asked.tolist()):
        sides.append(max(multiple, _whole(side, exact, multiple)))
        for true, rounded in zip(np.abs(wanted.T), np.abs(matrix.T), strict=True):
            tiles = round(side / true[axis]) if true[1 - axis] < 1e-4 else 0
            if tiles and abs(side - tiles * true[axis]) < 1e-3 and not bordered:
                sides[-1] = _whole(tiles * float(rounded[axis]), exact)
    return sides


def _runs(length: float | int, count: int, exact: bool) -> list[tuple[int, float | int]]:
    """Counts and widths of tiles that fill a length, the same from either end, and differ by a pixel at most."""
    narrow, wider = (length / count, 0) if exact else divmod(int(length), count)
    ends = ((count - wider) // 2, narrow) if wider % 2 else (wider // 2, narrow + 1)
    return [run for run in (ends, (count - 2 * ends[0], narrow + wider % 2), ends) if run[0]]


def _band(role: str, span: Matrix, sides: Point, start: float | int, outline: Outline) -> Part:
    """A part of the top border, in which each rectangular period of the tile has these sides."""
    matrix, layout = sides[:, None] * np.linalg.inv(span), "block"
    if np.array_equal(span, np.eye(2)):
        layout = "mirror" if role == "corner" else units.BORDER
    return Part(role, layout, matrix, np.array([start, 0.0]), np.diag(sides * units.counts(layout)), outline)


def _side(
    spans: Mapping[str, Matrix],
    length: float | int,
    runs: list[tuple[int, float | int]],
    mitre: Point,
    out: float | int,
) -> Iterator[Part]:
    """The top border of a piece so long, with its corners. `mitre` is a repeat's size there, and `out` the bleed."""
    start = width = float(mitre[1])
    for count, each in runs:
        outline = _rectangle(start, -out, start + count * each, width)
        yield _band("border", spans["border"], np.array([each, width]), start, outline)
        start += count * each
    if "corner" in spans:
        yield _band("corner", spans["corner"], np.array([width, width]), 0, _rectangle(-out, -out, width, width))
        return
    for inner, outer in ((width, -out), (length - width, length + out)):
        yield _band("border", spans["border"], mitre, inner, np.array([(inner, -out), (inner, width), (outer, -out)]))


def _bordered(plain: Plan, cells: Mapping[str, Cell]) -> Plan:
    settings, exact, bleed = plain.settings, plain.exact, plain.bleed
    sides = plain.width - 2 * bleed, plain.height - 2 * bleed
    asked = settings.border_width or settings.tile_size
    centimetres = lengths.length(asked)
    border = f"A border {lengths.written(asked, centimetres)} wide"
    width = _whole(centimetres * settings.per_cm, exact)
    if 2 * width >= min(sides) - 1e-6:
        room = f"give a --border-width under {lengths.written(settings.size, round(min(plain.centimetres) / 2, 1))}"
        raise UserError(f"{border} leaves no middle in a piece of {plain.trimmed}; {room}.")
    rectangles = {role: nearest_rectangle(cells[role].matrix) for role in cells if role != "tile"}
    natural = width * float(np.divide(*rectangles["border"][1]))
    if min(width, natural) < 2 or max(width, natural) * width > MAX_TILE_PIXELS:
        raise UserError(f"{border} is too fine or too large at this dpi; change one of them.")
    counts = [max(1, round((side - 2 * width) / natural)) for side in sides]
    runs = [_runs(side - 2 * width, count, exact) for side, count in zip(sides, counts, strict=True)]
    spans, mitre = {role: span for role, (span, _) in rectangles.items()}, np.array([runs[0][0][1], width], float)
    inset = bleed + width
    middle = _rectangle(inset, inset, plain.width - inset, plain.height - inset)
    parts = [dataclasses.replace(plain.parts[0], outline=middle)]
    for turns, corner in enumerate(_rectangle(0, 0, *sides) + bleed):
        turn = np.linalg.matrix_power(_QUARTER, turns)
        parts += [part.moved(turn, corner) for part in _side(spans, sides[turns % 2], runs[turns % 2], mitre, bleed)]
    ratios = [(side - 2 * width) / count / natural for side, count in zip(sides, counts, strict=True)]
    stretch = max(max(ratio, 1 / ratio) for ratio in ratios) - 1
    return dataclasses.replace(plain, parts=tuple(parts), border_repeats=(counts[0], counts[1]), border_stretch=stretch)


def plan(settings: Print, cells: Mapping[str, Cell], exact: bool = False) -> Plan:
    """Lays out the tiles that have these cells, by their roles. With `exact`, nothing is rounded to pixels."""
    bordered = "border" in cells
    if not bordered and ("corner" in cells or settings.border_width):
        raise UserError("There is no border for --corner or --border-width to belong to; give its tile with --border.")
    if bordered and settings.one:
        raise UserError("One repeat can't have a border; give a --size in place of --one.")
    if settings.layout not in units.suited(cells["tile"]):
        raise UserError(
            "This tile's cell slants, so mirroring it would skew its shapes; use block, half-drop or brick."
        )
    across = lengths.length(settings.tile_size) / lengths.CM_PER_INCH * settings.dpi
    wanted = cells["tile"].turned(float(settings.angle)).matrix * across
    matrix, period = _lattice(wanted, settings, exact)
    extent = np.abs(matrix if is_upright(matrix) else period).sum(axis=1)
    if not exact and (abs(np.linalg.det(matrix)) < 3 or extent.prod() > MAX_TILE_PIXELS):
        limits = f"2 px a side to {MAX_TILE_PIXELS // 10**6} megapixels"
        size = "{:,.0f}×{:,.0f} px".format(*extent)
        raise UserError(f"A repeat would be {size}, outside {limits}; change the tile size or the dpi.")

    one = [_whole(side, exact) for side in np.abs(period).sum(axis=1).tolist()]
    bleed = _whole(lengths.allowance(settings.bleed) * settings.per_cm, exact)
    sides = one if settings.one else _sides(wanted, matrix, settings, exact, bordered)
    width, height = (side + 2 * bleed for side in sides)
    if not exact and (max(width, height) > MAX_SIDE or width * height > MAX_PIXELS):
        limits = f"{MAX_SIDE:,} px a side and {MAX_PIXELS // 10**9} gigapixels"
        raise UserError(f"{width:,}×{height:,} px is over the limits of {limits}; lower the size or the dpi.")
    origin = np.full(2, float(bleed))
    if settings.centre or bordered:  # mirrors cross, and hexagonal tiles turn, at the cell's corner
        middle = 0.0 if settings.layout == "mirror" or cells["tile"].is_hexagonal else 0.5
        origin = np.array([width, height]) / 2 - matrix @ np.full(2, middle)
    field = Part("tile", settings.layout, matrix, origin, period, _rectangle(0, 0, width, height))
    stretch, turn = _distortion(matrix @ np.linalg.inv(wanted))
    plain = Plan(settings, exact, (field,), width, height, bleed, float(stretch), float(turn))
    return _bordered(plain, cells) if bordered else plain
