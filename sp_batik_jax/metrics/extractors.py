"""The networks that scores are computed on, each with its own way from 8-bit images to features."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from sp_batik_jax import devices
from sp_batik_jax.pretrained import dinov2, inception, vgg
from sp_batik_jax.pretrained.weights import Weights

Batch = UInt8[Array, "n size size 3"]


class Extractor(NamedTuple):
    """`description` goes into every score and keys the cache of features, so it must change when the features do."""

    description: str
    load: Callable[[str], Weights]
    features: Callable[[Weights, Array], Array]


def resized(batch: Batch, side: int, method: str) -> Float[Array, "n _height _width 3"]:
    """In [-1, 1]; antialiased, and with no shift."""
    return jax.image.resize(batch / 127.5 - 1, (len(batch), side, side, 3), method).clip(-1, 1)


def resized_as_in_2015(batch: Batch) -> Float[Array, "n 299 299 3"]:
    """TensorFlow 1's bilinear resize, corner-aligned and not antialiased, and the 2015 graph's scaling."""
    size = batch.shape[1]
    places = np.arange(299, dtype=np.float32) * np.float32(size / 299)
    taps = (1 - np.abs(places.clip(max=size - 1)[:, None] - np.arange(size, dtype=np.float32))).clip(0)
    return jnp.einsum("ay,bx,nyxc->nabc", taps, taps, batch / 128 - 1, precision="highest")


def _cache_friendly(network: Callable[[Array], Array], batch: Batch) -> Array:
    """On a CPU, one image at a time: a batch's maps would overflow the caches and be paged in afresh at each call."""
    on_cpu = jax.default_backend() == "cpu"
    return jax.lax.map(lambda image: network(image[None])[0], batch) if on_cpu else network(batch)


@devices.jit
def _inception(weights: Weights, batch: Batch) -> Float[Array, "n 2048"]:
    return _cache_friendly(lambda x: inception.features(weights, resized(x, 299, "linear")), batch)


@devices.jit
def _inception_2015(weights: Weights, batch: Batch) -> Float[Array, "n 2048"]:
    return _cache_friendly(lambda x: inception.features(weights, resized_as_in_2015(x), of_2015=True), batch)


@devices.jit
def _vgg(weights: Weights, batch: Batch) -> Float[Array, "n 4096"]:
    return vgg.head(weights, _cache_friendly(lambda x: vgg.stages(weights, resized(x, 224, "linear"))[-1], batch))


@devices.jit
def _dinov2(weights: Weights, batch: Batch) -> Float[Array, "n 384"]:
    return _cache_friendly(lambda x: dinov2.features(weights, resized(x, 224, "cubic")), batch)


EXTRACTORS = {
    "inception": Extractor(f"{inception.SOURCE.repo} pool, 299 px bilinear", inception.load, _inception),
    "inception2015": Extractor("inception-2015-12-05 pool, 299 px TF1 bilinear", inception.load_2015, _inception_2015),
    "vgg16": Extractor(f"{vgg.SOURCE.repo} fc2, 224 px bilinear", vgg.load, _vgg),
    "dinov2": Extractor(f"{dinov2.SOURCE.repo} class token, 224 px bicubic", dinov2.load, _dinov2),
}


@functools.cache
def _weights(extractor: Extractor, folder: str) -> Weights:
    return extractor.load(folder)


def load(name: str, folder: str = "") -> Callable[[Array], Array]:
    """The function from a batch to its features. Weights are read once in a process."""
    return functools.partial(EXTRACTORS[name].features, _weights(EXTRACTORS[name], folder))
