"""The JAX code's weights and draws as the twin takes them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sp_batik_jax.interop.twin.draws import Augmentation, Draws
from sp_batik_jax.interop.twin.lpips import Lpips
from sp_batik_jax.pretrained.weights import Weights

RUNNING = ("running_mean", "running_var", "num_batches_tracked")


def tensor(array: Any) -> Tensor:
    """Floats become float64, and integers int64."""
    array = np.asarray(array)
    return torch.from_numpy(array.astype(np.float64 if array.dtype.kind == "f" else np.int64, order="C"))


def channels_first(array: Any) -> Tensor:
    return tensor(np.asarray(array).transpose(0, 3, 1, 2))


def load(network: nn.Module, entries: Mapping[str, Any]) -> None:
    """Loads a state dict of arrays, which may leave out only BN's running statistics."""
    running = {name: value for name, value in network.state_dict().items() if name.endswith(RUNNING)}
    network.load_state_dict(running | {name: torch.tensor(np.asarray(value)) for name, value in entries.items()})


def load_lpips(network: Lpips, weights: Weights) -> None:
    """From `pretrained.lpips.load`."""
    names = [name for index in range(29) if (name := f"features.{index}") in weights]
    layers = [(np.transpose(weights[name][0], (3, 2, 0, 1)), weights[name][1]) for name in names]
    network.load([*(tensor(array) for layer in layers for array in layer), *map(tensor, weights["coefficients"])])


def noise(maps: Mapping[str, Any]) -> dict[str, Tensor]:
    layers = {name: name.split("_") for name in maps}
    return {f"feat_{n}.{2 if kind == 'up' else 6}": channels_first(maps[name]) for name, (kind, n) in layers.items()}


def draws(drawn: Any) -> Draws:
    """From `training.draws.Draws`."""
    return Draws(
        z=tensor(drawn.z),
        noise=noise(drawn.noise),
        real=Augmentation(*map(tensor, drawn.real)),
        big=Augmentation(*map(tensor, drawn.big)),
        small=Augmentation(*map(tensor, drawn.small)),
        real_margin=tensor(drawn.real_margin).view(-1, 2, 5, 5),
        fake_margin=tensor(drawn.fake_margin).view(-1, 2, 5, 5),
        quarter=tensor(drawn.quarter).view(1),
        spe_set=tensor(drawn.spe_set).view(1),
    )
