"""The paper's two attention blocks."""

import functools

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from sp_batik_jax.convolution import Edges, pad_edges
from sp_batik_jax.gan.layers import STD, BatchNorm, Conv, Features


class EfficientAttention(nn.Module):
    """Shen et al., 2021: Q(KᵀV), linear in the number of positions."""

    key_channels: int
    value_channels: int
    heads: int
    spectral: bool = False
    std: float = STD

    @nn.compact
    def __call__(self, x: Features) -> Features:
        n, h, w, channels = x.shape
        project = functools.partial(Conv, bias=True, spectral=self.spectral, std=self.std)

        def by_head(name: str, features: int) -> Float[Array, "n positions heads _channels"]:
            return project(features, name=name)(x).reshape(n, h * w, self.heads, -1)

        keys = nn.softmax(by_head("keys", self.key_channels).astype(float), axis=1).astype(x.dtype)
        queries = nn.softmax(by_head("queries", self.key_channels).astype(float), axis=-1).astype(x.dtype)
        context = jnp.einsum("nphk,nphv->nhkv", keys, by_head("values", self.value_channels))
        attended = jnp.einsum("nphk,nhkv->nphv", queries, context).reshape(n, h, w, -1)
        return x + project(channels, name="reprojection")(attended)


def neighbourhoods(x: Float[Array, "n h w c"], size: int, edges: Edges) -> Float[Array, "n h w _footprint c"]:
    """Each pixel's size² neighbours, row by row. Taking one axis at a time needs 2·size slices, not size²."""
    n, h, w, channels = x.shape
    padded = pad_edges(x, size // 2, edges)
    columns = jnp.stack([padded[:, :, i : i + w] for i in range(size)], axis=3)
    return jnp.stack([columns[:, i : i + h] for i in range(size)], axis=3).reshape(n, h, w, size * size, channels)


class SelfAttention(nn.Module):
    """The SAN block of Zhao et al., 2020: each pixel predicts the weights that average its neighbourhood."""

    pairwise: bool = False
    footprint: int = 7
    edges: Edges = ("reflect", "reflect")
    spectral: bool = False
    std: float = STD

    @nn.compact
    def __call__(self, x: Features) -> Features:
        n, h, w, channels = x.shape
        relations, groups, area = channels // 16, channels // 32, self.footprint**2
        project = functools.partial(Conv, bias=True, spectral=self.spectral, std=self.std)
        around = functools.partial(neighbourhoods, size=self.footprint, edges=self.edges)

        def weigh(relation: Features, outputs: int, hidden: int) -> Features:
            relation = nn.relu(BatchNorm(name="relation_norm")(relation))
            relation = project(hidden, bias=False, name="hidden")(relation)
            return project(outputs, name="weights")(nn.relu(BatchNorm(name="hidden_norm")(relation)))

        y = nn.relu(BatchNorm(name="input_norm")(x))
        phi, psi = project(relations, name="phi")(y), around(project(relations, name="psi")(y))
        if self.pairwise:
            grid = jnp.stack(jnp.meshgrid(jnp.linspace(-1, 1, w), jnp.linspace(-1, 1, h)), axis=-1)
            place = project(2, name="position")(grid[None].astype(x.dtype))
            offset = jnp.broadcast_to(place[..., None, :] - around(place), (n, h, w, area, 2))
            relation = jnp.concat([phi[..., None, :] - psi, offset], axis=-1).reshape(n, h * w, area, -1)
            weights = nn.softmax(weigh(relation, groups, relations), axis=2).reshape(n, h, w, area, groups)
        else:
            relation = jnp.concat([phi, psi.swapaxes(3, 4).reshape(n, h, w, -1)], axis=-1)
            weights = weigh(relation, groups * area, groups).reshape(n, h, w, groups, area).swapaxes(3, 4)
        beta = around(project(channels // 4, name="beta")(y)).reshape(n, h, w, area, 8, groups)
        mixed = (beta * weights[..., None, :]).sum(3).reshape(n, h, w, -1)
        return x + project(channels, name="output")(nn.relu(BatchNorm(name="output_norm")(mixed)))
