"""One repeat, scarves, cells and angles, and their previews."""

import dataclasses
import json

import numpy as np
import pytest
from scipy import ndimage

from sp_batik_jax import images
from sp_batik_jax.errors import UserError
from sp_batik_jax.inks import palettes
from sp_batik_jax.inks.flat import Flat
from sp_batik_jax.patterns import colour, recipes, repeat, tiles, vector
from sp_batik_jax.patterns.repeat import Piece, Print
from sp_batik_jax.printing import geometry, raster
from sp_batik_jax.symmetry import units
from sp_batik_jax.symmetry.cell import HEXAGONAL, KEY, Cell

SLANTING = Cell.of(np.array([[1, 0.3], [0, 0.8]])).turned(40.0)


def pixels(piece):
    return raster.colours(piece).numpy()


def differing(first, second, by=60):
    return (np.abs(first[..., :3] - second[..., :3].astype(int)).max(axis=2) > by).mean()


def dot(cell):
    """A tile that shows on the page as a round dot of radius 0.3 at each corner of its cell."""
    places = (np.mgrid[:48, :48][::-1].transpose(1, 2, 0) + 0.5) / 48
    corners = np.array([(0, 0), (0, 1), (1, 0), (1, 1)])
    distance = np.linalg.norm((places[:, :, None] - corners) @ cell.matrix.T, axis=3).min(axis=2)
    flat = Flat(np.dstack([0.3 - distance, 0 * distance]), palettes.parse("black,white"))
    return tiles.from_flat(flat, (48, 48), recipes.Recipe(()).then("read", path="", pixels=""), cell)


@pytest.mark.parametrize(("layout", "dpi"), [*zip(units.LAYOUTS, (150, 300, 71, 96), strict=True)])
def test_copies_of_one_repeat_make_a_cloth_of_whole_tiles(ink_tile, layout, dpi):
    tile, (across, down) = ink_tile("p1"), units.counts(layout)
    one = pixels(Piece(tile, Print("", layout, dpi, "2cm", one=True)))
    cloth = pixels(Piece(tile, Print(f"{6 * across}x{4 * down}cm", layout, dpi, "2cm")))
    assert np.array_equal(np.tile(one, (2, 3, 1)), cloth)


@pytest.mark.parametrize(("cell", "angle"), [(HEXAGONAL, 0), (SLANTING, 0), (Cell(), 45), (Cell(), 17)])
def test_one_repeat_of_a_slanting_pattern_is_a_true_period(ink_tile, cell, angle):
    piece = Piece(dataclasses.replace(ink_tile("p1"), cell=cell), Print(dpi=20, tile_size="5cm", angle=angle, one=True))
    one, (part,) = pixels(piece), piece.plan.parts
    wider = raster._window(piece.tile, part, (0, 0, 2 * one.shape[1], 2 * one.shape[0]))
    assert differing(np.tile(one, (2, 2, 1)), piece.tile.flat.palette[wider], 0) < 1e-3
    assert piece.plan.stretch < 0.04 and abs(piece.plan.turn) < 2.2


def test_the_nearest_rectangle_is_small_and_its_stretch_is_stated(tile):
    assert geometry.nearest_rectangle(HEXAGONAL.matrix)[1] == pytest.approx([1, 3**0.5])
    assert geometry.nearest_rectangle(Cell().turned(45.0).matrix)[1] == pytest.approx([2**0.5] * 2)
    skewed = dataclasses.replace(tile, cell=Cell(down=(0.02, 1.0)))
    assert "10×10 cm" in (said := Piece(skewed, Print(one=True)).plan.summary()) and "stretched 2.0%" in said


