"""The one pytree that a step turns into the next."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from sp_batik_jax.networks import initial as starting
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
    step: draws.Step
    seed: draws.Seed
    g: Player
    d: Player  # under "pixel", "projected" or both
    ema: Tree


def player(recipe: Recipe, params: Tree, vectors: Tree) -> Player:
    """A network at the start of its training, from its parameters and each kernel's u."""
    moments = jax.tree.map(lambda like: np.zeros(like.shape, like.dtype), jax.eval_shape(recipe.optimiser.init, params))
    return Player(params, spectral.iterate(params, vectors), moments)


def _declared(recipe: Recipe, frozen: Frozen) -> tuple[Tree, Tree]:
    """G's and D's "params" and "spectral" collections."""
    key, first = jax.random.key(0), draws.for_step(recipe, jnp.uint32(0), 0)
    images, g = recipe.generator.init_with_output(key, first.z, first.noise)
    seen, d = objective.view(recipe, frozen, *images), {}
    if recipe.discriminator:
        d["pixel"] = recipe.discriminator.init(
            key, seen.big, seen.small, first.quarter if recipe.reconstructs else None
        )
    if recipe.heads:
        d["projected"] = recipe.heads.init(key, seen.projections)
    return dict(g), {kind: {name: each[kind] for name, each in d.items()} for kind in ("params", "spectral")}


def initial(recipe: Recipe, frozen: Frozen) -> State:
    """The state at step 0, on the host."""
    config = recipe.config
    random = np.random.default_rng([config.seed, draws.Purpose.WEIGHTS])

    def start(shapes: Tree) -> Player:
        params = starting.parameters(shapes["params"], random, config.attention.init_std)
        return player(recipe, params, starting.vectors(shapes["spectral"], random))

    g, d = map(start, jax.eval_shape(functools.partial(_declared, recipe), frozen))
    return State(np.array(0, np.int32), np.array(config.seed, np.uint32), g, d, jax.tree.map(np.copy, g.params))


def template(recipe: Recipe, frozen: Frozen) -> State:
    """The state's shapes and dtypes."""
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), initial(recipe, frozen))
