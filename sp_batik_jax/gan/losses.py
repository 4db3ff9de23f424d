"""FastGAN's objective: a hinge loss, and the discriminator's reconstruction of the real images."""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from sp_batik_jax.convolution import upsample
from sp_batik_jax.gan.discriminator import Reconstructions, quarter_of
from sp_batik_jax.gan.layers import Features
from sp_batik_jax.gan.randomness import Random
from sp_batik_jax.gan.spectral import Tree

Scalar = Float[Array, ""]
Logits = Float[Array, "_n _logits"]


class Images(NamedTuple):
    """A batch at both of the sizes that FastGAN draws and judges."""

    big: Features
    small: Features


class Distance(struct.PyTreeNode):
    """From each image to its counterpart, in two stages so that an image used twice is embedded once."""

    def embed(self, images: Features) -> Any:
        """The form in which images are compared."""
        return images

    def between(self, a: Any, b: Any) -> Float[Array, " n"]:
        """From each embedded image to its counterpart."""
        raise NotImplementedError

    def __call__(self, a: Features, b: Features) -> Float[Array, " n"]:
        return self.between(self.embed(a), self.embed(b))


class PixelDistance(Distance):
    """The "mean" or "sum" of |a − b| to a power, or the "norm", which is that sum's root."""

    power: int = struct.field(pytree_node=False, default=2)
    reduction: str = struct.field(pytree_node=False, default="mean")

    def between(self, a: Features, b: Features) -> Float[Array, " n"]:
        """In float32 or wider, whatever the images are."""
        errors = jnp.abs(a.astype(float) - b) ** self.power
        if self.reduction == "norm":  # the small term gives equal images a gradient of 0 rather than NaN
            return (errors.sum((1, 2, 3)) + 1e-20) ** (1 / self.power)
        return errors.mean((1, 2, 3)) if self.reduction == "mean" else errors.sum((1, 2, 3))


def hinge(logits: Logits, margin: Logits | float) -> Scalar:
    """Penalises logits below the margin; fakes pass theirs negated."""
    return jax.nn.relu(margin - logits).mean()


def resize_nearest(x: Features, side: int) -> Features:
    """Every n-th pixel from 0, or each pixel twice, so that the longer side is `side`."""
    stride = max(x.shape[1:3]) // side
    return jax.lax.slice(x, (0,) * 4, x.shape, (1, stride, stride, 1)) if stride else upsample(x)


def interleave(*batches: Float[Array, "n *image"]) -> Float[Array, "_joined *image"]:
    """Joins batches image by image, so that on several devices no image has to move."""
    return jnp.stack(batches, axis=1).reshape(-1, *batches[0].shape[1:])


def reconstruction_targets(real: Images, quarter: Int[Array, ""]) -> Reconstructions:
    """What the three decoders should draw, all at the small size."""
    part = resize_nearest(quarter_of(real.big, quarter), max(real.small.shape[1:3]))
    return Reconstructions(real.small, real.small, part)


def reconstruction(decoded: Reconstructions, targets: Reconstructions, distance: Distance) -> Float[Array, " 3"]:
    """Each decoder's error, summed over the batch."""

    def first_twice(pairs: Features) -> Features:  # a b a b … to a a b a a b …, as a broadcast, which copies nothing
        return jnp.repeat(pairs, 2, axis=0).reshape(-1, 4, *pairs.shape[1:])[:, :3].reshape(-1, *pairs.shape[1:])

    wanted = jax.tree.map(first_twice, distance.embed(interleave(targets.big, targets.part)))
    return distance.between(distance.embed(interleave(*decoded)), wanted).reshape(-1, 3).sum(0)


class Verdict(NamedTuple):
    """A critic's loss as named terms, and what it has to show."""

    terms: dict[str, Scalar]
    real_logits: Logits
    fake_logits: Logits
    pictures: tuple[Features, ...] = ()


class Critic(struct.PyTreeNode):
    """A discriminator with the losses that it and the generator are trained by. Subclass it to change them."""

    network: nn.Module = struct.field(pytree_node=False)
    distance: Distance | None = None  # for the decoders; without one there are none

    def view(self, images: Images) -> Any:
        """What the network is shown. It has no parameters, so one pass serves both halves of the step."""
        return images

    def init(self, key: Array, seen: Any) -> Any:
        """The network's starting variables, given a `view`."""
        return self.network.init(key, *seen, jnp.int32(0) if self.distance else None)

    def logits(self, weights: Tree, seen: Any) -> Logits:
        """A row for each image in a `view`."""
        return self.network.apply({"params": weights}, *seen)[0]

    def d_loss(self, weights: Tree, real: Any, fake: Any, random: Random) -> Verdict:
        """The hinge with FastGAN's margins, drawn from 0.8 to 1, and any reconstruction errors."""
        quarter = random.choice("quarter", 4) if self.distance else None
        run: Callable[..., Any] = self.network.apply
        logits, decoded = run({"params": weights}, *map(interleave, real, fake), quarter, batches=2)
        margin = 0.8 + 0.2 * random.uniform("margin", logits.shape)
        terms = {"hinge_real": hinge(logits[0::2], margin[0::2]), "hinge_fake": hinge(-logits[1::2], margin[1::2])}
        if quarter is None or self.distance is None:
            return Verdict(terms, logits[0::2], logits[1::2])
        targets = reconstruction_targets(real, quarter)
        errors = reconstruction(decoded, targets, self.distance)
        terms |= {f"reconstruction_{name}": errors[i] for i, name in enumerate(decoded._fields)}
        pictures = targets.big, decoded.big, decoded.small, targets.part, decoded.part
        return Verdict(terms, logits[0::2], logits[1::2], pictures)

    def g_loss(self, weights: Tree, fake: Any) -> Scalar:
        """−mean D(fake)."""
        return -self.logits(weights, fake).mean()
