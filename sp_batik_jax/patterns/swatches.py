"""Palettes from where designers keep them: GIMP's and Adobe's files, a list of hex values, or a picture."""

import codecs
import re
import struct

import numpy as np
import pyvips

from sp_batik_jax import files, images
from sp_batik_jax.errors import UserError
from sp_batik_jax.patterns import colour, palettes, tiles

_MAX_BYTES = 1_000_000
_PICTURE_SIDE = 512
_COLOUR_BLOCK = 1
# Adobe's colour models: libvips's name for each, and what its levels are multiplied by there.
_MODELS = {
    b"RGB ": ("srgb", [255] * 3),
    b"Gray": ("b-w", [255]),
    b"CMYK": ("cmyk", [255] * 4),
    b"LAB ": ("lab", [100, 1, 1]),
}
_GIMP_ROW = re.compile(r"^[ \t]*(\d{1,3})[ \t]+(\d{1,3})[ \t]+(\d{1,3})(?!\S)", re.MULTILINE)


def _adobe_colour(block: bytes) -> str:
    start = 2 + 2 * int.from_bytes(block[:2])  # past its name
    space, scales = _MODELS[block[start : start + 4]]
    levels = np.array(struct.unpack_from(f">{len(scales)}f", block, start + 4)) * scales
    if not np.isfinite(levels).all():
        raise ValueError("not a number")
    levels = levels.astype(np.float32) if space == "lab" else levels.round().clip(0, 255).astype(np.uint8)
    pixel = pyvips.Image.new_from_array(levels[None, None], interpretation=space)
    pixel = pixel.icc_export(output_profile="srgb") if space == "lab" else pixel.colourspace("srgb")  # under D50
    return palettes.hexes(images.interruptible(pixel.numpy).reshape(1, 3))[0]


def _adobe(content: bytes) -> list[str]:
    found: list[str] = []
    at = 12
    for _ in range(struct.unpack_from(">I", content, 8)[0]):
        kind, length = struct.unpack_from(">HI", content, at)
        at += 6 + length
        if kind == _COLOUR_BLOCK and len(found) <= palettes.MAX_INKS:
            found.append(_adobe_colour(content[at - length : at]))
    return found


def _text(content: bytes) -> list[str]:
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = "\n".join(content.decode("utf-16" if wide else "utf-8-sig", "replace").splitlines())
    if text.lstrip().startswith("GIMP Palette"):
        return [f"#{bytes(map(int, levels)).hex()}" for levels in _GIMP_ROW.findall(text)]
    # Beside names, or in CSS, only a # tells a colour from a word.
    marked = re.findall(r"#([0-9a-f]{6}|[0-9a-f]{3})(?:ff)?\b", text, re.IGNORECASE)
    alone = re.findall(r"^\W*?[0-9a-f]{6}\W*$", text, re.IGNORECASE | re.MULTILINE)
    if len(marked) > max(1, len(alone) - 1):
        return list(dict.fromkeys(f"#{each.lower()}" for each in marked))
    return palettes.hexes(palettes.parse(re.sub(r"[\"'\[\]\t]", " ", text).replace("\n", ";")))


def _picture(source: images.Source, count: int | None) -> list[str]:
    tile = tiles.from_pixels(images.decode(source))
    if not tile.flat:
        small = tiles.from_pixels(images.decode(source, _PICTURE_SIDE))
        tile = colour.reduce(small, count or colour.COLOURS, "p1", keep_size=True)
    return palettes.hexes(colour.inks_of(tile)[0])


def read(source: tiles.FilePath | bytes, count: int | None = None) -> str:
    """The colours in a file or its bytes, as a palette's text. A shaded picture gives `count` at most, or 5."""
    if isinstance(source, bytes):
        given: images.Source = source
        name, content = "the palette", source[: _MAX_BYTES + 1]
    elif (path := files.expanded(source)).is_file():
        with path.open("rb") as file:
            given, name, content = path, str(path), file.read(_MAX_BYTES + 1)
    else:
        raise UserError(f"There is no file {path}; give a .gpl or .ase file, a list of hex colours, or a picture.")
    adobe = content.startswith(b"ASEF")
    picture = (
        not adobe and b"\0" in content[:4096] and not content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    )
    if len(content) > _MAX_BYTES and not picture:
        raise UserError(f"{name} is over 1 MB; save a palette of just the colours to print.")
    try:
        found = _picture(given, count) if picture else _adobe(content) if adobe else _text(content)
    except (KeyError, ValueError, struct.error) as error:
        raise UserError(f"Can't read {name}: it is damaged or cut short; export the palette again.") from error
    if not 2 <= len(found) <= palettes.MAX_INKS:
        amount = f"over {palettes.MAX_INKS} colours" if len(found) > 2 else "under 2 colours"
        raise UserError(f"There are {amount} in {name}; save a palette of just the colours to print.")
    return ",".join(found)
