"""A tile's fields, as they are stored in its PNG. docs/designing.md gives the layout."""

import struct
import zlib
from pathlib import Path

import numpy as np

from sp_batik_jax import images
from sp_batik_jax.errors import UserError
from sp_batik_jax.images import png
from sp_batik_jax.inks import palettes
from sp_batik_jax.inks.flat import MAX_FIELDS, Flat

# The capital at the end tells an editor to drop the chunk when it changes the pixels.
CHUNK = b"spFL"
VERSION = 1
_MAX_SAMPLES = 16 * 1024**2  # the largest ink model draws 12 fields of 1,024 px
_HEADER = struct.Struct(">BHHBB")


def encode(flat: Flat) -> bytes:
    """The content of the chunk."""
    planes = flat.levels.transpose(2, 0, 1).astype(">i2", order="C")
    body = flat.palette.tobytes() + planes.view(np.uint8).reshape(-1, 2).T.tobytes()  # high bytes first: they pack well
    return _HEADER.pack(VERSION, *flat.levels.shape, flat.palette.shape[1]) + zlib.compress(body, 4)


def _decode(stored: bytes) -> Flat:
    _, height, width, count, channels = _HEADER.unpack_from(stored)
    samples = height * width * count
    if not 0 < samples <= _MAX_SAMPLES or count > MAX_FIELDS or channels not in (3, 4):
        raise ValueError("impossible sizes")
    unpacked = zlib.decompressobj().decompress(stored[_HEADER.size :], count * channels + 2 * samples)
    colours, halves = np.split(np.frombuffer(unpacked, np.uint8), [count * channels])
    planes = halves.reshape(2, samples).T.copy().view(">i2").reshape(count, height, width)
    flat = Flat(planes.transpose(1, 2, 0).astype(np.int16, order="C"), colours.reshape(count, channels))
    if any(colour[3:] not in ([], [255]) and tuple(colour) != images.CLEAR for colour in flat.palette.tolist()):
        raise ValueError("a translucent ink")
    if not 1 <= len(flat.inks) <= palettes.MAX_INKS:
        raise ValueError("too many inks")
    return flat


def read(path: Path) -> Flat | None:
    """The fields in a file, if it is a PNG that has them."""
    stored = png.extras(path).get(CHUNK.decode())
    if not isinstance(stored, bytes):
        return None
    if stored and stored[0] > VERSION:
        raise UserError(f"{path} has ink fields of version {stored[0]}, not {VERSION}; upgrade sp-batik-jax.")
    try:
        return _decode(stored)
    except (ValueError, struct.error, zlib.error) as error:
        raise UserError(f"The ink fields in {path} are damaged; make the file again with `remake`.") from error
