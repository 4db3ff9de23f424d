"""Getting the real images to the step."""

import itertools
from collections.abc import Iterator

import jax
import numpy as np
from jaxtyping import Array, UInt8
from ml_collections import ConfigDict

from sp_batik_jax import devices
from sp_batik_jax.training import draws

Images = UInt8[np.ndarray, "n s s 3"]
_STEPS_AHEAD = 1024


def is_streamed(config: ConfigDict, images: Images) -> bool:
    return images.nbytes > config.data.device_limit_mb * 2**20


def feed(config: ConfigDict, images: Images, first_step: int) -> Iterator[UInt8[Array, "_ s s 3"]]:
    """The step's `images` argument: the whole set, sent once, or if that is too large the very batch it would draw."""
    batch_size = config.train.batch_size
    whole, _ = devices.shardings(batch_size)
    if not is_streamed(config, images):
        yield from itertools.repeat(jax.device_put(images, whole))
    seed = np.array(config.seed, np.uint32)
    indices = jax.jit(jax.vmap(lambda step: draws.batch_indices(seed, step, batch_size, len(images))))
    for start in itertools.count(first_step, _STEPS_AHEAD):
        for rows in np.asarray(indices(np.arange(start, start + _STEPS_AHEAD))):
            yield jax.device_put(images[rows], whole)
