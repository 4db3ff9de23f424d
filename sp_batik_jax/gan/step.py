"""One training step: D's update, then G's against the updated D, then the EMA."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, UInt8

from sp_batik_jax.gan import augment, losses, spectral
from sp_batik_jax.gan.floor import shortfall
from sp_batik_jax.gan.generator import small_size
from sp_batik_jax.gan.losses import Images, Logits, Scalar, Verdict
from sp_batik_jax.gan.randomness import Random
from sp_batik_jax.gan.spectral import Tree
from sp_batik_jax.gan.state import Gan, Player, Scene, State

Tiles = UInt8[Array, "n s s 3"]
Losses = dict[str, Scalar]


class Batch(NamedTuple):
    """Images before and after DiffAug, and each critic's view of the latter."""

    raw: Images
    augmented: Images
    views: dict[str, Any]


class Outcome(NamedTuple):
    """What a step has to show, beside the next state."""

    losses: Losses  # every term, and the totals "d" and "g"
    verdicts: dict[str, Verdict]
    g_gradients: Tree
    d_gradients: Tree
    real: Images  # before DiffAug
    fake: Images


def _batch(gan: Gan, raw: Images, big: Array, small: Array) -> Batch:
    augmented = Images(big.astype(gan.dtype), small.astype(gan.dtype))
    return Batch(raw, augmented, {name: critic.view(augmented) for name, critic in gan.critics.items()})


def reals(gan: Gan, tiles: Tiles, random: Random) -> Batch:
    """From 8-bit tiles to what the critics see."""
    operation = random.choice("operation", len(gan.data_operations), (len(tiles),))
    raw = gan.generator.window(augment.transform_each(tiles, gan.data_operations, operation)).astype(float) / 127.5 - 1
    big, side = augment.diffaug(raw, gan.diffaug, random, "real", gan.generator.edges()), small_size(gan.generator.size)
    return _batch(gan, Images(raw, losses.resize_nearest(raw, side)), big, losses.resize_nearest(big, side))


def fakes(gan: Gan, weights: Tree, count: int, random: Random) -> Batch:
    """G's images, and what the critics see of them."""
    z, noise = gan.generator.inputs(random, count)
    raw = Images(*gan.generator.apply({"params": weights}, z.astype(gan.dtype), noise))
    big, small = (
        augment.diffaug(x, gan.diffaug, random, name, gan.generator.edges()) for name, x in raw._asdict().items()
    )
    return _batch(gan, raw, big, small)


def _scene(gan: Gan, weights: Tree, real: Batch, fake: Batch, random: Random) -> Scene:
    def logits(images: Images) -> Logits:
        return jnp.hstack([critic.logits(weights[name], critic.view(images)) for name, critic in gan.critics.items()])

    return Scene(logits, real.augmented, fake.augmented, fake.raw, random)


def d_loss(gan: Gan, weights: Tree, real: Batch, fake: Batch, random: Random) -> tuple[Scalar, Any]:
    """hinge(D(real)) + hinge(−D(fake)) + reconstruction."""
    verdicts = {
        name: critic.d_loss(weights[name], real.views[name], fake.views[name], random)
        for name, critic in gan.critics.items()
    }
    terms = {name: value for verdict in verdicts.values() for name, value in verdict.terms.items()}
    terms |= {name: term(_scene(gan, weights, real, fake, random)) for name, term in gan.d_terms.items()}
    total = sum(terms.values(), jnp.zeros(()))
    return total, (terms | {"d": total}, verdicts)


def g_loss(gan: Gan, weights: Tree, real: Batch, fake: Batch, random: Random) -> tuple[Scalar, Losses]:
    """−mean D(fake) + λ·SPE, with SPE on G's own output. `weights` are D's. The floor is ours, not the paper's."""
    adversarial = (critic.g_loss(weights[name], fake.views[name]) for name, critic in gan.critics.items())
    terms = {"adversarial": sum(adversarial, jnp.zeros(()))}
    terms |= {name: term(_scene(gan, weights, real, fake, random)) for name, term in gan.g_terms.items()}
    total = sum(terms.values(), jnp.zeros(()))
    if gan.spe:
        terms["spe"] = gan.spe(gan.generator.unfold(fake.raw.big), gan.generator.unfold(fake.raw.small), random)
        total += gan.spe.weight * terms["spe"]
    if gan.spe and gan.floor:
        pairs = zip(gan.spe.outputs(*fake.raw), gan.spe.outputs(*real.raw), strict=True)
        terms["floor"] = sum((shortfall(*pair, gan.floor, gan.spe.similarity) for pair in pairs), jnp.zeros(()))
        total += gan.spe.weight * terms["floor"]
    return total, terms | {"g": total}


def _descend(player: Player, optimiser: optax.GradientTransformation, gradients: Tree) -> Player:
    updates, optimiser_state = optimiser.update(gradients, player.optimiser, player.params)
    params = optax.apply_updates(player.params, updates)
    return Player(params, spectral.iterate(params, player.singulars), optimiser_state)


def update(gan: Gan, state: State, tiles: Tiles, random: Random) -> tuple[State, Outcome]:
    """The whole step, on one batch of real tiles."""

    def generate(params: Tree) -> Batch:
        return fakes(gan, spectral.normalise(params, state.g.singulars), len(tiles), random)

    def judge(params: Tree) -> tuple[Scalar, Any]:
        return d_loss(gan, spectral.normalise(params, state.d.singulars), real, fake, random)

    real = reals(gan, tiles, random)
    fake, pull_back = jax.vjp(generate, state.g.params)  # G runs forward once; its backward pass waits for the new D
    d_gradients, (d_losses, verdicts) = jax.grad(judge, has_aux=True)(state.d.params)
    d = _descend(state.d, gan.d_optimiser, d_gradients)

    pull, g_losses = jax.grad(g_loss, argnums=3, has_aux=True)(gan, d.weights, real, fake, random)
    (g_gradients,) = pull_back(pull)
    g = _descend(state.g, gan.g_optimiser, g_gradients)

    decay = jnp.minimum(gan.ema_decay, (1 + state.step) / (10 + state.step)) if gan.ema_warmup else gan.ema_decay
    ema = optax.incremental_update(g.params, state.ema, 1 - decay)
    outcome = Outcome(d_losses | g_losses, verdicts, g_gradients, d_gradients, real.raw, fake.raw)
    return State(state.step + 1, state.seed, g, d, ema), outcome
