"""One training step: pure, jitted and state-donating."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Float, UInt8

from sp_batik_jax import devices
from sp_batik_jax.networks import spectral
from sp_batik_jax.networks.spectral import Tree
from sp_batik_jax.training import draws, objective
from sp_batik_jax.training.recipe import Frozen, Recipe
from sp_batik_jax.training.state import Player, State

Tiles = UInt8[Array, "_ s s 3"]
PREVIEWED = 4


class Outcome(NamedTuple):
    verdict: objective.Verdict
    g_gradients: Tree
    d_gradients: Tree


class Report(struct.PyTreeNode):
    """What leaves the step. The scalars are one array, so that logging them is one transfer."""

    names: tuple[str, ...] = struct.field(pytree_node=False)
    values: Float[Any, " scalars"]
    reconstructions: list[Float[Any, "_ _ _ 3"]]  # target, big, small, the part's target, part


def _descend(recipe: Recipe, player: Player, gradients: Tree) -> Player:
    updates, optimiser = recipe.optimiser.update(gradients, player.optimiser)
    params = optax.apply_updates(player.params, updates)
    return Player(params, spectral.iterate(params, player.singulars), optimiser)


def update(recipe: Recipe, state: State, frozen: Frozen, tiles: Tiles, drawn: draws.Draws) -> tuple[State, Outcome]:
    """D's update, then G's against the updated D, then the EMA. G runs forward once; its pullback waits for D."""
    config = recipe.config

    def generate(params: Tree) -> tuple[objective.View, Float[Array, ""]]:
        return objective.fake_view(recipe, frozen, spectral.normalise(params, state.g.singulars), drawn)

    def d_loss(params: Tree) -> tuple[Float[Array, ""], objective.Verdict]:
        weights = spectral.normalise(params, state.d.singulars)
        return objective.discriminator_loss(recipe, frozen, weights, real, fake, drawn)

    real = objective.real_view(recipe, frozen, tiles, drawn)
    (fake, spe), pull_back = jax.vjp(generate, state.g.params)
    d_gradients, verdict = jax.grad(d_loss, has_aux=True)(state.d.params)
    d = _descend(recipe, state.d, d_gradients)

    adversarial, pull = jax.value_and_grad(functools.partial(objective.adversarial_loss, recipe, d.weights))(fake)
    (g_gradients,) = pull_back((pull, jnp.full_like(spe, config.spe.weight)))
    g = _descend(recipe, state.g, g_gradients)

    decay = config.train.ema_decay
    if config.train.ema_warmup:
        decay = jnp.minimum(decay, (1 + state.step) / (10 + state.step))
    ema = optax.incremental_update(g.params, state.ema, 1 - decay)
    g_scalars = {"loss/adversarial": adversarial, "loss/spe": spe, "loss/g": adversarial + config.spe.weight * spe}
    verdict = verdict._replace(scalars=verdict.scalars | g_scalars)
    return State(state.step + 1, state.seed, g, d, ema), Outcome(verdict, g_gradients, d_gradients)


def _step(recipe: Recipe, streamed: bool, state: State, frozen: Frozen, images: Tiles) -> tuple[State, Report]:
    batch_size = recipe.config.train.batch_size
    _, by_batch = devices.shardings(batch_size)
    if not streamed:
        images = images[draws.batch_indices(state.seed, state.step, batch_size, len(images))]
    drawn = draws.for_step(recipe, state.seed, state.step)
    tiles, z, noise = jax.lax.with_sharding_constraint((images, drawn.z, drawn.noise), by_batch)
    state, ((scalars, decoded, targets), _, _) = update(recipe, state, frozen, tiles, drawn._replace(z=z, noise=noise))
    shown = [targets.big, decoded.big, decoded.small, targets.part, decoded.part] if decoded and targets else []
    return state, Report(tuple(scalars), jnp.stack(list(scalars.values())), [each[:PREVIEWED] for each in shown])


def jitted(recipe: Recipe, streamed: bool = False) -> jax.stages.Wrapped:
    """`step(state, frozen, images)`. It draws its batch from all the images, unless they are `streamed` by batch."""
    whole, _ = devices.shardings(recipe.config.train.batch_size)
    return jax.jit(
        functools.partial(_step, recipe, streamed),
        donate_argnums=0,
        in_shardings=whole,
        out_shardings=whole,
        compiler_options=devices.compiler_options(recipe.config.train.deterministic),
    )
