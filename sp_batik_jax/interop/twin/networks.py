"""FastGAN's generator and discriminator."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from sp_batik_jax.interop.twin.layers import (
    BatchNorm,
    Conv,
    DownBlock,
    Maps,
    SkipExcitation,
    TransposedConv,
    UpBlock,
    conv_norm_lrelu,
    nested,
)

# Channels by resolution.
_G = {4: 1024, 8: 512, 16: 256, 32: 128, 64: 128, 128: 64, 256: 32, 512: 16, 1024: 8}
_D = {512: 8, 256: 16, 128: 32, 64: 64, 32: 128, 16: 256, 8: 512}
_D_SMALL = {64: 32, 32: 64, 16: 128, 8: 256}
_DECODER = {16: 128, 32: 64, 64: 64, 128: 32}
_NOISY_LEVELS = (8, 32, 128, 512)
_EXCITED_LEVELS = (64, 128, 256, 512)


def small_size(size: int) -> int:
    """The side of the second, smaller image."""
    return min(128, max(16, size // 2))


def _scaled(channels: dict[int, int], width: float) -> dict[int, int]:
    return {level: max(4, round(count * width)) for level, count in channels.items()}


def quarter_of(x: Maps, quarter: Int[Tensor, "1"]) -> Maps:
    """Quarters are numbered in reading order. The number stays on the device, so a CUDA graph can vary it."""
    half = x.shape[2] // 2
    span = torch.arange(half, device=x.device)
    return x.index_select(2, span + quarter // 2 * half).index_select(3, span + quarter % 2 * half)


class Generator(nn.Module):
    """FastGAN's generator, with the paper's attention blocks."""

    def __init__(
        self,
        size: int = 256,
        latent: int = 256,
        width: float = 1.0,
        attention: Mapping[int, Callable[[int], nn.Module]] | None = None,
        attention_feeds_sle: bool = True,
    ) -> None:
        """`attention` gives, by level, what makes a block for a number of channels."""
        super().__init__()
        channels = _scaled(_G, width)
        self.size, self.attention_feeds_sle = size, attention_feeds_sle
        self.levels = [level for level in channels if 4 < level <= size]
        self.noise_sizes = {f"feat_{n}.{index}": n for n in _NOISY_LEVELS if n <= size for index in (2, 6)}

        def add_levels(levels: Sequence[int]) -> None:
            for n in (level for level in levels if level <= size):
                name = f"feat_{n}"
                self.add_module(name, UpBlock(channels[n // 2], channels[n], name if n in _NOISY_LEVELS else ""))
            for n in (level for level in levels if level <= size and level in _EXCITED_LEVELS):
                self.add_module(f"se_{n}", SkipExcitation(channels[n // 16], channels[n]))

        # In the release's order, since its checkpoints hold the EMA parameters as a bare list.
        self.init = nested("init", TransposedConv(latent, 2 * channels[4], 4), BatchNorm(2 * channels[4]), nn.GLU(1))
        add_levels((8, 16, 32, 64, 128, 256))
        self.to_128 = Conv(channels[small_size(size)], 3, 1)
        self.to_big = Conv(channels[size], 3, 3, 1, 1)
        add_levels((512,))
        add_levels((1024,))
        for level, block in (attention or {}).items():
            self.add_module(f"attention_{level}", block(channels[level]))

    def forward(self, z: Float[Tensor, "n latent"], noise: dict[str, Tensor]) -> tuple[Maps, Maps]:
        """The full-size and the small images."""
        maps = {4: self.init(z[:, :, None, None])}
        gates = dict(maps)
        for level in self.levels:
            x = getattr(self, f"feat_{level}")(maps[level // 2], noise)
            if level in _EXCITED_LEVELS:
                x = getattr(self, f"se_{level}")(gates[level // 16], x)
            maps[level] = getattr(self, f"attention_{level}")(x) if hasattr(self, f"attention_{level}") else x
            gates[level] = maps[level] if self.attention_feeds_sle else x
        big, small = self.to_big(maps[self.size]), self.to_128(maps[small_size(self.size)])
        return (big.tanh(), small.tanh()) if self.size == 1024 else (big, small)


def _decoder(cin: int, size: int, width: float) -> nn.Module:
    channels = [cin, *(count for level, count in _scaled(_DECODER, width).items() if level <= size)]
    blocks = [nn.Identity(), *map(UpBlock, channels, channels[1:])]
    blocks += [nn.Identity() for _ in range(5 - len(blocks))]  # the last convolution is number 5 at any size
    return nested("main", *blocks, Conv(channels[-1], 3, 3, 1, 1), nn.Tanh())


class Discriminator(nn.Module):
    """Its blocks are named by how many times smaller their output is than 512 px: f2 is 256×256 and f64 is 8×8."""

    def __init__(self, size: int = 256, width: float = 1.0, decoders: bool = True) -> None:
        super().__init__()
        channels, self.top, small = _scaled(_D, width), min(size, 256), small_size(size)
        if size == 1024:
            stem = [Conv(3, channels[512], 4, 2, 1), nn.LeakyReLU(0.2)]
            stem += conv_norm_lrelu(channels[512], channels[256], 4, 2, 1)
        else:
            stem = [Conv(3, channels[self.top], *((4, 2, 1) if size == 512 else (3, 1, 1))), nn.LeakyReLU(0.2)]
        self.down_from_big = nn.Sequential(*stem)
        self.levels = [level for level in channels if level < self.top]
        for level in self.levels:
            self.add_module(f"down_{512 // level}", DownBlock(channels[2 * level], channels[level]))
        wide = max(4, round(1024 * width))
        self.rf_big = nn.Sequential(*conv_norm_lrelu(channels[8], wide, 1), Conv(wide, 1, 4))
        self.excitations = {n: f"se_{64 // n}_{512 // n}" for n in (32, 16, 8) if 8 * n <= self.top}
        for level, name in self.excitations.items():
            self.add_module(name, SkipExcitation(channels[8 * level], channels[level]))

        path = [count for level, count in _scaled(_D_SMALL, width).items() if level < small]
        blocks = [nested("main", *conv_norm_lrelu(cin, cout, 4, 2, 1)) for cin, cout in pairwise(path)]
        self.down_from_small = nn.Sequential(Conv(3, path[0], 4, 2, 1), nn.LeakyReLU(0.2), *blocks)
        self.rf_small = Conv(path[-1], 1, 4)
        if decoders:
            self.decoder_big = _decoder(channels[8], small, width)
            self.decoder_part = _decoder(channels[16], small, width)
            self.decoder_small = _decoder(path[-1], small, width)

    def forward(self, big: Maps, small: Maps) -> tuple[Float[Tensor, "n 2 5 5"], tuple[Maps, Maps, Maps]]:
        """The logits of the big and the small image, and the maps that `reconstruct` takes."""
        maps = {self.top: self.down_from_big(big)}
        for level in self.levels:
            maps[level] = getattr(self, f"down_{512 // level}")(maps[2 * level])
            if level in self.excitations:
                maps[level] = getattr(self, self.excitations[level])(maps[8 * level], maps[level])
        from_small = self.down_from_small(small)
        return torch.cat([self.rf_big(maps[8]), self.rf_small(from_small)], 1), (maps[8], from_small, maps[16])

    def reconstruct(self, maps: Sequence[Tensor], quarter: Int[Tensor, "1"]) -> tuple[Maps, Maps, Maps]:
        """The image from each path, and one quarter of it."""
        f64, from_small, f32 = maps
        return self.decoder_big(f64), self.decoder_small(from_small), self.decoder_part(quarter_of(f32, quarter))
