"""The paper's two attention blocks."""

from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional as F

from sp_batik_jax.interop.twin.layers import BatchNorm, Conv, Maps, widened


def pointwise(cin: int, cout: int, bias: bool = True, *, std: float = 0.02, spectral: bool = False) -> nn.Module:
    """A 1×1 convolution with a normal kernel and a zero bias."""
    layer = Conv(cin, cout, 1, bias=bias) if spectral else nn.Conv2d(cin, cout, 1, bias=bias)
    for name, parameter in layer.named_parameters():
        nn.init.normal_(parameter, std=0 if name == "bias" else std)
    return layer


class EfficientAttention(nn.Module):
    """Shen et al. (2021)."""

    def __init__(self, channels: int, keys: int, values: int, heads: int, conv: Callable = pointwise) -> None:
        super().__init__()
        self.heads = heads
        self.keys, self.queries, self.values = conv(channels, keys), conv(channels, keys), conv(channels, values)
        self.reprojection = conv(values, channels)

    def forward(self, x: Maps) -> Maps:
        k, q, v = (f(x).flatten(2).unflatten(1, (self.heads, -1)) for f in (self.keys, self.queries, self.values))
        context = torch.einsum("nhkp,nhvp->nhkv", widened(k).softmax(3), v)
        attended = torch.einsum("nhkv,nhkp->nhvp", context, widened(q).softmax(2))
        return x + self.reprojection(attended.flatten(1, 2).unflatten(2, x.shape[2:]))


class PatchwiseAttention(nn.Module):
    """The patchwise block of Zhao et al.'s SAN (2020)."""

    def __init__(self, channels: int, footprint: int = 7, conv: Callable = pointwise) -> None:
        super().__init__()
        relation, groups = channels // 16, channels // 32
        values, joined = channels // 4, relation * (1 + footprint**2)
        self.footprint, self.groups = footprint, groups
        self.input_norm = BatchNorm(channels)
        self.phi, self.psi, self.beta = conv(channels, relation), conv(channels, relation), conv(channels, values)
        self.relation_norm, self.hidden = BatchNorm(joined), conv(joined, groups, bias=False)
        self.hidden_norm, self.weights = BatchNorm(groups), conv(groups, groups * footprint**2)
        self.output_norm, self.output = BatchNorm(values), conv(values, channels)

    def neighbourhoods(self, x: Maps) -> Maps:
        """Each channel becomes footprint² channels, its neighbours in reading order."""
        padded = F.pad(x, [self.footprint // 2] * 4, mode="reflect")
        return F.unfold(padded, self.footprint).unflatten(2, x.shape[2:])

    def forward(self, x: Maps) -> Maps:
        y = self.input_norm(x).relu()
        joined = torch.cat([self.phi(y), self.neighbourhoods(self.psi(y))], 1)
        weights = self.weights(self.hidden_norm(self.hidden(self.relation_norm(joined).relu())).relu())
        values = self.neighbourhoods(self.beta(y)).unflatten(1, (-1, self.groups, self.footprint**2))
        summed = (values * weights.unflatten(1, (1, self.groups, -1))).sum(3).flatten(1, 2)
        return x + self.output(self.output_norm(summed).relu())
