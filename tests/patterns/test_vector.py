import re
from xml.etree import ElementTree

import numpy as np
import pytest
import pyvips
from scipy import ndimage

from sp_batik_jax import images, symmetry
from sp_batik_jax.data import synthetic
from sp_batik_jax.patterns import colour, repeat, tiles, vector
from sp_batik_jax.printing import outlines
from sp_batik_jax.symmetry import units


def rendered(svg, width):
    """By librsvg."""
    natural = pyvips.Image.svgload_buffer(svg.encode(), dpi=254).width
    return pyvips.Image.svgload_buffer(svg.encode(), dpi=254, scale=width / natural).numpy()[..., :3]


@pytest.mark.parametrize("design", range(2))
def test_the_outlines_stay_on_the_colours_edges(design):
    flat = colour.reduce(tiles.from_pixels(synthetic.tile(design, 256)))
    wrong = np.abs(rendered(vector.svg(flat, size="10x10cm"), 1024) - flat.pixels.astype(int)).max(axis=-1) > 20
    assert not ndimage.binary_erosion(wrong, np.ones((5, 5))).any()


@pytest.mark.parametrize("layout", units.LAYOUTS)
def test_the_page_shows_the_layout_at_the_tiles_size(layout):
    blocks = np.random.default_rng(0).choice(np.uint8([0, 255]), (6, 4, 3))
    tile = tiles.from_pixels(blocks.repeat(8, 0).repeat(8, 1))
    svg = vector.svg(tile, layout, tile_size="4cm", size="12x18cm")
    assert np.array_equal(
        rendered(svg, 120)[5::10, 5::10], np.tile(units.unit(blocks, units.cells(layout)), (3, 3, 1))[:18, :12]
    )


def test_holes_and_lines_one_pixel_wide_are_kept_and_specks_are_not():
    labels = np.zeros((1024, 1024), np.uint8)
    labels[100, 50:900] = labels[200:900, 60] = labels[300:600, 300:600] = 255
    labels[400:500, 400:500] = 0
    specked = labels.copy()
    specked[700, 700] = 255
    shown = rendered(vector.svg(tiles.from_pixels(np.dstack([specked] * 3)), size="10x10cm"), 1024)[..., 0]
    assert shown[690:710, 690:710].max() == shown[402:498, 402:498].max() == 0
    assert shown[99:102, 60:890].sum(axis=0).min() > 100 and shown[210:890, 59:62].sum(axis=1).min() > 100
    assert np.abs(shown - labels.astype(int))[290:610, 290:610].mean() < 0.1


def curves(svg):
    """Each colour's curves within the tile, as their control points in tenths, whichever way they run."""
    pattern = ElementTree.fromstring(svg).find(".//{*}pattern")
    side, found = 10 * int(pattern.get("width")), []
    for path in pattern.findall("{*}path"):
        for loop in path.get("d").split("M")[1:]:
            numbers = np.rint(10 * np.array(re.findall(r"-?[\d.]+", loop), float)).astype(int)
            here = numbers[:2]
            for curve in numbers[2:].reshape(-1, 3, 2):
                points, here = np.vstack([here, here + curve]), here + curve[2]
                if 0 < points[[0, 3]].mean(axis=0).min() <= points[[0, 3]].mean(axis=0).max() < side:
                    found.append((path.get("fill"), points))
    return side, found


@pytest.mark.parametrize("group", ["p4m", "p4g", "cm"])
def test_the_curves_are_exactly_symmetric(ink_tile, group):
    side, found = curves(vector.svg(ink_tile(group)))

    def moved(points, operation):
        points = points[:, ::-1] if operation.transpose else points
        points = np.where([operation.flip_x, operation.flip_y], side - points, points)
        points = points + np.array([operation.shift_x, operation.shift_y]) * side // 2
        points -= (points[0] + points[3]) // (2 * side) * side
        return min(points.tolist(), points[::-1].tolist())

    # A curve along a centre line moves to the tile's edge.
    found = [(fill, points) for fill, points in found if (points[0] + points[3] != side).all()]
    first, *others = (sorted((fill, moved(p, op)) for fill, p in found) for op in symmetry.group(group))
    assert len(first) > 50 and all(other == first for other in others)


def test_a_shape_traced_in_bands_shows_no_line_between_them(monkeypatch):
    monkeypatch.setattr(outlines, "_BAND_EDGES", 100)
    framed = np.pad(np.zeros((30, 20, 3), np.uint8), ((5, 5), (10, 10), (0, 0)), constant_values=255)
    svg = vector.svg(tiles.from_pixels(framed), size="10x10cm")
    assert svg.count("<path") > 3 and rendered(svg, 200)[28:172, 53:147].max() == 0


def assert_traced(tile, layout):
    flat = colour.reduce(tile)
    height, width = flat.pixels.shape[:2]
    svg = vector.svg(flat, layout, f"{width}mm", f"{width}mmx{height}mm")
    shown, expected = (images.resize(each, 64) for each in (rendered(svg, width // 4), flat.pixels))
    assert np.abs(shown - expected.astype(int)).mean() < 5


def test_a_grainy_photo_is_traced():
    grain = np.random.default_rng(0).normal(0, 12, (1024, 1024, 1))
    shaded = images.resize(synthetic.tile(0, 16), 1024) + grain
    assert_traced(tiles.from_pixels(images.read(images.encode_jpeg(shaded.clip(0, 255).astype(np.uint8)))), "block")


def test_a_photo_of_cloth_is_traced_mirrored(shared):
    assert_traced(tiles.read(shared / "data/photos/cloth/ceplok (1).jpg"), "mirror")


def test_the_command_writes_one_pattern_of_paths(cli, tile_file):
    out = tile_file.with_suffix(".svg")
    printed = cli("vector", tile_file, "--palette=ink", "--tile-size=2in", f"--out={out}")
    assert "8×8 in, tiles 2 in wide" in printed
    root = ElementTree.parse(out).getroot()
    assert [each.tag.split("}")[1] for each in root.iter()] == [
        *("svg", "metadata", "defs", "pattern", "rect", "path", "rect")
    ]
    assert (root.get("width"), root.get("height")) == ("20.32cm", "20.32cm")
    assert tile_file.name in root[0].text.encode().decode("unicode_escape")


@pytest.mark.parametrize("more", [{}, {"layout": "half-drop", "ground": "f7edd9"}, {"angle": 26.57}])
def test_one_repeat_is_plain_paths_that_end_at_its_edges(ink_tile, more):
    piece = repeat.Piece(ink_tile("p1"), repeat.Print(one=True, tile_size="5cm", **more))
    svg = vector.svg(piece.tile, tile_size="5cm", one=True, **more)
    assert {each.tag.split("}")[1] for each in ElementTree.fromstring(svg).iter()} <= {
        "svg",
        "metadata",
        "rect",
        "path",
    }
    shown = images.read(svg.encode())
    wanted = images.resize(images.opaque(repeat.preview(piece, 2 * max(shown.shape))), shown.shape[:2])
    assert (np.abs(shown - wanted.astype(int)).max(axis=2) > 60).mean() < 0.01
    page = [float(side) for side in ElementTree.fromstring(svg).get("viewBox").split()[2:]]
    starts = np.array(re.findall(r"M(-?[\d.]+) ?(-?[\d.]+)", svg), float)
    assert (starts >= 0).all() and (starts <= np.add(page, 0.11)).all()
