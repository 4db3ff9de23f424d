"""A cloth as an SVG: patterns that fill its parts, or for one repeat plain paths."""

import itertools
from collections.abc import Iterable, Iterator
from xml.etree import ElementTree

import numpy as np

from sp_batik_jax import images
from sp_batik_jax.inks import palettes, tracing
from sp_batik_jax.printing import outlines
from sp_batik_jax.printing.cloth import Cloth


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


def _pattern(name: str, unit: outlines.Shapes, fills: list[str]) -> ElementTree.Element:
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


def _patterns(
    cloth: Cloth, units: dict[str, outlines.Shapes], scale: float, page: dict[str, str]
) -> Iterator[ElementTree.Element]:
    """Each tile's pattern, and then the parts that they fill."""
    definitions, names, parts = ElementTree.Element("defs"), {}, cloth.exact_plan.parts
    for role, unit in units.items():  # each name is unique, should several files be pasted into one page
        layout = cloth.settings.layout if role == "tile" else role
        names[role] = f"repeat-{images.digest(cloth.tiles[role].pixels)[:8]}-{layout}"
        definitions.append(_pattern(names[role], unit, palettes.hexes(cloth.inks)))
    yield definitions
    for part in parts:
        steps, origin = (scale * each for each in units[part.role].placing(part))
        fill = f"url(#{names[part.role]})"
        if len(parts) == 1 and np.allclose(steps, np.eye(2), atol=1e-7) and not origin.any():
            yield ElementTree.Element("rect", page, fill=fill)
            continue
        points = (scale * part.outline - origin) @ np.linalg.inv(steps).T
        placed = {"transform": f"matrix({_numbers((*steps.T.ravel(), *origin))})", "points": _numbers(points.ravel())}
        # Smoothed edges would leave a hairline between parts.
        yield ElementTree.Element("polygon", placed | {"shape-rendering": "crispEdges"}, fill=fill)


def _paths(
    cloth: Cloth, units: dict[str, outlines.Shapes], scale: float, page: dict[str, str]
) -> Iterator[ElementTree.Element]:
    """One repeat as plain paths that end at its edges, since cutters and many importers know no patterns or clips."""
    (part,), unit, fills = cloth.exact_plan.parts, units["tile"], palettes.hexes(cloth.inks)
    steps, origin = (scale * each for each in unit.placing(part))
    size = np.ceil(10 * scale * part.outline.max(axis=0) - 1e-6)  # in tenths, like the curves
    if unit.under is not None:
        yield ElementTree.Element("rect", page, fill=fills[unit.under])
    for ink, layer in unit.layers.items():
        for corner, curves in itertools.product(unit.repeats(part), layer):
            placed = (curves.controls + 10 * np.array(corner)) @ steps.T + 10 * origin
            if len((inside := tracing.within(curves._replace(controls=placed.round(4)), size)).starts):
                yield ElementTree.Element("path", fill=fills[ink], d=_path_data(inside))


def encode(cloth: Cloth, metadata: str) -> str:
    """The file's text."""
    plan, units = cloth.exact_plan, outlines.of(cloth)
    # The page is measured in the main tile's samples, so that a plain pattern needs no transform.
    scale = units["tile"].tile[0] / float(np.linalg.norm(plan.parts[0].matrix[:, 0]))
    page = {"width": f"{plan.width * scale:.3f}", "height": f"{plan.height * scale:.3f}"}
    width, height = (f"{side / cloth.settings.per_cm:g}cm" for side in (plan.width, plan.height))
    root = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg", width=width, height=height)
    root.set("viewBox", "0 0 {width} {height}".format(**page))
    ElementTree.SubElement(root, "metadata").text = metadata
    if cloth.ground is not None:
        ElementTree.SubElement(root, "rect", page, fill=palettes.hexes(cloth.ground[None])[0])
    root.extend((_paths if cloth.settings.one else _patterns)(cloth, units, scale, page))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"
