"""Starting values, drawn on the host: compiling a random generator for each parameter would take far longer."""

from typing import Any

import numpy as np
from flax.traverse_util import path_aware_map
from jax import ShapeDtypeStruct
from jaxtyping import Float32

from sp_batik_jax.networks.spectral import Tree

STD = 0.02


def parameters(shapes: Tree, random: np.random.Generator, attention_std: float = STD) -> Tree:
    """Kernels start as N(0, 0.02²), BN scales as N(1, 0.02²), and biases and noise weights at 0."""

    def start(path: tuple[Any, ...], like: ShapeDtypeStruct) -> Float32[np.ndarray, "..."]:
        normal = random.standard_normal(like.shape, np.float32)
        if path[-1] == "kernel":
            return normal * (attention_std if path[0].startswith("attention") else STD)
        return 1 + STD * normal if path[-1] == "scale" else np.zeros_like(normal)

    return dict(path_aware_map(start, shapes))


def vectors(shapes: Tree, random: np.random.Generator) -> Tree:
    """A random direction u for each spectrally normalised kernel."""
    return dict(path_aware_map(lambda _, like: random.standard_normal(like.shape, np.float32), shapes))
