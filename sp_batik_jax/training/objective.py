"""The whole objective: what the discriminator is shown, its loss, and the generator's."""

import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, UInt8

from sp_batik_jax import symmetry
from sp_batik_jax.networks import projected
from sp_batik_jax.networks.discriminator import Reconstructions
from sp_batik_jax.networks.generator import small_size, window_shape
from sp_batik_jax.networks.layers import Features
from sp_batik_jax.networks.spectral import Tree
from sp_batik_jax.pretrained import resnet
from sp_batik_jax.training import augment, losses
from sp_batik_jax.training.draws import Draws
from sp_batik_jax.training.losses import Scalar
from sp_batik_jax.training.recipe import Frozen, Recipe


class View(NamedTuple):
    """An augmented batch as the discriminator takes it."""

    big: Features
    small: Features
    projections: list[Features]  # frozen, so one pass serves both halves of the step


class Verdict(NamedTuple):
    """What the discriminator's loss reports beside its value."""

    scalars: dict[str, Scalar]
    decoded: Reconstructions | None
    targets: Reconstructions | None


def _run(network: nn.Module, weights: Tree, *inputs: Any) -> Any:
    return network.apply({"params": weights}, *inputs)


def view(recipe: Recipe, frozen: Frozen, big: Features, small: Features) -> View:
    big, small = big.astype(recipe.dtype), small.astype(recipe.dtype)
    if not recipe.heads:
        return View(big, small, [])
    shape = window_shape(recipe.config.discriminator.feature_size or recipe.generator.size, recipe.group)
    stages = resnet.features(frozen["resnet"], jax.image.resize(big, (len(big), *shape, 3), "linear"))
    return View(big, small, projected.mix(frozen["mixers"], list(stages)))


def real_view(recipe: Recipe, frozen: Frozen, tiles: UInt8[Array, "n s s 3"], draws: Draws) -> View:
    tiles = symmetry.window(augment.transform_each(tiles, recipe.data_operations, draws.operation), recipe.group)
    big = augment.diffaug(tiles / 127.5 - 1, draws.real, recipe.config.train.diffaug)
    return view(recipe, frozen, big, losses.resize_nearest(big, small_size(recipe.generator.size)))


def symmetry_loss(recipe: Recipe, frozen: Frozen, big: Features, small: Features, turn: Int[Array, ""]) -> Scalar:
    """SPE before its weight, over the set of operations whose turn it is."""
    fields = recipe.config.spe

    def distance(a: Features, b: Features) -> Float[Array, " n"]:
        if fields.similarity == "lpips":
            return losses.perceptual(frozen["lpips"], a.astype(recipe.dtype), b.astype(recipe.dtype))
        mean = (losses.mean_square if fields.similarity == "l2" else losses.mean_absolute)(a, b)
        return mean * a[0].size if fields.reduction == "sum" else mean

    def over(operations: list[symmetry.Operation]) -> Scalar:
        outputs = {"big": [big], "small": [small], "both": [big, small]}[fields.output]
        return jnp.stack([losses.spe(symmetry.unfold(x, recipe.group), operations, distance) for x in outputs]).sum()

    # A branch would make the GPU wait for the host; the sets are cheap enough to compute them all.
    return jnp.stack([over(operations) for operations in recipe.spe_sets])[turn] if recipe.spe_sets else jnp.zeros(())


def fake_view(recipe: Recipe, frozen: Frozen, g_weights: Tree, draws: Draws) -> tuple[View, Scalar]:
    """Runs G: its augmented images, and SPE on the raw ones."""
    big, small = _run(recipe.generator, g_weights, draws.z, draws.noise)
    diffaug = functools.partial(augment.diffaug, policy=recipe.config.train.diffaug)
    seen = view(recipe, frozen, diffaug(big, draws.big), diffaug(small, draws.small))
    return seen, symmetry_loss(recipe, frozen, big, small, draws.spe_set)


def discriminator_loss(
    recipe: Recipe, frozen: Frozen, d_weights: Tree, real: View, fake: View, draws: Draws
) -> tuple[Scalar, Verdict]:
    both = jax.tree.map(losses.interleave, real, fake)
    terms: dict[str, Scalar] = {}
    logged: dict[str, Scalar] = {}
    decoded, targets = None, None
    if recipe.discriminator:
        quarter = draws.quarter if recipe.reconstructs else None
        logits, decoded = _run(recipe.discriminator, d_weights["pixel"], both.big, both.small, quarter, 2)
        terms["hinge_real"] = losses.hinge(logits[0::2], draws.real_margin)
        terms["hinge_fake"] = losses.hinge(-logits[1::2], draws.fake_margin)
        logged |= {"logits/real": logits[0::2].mean(), "logits/fake": logits[1::2].mean()}
    if decoded:
        targets = losses.reconstruction_targets(real.big, draws.quarter, max(real.small.shape[1:3]))
        weights = frozen["lpips"] if recipe.config.discriminator.reconstruction == "lpips" else None
        errors = losses.reconstruction(decoded, targets, weights)
        terms |= {f"reconstruction_{name}": errors[i] for i, name in enumerate(decoded._fields)}
    if recipe.heads:
        maps = _run(recipe.heads, d_weights["projected"], both.projections, 2)
        terms["projected_real"] = jnp.stack([losses.hinge(each[0::2], 1.0) for each in maps]).sum()
        terms["projected_fake"] = jnp.stack([losses.hinge(-each[1::2], 1.0) for each in maps]).sum()
        joined = jnp.concat(maps, axis=1)
        logged |= {"logits/projected_real": joined[0::2].mean(), "logits/projected_fake": joined[1::2].mean()}
    total = jnp.stack(list(terms.values())).sum()
    logged |= {f"loss/{name}": value for name, value in terms.items()} | {"loss/d": total}
    return total, Verdict(logged, decoded, targets)


def adversarial_loss(recipe: Recipe, d_weights: Tree, fake: View) -> Scalar:
    """The generator's loss without SPE: −mean D(fake), added up over the discriminators."""
    maps = []
    if recipe.discriminator:
        maps.append(_run(recipe.discriminator, d_weights["pixel"], fake.big, fake.small)[0])
    if recipe.heads:
        maps += _run(recipe.heads, d_weights["projected"], fake.projections)
    return -jnp.stack([logits.mean() for logits in maps]).sum()
