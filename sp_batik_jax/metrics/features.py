"""Running functions over a stream of images in batches of one shape, and remembering real images' features."""

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import platformdirs
from jaxtyping import Array, UInt8
from tqdm import tqdm

from sp_batik_jax import files
from sp_batik_jax.images import on_page
from sp_batik_jax.metrics import extractors
from sp_batik_jax.symmetry.cell import SQUARE, Cell

Stack = UInt8[np.ndarray, "_n _height _width 3"]
CACHE_VERSION = 1
# Batches under way, each in a thread: a CPU's cores share one image poorly. Few enough to bound the memory.
_AT_ONCE = min(max(2, os.cpu_count() or 1), 4)


def batch_size() -> int:
    """Images in each call of a network."""
    return 8 if jax.default_backend() == "cpu" else 32


def chunks(images: Stack, at: Sequence[int] | None = None) -> Iterator[Array]:
    """The images at these indices, or all of them, a batch at a time on the device."""
    size, at = batch_size(), range(len(images)) if at is None else at
    return (jax.device_put(images[list(at[start : start + size])]) for start in range(0, len(at), size))


def _even(batches: Iterable[Array], size: int) -> Iterator[Array]:
    """The same images in batches of `size`, the last filled with black, so that each network compiles once."""
    held = None
    for batch in batches:
        held = batch if held is None else jnp.concat([held, batch])
        while held is not None and len(held) >= size:
            full, held = (held, None) if len(held) == size else jnp.split(held, [size])
            yield full
    if held is not None:
        yield jnp.pad(held, ((0, size - len(held)), (0, 0), (0, 0), (0, 0)))


def _rows(function: Callable[[Array], Array], batch: Array) -> np.ndarray:
    return np.array(function(batch), np.float32)


def extract(
    functions: Mapping[str, Callable[[Array], Array]],
    batches: Iterable[Array],
    count: int,
    label: str,
    cell: Cell = SQUARE,
) -> dict[str, np.ndarray]:
    """Each function's row for each of the `count` images. Only those rows leave the device.

    The networks see the images on the page, in their `cell`. Other functions see the arrays.
    """
    size = min(batch_size(), count)
    found: dict[str, list[Future]] = {name: [] for name in functions}
    progress = tqdm(total=count, desc=label, unit="image", leave=False, delay=2, disable=None)
    with progress, ThreadPoolExecutor(_AT_ONCE) as threads:
        for number, batch in enumerate(_even(batches, size)):
            page = batch if cell == SQUARE else jnp.array([on_page(tile, cell) for tile in np.asarray(batch)])
            for name, function in functions.items():
                found[name].append(threads.submit(_rows, function, page if name in extractors.EXTRACTORS else batch))
                if number >= _AT_ONCE:
                    found[name][number - _AT_ONCE].result()
            progress.update(size)
        return {name: np.concat([each.result() for each in found[name]])[:count] for name in functions}


def digests(images: Stack) -> list[bytes]:
    """A hash of each image's pixels."""
    return [hashlib.sha256(np.ascontiguousarray(image).data).digest() for image in images]


def _cache_path(pixels: bytes, network: str) -> Path:
    # Devices round differently, and reals must be treated exactly as the samples are.
    recipe = f"{CACHE_VERSION} {extractors.EXTRACTORS[network].description} {jax.devices()[0].device_kind}"
    folder = platformdirs.user_cache_path("sp-batik-jax") / "features"
    return folder / f"{network}-{hashlib.sha256(pixels + recipe.encode()).hexdigest()[:32]}.npz"


def cached(
    networks: Mapping[str, Callable[[Array], Array]], images: Stack, label: str, cell: Cell = SQUARE
) -> dict[str, np.ndarray]:
    """The images' features under each named extractor, kept on disk under a hash of the pixels."""
    pixels = b"".join(digests(images)) + (b"" if cell == SQUARE else cell.text().encode())
    paths = {name: _cache_path(pixels, name) for name in networks}
    found = {}
    for name, path in paths.items():
        # Whatever is wrong with an entry (its checksum covers the rest), computing it again puts it right.
        with contextlib.suppress(Exception), path.open("rb") as file:
            found[name] = np.load(file)["features"]
    missing = {name: network for name, network in networks.items() if name not in found}
    computed = extract(missing, chunks(images), len(images), label, cell) if missing else {}
    for name, features in computed.items():
        with contextlib.suppress(OSError), files.atomic(paths[name]) as scratch:  # a read-only home only costs time
            np.savez(scratch, features=features)
    return found | computed
