"""Gives EMA weights spectral-norm vectors and BN statistics of their own."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int
from ml_collections import ConfigDict

from sp_batik_jax.model_file import Snapshot
from sp_batik_jax.networks import build, spectral
from sp_batik_jax.networks.generator import Generator
from sp_batik_jax.networks.spectral import Tree
from sp_batik_jax.training import draws

POWER_ITERATIONS = 20
BATCHES = 16
BATCH_SIZE = 8


def _calibrate(generator: Generator, params: Tree, singulars: Tree) -> tuple[Tree, Tree]:
    singulars = spectral.iterate(params, singulars)
    singulars = jax.lax.fori_loop(1, POWER_ITERATIONS, lambda _, last: spectral.iterate(params, last), singulars)
    weights = spectral.normalise(params, singulars)

    def moments(batch: Int[Array, ""]) -> Tree:
        z, noise = draws.latents(draws.key(jnp.uint32(0), batch, draws.Purpose.CALIBRATION), generator, BATCH_SIZE)
        return generator.apply({"params": weights}, z, noise, mutable="moments")[1]["moments"]

    return singulars, jax.tree.map(lambda each: each.mean(0), jax.lax.map(moments, jnp.arange(BATCHES)))


def calibrator(config: ConfigDict) -> Callable[[int, Tree, Tree], Snapshot]:
    """`calibrate(step, params, vectors)`, where the power iteration starts from the live network's `vectors`."""
    compiled = jax.jit(functools.partial(_calibrate, build.generator(config)))

    def calibrate(step: int, params: Tree, vectors: Tree) -> Snapshot:
        params, vectors = jax.device_put((params, vectors), jax.devices()[0])
        return Snapshot(config, step, params, *compiled(params, vectors))

    return calibrate
