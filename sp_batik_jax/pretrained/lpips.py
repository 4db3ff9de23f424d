"""LPIPS v0.1 on VGG-16 (Zhang et al., 2018). Its input shift and scale are ImageNet's mean and deviation."""

from collections.abc import Sequence
from importlib import resources

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from sp_batik_jax.pretrained import layers, vgg
from sp_batik_jax.pretrained.layers import Maps
from sp_batik_jax.pretrained.weights import Weights


def load(folder: str = "") -> Weights:
    """VGG's convolutions, from `folder` or else the hub, with the coefficients that come with the package."""
    lines = (resources.files(__package__) / "lpips_coefficients.txt").read_text(encoding="utf-8").splitlines()
    coefficients = np.split(np.loadtxt(lines, dtype=np.float32), np.cumsum(vgg.CHANNELS[:-1]))
    return vgg.load_convolutions(folder) | {"coefficients": jax.device_put(tuple(coefficients))}


def random() -> Weights:
    """Weights shaped like `load`'s, which take as long to run and need no download."""
    generator, weights, cin = np.random.default_rng(0), dict[str, tuple](), 3
    for stage, cout in zip(vgg.STAGES, vgg.CHANNELS, strict=True):
        for index in stage:
            kernel = generator.standard_normal((3, 3, cin, cout), np.float32) * (2 / 9 / cin) ** 0.5
            weights[f"features.{index}"], cin = layers.frozen(kernel, np.zeros(cout, np.float32)), cout
    return jax.device_put(weights | {"coefficients": tuple(generator.random(n, np.float32) for n in vgg.CHANNELS)})


def _unit(x: Maps) -> Maps:
    # The published 1e-10 sits under the root, squared, so that an all-zero pixel has a finite gradient.
    wide = x.astype(float)
    return (wide * jax.lax.rsqrt(jnp.square(wide).sum(axis=-1, keepdims=True) + 1e-20)).astype(x.dtype)


def features(weights: Weights, images: Float[Array, "n h w 3"]) -> list[Maps]:
    """Five maps whose pixels are unit vectors, for images in [-1, 1] of at least 16 px, in their dtype."""
    return [_unit(x) for x in vgg.stages(weights, images)]


def distance(weights: Weights, features_a: Sequence[Maps], features_b: Sequence[Maps]) -> Float[Array, " n"]:
    """Between two batches' `features`, image by image."""
    layers = [
        (jnp.square(a.astype(float) - b) * coefficients).sum(axis=-1).mean(axis=(1, 2))
        for a, b, coefficients in zip(features_a, features_b, weights["coefficients"], strict=True)
    ]
    return sum(layers[1:], layers[0])
