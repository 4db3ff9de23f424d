"""The terms of the objective."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from sp_batik_jax.convolution import upsample
from sp_batik_jax.networks.discriminator import Reconstructions, quarter_of
from sp_batik_jax.networks.layers import Features
from sp_batik_jax.pretrained import lpips
from sp_batik_jax.symmetry import Operation

Scalar = Float[Array, ""]
# The distance from each image to its counterpart.
Distance = Callable[[Features, Features], Float[Array, " n"]]


def hinge(logits: Float[Array, "n k"], margin: Float[Array, "n k"] | float) -> Scalar:
    """Penalises logits below the margin; fakes pass theirs negated."""
    return jax.nn.relu(margin - logits).mean()


def mean_square(a: Features, b: Features) -> Float[Array, " n"]:
    return jnp.square(a.astype(float) - b).mean((1, 2, 3))


def mean_absolute(a: Features, b: Features) -> Float[Array, " n"]:
    return jnp.abs(a.astype(float) - b).mean((1, 2, 3))


def perceptual(weights: Any, a: Features, b: Features) -> Float[Array, " n"]:
    return lpips.distance(weights, lpips.features(weights, a), lpips.features(weights, b))


def spe(tiles: Float[Array, "n s s 3"], operations: Sequence[Operation], distance: Distance) -> Scalar:
    """Symmetric pattern enforcement: the mean of Sim(G(z), T·G(z)) over the operations T and the batch."""
    moved = jnp.stack([operation(tiles) for operation in operations])
    return jax.vmap(distance, in_axes=(None, 0))(tiles, moved).mean()


def resize_nearest(x: Features, side: int) -> Features:
    """Every n-th pixel from 0, or each pixel twice, so that the longer side is `side`."""
    stride = max(x.shape[1:3]) // side
    return jax.lax.slice(x, (0,) * 4, x.shape, (1, stride, stride, 1)) if stride else upsample(x)


def interleave(*batches: Float[Array, "n *image"]) -> Float[Array, "_ *image"]:
    """Joins batches image by image, so that on several devices no image has to move."""
    return jnp.stack(batches, axis=1).reshape(-1, *batches[0].shape[1:])


def reconstruction_targets(real: Features, quarter: Int[Array, ""], side: int) -> Reconstructions:
    whole = resize_nearest(real, side)
    return Reconstructions(whole, whole, resize_nearest(quarter_of(real, quarter), side))


def _first_twice(pairs: Features) -> Features:
    """a b a b … to a a b a a b …, as a broadcast, which fuses into its reader where joining would copy."""
    shape = pairs.shape[1:]
    return jnp.repeat(pairs, 2, axis=0).reshape(-1, 4, *shape)[:, :3].reshape(-1, *shape)


def reconstruction(decoded: Reconstructions, targets: Reconstructions, weights: Any | None) -> Float[Array, " 3"]:
    """Each decoder's error, summed over the batch: LPIPS, or without its `weights` the mean squared error."""
    images = interleave(*decoded)
    if weights is None:
        return mean_square(images, interleave(*targets)).reshape(-1, 3).sum(0)
    # Two decoders share a target, so it goes through VGG once.
    distinct = lpips.features(weights, interleave(targets.big, targets.part).astype(images.dtype))
    wanted = [_first_twice(layer) for layer in distinct]
    return lpips.distance(weights, lpips.features(weights, images), wanted).reshape(-1, 3).sum(0)
