"""Every random number of a step, each a function of (seed, step, purpose)."""

import enum
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt32

from sp_batik_jax.networks.generator import Generator, Noise, small_size, window_shape
from sp_batik_jax.training import augment
from sp_batik_jax.training.recipe import Recipe

Seed = UInt32[Array | np.ndarray, ""]
Step = Int[Array | np.ndarray, ""] | int


class Purpose(enum.IntEnum):
    WEIGHTS = 0
    BATCH = 1
    LATENTS = 2
    AUGMENT = 3
    CALIBRATION = 4


class Draws(NamedTuple):
    operation: Int[Array, " n"]  # into Recipe.data_operations
    z: Float[Array, "n latent"]
    noise: Noise
    real: augment.AugmentDraws
    big: augment.AugmentDraws
    small: augment.AugmentDraws
    real_margin: Float[Array, "n logits"]
    fake_margin: Float[Array, "n logits"]
    quarter: Int[Array, ""]
    spe_set: Int[Array, ""]  # into Recipe.spe_sets


def key(seed: Seed, step: Step, purpose: Purpose) -> Array:
    return jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), purpose), step)


def batch_indices(seed: Seed, step: Step, batch_size: int, count: int) -> Int[Array, " n"]:
    return jax.random.randint(key(seed, step, Purpose.BATCH), (batch_size,), 0, count)


def latents(random: Array, generator: Generator, batch_size: int) -> tuple[Float[Array, "n latent"], Noise]:
    normal = jax.random.normal(random, (batch_size, generator.latent + generator.noise_size()))
    return normal[:, : generator.latent], generator.split_noise(normal[:, generator.latent :])


def for_step(recipe: Recipe, seed: Seed, step: Step) -> Draws:
    """Takes all the uniform numbers from one call, since each call is a kernel to compile and launch."""
    config, generator = recipe.config, recipe.generator
    big, small = (window_shape(side, generator.group) for side in (generator.size, small_size(generator.size)))
    logits = 2 * math.prod(side - 3 for side in window_shape(8, generator.group))
    ends = np.cumsum([3, 7, 7, 7, logits, logits])
    uniform = jax.random.uniform(key(seed, step, Purpose.AUGMENT), (config.train.batch_size, int(ends[-1])))
    choices, for_real, for_big, for_small, real_margin, fake_margin = jnp.split(uniform, ends[:-1], axis=1)
    sets = max(1, len(recipe.spe_sets))
    return Draws(
        (choices[:, 0] * len(recipe.data_operations)).astype(int),
        *latents(key(seed, step, Purpose.LATENTS), generator, config.train.batch_size),
        real=augment.from_uniform(for_real, *big),
        big=augment.from_uniform(for_big, *big),
        small=augment.from_uniform(for_small, *small),
        real_margin=0.8 + 0.2 * real_margin,
        fake_margin=0.8 + 0.2 * fake_margin,
        quarter=(choices[0, 1] * 4).astype(int),
        spe_set=jnp.asarray(step % sets) if config.spe.alternate == "steps" else (choices[0, 2] * sets).astype(int),
    )
