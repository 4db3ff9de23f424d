"""An SVG pattern, with its colours' outlines traced as paths."""

from xml.etree import ElementTree

import numpy as np
from scipy import ndimage

from sp_batik_jax import files
from sp_batik_jax.patterns import colour, layouts, lengths, palettes, repeat, resampling, tiles, tracing
from sp_batik_jax.patterns.tiles import Tile

# Tiles are traced enlarged, so that curves fall between the pixels and not round them.
_ENLARGEMENT = 6
_TRACED_SIDES = (1024, 2048)
# In pixels of that enlargement.
_TRAP = 4
_TILES_SHOWN = 4


def _draw(pattern: ElementTree.Element, tile: Tile, layout: str) -> tuple[int, int]:
    """Fills the pattern with the layout's unit, and returns the unit's height and width."""
    inks, labels = colour.inks_of(tile)
    longest = max(labels.shape)
    scale = min(_ENLARGEMENT, float(np.clip(longest, *_TRACED_SIDES)) / longest)
    rows, columns = (2 * max(1, round(side * scale / 2)) for side in labels.shape)
    unit = layouts.unit(resampling.crisp(labels, layout, (rows, columns))[..., None], layout)[..., 0]
    # Shapes run on past the cell, so a renderer has no edge there to soften into a hairline.
    margin = max(rows, columns) // 32 + 4
    padded = np.pad(unit, margin, mode="wrap")
    areas = np.bincount(unit.ravel())
    order, fills = [ink for ink in np.argsort(-areas[: len(inks)], kind="stable") if areas[ink]], palettes.hexes(inks)
    ground = order.pop(0) if len(areas) <= len(inks) else len(inks)  # bare cloth if there is any
    if ground < len(inks):
        cover = {"x": -margin, "y": -margin, "width": padded.shape[1], "height": padded.shape[0], "fill": fills[ground]}
        ElementTree.SubElement(pattern, "rect", {name: str(value) for name, value in cover.items()})
    later = padded != ground
    for ink in order:
        own = padded == ink
        later &= ~own
        # Each colour also runs a little way under those drawn after it, so the ground can't show between them.
        trapped = own | (later & ndimage.maximum_filter(own, 2 * _TRAP + 1))
        for outline in tracing.outlines(trapped, margin):
            ElementTree.SubElement(pattern, "path", fill=fills[ink], d=outline)
    return unit.shape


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
    height, width = _draw(pattern, tile, layout)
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
