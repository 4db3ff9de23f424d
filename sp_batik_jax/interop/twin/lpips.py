"""LPIPS v0.1 on VGG-16 (Zhang et al., 2018)."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from jaxtyping import Float
from torch import Tensor, nn

from sp_batik_jax.interop.twin.layers import Maps, widened

_STAGES = ((3, 64, 64), (64, 128, 128), (128, 256, 256, 256), (256, 512, 512, 512), (512, 512, 512, 512))


class Lpips(nn.Module):
    """Frozen, and random until `convert.load_lpips` fills it."""

    shift: Tensor
    scale: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleList()
        for index, channels in enumerate(_STAGES):
            stage = nn.Sequential(*([nn.MaxPool2d(2)] if index else []))
            for cin, cout in pairwise(channels):
                stage.extend([nn.Conv2d(cin, cout, 3, padding=1), nn.ReLU(inplace=True)])
            self.stages.append(stage)
        self.coefficients = nn.ParameterList(torch.rand(channels[-1]) for channels in _STAGES)
        # In thousandths, which are exact at any precision.
        self.register_buffer("shift", torch.tensor([-30, -88, -188]).view(3, 1, 1))
        self.register_buffer("scale", torch.tensor([458, 448, 450]).view(3, 1, 1))
        self.requires_grad_(False)

    def features(self, images: Maps) -> list[Tensor]:
        """Each stage's maps, of unit length along the channels."""
        x, found = (1000 * widened(images) - self.shift) / self.scale, []
        for stage in self.stages:
            x = stage(x)
            found.append(widened(x) / (torch.linalg.vector_norm(widened(x), dim=1, keepdim=True) + 1e-10))
        return found

    def distance(self, first: Sequence[Tensor], second: Sequence[Tensor]) -> Float[Tensor, " n"]:
        """Between two batches' `features`, image by image."""
        layers = zip(self.coefficients, first, second, strict=True)
        return torch.stack([(c[:, None, None] * (a - b).square()).sum(1).mean((1, 2)) for c, a, b in layers]).sum(0)

    def forward(self, first: Maps, second: Maps) -> Float[Tensor, " n"]:
        return self.distance(self.features(first), self.features(second))
