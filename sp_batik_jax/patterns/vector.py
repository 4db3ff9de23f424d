"""An SVG pattern, with its colours' outlines traced as paths."""

import functools
import itertools
from xml.etree import ElementTree

import numpy as np
from jaxtyping import Bool, Float
from scipy import ndimage

from sp_batik_jax import files
from sp_batik_jax.flat import Cells, Flat, Planes
from sp_batik_jax.patterns import colour, fields, layouts, lengths, palettes, repeat, tiles, tracing
from sp_batik_jax.patterns.tiles import Tile

# Fields are sampled up to this many times between their control points, on a grid within these sides.
_ENLARGEMENT = 12
_TRACED_SIDES = (1024, 2048)
# In samples of that grid.
_TRAP = 3
_OVERLAP = 8
# A larger pattern is traced in bands, for memory's sake, and since libxml2 refuses a path of over 10 MB.
_BAND_SAMPLES = 40_000_000
_BAND_EDGES = 300_000
_TILES_SHOWN = 4


def _strongest(values: Planes, chosen: Bool[np.ndarray, "_"]) -> Float[np.ndarray, "_ _"]:
    return functools.reduce(np.maximum, itertools.compress(values, chosen), np.full_like(values[0], -(2**23)))


def _draw(pattern: ElementTree.Element, flat: Flat, cells: Cells) -> tuple[int, int]:
    """Fills the pattern with the layout's unit, and returns the unit's height and width."""
    inks, places = fields.inks(flat)
    longest = max(flat.fields.shape[:2])
    scale = min(_ENLARGEMENT, float(np.clip(longest, *_TRACED_SIDES)) / longest)
    rows, columns = (2 * max(1, round(side * scale / 2)) for side in flat.fields.shape[:2])
    height, width = rows * len(cells), columns * len(cells[0])
    labels = places[flat.strongest((rows, columns), cells)]
    areas, fills = np.bincount(labels.ravel(), minlength=len(inks) + 1), palettes.hexes(inks)
    order = [ink for ink in np.argsort(-areas[:-1], kind="stable") if areas[ink]]
    ground = len(inks) if areas[-1] else order.pop(0)  # bare cloth if there is any
    # Shapes run on past the cell, so a renderer has no edge there to soften into a hairline.
    margin = max(rows, columns) // 32 + 4
    across, down = range(-margin, width + margin), range(-margin, height + margin)
    if ground < len(inks):
        cover = {"x": -margin, "y": -margin, "width": len(across), "height": len(down), "fill": fills[ground]}
        ElementTree.SubElement(pattern, "rect", {name: str(value) for name, value in cover.items()})
    edges = np.count_nonzero(labels[1:] != labels[:-1]) * height * width // labels.size
    bands = 1 + max(edges // _BAND_EDGES, len(places) * len(across) * len(down) // _BAND_SAMPLES)
    step = -(-len(down) // bands)
    paths: dict[int, list[str]] = {ink: [] for ink in order}
    for top in down[::step]:
        values = flat.values((rows, columns), cells, range(top, min(top + step + _OVERLAP, down.stop)), across)
        under = _strongest(values, places == ground)
        for ink in order:
            own = _strongest(values, places == ink)
            # Each colour also runs a little way under those drawn after it, so the ground can't show between them.
            trapped = ndimage.maximum_filter(own - _strongest(values, places != ink), 2 * _TRAP + 1)
            paths[ink].append(tracing.outlines(np.minimum(own - under, trapped), (-margin, top), (columns, rows)))
            under = np.maximum(under, own)
    for ink in order:
        for outline in filter(None, paths[ink]):
            ElementTree.SubElement(pattern, "path", fill=fills[ink], d=outline)
    return height, width


def page_size(tile: Tile, tile_size: str, size: str) -> tuple[float, float]:
    """The width and height of `size` in centimetres, or without it those of four tiles."""
    width = _TILES_SHOWN * lengths.length(tile_size)
    return lengths.size(size) if size else (width, width * tile.pixels.shape[0] / tile.pixels.shape[1])


def svg(tile: Tile, layout: str = "block", tile_size: str = repeat.TILE_SIZE, size: str = "") -> str:
    """A page of `size`, by default four tiles each way, filled with the pattern. A tile not yet flat gets 5 colours."""
    across = len(layouts.cells(layout)[0])
    tile_width, page = lengths.length(tile_size), page_size(tile, tile_size, size)
    tile = colour.flattened(tile)

    root = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg", width=f"{page[0]:g}cm")
    recipe = tile.recipe.then("vector", layout=layout, tile_size=tile_size, size=size)
    ElementTree.SubElement(root, "metadata").text = recipe.text()
    definitions = ElementTree.SubElement(root, "defs")
    name = f"repeat-{tiles.digest(tile.pixels)[:8]}-{layout}"  # unique, should several be pasted into one page
    pattern = ElementTree.SubElement(definitions, "pattern", id=name, patternUnits="userSpaceOnUse")
    height, width = _draw(pattern, colour.flat_of(tile), layouts.cells(layout))
    pattern.attrib |= {"width": str(width), "height": str(height)}
    page_width, page_height = (f"{side * width / across / tile_width:.3f}" for side in page)
    root.attrib |= {"height": f"{page[1]:g}cm", "viewBox": f"0 0 {page_width} {page_height}"}
    ElementTree.SubElement(root, "rect", width=page_width, height=page_height, fill=f"url(#{name})")
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def write(
    tile: Tile,
    path: tiles.FilePath,
    layout: str = "block",
    tile_size: str = repeat.TILE_SIZE,
    size: str = "",
    overwrite: bool = False,
) -> None:
    files.write_new({tiles.require_suffix(path, ".svg"): svg(tile, layout, tile_size, size).encode()}, overwrite)
