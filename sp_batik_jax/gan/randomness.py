"""Random draws by name. Each depends only on the seed, the step and its own name, so adding one changes no other."""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Integer

Number = Integer[Array | np.ndarray, ""] | int


class Random(NamedTuple):
    """One step's draws. They are made in 32 bits, so that a float64 check sees the same numbers."""

    seed: Number
    step: Number

    def key(self, name: str) -> Array:
        """The key of the draw that has this name."""
        return jax.random.fold_in(jax.random.fold_in(jax.random.key(self.seed), self.step), zlib.crc32(name.encode()))

    def normal(self, name: str, shape: tuple[int, ...]) -> Float[Array, "..."]:
        """With mean 0 and deviation 1."""
        return jax.random.normal(self.key(name), shape, jnp.float32).astype(float)

    def uniform(self, name: str, shape: tuple[int, ...]) -> Float[Array, "..."]:
        """From 0 up to 1."""
        return jax.random.uniform(self.key(name), shape, jnp.float32).astype(float)

    def choice(self, name: str, count: int, shape: tuple[int, ...] = ()) -> Int[Array, "..."]:
        """Whole numbers below `count`."""
        return (self.uniform(name, shape) * count).astype(int)


def normal_initialiser(mean: float, std: float) -> Callable[[Array, tuple[int, ...]], Float[Array, "..."]]:
    """NumPy draws the numbers. With `nn.initializers.normal`, a small model's `init` took 24 s to compile, not 3."""

    def initialise(key: Array, shape: tuple[int, ...]) -> Float[Array, "..."]:
        def draw(bits: Array | np.ndarray) -> Float[np.ndarray, "..."]:
            return mean + std * np.random.default_rng(np.asarray(bits)).standard_normal(shape, np.float32)

        like = jax.ShapeDtypeStruct(shape, jnp.float32)
        return jax.pure_callback(draw, like, jax.random.key_data(key), vmap_method="sequential")

    return initialise
