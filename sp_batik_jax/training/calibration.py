"""Gives EMA weights spectral-norm vectors and BN statistics of their own."""

import functools

import jax
import numpy as np
from ml_collections import ConfigDict

from sp_batik_jax import devices
from sp_batik_jax.gan import spectral
from sp_batik_jax.gan.generator import Generator
from sp_batik_jax.gan.randomness import Number, Random
from sp_batik_jax.gan.spectral import Tree
from sp_batik_jax.runs import architecture
from sp_batik_jax.runs.model_file import Snapshot

POWER_ITERATIONS = 20
BATCHES = 16
BATCH_SIZE = 8


_iterate = devices.jit(spectral.iterate)


@functools.partial(devices.jit, static=(0,))
def _moments(generator: Generator, params: Tree, singulars: Tree, batch: Number) -> Tree:
    inputs = generator.inputs(Random(0, batch), BATCH_SIZE)
    return generator.apply({"params": spectral.normalise(params, singulars)}, *inputs, mutable="moments")[1]["moments"]


def snapshot(config: ConfigDict, generator: Generator, step: int, params: Tree, singulars: Tree) -> Snapshot:
    """On the host. The power iteration starts from the live network's `singulars`."""
    params, singulars = jax.device_put((params, singulars), jax.devices()[0])
    # The loops are in Python, because XLA's CPU backend runs a network far slower inside a loop of its own.
    for _ in range(POWER_ITERATIONS):
        singulars = _iterate(params, singulars)
    moments = jax.device_get([_moments(generator, params, singulars, batch) for batch in range(BATCHES)])
    batch_stats = jax.tree.map(lambda *each: np.mean(each, axis=0), *moments)
    params, singulars = jax.device_get((params, singulars))
    return Snapshot(config, step, params, singulars, batch_stats, architecture.own_class(generator))
