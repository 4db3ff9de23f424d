"""Reading a state dict in the format PyTorch wrote before 1.6, without PyTorch.

The file is five pickles (magic number, protocol, system, the tensors, their storages' keys), then each storage as an
element count and its little-endian bytes. The pickles can name nothing but what a state dict needs.
"""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np


def _view(storage: np.ndarray, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: Any) -> np.ndarray:
    size = storage.itemsize
    return np.ndarray(shape, storage.dtype, storage, offset * size, [stride * size for stride in strides])


_ALLOWED = {
    ("collections", "OrderedDict"): OrderedDict,
    ("torch._utils", "_rebuild_tensor"): _view,
    ("torch._utils", "_rebuild_tensor_v2"): _view,
    ("torch", "FloatStorage"): "<f4",
    ("torch", "DoubleStorage"): "<f8",
    ("torch", "LongStorage"): "<i8",
}


def read(path: Path) -> dict[str, Any]:
    """The saved dictionary, nested or not, with arrays for tensors."""
    storages: dict[str, np.ndarray] = {}

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if (module, name) not in _ALLOWED:
                raise pickle.UnpicklingError(f"{module}.{name} has no place in a state dict")
            return _ALLOWED[module, name]

        def persistent_load(self, reference: Any) -> np.ndarray:
            _, dtype, key, _, count, *_ = reference
            return storages.setdefault(key, np.empty(count, dtype))

    with path.open("rb") as file:
        *_, tensors, keys = [Unpickler(file, encoding="latin1").load() for _ in range(5)]
        # The tensors are views, so filling the storages fills them.
        for key in keys:
            count = int.from_bytes(file.read(8), "little")
            storages[key][:] = np.fromfile(file, storages[key].dtype, count)
    return dict(tensors)
