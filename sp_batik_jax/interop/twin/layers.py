"""FastGAN's building blocks."""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn import functional as F

Maps = Float[Tensor, "n _channels _height _width"]


def widened(x: Tensor) -> Tensor:
    """At least float32, for statistics and losses under autocast."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


class Conv(nn.Module):
    """A spectrally normalised convolution. Call `iterate` whenever the kernel changes, or set `iterates_per_call`."""

    weight_u: Tensor
    weight_v: Tensor
    iterates_per_call = False

    def __init__(self, cin: int, cout: int, kernel: int, stride: int = 1, padding: int = 0, bias: bool = False) -> None:
        super().__init__()
        self.stride, self.padding = stride, padding
        self.bias = nn.Parameter(torch.zeros(cout)) if bias else None
        self.weight_orig = nn.Parameter(0.02 * torch.randn(cout, cin, kernel, kernel))
        for name, length in zip(("weight_u", "weight_v"), self.matrix().shape, strict=True):
            self.register_buffer(name, F.normalize(torch.randn(length), dim=0))

    def matrix(self) -> Float[Tensor, "out rest"]:
        """The kernel as spectral norm sees it."""
        return self.weight_orig.flatten(1)

    @torch.no_grad()
    def iterate(self) -> None:
        """One power iteration."""
        matrix = self.matrix()
        self.weight_v.copy_(F.normalize(torch.mv(matrix.T, self.weight_u), dim=0))
        self.weight_u.copy_(F.normalize(torch.mv(matrix, self.weight_v), dim=0))

    def kernel(self) -> Tensor:
        """The weights over their largest singular value."""
        if self.iterates_per_call:
            self.iterate()
        # Cloned, because another iteration may overwrite them before the backward pass.
        u, v = self.weight_u.clone(), self.weight_v.clone()
        with torch.autocast(u.device.type, enabled=False):
            return self.weight_orig / torch.dot(u, torch.mv(self.matrix(), v))

    def forward(self, x: Maps) -> Maps:
        return F.conv2d(x, self.kernel(), self.bias, self.stride, self.padding)


class TransposedConv(Conv):
    """From a single pixel. Its kernel is stored (in, out, h, w)."""

    def __init__(self, cin: int, cout: int, kernel: int) -> None:
        super().__init__(cout, cin, kernel)

    def matrix(self) -> Float[Tensor, "out rest"]:
        """With the outputs first, which this kernel stores second."""
        return self.weight_orig.transpose(0, 1).flatten(1)

    def forward(self, x: Maps) -> Maps:
        # A matrix product: torch 2.11's compiler mistakes the layout of this convolution's gradient on a GPU.
        return torch.einsum("ni,iohw->nohw", x.flatten(1), self.kernel())


class BatchNorm(nn.BatchNorm2d):
    """Given `group`, every run of that many images has statistics of its own, and no running ones are kept."""

    group: int | None = None

    def __init__(self, channels: int) -> None:
        super().__init__(channels)
        nn.init.normal_(self.weight, 1, 0.02)

    def forward(self, x: Maps) -> Maps:
        if self.group is None:
            return super().forward(x)
        groups = widened(x).unflatten(0, (-1, self.group))
        variance, mean = torch.var_mean(groups, dim=(1, 3, 4), correction=0, keepdim=True)
        normalised = ((groups - mean) * torch.rsqrt(variance + self.eps)).flatten(0, 1)
        return (normalised * self.weight[:, None, None] + self.bias[:, None, None]).to(x.dtype)


class Noise(nn.Module):
    """Adds one map of noise to every channel, with a learnt strength."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(1))

    def forward(self, x: Maps, noise: Float[Tensor, "n 1 _height _width"]) -> Maps:
        return x + (self.weight * noise).to(x.dtype)


class PoolToFour(nn.Module):
    """AdaptiveAvgPool2d(4) as a reduction, which suits windows of thousands of pixels and which the compiler fuses."""

    def forward(self, x: Maps) -> Maps:
        return x.unflatten(3, (4, -1)).unflatten(2, (4, -1)).mean((3, 5))


class Upsample(nn.Module):
    """Nearest-neighbour ×2 in the input's dtype; autocast would widen it to float32."""

    def forward(self, x: Maps) -> Maps:
        with torch.autocast(x.device.type, enabled=False):
            return F.interpolate(x, scale_factor=2.0)


class SkipExcitation(nn.Module):
    """Gates a large map's channels by a small map."""

    def __init__(self, small: int, big: int) -> None:
        super().__init__()
        self.main = nn.Sequential(PoolToFour(), Conv(small, big, 4), nn.SiLU(), Conv(big, big, 1), nn.Sigmoid())

    def forward(self, small: Maps, big: Maps) -> Maps:
        return big * self.main(small)


class UpBlock(nn.Sequential):
    """Doubles the resolution. Given the name its noise maps go by, it has two noisy convolutions, else one plain."""

    def __init__(self, cin: int, cout: int, noisy_name: str = "") -> None:
        layers: list[nn.Module] = [Upsample()]
        for channels in (cin, cout) if noisy_name else (cin,):
            noise = [Noise()] if noisy_name else []
            layers += [Conv(channels, 2 * cout, 3, 1, 1), *noise, BatchNorm(2 * cout), nn.GLU(1)]
        super().__init__(*layers)
        self.name = noisy_name

    def forward(self, x: Maps, noise: dict[str, Tensor] | None = None) -> Maps:
        for index, layer in enumerate(self):
            x = layer(x, (noise or {})[f"{self.name}.{index}"]) if isinstance(layer, Noise) else layer(x)
        return x


def conv_norm_lrelu(cin: int, cout: int, kernel: int, stride: int = 1, padding: int = 0) -> list[nn.Module]:
    """The discriminator's usual three layers."""
    return [Conv(cin, cout, kernel, stride, padding), BatchNorm(cout), nn.LeakyReLU(0.2)]


class DownBlock(nn.Module):
    """Halves a map, as the mean of a strided path and a pooled one."""

    def __init__(self, cin: int, cout: int) -> None:
        super().__init__()
        self.main = nn.Sequential(*conv_norm_lrelu(cin, cout, 4, 2, 1), *conv_norm_lrelu(cout, cout, 3, 1, 1))
        self.direct = nn.Sequential(nn.AvgPool2d(2), *conv_norm_lrelu(cin, cout, 1))

    def forward(self, x: Maps) -> Maps:
        return (self.main(x) + self.direct(x)) / 2


def nested(name: str, *layers: nn.Module) -> nn.Module:
    """Layers in sequence under one more level of name, as the release's state dicts have them."""
    wrapper = nn.Sequential()
    wrapper.add_module(name, nn.Sequential(*layers))
    return wrapper
