"""The one pytree that a step turns into the next."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Int

from sp_batik_jax.networks import spectral
from sp_batik_jax.networks.spectral import Tree
from sp_batik_jax.training import draws, objective
from sp_batik_jax.training.recipe import Frozen, Recipe


class Player(NamedTuple):
    params: Tree
    singulars: Tree  # always from one iteration on exactly these parameters
    optimiser: optax.OptState

    @property
    def weights(self) -> Tree:
        return spectral.normalise(self.params, self.singulars)


class State(NamedTuple):
    step: Int[Array, ""]
    seed: draws.Seed
    g: Player
    d: Player  # under "pixel", "projected" or both
    ema: Tree


def player(recipe: Recipe, params: Tree, vectors: Tree) -> Player:
    """A network at the start of its training, from its parameters and each kernel's u."""
    return Player(params, spectral.iterate(params, vectors), recipe.optimiser.init(params))


def _initial(recipe: Recipe, frozen: Frozen, seed: draws.Seed) -> State:
    bits = jax.random.bits(draws.key(seed, 0, draws.Purpose.WEIGHTS), (3, 4), jnp.uint32)
    # This generator compiles far faster than the default one, and there is a call for every parameter.
    g_key, pixel_key, heads_key = jax.random.wrap_key_data(bits, impl="unsafe_rbg")
    first = draws.for_step(recipe, seed, 0)
    images, g = recipe.generator.init_with_output(g_key, first.z, first.noise)
    seen, d = objective.view(recipe, frozen, *images), {}
    if recipe.discriminator:
        quarter = first.quarter if recipe.reconstructs else None
        d["pixel"] = recipe.discriminator.init(pixel_key, seen.big, seen.small, quarter)
    if recipe.heads:
        d["projected"] = recipe.heads.init(heads_key, seen.projections)
    d_params, d_vectors = ({name: each[kind] for name, each in d.items()} for kind in ("params", "spectral"))
    return State(
        step=jnp.zeros((), jnp.int32),
        seed=seed,
        g=player(recipe, g["params"], g["spectral"]),
        d=player(recipe, d_params, d_vectors),
        ema=jax.tree.map(jnp.copy, g["params"]),
    )


def initial(recipe: Recipe, frozen: Frozen) -> State:
    return jax.jit(functools.partial(_initial, recipe))(frozen, jnp.uint32(recipe.config.seed))


def template(recipe: Recipe, frozen: Frozen) -> State:
    """The state's shapes and dtypes, at no cost."""
    return jax.eval_shape(functools.partial(_initial, recipe), frozen, jnp.uint32(0))
