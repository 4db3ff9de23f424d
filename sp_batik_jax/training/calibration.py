"""Gives EMA weights spectral-norm vectors and BN statistics of their own."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int
from ml_collections import ConfigDict

from sp_batik_jax import architecture
from sp_batik_jax.gan import spectral
from sp_batik_jax.gan.generator import Generator
from sp_batik_jax.gan.randomness import Random
from sp_batik_jax.gan.spectral import Tree
from sp_batik_jax.model_file import Snapshot

POWER_ITERATIONS = 20
BATCHES = 16
BATCH_SIZE = 8


@functools.partial(jax.jit, static_argnums=0)
def _calibrate(generator: Generator, params: Tree, singulars: Tree) -> tuple[Tree, Tree]:
    singulars = jax.lax.fori_loop(0, POWER_ITERATIONS, lambda _, last: spectral.iterate(params, last), singulars)
    weights = spectral.normalise(params, singulars)

    def moments(batch: Int[Array, ""]) -> Tree:
        inputs = generator.inputs(Random(0, batch), BATCH_SIZE)
        return generator.apply({"params": weights}, *inputs, mutable="moments")[1]["moments"]

    return singulars, jax.tree.map(lambda each: each.mean(0), jax.lax.map(moments, jnp.arange(BATCHES)))


def snapshot(config: ConfigDict, generator: Generator, step: int, params: Tree, singulars: Tree) -> Snapshot:
    """On the host. The power iteration starts from the live network's `singulars`."""
    calibrated = _calibrate(generator, *jax.device_put((params, singulars), jax.devices()[0]))
    return Snapshot(config, step, *jax.device_get((params, *calibrated)), architecture.own_class(generator))
