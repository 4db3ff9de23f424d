"""Reading what we keep in a PNG beside its pixels: text by keyword, and private chunks by name."""

import contextlib
import io
import struct
from pathlib import Path
from typing import Any

from PIL import PngImagePlugin

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")


def _extras(file: Any) -> dict[str, str | bytes]:
    found: dict[str, str | bytes] = {}
    stream = PngImagePlugin.PngStream(file)
    with contextlib.suppress(struct.error, SyntaxError):  # as far as the file goes
        while (chunk := stream.read())[0] != b"IEND":
            kind, start, length = chunk
            if kind in _TEXT_CHUNKS:
                with contextlib.suppress(OSError, ValueError):  # another program's may be damaged, or huge
                    stream.call(*chunk)
            elif kind[1:2].islower():
                found[kind.decode()] = file.read(length)
            file.seek(start + length + 4)
    return found | stream.im_text


def extras(source: Path | bytes) -> dict[str, str | bytes]:
    """Nothing, if it is no PNG. Editors may move them after the pixels, where a reader of headers would miss them."""
    with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
        return _extras(file) if file.read(len(SIGNATURE)) == SIGNATURE else {}
