"""Turning a source (a folder, a zip, `tfds:NAME` or `synthetic`) into one uint8 array and its cell."""

import collections
import contextlib
import dataclasses
import functools
import hashlib
import itertools
import json
import math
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
from sp_batik_jax.symmetry import Group, detection, typical
from sp_batik_jax.symmetry.cell import SQUARE, Cell
from sp_batik_jax.symmetry.typical import Typical

Stack = UInt8[np.ndarray, "count size size 3"]
Placed = tuple[Picture, Cell | None]

SYNTHETIC = "synthetic"
TFDS_PREFIX = "tfds:"
# A larger set is kept in a temporary file, which the system pages in as it is used.
MEMORY_LIMIT_BYTES = 2 * 2**30


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """A whole set at one size."""

    images: Stack
    """In lattice coordinates, each flipped as it must be to lie in the typical cell."""
    names: Sequence[str]
    fingerprint: str
    """SHA-256 of the size, pixels and cells, in order: moving, zipping or re-saving the files losslessly keeps it."""
    typical: Typical = dataclasses.field(default_factory=Typical)

    @property
    def cell(self) -> Cell:
        """The one that stands for all the images."""
        return self.typical.cell


def synthetic_collection(source: str | Path) -> str | None:
    """What follows `synthetic:`, which is "" for plain `synthetic`; None for any other source."""
    kind, _, collection = source.partition(":") if isinstance(source, str) else ("", "", "")
    if kind == SYNTHETIC and collection not in synthetic.COLLECTIONS:
        known = ", ".join(f"{SYNTHETIC}:{name}".rstrip(":") for name in synthetic.COLLECTIONS)
        raise UserError(f"There is no source {source}; choose one of {known}.")
    return collection if kind == SYNTHETIC else None


def _phases(collection: str) -> list[symmetry.Operation]:
    """Like ITB-mBatik, the plain synthetic set has each design twice."""
    return [symmetry.IDENTITY] + [symmetry.OPERATIONS["xy"]] * (not collection)


def _synthetic_names(collection: str, count: int) -> list[str]:
    places = map(divmod, range(count), itertools.repeat(len(_phases(collection))))
    return [f"{design}{'ab'[phase]}-{synthetic.family(design, collection)}.png" for design, phase in places]


def _synthetic_tiles(collection: str, count: int, size: int) -> Iterator[Picture]:
    phases, draw = _phases(collection), functools.partial(synthetic.tile, size=size, collection=collection)
    designs = range(math.ceil(count / len(phases)))
    # On small tiles, threads would spend their time waiting for the interpreter's lock.
    tiles = listing.in_parallel(draw, designs, "Drawing") if size > 256 else map(draw, designs)
    return itertools.islice((phase(tile) for tile in tiles for phase in phases), count)


def _synthetic_file(collection: str, index: int) -> bytes:
    phases, cell = _phases(collection), synthetic.COLLECTIONS[collection].cell
    tile = phases[index % len(phases)](synthetic.tile(index // len(phases), 256, collection=collection))
    return images.encode_png(tile, cell.png_text())


@contextlib.contextmanager
def entries(source: str | Path, synthetic_count: int = 1216) -> Iterator[Sequence[Entry]]:
    """A source's images, undecoded."""
    if (collection := synthetic_collection(source)) is not None:
        names = _synthetic_names(collection, synthetic_count)
        yield [Entry(name, functools.partial(_synthetic_file, collection, index)) for index, name in enumerate(names)]
    elif isinstance(source, str) and source.startswith(TFDS_PREFIX):
        from sp_batik_jax.data import tfds  # importing TFDS takes a second

        yield tfds.entries(source.removeprefix(TFDS_PREFIX))
    else:
        with listing.find(source) as found:
            yield found


def _decoded(found: Sequence[Entry], size: int, source: str, hexagonal: bool) -> Iterator[Placed]:
    """Yields the images until one is unusable, then checks the rest so that all can be named at once."""
    broken: dict[str, list[str]] = collections.defaultdict(list)
    oblong = []

    def read(_: int, file: Path | bytes) -> Placed:
        image, cell = listing.with_cell(file)
        # A file with no cell may still show that it is hexagonal.
        return images.as_tile(image, size, hexagonal or detection.is_threefold(image)), cell

    for name, result in listing.over_files(read, found, "Decoding"):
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


def _collect(tiles: Iterable[Placed], names: Sequence[str], size: int, group: Group) -> Dataset:
    cells: list[Cell | None] = []
    shape = (len(names), size, size, 3)
    digest = hashlib.sha256(str(size).encode())
    stack: np.ndarray
    if len(names) * size * size * 3 <= MEMORY_LIMIT_BYTES:
        stack = np.empty(shape, np.uint8)
        for index, (tile, cell) in enumerate(tiles):
            cells.append(cell)
            stack[index] = tile
            digest.update(stack[index].data)
    else:
        # Written, then mapped: a full disk is then an error, where writing through a map would be a crash.
        with tempfile.TemporaryFile() as file:
            for tile, cell in tiles:
                cells.append(cell)
                file.write(pixels := tile.tobytes())
                digest.update(pixels)
            file.flush()
            stack = np.memmap(file, np.uint8, "r+", shape=shape)
    if not {*cells} <= {None, SQUARE}:
        digest.update(json.dumps(cells).encode())
    shared, flips = typical.of(stack, cells, group)
    for tile, flip in zip(stack, flips, strict=True):
        if flip != symmetry.IDENTITY:
            tile[:] = flip(tile)
    return Dataset(stack, names, digest.hexdigest(), shared)


def load(source: str | Path, size: int, synthetic_count: int = 1216, group: Group = symmetry.GROUPS["p1"]) -> Dataset:
    """Every image of a source, decoded once and resized to `size`. Refuses broken and non-square files.

    The cell is made to suit `group`, and images that have that group keep it.
    """
    if (collection := synthetic_collection(source)) is not None:
        tiles, names = (
            _synthetic_tiles(collection, synthetic_count, size),
            _synthetic_names(collection, synthetic_count),
        )
        return _collect(((tile, synthetic.COLLECTIONS[collection].cell) for tile in tiles), names, size, group)
    with entries(source) as found:
        decoded = _decoded(found, size, str(source), symmetry.is_hexagonal(group))
        return _collect(decoded, [entry.name for entry in found], size, group)
