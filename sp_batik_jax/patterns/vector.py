"""Vector files: an SVG of patterns, or by way of `pdf` a PDF."""

import dataclasses
from collections.abc import Iterable
from typing import Any
from xml.etree import ElementTree

import numpy as np

from sp_batik_jax import files
from sp_batik_jax.patterns import colour, palettes, shapes, tiles, tracing
from sp_batik_jax.patterns.pieces import Piece
from sp_batik_jax.patterns.settings import TILE_SIZE, Print
from sp_batik_jax.patterns.tiles import Tile


def _path_data(curves: tracing.Curves) -> str:
    start, *rest = curves.controls.swapaxes(0, 1)
    moves = np.hstack([start, *(each - start for each in rest)]) / 10 + 0.0
    curved = (
        (f"zM{x:g} {y:g}c" if new else " ") + "{:g} {:g} {:g} {:g} {:g} {:g}".format(*curve)
        for new, (x, y, *curve) in zip(curves.starts, map(np.ndarray.tolist, moves), strict=True)
    )
    return f"{''.join(curved)}z"[1:].replace(" -", "-")


def _numbers(values: Iterable[float]) -> str:
    return " ".join(f"{round(value, 7) + 0.0:.12g}" for value in values)


def _pattern(name: str, unit: shapes.Shapes, fills: list[str]) -> ElementTree.Element:
    width, height = unit.unit
    pattern = ElementTree.Element(
        "pattern", id=name, patternUnits="userSpaceOnUse", width=str(width), height=str(height)
    )
    if unit.under is not None:
        cover = {"x": -unit.margin, "y": -unit.margin, "width": width + 2 * unit.margin}
        cover |= {"height": height + 2 * unit.margin}
        ElementTree.SubElement(pattern, "rect", {key: str(cover[key]) for key in cover}, fill=fills[unit.under])
    for ink, layer in unit.layers.items():
        for curves in layer:
            ElementTree.SubElement(pattern, "path", fill=fills[ink], d=_path_data(curves))
    return pattern


def _svg(piece: Piece) -> str:
    plan, units = piece.exact_plan, shapes.of(piece)
    # The page is measured in the main tile's samples, so that a plain pattern needs no transform.
    scale = units["tile"].tile[0] / float(np.linalg.norm(plan.parts[0].matrix[:, 0]))
    page = {"width": f"{plan.width * scale:.3f}", "height": f"{plan.height * scale:.3f}"}
    width, height = (f"{side / piece.settings.per_cm:g}cm" for side in (plan.width, plan.height))
    root = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg", width=width, height=height)
    root.set("viewBox", "0 0 {width} {height}".format(**page))
    ElementTree.SubElement(root, "metadata").text = piece.recipe("vector").text()
    definitions, names = ElementTree.SubElement(root, "defs"), {}
    for role, unit in units.items():  # each name is unique, should several files be pasted into one page
        layout = piece.settings.layout if role == "tile" else role
        names[role] = f"repeat-{tiles.digest(piece.tiles[role].pixels)[:8]}-{layout}"
        definitions.append(_pattern(names[role], unit, palettes.hexes(piece.inks)))
    if piece.ground is not None:
        ElementTree.SubElement(root, "rect", page, fill=palettes.hexes(piece.ground[None])[0])
    for part in plan.parts:
        steps, origin = (scale * each for each in units[part.role].placing(part))
        fill = f"url(#{names[part.role]})"
        if len(plan.parts) == 1 and np.allclose(steps, np.eye(2), atol=1e-7) and not origin.any():
            ElementTree.SubElement(root, "rect", page, fill=fill)
            continue
        points = (scale * part.outline - origin) @ np.linalg.inv(steps).T
        placed = {"transform": f"matrix({_numbers((*steps.T.ravel(), *origin))})", "points": _numbers(points.ravel())}
        # Smoothed edges would leave a hairline between parts.
        ElementTree.SubElement(root, "polygon", placed | {"shape-rendering": "crispEdges"}, fill=fill)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def flattened(piece: Piece) -> Piece:
    """The piece as vector files show it: a tile not yet flat gets 5 colours, and such a border gets the tile's."""
    if piece.is_flat:
        return piece
    tile = colour.flattened(piece.tile)
    border, corner = (
        each and (each if each.flat else colour.matched(each, tile)) for each in (piece.border, piece.corner)
    )
    return dataclasses.replace(piece, tile=tile, border=border, corner=corner)


def save(piece: Piece, path: tiles.FilePath, overwrite: bool = False) -> None:
    """Writes the piece as an SVG or a PDF."""
    path = tiles.require_suffix(path, ".svg", ".pdf")
    if path.suffix.lower() == ".svg":
        files.write_new({path: _svg(flattened(piece)).encode()}, overwrite)
    else:
        from sp_batik_jax.patterns import pdf  # which is slow to import

        files.write_new({path: pdf.encode(flattened(piece).for_screens(path.stem))}, overwrite)


def svg(tile: Tile, layout: str = "block", tile_size: str = TILE_SIZE, size: str = "", **settings: Any) -> str:
    """A page of `size`, by default four tiles each way, filled with the pattern. `settings` are more of `Print`'s."""
    return _svg(flattened(Piece(tile, Print(size, layout, tile_size=tile_size, **settings))))


def write(
    tile: Tile,
    path: tiles.FilePath,
    layout: str = "block",
    tile_size: str = TILE_SIZE,
    size: str = "",
    overwrite: bool = False,
    **settings: Any,
) -> None:
    """`save` for a piece with no border."""
    save(Piece(tile, Print(size, layout, tile_size=tile_size, **settings)), path, overwrite)
