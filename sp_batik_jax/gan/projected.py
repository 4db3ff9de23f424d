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
from sp_batik_jax.gan.layers import Conv, Features, LeakyConv, leaky_relu, scaled
from sp_batik_jax.gan.losses import Critic, Images, Logits, Scalar, Verdict, hinge, interleave
from sp_batik_jax.gan.randomness import Random
from sp_batik_jax.gan.spectral import Tree

Mixers = dict[str, list[Float[Array, "1 1 _cin _cout"]]]
# How much the head on a whole image's summary counts with G, where each scale's head counts as 1.
SUMMARY_WEIGHT = 3.0
_SUMMARY_DIRECTIONS = 192


def random_mixers(channels: tuple[int, ...], width: float) -> Mixers:
    """Fixed 1×1 kernels across channels and across scales. Every run has the same, so heads can be fine-tuned."""
    random = np.random.RandomState(0)

    def kernel(inputs: int, outputs: int) -> Float[np.ndarray, "1 1 _cin _cout"]:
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
    def __call__(self, scales: list[Features], batches: int = 1) -> list[Float[Array, "n _logits"]]:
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

    def stages(self, images: Features) -> list[Features]:
        """The frozen network's feature maps."""
        return self.features(jax.image.resize(images, (len(images), *self.shape, 3), "linear"))

    def view(self, images: Images) -> list[Features]:
        """Those maps, mixed."""
        return mix(self.mixers, self.stages(images.big))

    def init(self, key: Array, seen: list[Features]) -> Any:
        """The heads' starting variables."""
        return self.network.init(key, seen)

    def _maps(self, weights: Tree, seen: list[Features], batches: int = 1) -> Any:
        return self.network.apply({"params": weights}, seen, batches)

    def logits(self, weights: Tree, seen: list[Features]) -> Logits:
        """Every head's, side by side."""
        return jnp.hstack(self._maps(weights, seen))

    def d_loss(self, weights: Tree, real: list[Features], fake: list[Features], random: Random) -> Verdict:
        """With a margin of 1, and nothing to reconstruct."""
        maps = self._maps(weights, [*map(interleave, real, fake)], batches=2)
        terms = {
            "projected_real": jnp.stack([hinge(each[0::2], 1.0) for each in maps]).sum(),
            "projected_fake": jnp.stack([hinge(-each[1::2], 1.0) for each in maps]).sum(),
        }
        return Verdict(terms, jnp.hstack(maps)[0::2], jnp.hstack(maps)[1::2])

    def g_loss(self, weights: Tree, fake: list[Features]) -> Scalar:
        """Each head counts the same, however many logits it has."""
        return -jnp.stack([each.mean() for each in self._maps(weights, fake)]).sum()


def summary(stages: list[Features]) -> Float[Array, "n channels"]:
    """Each channel's mean over the image: what is in it, wherever that is."""
    return jnp.hstack([stage.astype(float).mean((1, 2)) for stage in stages])


def whitening(summaries: Float[np.ndarray, "_images c"]) -> tuple[Float[np.ndarray, " c"], Float[np.ndarray, "c c"]]:
    """A centre and a matrix that half-whiten the real images' summaries, so that no few directions drown the rest."""
    centre, spread = summaries.mean(0), summaries.std(0)
    spread += 0.1 * spread.mean() + 1e-3
    _, deviations, axes = np.linalg.svd((summaries - centre) / spread / np.sqrt(len(summaries)), full_matrices=False)
    axes, gains = axes[:_SUMMARY_DIRECTIONS], np.maximum(deviations[:_SUMMARY_DIRECTIONS], 0.1) ** -0.5
    return centre, (axes.T * gains) @ axes / spread[:, None]  # turned back, so that the axes' signs don't matter


class LightHeads(ProjectedHeads):
    """Adds a head on the summary. It has no batch norm, so it alone can see a bias that every fake shares."""

    @nn.compact
    def __call__(self, scales: list[Features], batches: int = 1) -> list[Float[Array, "n _logits"]]:
        x = scales[-1]
        for layer in range(2):
            x = leaky_relu(Conv(256, bias=True, name=f"summary_{layer}")(x))
        logits = Conv(1, bias=True, name="summary_logits")(x).reshape(len(x), 1).astype(float)
        return [*super().__call__(scales[:-1], batches), logits]


class LightCritic(ProjectedCritic, kw_only=True):
    """For a few cheap stages of the frozen network, which `LightHeads` judge along with their summary."""

    whitening: Any

    def view(self, images: Images) -> list[Features]:
        """The mixed maps, and last their whitened summary as a map of one pixel."""
        stages, (centre, matrix) = self.stages(images.big), self.whitening
        whitened = (summary(stages) - centre) @ matrix
        return [*mix(self.mixers, stages), whitened[:, None, None].astype(images.big.dtype)]

    def g_loss(self, weights: Tree, fake: list[Features]) -> Scalar:
        """The summary's head counts `SUMMARY_WEIGHT` times."""
        *by_scale, by_summary = (each.mean() for each in self._maps(weights, fake))
        return -sum(by_scale) - SUMMARY_WEIGHT * by_summary
