"""Palettes from where designers keep them. A file gives all its colours and no others, or is refused."""

import codecs
import csv
import re
import struct
from pathlib import PurePath

import numpy as np
import pyvips
from PIL import ImageColor

from sp_batik_jax import files, images
from sp_batik_jax.errors import UserError
from sp_batik_jax.inks import palettes
from sp_batik_jax.patterns import colour, tiles

_FORMATS = "save it as a .gpl, .ase or picture, or as text with one colour to a line"
_UNSUPPORTED = (".aco", ".act", ".acb", ".swatches", ".kpl", ".sketchpalette", ".xml", ".svg")
_MAX_BYTES = 1_000_000
_PICTURE_SIDE = 512
_FEW_PIXELS = 256  # a picture no larger has a pixel or so for each colour
_COLOUR_BLOCK = 1
# Adobe's colour models: libvips's name for each, and what its levels are multiplied by there.
_MODELS = {
    b"RGB ": ("srgb", [255] * 3),
    b"Gray": ("b-w", [255]),
    b"CMYK": ("cmyk", [255] * 4),
    b"LAB ": ("lab", [100, 1, 1]),
}
_WIDE = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE
_HEX = re.compile(r"#?[0-9a-f]{6}")
_LEVEL_HEADINGS = (["r", "g", "b"], ["red", "green", "blue"])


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


def _unread(text: str) -> UserError:
    return UserError(f"{text[:40]!r} is not one opaque colour; {_FORMATS}.")


def _of_levels(levels: list[str]) -> str:
    if len(levels) != 3 or not all(level.isdecimal() for level in levels):
        raise _unread(" ".join(levels))
    return f"#{bytes(map(int, levels)).hex()}"


def _paint_net_colour(line: str) -> str:
    """Opacity comes first."""
    if not re.fullmatch("ff[0-9a-f]{6}", line):
        raise _unread(line)
    return f"#{line[2:]}"


def _css(text: str) -> list[str]:
    """Every declaration's value is one colour, or has no colour in it."""
    found = []
    for value in re.findall(r":([^:;{}]*)(?=[;}]|\Z)", re.sub(r"/\*.*?\*/|//.*?$", "", text, flags=re.S | re.M)):
        value = re.sub(r"var\([^,()]*\)|!important|!default", "", value).strip()
        plain = re.sub(r"(?<=^#[0-9a-f]{6})ff$", "", re.sub(r"(?<=[\d%])(deg)?[ ,]+(?=\d)", ",", value))
        if re.search("[#(]", value) or {*value.split()} & {*ImageColor.colormap}:
            try:
                red, green, blue = ImageColor.getrgb(plain)  # type: ignore[misc]
                found.append(f"#{bytes((red, green, blue)).hex()}")
            except ValueError:
                raise _unread(value) from None
    return list(dict.fromkeys(found))


def _table(lines: list[str]) -> list[str] | None:
    """The one column of hex values, or else those headed R, G and B. None if the lines are no such table."""
    delimiter = next((each for each in "\t;," if each in lines[-1]), "")
    split = csv.reader(lines, delimiter=delimiter) if delimiter else (line.rsplit(maxsplit=1) for line in lines)
    rows = [[cell.strip() for cell in row] for row in split]
    if len(rows) < 2 or len({*map(len, rows)}) > 1:
        return None
    has_heading = not re.search(r"[#\d]", lines[0]) and not any(map(_HEX.fullmatch, rows[0]))
    columns = [column[has_heading:] for column in zip(*rows, strict=True)]
    hexes = [column for column in columns if all(map(_HEX.fullmatch, column))]
    hexes = [column for column in hexes if not "".join(column).isdecimal()] or hexes  # the others number the dyes
    if len(hexes) == 1 and (len(columns) > 1 or rows[0][0] in ("hex", "colour", "color")):
        return [f"#{cell[-6:]}" for cell in hexes[0]]
    for headings in _LEVEL_HEADINGS:
        if {*headings} <= {*rows[0]}:
            return [_of_levels([row[rows[0].index(heading)] for heading in headings]) for row in rows[1:]]
    return None


def _text(content: bytes) -> list[str]:
    text = content.decode("utf-16" if content.startswith(_WIDE) else "utf-8-sig", "replace").lower()
    first, *rest = lines = [line.strip() for line in text.splitlines() if line.strip(" \t,;")] or [""]
    if first == "gimp palette":
        return [_of_levels(line.split()[:3]) for line in rest if not line.startswith(("#", "name:", "columns:"))]
    if first == "jasc-pal":
        return [_of_levels(line.split()) for line in rest[2:]]
    if re.match(r";\s*paint\.net", first):
        return [_paint_net_colour(line) for line in rest if not line.startswith(";")]
    if re.search(r"{\s*[\w/-]|^\s*(--|[$@])[\w-]+\s*:", text, re.MULTILINE):
        return _css(text)
    return _table(lines) or palettes.hexes(palettes.parse(re.sub(r"[\"'\[\]\t]", " ", ";".join(lines))))


def _picture(source: images.Source, count: int | None) -> list[str]:
    pixels = images.decode(source)
    tile = tiles.from_pixels(pixels.repeat(2, axis=0).repeat(2, axis=1) if 1 in pixels.shape else pixels, "it")
    if tile.flat:
        return palettes.hexes(tile.inks)
    if pixels.shape[0] * pixels.shape[1] <= _FEW_PIXELS:
        return palettes.hexes(np.unique(pixels[..., :3].reshape(-1, 3), axis=0))
    small = tile if min(pixels.shape[:2]) <= _PICTURE_SIDE else tiles.from_pixels(images.decode(source, _PICTURE_SIDE))
    return palettes.hexes(colour.reduce(small, count, "p1", keep_size=True).inks)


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
    if (suffix := PurePath(name).suffix.lower()) in _UNSUPPORTED:
        raise UserError(f"Can't read {name}: {suffix} files are not supported; {_FORMATS}.")
    adobe = content.startswith(b"ASEF")
    picture = not adobe and b"\0" in content[:4096] and not content.startswith(_WIDE)
    if len(content) > _MAX_BYTES and not picture:
        raise UserError(f"{name} is over 1 MB; save a palette of just the colours to print.")
    try:
        found = _picture(given, count) if picture else _adobe(content) if adobe else _text(content)
    except images.UnreadableError as error:
        raise UserError(f"Can't read {name}: {error.reason}; {_FORMATS}.") from error
    except UserError as error:
        raise UserError(f"Can't read {name}: {error}") from error
    except (KeyError, ValueError, struct.error, csv.Error) as error:
        raise UserError(f"Can't read {name}: it is damaged or cut short; export the palette again.") from error
    if not 2 <= len(found) <= palettes.MAX_INKS:
        amount = f"over {palettes.MAX_INKS} colours" if len(found) > 2 else "under 2 colours"
        raise UserError(f"There are {amount} in {name}; save a palette of just the colours to print.")
    return ",".join(found)
