"""Ours: a discriminator on frozen features, in the manner of Projected GAN (Sauer et al., 2021)."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float

from sp_batik_jax.convolution import conv, upsample
from sp_batik_jax.gan.layers import Conv, Features, LeakyConv, scaled
from sp_batik_jax.gan.losses import Critic, Images, Logits, Scalar, Verdict, hinge, interleave
from sp_batik_jax.gan.randomness import Random
from sp_batik_jax.gan.spectral import Tree

Mixers = dict[str, list[Float[Array, "1 1 _ _"]]]


def random_mixers(channels: tuple[int, ...], width: float) -> Mixers:
    """Fixed 1×1 kernels across channels and across scales. Every run has the same, so heads can be fine-tuned."""
    random = np.random.RandomState(0)

    def kernel(inputs: int, outputs: int) -> Float[np.ndarray, "1 1 _ _"]:
        return (random.standard_normal((1, 1, inputs, outputs)) / np.sqrt(inputs)).astype(np.float32)

    mixed = [scaled(count, width) for count in channels]
    return jax.device_put({"channels": [*map(kernel, channels, mixed)], "scales": [*map(kernel, mixed[1:], mixed)]})


def mix(mixers: Mixers, stages: list[Features]) -> list[Features]:
    """Mixes each stage's channels and adds in the coarser ones, so that no head can lean on a few features."""
    mixed = [conv(stage, kernel) for stage, kernel in zip(stages, mixers["channels"], strict=True)]
    for i in reversed(range(len(mixed) - 1)):
        coarser = upsample(conv(mixed[i + 1], mixers["scales"][i]))
        mixed[i] += coarser[:, : mixed[i].shape[1], : mixed[i].shape[2]]
    return mixed


class ProjectedHeads(nn.Module):
    """One small head per scale, each giving a map of logits at most 4×4."""

    width: float = 1.0

    @nn.compact
    def __call__(self, scales: list[Features], batches: int = 1) -> list[Float[Array, "n _"]]:
        logits = []
        for scale, x in enumerate(scales):
            side = max(x.shape[1:3])
            if side <= 4:
                x = LeakyConv(scaled(256, self.width), 1, 1, 0, batches, name=f"scale{scale}_mix")(x)
            while side > 4:
                side //= 2
                features = scaled(max(64, 1024 // side), self.width)
                x = LeakyConv(features, 4, 2, 1, batches, name=f"scale{scale}_down_{side}")(x)
            logits.append(Conv(1, 3, 1, 1, name=f"scale{scale}_logits")(x).reshape(len(x), -1).astype(float))
        return logits


class ProjectedCritic(Critic, kw_only=True):
    """A hinge loss for each scale's head, added up."""

    features: Callable[[Features], list[Features]]  # a `jax.tree_util.Partial` that holds the frozen weights
    mixers: Any  # `Mixers`, or the placeholders that JAX rebuilds a pytree with
    shape: tuple[int, int] = struct.field(pytree_node=False)  # at which the frozen network sees an image

    def view(self, images: Images) -> list[Features]:
        resized = jax.image.resize(images.big, (len(images.big), *self.shape, 3), "linear")
        return mix(self.mixers, self.features(resized))

    def init(self, key: Array, seen: list[Features]) -> Any:
        return self.network.init(key, seen)

    def _maps(self, weights: Tree, seen: list[Features], batches: int = 1) -> Any:
        return self.network.apply({"params": weights}, seen, batches)

    def logits(self, weights: Tree, seen: list[Features]) -> Logits:
        return jnp.hstack(self._maps(weights, seen))

    def d_loss(self, weights: Tree, real: list[Features], fake: list[Features], random: Random) -> Verdict:
        maps = self._maps(weights, [*map(interleave, real, fake)], batches=2)
        terms = {
            "projected_real": jnp.stack([hinge(each[0::2], 1.0) for each in maps]).sum(),
            "projected_fake": jnp.stack([hinge(-each[1::2], 1.0) for each in maps]).sum(),
        }
        return Verdict(terms, jnp.hstack(maps)[0::2], jnp.hstack(maps)[1::2])

    def g_loss(self, weights: Tree, fake: list[Features]) -> Scalar:
        return -jnp.stack([each.mean() for each in self._maps(weights, fake)]).sum()
