"""Turning a source (a folder, a zip, `tfds:NAME` or `synthetic`) into one uint8 array."""

import collections
import contextlib
import dataclasses
import functools
import hashlib
import itertools
import shlex
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import UInt8

from sp_batik_jax import images, symmetry
from sp_batik_jax.data import listing, synthetic
from sp_batik_jax.data.listing import Entry
from sp_batik_jax.errors import UserError
from sp_batik_jax.images import Picture

Stack = UInt8[np.ndarray, "count size size 3"]

SYNTHETIC = "synthetic"
TFDS_PREFIX = "tfds:"
# A larger set is kept in a temporary file, which the system pages in as it is used.
MEMORY_LIMIT_BYTES = 2 * 2**30


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    images: Stack
    names: Sequence[str]
    fingerprint: str
    """SHA-256 of the size and the pixels, in order: moving, zipping or re-saving the files losslessly keeps it."""


def _synthetic_names(count: int) -> list[str]:
    return [f"{index // 2}{'ab'[index % 2]}-{synthetic.family(index // 2)}.png" for index in range(count)]


def _phases(design: int, size: int) -> tuple[Picture, Picture]:
    """Like ITB-mBatik, the synthetic set has each design twice."""
    tile = synthetic.tile(design, size)
    return tile, symmetry.OPERATIONS["xy"](tile)


def _synthetic_tiles(count: int, size: int) -> Iterator[Picture]:
    designs, draw = range((count + 1) // 2), functools.partial(_phases, size=size)
    # On small tiles, threads would spend their time waiting for the interpreter's lock.
    pairs = listing.in_parallel(draw, designs, "Drawing") if size > 256 else map(draw, designs)
    return itertools.islice(itertools.chain.from_iterable(pairs), count)


def _synthetic_file(index: int) -> bytes:
    return images.encode_png(_phases(index // 2, 256)[index % 2])


@contextlib.contextmanager
def entries(source: str | Path, synthetic_count: int = 1216) -> Iterator[Sequence[Entry]]:
    """A source's images, undecoded."""
    if source == SYNTHETIC:
        names = _synthetic_names(synthetic_count)
        yield [Entry(name, functools.partial(_synthetic_file, index)) for index, name in enumerate(names)]
    elif isinstance(source, str) and source.startswith(TFDS_PREFIX):
        from sp_batik_jax.data import tfds  # importing TFDS takes a second

        yield tfds.entries(source.removeprefix(TFDS_PREFIX))
    else:
        with listing.find(source) as found:
            yield found


def _decoded(found: Sequence[Entry], size: int, source: str) -> Iterator[Picture]:
    """Yields the images until one is unusable, then checks the rest so that all can be named at once."""
    broken: dict[str, list[str]] = collections.defaultdict(list)
    oblong = []
    for name, result in listing.over_images(lambda image: image, found, "Decoding", size):
        if isinstance(result, images.NotSquareError):
            oblong.append(f"{name} ({result.reason})")
        elif isinstance(result, images.UnreadableError):
            broken[result.reason].append(name)
        elif not broken and not oblong:
            yield result
    faults = [
        f"can't read {listing.listed(names, 500)} ({reason}): remove or replace" for reason, names in broken.items()
    ]
    if oblong:
        faults.append(
            f"{len(oblong):,} of {len(found):,} images are not square, and resizing would squash them: "
            f"{listing.listed(oblong, 5)}: run `prepare {shlex.quote(source)} --out=DIR` and use its tiles"
        )
    if faults:
        raise UserError(f"In {source}, {'; '.join(faults)}.")


def _collect(tiles: Iterable[Picture], names: Sequence[str], size: int) -> Dataset:
    shape = (len(names), size, size, 3)
    digest = hashlib.sha256(str(size).encode())
    stack: np.ndarray
    if len(names) * size * size * 3 <= MEMORY_LIMIT_BYTES:
        stack = np.empty(shape, np.uint8)
        for index, tile in enumerate(tiles):
            stack[index] = tile
            digest.update(stack[index].data)
    else:
        # Written, then mapped: a full disk is then an error, where writing through a map would be a crash.
        with tempfile.TemporaryFile() as file:
            for pixels in map(np.ndarray.tobytes, tiles):
                file.write(pixels)
                digest.update(pixels)
            file.flush()
            stack = np.memmap(file, np.uint8, "r", shape=shape)
    return Dataset(stack, names, digest.hexdigest())


def load(source: str | Path, size: int, synthetic_count: int = 1216) -> Dataset:
    """Every image of a source, decoded once and resized to `size`. Refuses broken and non-square files."""
    if source == SYNTHETIC:
        return _collect(_synthetic_tiles(synthetic_count, size), _synthetic_names(synthetic_count), size)
    with entries(source) as found:
        return _collect(_decoded(found, size, str(source)), [entry.name for entry in found], size)
