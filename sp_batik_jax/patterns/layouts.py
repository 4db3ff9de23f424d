"""Telling a user where a layout shows a seam, and which would not."""

from sp_batik_jax import images
from sp_batik_jax.symmetry import detection, seams, units
from sp_batik_jax.symmetry.cell import SQUARE, Cell

_DESCRIBED_SIDE = 256


def seam_warning(pixels: images.Artwork, layout: str, cell: Cell = SQUARE) -> str:
    """A sentence on where and why the layout shows a seam and which would not; "" if it shows none."""
    edges = seams.along(pixels, units.cells(layout))
    if not edges:
        return ""
    clean = [other for other in units.suited(cell) if not seams.along(pixels, units.cells(other))]
    shrink = max(1, min(pixels.shape[:2]) // _DESCRIBED_SIDE)
    size = pixels.shape[0] // shrink, pixels.shape[1] // shrink
    small = images.resize(images.opaque(pixels), size, hexagonal=cell.is_hexagonal)
    group = detection.name(detection.near(small))
    subject = "this tile" if group == "p1" else f"this {group} tile"
    cause = "meet only when they are level" if "block" in clean else "don't match"
    where = edges[0] if len(edges) == 1 else "four"
    advice = f"Use {' or '.join(clean)}." if clean else "Cut the repeat again."
    return f"{layout.capitalize()} shows a seam: the {where} edges of {subject} {cause}. {advice}"
