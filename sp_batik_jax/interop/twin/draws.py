"""Every random number of a step, and DiffAug (Zhao et al., 2020), which uses most of them."""

from collections.abc import Collection
from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor

from sp_batik_jax.interop.twin.layers import Maps, widened


class Augmentation(NamedTuple):
    """DiffAug's random numbers for one batch."""

    brightness: Float[Tensor, " n"]
    saturation: Float[Tensor, " n"]
    contrast: Float[Tensor, " n"]
    shift: Int[Tensor, "n 2"]  # output (y, x) is input (y, x) + shift
    cutout: Int[Tensor, "n 2"]  # the square's centre


class Draws(NamedTuple):
    """One step's, so that the JAX code's can be given instead."""

    z: Float[Tensor, "n latent"]
    noise: dict[str, Tensor]
    real: Augmentation
    big: Augmentation
    small: Augmentation
    real_margin: Float[Tensor, "n 2 5 5"]
    fake_margin: Float[Tensor, "n 2 5 5"]
    quarter: Int[Tensor, "1"]
    spe_set: Int[Tensor, "1"]


def draw_augmentation(count: int, size: int, device: torch.device) -> Augmentation:
    """From PyTorch's own generator."""
    brightness, saturation, contrast = torch.rand(3, count, device=device)
    reach = round(size / 8)
    shift = torch.randint(-reach, reach + 1, (count, 2), device=device)
    cutout = torch.randint(size + 1, (count, 2), device=device)
    return Augmentation(brightness - 0.5, 2 * saturation, contrast + 0.5, shift, cutout)


def diffaug(x: Maps, drawn: Augmentation, policy: Collection[str]) -> Maps:
    """Applies what the policy names."""
    x, size = widened(x), x.shape[2]
    pixels = torch.arange(size, device=x.device)
    if "color" in policy:
        x = x + drawn.brightness.view(-1, 1, 1, 1)
        for axes, factor in (((1,), drawn.saturation), ((1, 2, 3), drawn.contrast)):
            mean = x.mean(axes, keepdim=True)
            x = (x - mean) * factor.view(-1, 1, 1, 1) + mean
    if "translation" in policy:
        for axis, shape in ((2, (-1, 1, size, 1)), (3, (-1, 1, 1, size))):
            source = (pixels + drawn.shift[:, axis - 2, None]).view(shape)
            x = x.gather(axis, source.clamp(0, size - 1).expand_as(x)) * ((source >= 0) & (source < size))
    if "cutout" in policy:
        offset = pixels - drawn.cutout[:, :, None] + size // 4
        rows, columns = ((offset >= 0) & (offset < size // 2)).unbind(1)
        x = x * ~(rows[:, None, :, None] & columns[:, None, None, :])
    return x
