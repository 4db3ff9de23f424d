from xml.etree import ElementTree

import numpy as np
import pytest
import pyvips
from scipy import ndimage

from sp_batik_jax.data import synthetic
from sp_batik_jax.patterns import colour, layouts, tiles, vector


def rendered(svg, width):
    """By librsvg."""
    natural = pyvips.Image.svgload_buffer(svg.encode(), dpi=254).width
    return pyvips.Image.svgload_buffer(svg.encode(), dpi=254, scale=width / natural).numpy()[..., :3]


@pytest.mark.parametrize("design", range(4))
def test_the_outlines_stay_on_the_colours_edges(design):
    flat = colour.reduce(tiles.from_pixels(synthetic.tile(design, 256)))
    wrong = np.abs(rendered(vector.svg(flat, size="10x10cm"), 1024) - flat.pixels.astype(int)).max(axis=-1) > 20
    assert not ndimage.binary_erosion(wrong, np.ones((5, 5))).any()


@pytest.mark.parametrize("layout", layouts.LAYOUTS)
def test_the_page_shows_the_layout_at_the_tiles_size(layout):
    blocks = np.random.default_rng(0).choice(np.uint8([0, 255]), (6, 4, 3))
    tile = tiles.from_pixels(blocks.repeat(8, 0).repeat(8, 1))
    svg = vector.svg(tile, layout, tile_size="4cm", size="12x18cm")
    assert np.array_equal(rendered(svg, 120)[5::10, 5::10], np.tile(layouts.unit(blocks, layout), (3, 3, 1))[:18, :12])


def test_the_command_writes_one_pattern_of_paths(cli, tile_file):
    out = tile_file.with_suffix(".svg")
    printed = cli("vector", tile_file, "--palette=ink", "--tile-size=2in", f"--out={out}")
    assert "20.32×20.32 cm, tiles 5.08 cm wide" in printed
    root = ElementTree.parse(out).getroot()
    assert [each.tag.split("}")[1] for each in root.iter()] == [
        *("svg", "metadata", "defs", "pattern", "rect", "path", "rect")
    ]
    assert (root.get("width"), root.get("height")) == ("20.32cm", "20.32cm")
    assert tile_file.name in root[0].text.encode().decode("unicode_escape")
