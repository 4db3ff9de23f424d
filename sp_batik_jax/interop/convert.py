"""The JAX code's arrays as the twin takes them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sp_batik_jax.interop.twin.lpips import Lpips
from sp_batik_jax.pretrained import vgg
from sp_batik_jax.pretrained.weights import Weights

RUNNING = ("running_mean", "running_var", "num_batches_tracked")


def tensor(array: Any) -> Tensor:
    """Floats become float64, and integers int64."""
    array = np.asarray(array)
    return torch.from_numpy(array.astype(np.float64 if array.dtype.kind == "f" else np.int64, order="C"))


def channels_first(array: Any) -> Tensor:
    """A batch of maps in PyTorch's order of axes."""
    return tensor(np.asarray(array).transpose(0, 3, 1, 2))


def load(network: nn.Module, entries: Mapping[str, Any]) -> None:
    """Loads a state dict of arrays, which may leave out only BN's running statistics."""
    running = {name: value for name, value in network.state_dict().items() if name.endswith(RUNNING)}
    network.load_state_dict(running | {name: torch.tensor(np.asarray(value)) for name, value in entries.items()})


def load_lpips(network: Lpips, weights: Weights) -> None:
    """From `pretrained.lpips.load`."""
    arrays = [array for stage in vgg.STAGES for index in stage for array in weights[f"features.{index}"][:2]]
    for parameter, array in zip(network.parameters(), (*arrays, *weights["coefficients"]), strict=True):
        parameter.copy_(tensor(array).permute(3, 2, 0, 1) if array.ndim == 4 else tensor(array))


def noise(maps: Mapping[str, Any]) -> dict[str, Tensor]:
    """Our noise maps, under the names of the twin's layers."""
    layers = {name: name.split("_") for name in maps}
    return {f"feat_{n}.{2 if kind == 'up' else 6}": channels_first(maps[name]) for name, (kind, n) in layers.items()}
