"""FastGAN's building blocks. Each computes in its input's dtype; parameters and statistics are float32."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Float

from sp_batik_jax.convolution import ZEROS, Edges, average_pool, edge_conv, up_conv
from sp_batik_jax.gan import spectral
from sp_batik_jax.gan.randomness import normal_initialiser

Features = Float[Array, "_n _height _width _channels"]
STD = 0.02  # of the starting kernels and BN scales
BN_EPSILON = 1e-5


def scaled(channels: int, width: float) -> int:
    """A layer's channels in a network of this relative width."""
    return max(4, round(channels * width))


def leaky_relu(x: Features) -> Features:
    """With FastGAN's slope."""
    return nn.leaky_relu(x, 0.2)


def glu(x: Features) -> Features:
    """Half the channels, gated by the other half."""
    value, gate = jnp.split(x, 2, axis=-1)
    return value * nn.sigmoid(gate)


def declare_kernel(
    module: nn.Module, shape: tuple[int, ...], normalised: bool = True, std: float = STD
) -> Float[Array, "kh kw cin cout"]:
    """Stored as (cout, kh, kw, cin), cuDNN's order, or a GPU would transpose it and its Adam moments every step."""
    kernel = module.param("kernel", normal_initialiser(0.0, std), (shape[-1], *shape[:-1]))
    if normalised and module.is_initializing():
        module.put_variable("spectral", "kernel", normal_initialiser(0.0, 1.0)(module.make_rng("params"), shape[-1:]))
    if module.has_variable("spectral", "kernel"):
        singulars = spectral.iterate({"w": stop_gradient(kernel)}, {"w": module.get_variable("spectral", "kernel")})
        kernel = spectral.normalise({"w": kernel}, singulars)["w"]
    return kernel.transpose(1, 2, 3, 0)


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
    std: float = STD

    @nn.compact
    def __call__(self, x: Features) -> Features:
        size = (self.size, self.size) if isinstance(self.size, int) else self.size
        kernel = declare_kernel(self, (*size, x.shape[-1], self.features), self.spectral, self.std)
        x = up_conv(x, kernel, self.edges) if self.up else edge_conv(x, kernel, self.stride, self.padding, self.edges)
        if self.bias:
            x += self.param("bias", nn.initializers.zeros, (self.features,), jnp.float32).astype(x.dtype)
        return x


class BatchNorm(nn.Module):
    """Normalises by stored "batch_stats" if there are any, else by the batch's own, which "moments" can collect.

    `batches` interleaved batches keep separate statistics, so that reals and fakes can share one pass.
    """

    batches: int = 1

    @nn.compact
    def __call__(self, x: Features) -> Features:
        channels = x.shape[-1]
        scale = self.param("scale", normal_initialiser(1.0, STD), (channels,))
        bias = self.param("bias", nn.initializers.zeros, (channels,), jnp.float32)
        wide = x.reshape(-1, self.batches, x.shape[1] * x.shape[2], channels).astype(float)
        if self.has_variable("batch_stats", "mean"):
            mean, square = (self.variables["batch_stats"][name] for name in ("mean", "square"))
        else:
            mean, square = wide.mean((0, 2), keepdims=True), jnp.square(wide).mean((0, 2), keepdims=True)
        if self.is_mutable_collection("moments") and not self.is_initializing():
            self.put_variable("moments", "mean", mean.ravel())
            self.put_variable("moments", "square", square.ravel())
        gain = scale * jax.lax.rsqrt(jnp.maximum(square - jnp.square(mean), 0) + BN_EPSILON)
        # (x − mean)·gain + bias, with the mean's derivative moved into the bias, where it costs no pass over x.
        centre = stop_gradient(mean)
        return ((wide - centre) * gain + (bias - (mean - centre) * gain)).astype(x.dtype).reshape(x.shape)


class GatedConv(nn.Module):
    """conv 3/1/1, noise if given, BN, GLU."""

    features: int
    up: bool
    edges: Edges = ZEROS

    @nn.compact
    def __call__(self, x: Features, noise: Float[Array, "n h w 1"] | None = None) -> Features:
        x = Conv(2 * self.features, 3, 1, 1, self.up, self.edges, name="conv")(x)
        if noise is not None:
            x += (self.param("noise_weight", nn.initializers.zeros, (1,), jnp.float32) * noise).astype(x.dtype)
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