@pytest.mark.parametrize(("cell", "angle", "dpi"), [(HEXAGONAL, 0, 254), (SLANTING, 0, 60), (Cell(), 30, 254)])
def test_circles_come_out_round_smooth_and_on_their_lattice(cell, angle, dpi):
    piece = Piece(dot(cell), Print("16x16cm", dpi=dpi, tile_size="5cm", angle=angle))
    dark, side = pixels(piece)[..., 0] == 0, 5 * dpi / 2.54
    sides = piece.plan.parts[0].matrix
    assert sides == pytest.approx(side * cell.turned(float(angle)).matrix, abs=1)
    places = np.argwhere(dark ^ ndimage.binary_erosion(dark, border_value=1))[:, ::-1] + 0.5
    radii = np.linalg.norm(places - np.rint(places @ np.linalg.inv(sides).T) @ sides.T, axis=1)
    assert np.abs(radii - (0.3 * side - 0.5)).max() < 1.3
    assert len(np.unique(pixels(piece))) == 2


@pytest.mark.parametrize("angle", [90, 180, -90])
def test_a_quarter_turn_is_exact_and_anticlockwise(ink_tile, angle):
    plain, turned = (Print("7x7cm", "half-drop", 50, "2cm", each, centre=True) for each in (0, angle))
    tile = ink_tile("p1")
    assert np.array_equal(np.rot90(pixels(Piece(tile, plain)), angle // 90), pixels(Piece(tile, turned)))


@pytest.mark.parametrize("edging", ["none", "mitred", "corner"])
def test_a_square_scarf_of_p4m_tiles_is_p4m(ink_tile, tile, edging):
    random = np.random.default_rng(0)
    for dpi, width, flat in zip(
        random.integers(30, 90, 4).tolist(), random.uniform(1, 4, 4), (0, 1, 1, 0), strict=True
    ):
        own = ink_tile("p4m") if flat else tile
        border = None if edging == "none" else ink_tile("pm")
        settings = Print("22x22cm", dpi=dpi, tile_size="3cm", centre=True, bleed="4mm")
        settings = dataclasses.replace(settings, border_width=f"{width:.2f}cm" if border else "")
        scarf = pixels(Piece(own, settings, border, tile if edging == "corner" else None))
        assert scarf.shape[2] == 3 and np.array_equal(scarf, scarf[::-1])
        assert np.array_equal(scarf, scarf.swapaxes(0, 1))


def test_a_border_has_whole_repeats_its_top_outward_and_a_mirrored_bleed(tile):
    art = np.full((40, 40, 3), 255, np.uint8)
    art[4:12, 10:30] = 0
    settings = Print("32x20cm", dpi=77, border_width="2cm", bleed="0.8cm")
    piece = Piece(tile, settings, tiles.from_pixels(art), tiles.from_pixels(art * 0 + 200))
    dark, out = pixels(piece)[..., 0] == 0, piece.plan.bleed
    assert piece.plan.border_repeats == (14, 8)
    for turns in range(4):
        band = np.rot90(dark, turns)[: out + 61]
        bars = ndimage.find_objects(ndimage.label(band[out:, out + 61 : -out - 61])[0])
        assert len(bars) == (14, 8)[turns % 2] and max(rows.stop for rows, _ in bars) < 20
        assert np.ptp([columns.stop - columns.start for _, columns in bars]) <= 2
        assert np.array_equal(band[:out], band[out : 2 * out][::-1])


def test_bleed_carries_the_pattern_on_and_leaves_the_piece_as_it_was(tile):
    plain, bled = (pixels(Piece(tile, Print("3x2in", dpi=20, tile_size="1in", bleed=each))) for each in ("", "1/4in"))
    assert np.array_equal(bled, np.pad(plain, ((5, 5), (5, 5), (0, 0)), "wrap"))


@pytest.fixture(scope="module")
def scarf(ink_tile):
    settings = Print("16x12cm", "half-drop", 254, "4cm", 25, border_width="2cm", bleed="3mm")
    return Piece(ink_tile("p1"), settings, colour.recolour(ink_tile("pg"), "forest"))


def test_a_preview_shows_the_file_at_any_zoom(scarf):
    whole = pixels(scarf)
    assert differing(repeat.preview(scarf, 332), images.resize(whole, (252, 332))) < 0.01
    assert differing(repeat.preview(scarf, 300, (1, 1.5, 3, 2)), whole[150:350, 100:400]) < 0.03
    assert differing(repeat.preview(scarf, 500, (5, 5, 0.5, 0.5))[5::10, 5::10], whole[500:550, 500:550]) < 0.03
    past = repeat.preview(scarf, 100, (-2, 0, 4, 4))
    assert past[:, :48, 3].max() == 0 and past[:, 52:, 3].min() == 255


def test_an_svg_shows_the_same_piece(scarf, tmp_path):
    vector.save(scarf, tmp_path / "a.svg")
    shown = images.read(tmp_path / "a.svg")
    assert differing(images.resize(shown, (126, 166)), images.resize(pixels(scarf), (126, 166))) < 0.01


def test_every_file_of_a_scarf_is_remade(cli, tile_file, ink_tile, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tile_file.rename("edge.png")
    (tmp_path / "own.png").write_bytes(images.encode_png(ink_tile("p1").pixels, {KEY: SLANTING.text()}))
    scarf = "own.png --size=4x3cm --tile-size=2cm --angle=10 --border=edge.png --corner=edge.png --border-width=1cm"
    scarf += " --bleed=1mm --palette=ink --ground=ivory --trap=0.2mm"
    cli("repeat", *scarf.split(), "--separations", "--dpi=100", "--out=made/a.jpg")
    assert "#f6f3ec is not printed, since it is the ground" in cli("vector", *scarf.split(), "--out=made/a.pdf")
    made = sorted((tmp_path / "made").iterdir())
    assert [path.name for path in made] == ["a-1-16161a.png", "a.jpg", "a.pdf"]
    (tmp_path / "edge.png").rename("moved.png")
    for path in made:
        assert cli("remake", path, f"--out={path.name}", "--source=moved.png").endswith(": identical\n")
    step = json.loads(cli("remake", "a.pdf", "--show"))["steps"][-1]
    assert {field.name for field in dataclasses.fields(Print)} <= set(step)


def test_every_operation_and_file_keeps_the_cell(tile, tmp_path):
    own = tiles.from_pixels(tile.pixels, cell=SLANTING)
    flat = colour.apply(own, 3, "sogan", keep_size=True)
    for path in colour.write(flat, tmp_path / "a.png", separations=True):
        assert tiles.read(path).cell.matrix == pytest.approx(SLANTING.matrix)
    with pytest.raises(UserError, match="skew"):
        repeat.preview(Piece(own, Print(layout="mirror")))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "--one"),
        ("--one --size=9x9cm", "size of its own"),
        ("--one --border={}", "can't have a border"),
        ("--size=9x9cm --border={} --border-width=5cm", "under 4.5 cm"),
        ("--size=9x9cm --corner={}", "--border"),
        ("--size=9x9cm --bleed=3", "Give its unit"),
        ("--size=9x9cm --angle=nan", "angle"),
        ("--size=9x9cm --trap=0.2mm", "--separations"),
        ("--size=9x9cm --trap=2cm --separations", "1mm or less"),
        ("--size=9x9cm --palette=ink --ground=red", "name one of #16161a"),
        ("--size=9x9cm --palette=ink --tile-size=5mm --smallest=1cm", "lower --smallest"),
        ("--size=9cmx6m", "JPEG"),
    ],
)
def test_impossible_requests_get_one_line(cli, tile_file, arguments, message):
    with pytest.raises(SystemExit, match=message):
        given = (each.format(tile_file) for each in arguments.split())
        cli("repeat", tile_file, f"--out={tile_file.with_suffix('.jpg')}", *given)
    assert list(tile_file.parent.iterdir()) == [tile_file]
