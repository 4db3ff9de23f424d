"""FastGAN's building blocks. Each computes in its input's dtype; parameters and statistics are float32."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from sp_batik_jax.convolution import ZEROS, Edges, edge_conv, up_conv

Features = Float[Array, "_ _ _ _"]
Batches = Float[Array, "n batches pixels c"]
Statistic = Float[Array, "1 batches 1 c"]
Channels = Float[Array, " c"]
# Modules declare shapes only; initial.py draws the starting values.
BLANK = nn.initializers.zeros
BN_EPSILON = 1e-5


def scaled(channels: int, width: float) -> int:
    return max(4, round(channels * width))


def leaky_relu(x: Features) -> Features:
    return nn.leaky_relu(x, 0.2)


def glu(x: Features) -> Features:
    value, gate = jnp.split(x, 2, axis=-1)
    return value * nn.sigmoid(gate)


def average_pool(x: Features, factor: int) -> Features:
    n, h, w, c = x.shape
    return x.reshape(n, h // factor, factor, w // factor, factor, c).mean((2, 4))


def declare_kernel(module: nn.Module, shape: tuple[int, ...], spectral: bool = True) -> Float[Array, "kh kw cin cout"]:
    """A module's kernel. One with a "spectral" vector is divided by its norm before it gets here: see spectral.py.

    It is stored as (cout, kh, kw, cin), cuDNN's order, or a GPU would transpose it and its Adam moments every step.
    """
    if spectral and module.is_initializing():
        module.put_variable("spectral", "kernel", jnp.zeros(shape[-1:]))
    return module.param("kernel", BLANK, (shape[-1], *shape[:-1])).transpose(1, 2, 3, 0)


class Conv(nn.Module):
    """conv size/stride/padding, optionally after nearest-neighbour ×2."""

    features: int
    size: int | tuple[int, ...] = 1
    stride: int = 1
    padding: int = 0
    up: bool = False
    edges: Edges = ZEROS
    bias: bool = False
    spectral: bool = True

    @nn.compact
    def __call__(self, x: Features) -> Features:
        size = (self.size, self.size) if isinstance(self.size, int) else self.size
        kernel = declare_kernel(self, (*size, x.shape[-1], self.features), self.spectral)
        x = up_conv(x, kernel, self.edges) if self.up else edge_conv(x, kernel, self.stride, self.padding, self.edges)
        if self.bias:
            x += self.param("bias", BLANK, (self.features,)).astype(x.dtype)
        return x


def _moments(x: Batches) -> tuple[Statistic, Statistic]:
    wide = x.astype(float)
    return wide.mean((0, 2), keepdims=True), jnp.square(wide).mean((0, 2), keepdims=True)


def _inverse_deviation(mean: Statistic, square: Statistic) -> Statistic:
    return jax.lax.rsqrt(jnp.maximum(square - jnp.square(mean), 0) + BN_EPSILON)


def _standardise(x: Batches, scale: Channels, bias: Channels, mean: Statistic, square: Statistic) -> Batches:
    return ((x - mean) * (scale * _inverse_deviation(mean, square)) + bias).astype(x.dtype)


def _backward(saved: tuple[Array, ...], gradient: Batches) -> tuple[Batches, Channels, Channels, None, None]:
    """Counts the moments as functions of x, in one pass to sum and one to write; autodiff takes more."""
    x, scale, _, mean, square = saved
    inverse, count = _inverse_deviation(mean, square), x.shape[0] * x.shape[2]
    wide, centred = gradient.astype(float), x - mean
    d_bias, d_scale = wide.sum((0, 2), keepdims=True), (wide * centred).sum((0, 2), keepdims=True) * inverse
    dx = (wide - d_bias / count - centred * (d_scale * inverse / count)) * (scale * inverse)
    return dx.astype(x.dtype), d_scale.sum((0, 1, 2)), d_bias.sum((0, 1, 2)), None, None


_standardise_by_own_moments = jax.custom_vjp(_standardise)
_standardise_by_own_moments.defvjp(lambda *arguments: (_standardise(*arguments), arguments), _backward)


class BatchNorm(nn.Module):
    """Normalises by stored "batch_stats" if there are any, else by the batch's own, which "moments" can collect.

    `batches` interleaved batches keep separate statistics, so that reals and fakes can share one pass.
    """

    batches: int = 1

    @nn.compact
    def __call__(self, x: Features) -> Features:
        channels = x.shape[-1]
        scale, bias = (self.param(name, BLANK, (channels,)) for name in ("scale", "bias"))
        split = x.reshape(-1, self.batches, x.shape[1] * x.shape[2], channels)
        if self.has_variable("batch_stats", "mean"):
            stored = self.variables["batch_stats"]
            mean, square = (stored[name][None, None, None] for name in ("mean", "square"))
            return _standardise(split, scale, bias, mean, square).reshape(x.shape)
        mean, square = _moments(jax.lax.stop_gradient(split))
        if self.is_mutable_collection("moments") and not self.is_initializing():
            self.put_variable("moments", "mean", mean.ravel())
            self.put_variable("moments", "square", square.ravel())
        return _standardise_by_own_moments(split, scale, bias, mean, square).reshape(x.shape)


class GatedConv(nn.Module):
    """conv 3/1/1, noise if given, BN, GLU."""

    features: int
    up: bool
    edges: Edges = ZEROS

    @nn.compact
    def __call__(self, x: Features, noise: Float[Array, "n h w 1"] | None = None) -> Features:
        x = Conv(2 * self.features, 3, 1, 1, self.up, self.edges, name="conv")(x)
        if noise is not None:
            x += (self.param("noise_weight", BLANK, (1,)) * noise).astype(x.dtype)
        return glu(BatchNorm(name="norm")(x))


class LeakyConv(nn.Module):
    """conv size/stride/padding, BN, LReLU."""

    features: int
    size: int
    stride: int
    padding: int
    batches: int

    @nn.compact
    def __call__(self, x: Features) -> Features:
        x = Conv(self.features, self.size, self.stride, self.padding, name="conv")(x)
        return leaky_relu(BatchNorm(self.batches, name="norm")(x))


class SkipLayerExcitation(nn.Module):
    """Scales each channel of `target` by a gate computed from another level."""

    @nn.compact
    def __call__(self, source: Features, target: Features) -> Features:
        pooled = average_pool(source, max(source.shape[1:3]) // 4)
        hidden = nn.swish(Conv(target.shape[-1], pooled.shape[1:3], name="squeeze")(pooled))
        return target * nn.sigmoid(Conv(target.shape[-1], name="excite")(hidden))
