"""Finding and reading published weights: from the Hugging Face hub, or from a folder laid out like it."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors

from sp_batik_jax import files
from sp_batik_jax.errors import UserError

FILE = "model.safetensors"
State = Mapping[str, np.ndarray]
# A layer's name gives its arrays: see `layers.frozen`; or (scale, shift).
Weights = dict[str, tuple]


class Source(NamedTuple):
    """One published file. The revision is pinned so that scores stay comparable and cached files need no network."""

    repo: str
    revision: str
    witness: str
    witness_crc: int


def locate(source: Source, folder: str = "") -> Path:
    """The file in `folder` if one is named, else in the hub's cache, downloading it the first time."""
    if folder:
        path = files.expanded(folder) / source.repo / FILE
        if not path.is_file():
            raise UserError(
                f"{path} is missing; fetch it with `hf download {source.repo} {FILE} --local-dir {path.parent}`."
            )
        return path
    import huggingface_hub as hub

    if isinstance(cached := hub.try_to_load_from_cache(source.repo, FILE, revision=source.revision), str):
        return Path(cached)
    try:
        # With no network this fails at once, where the download would retry for half a minute.
        hub.get_hf_file_metadata(hub.hf_hub_url(source.repo, FILE, revision=source.revision))
        return Path(hub.hf_hub_download(source.repo, FILE, revision=source.revision))
    except Exception as error:  # the hub passes on the errors of whichever HTTP client its version uses
        raise UserError(
            f"Can't download {source.repo} from huggingface.co ({type(error).__name__}); check the network and the "
            f"disk, or put its {FILE} in DIR/{source.repo}/ and pass --config.pretrained_dir=DIR."
        ) from error


def read(source: Source, folder: str = "", prefixes: tuple[str, ...] = ("",)) -> State:
    """The tensors whose names start with one of the prefixes; the rest of the file is not read."""
    path = locate(source, folder)
    try:
        with safetensors.safe_open(path, "np") as file:
            # Files of the same architecture load without complaint, so one tensor vouches for the training.
            if zlib.crc32(file.get_tensor(source.witness).tobytes()) == source.witness_crc:
                return {name: file.get_tensor(name) for name in list(file.keys()) if name.startswith(prefixes)}
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is damaged or is not {source.repo}; delete it and download it again.") from error
    raise UserError(f"{path} holds other weights than {source.repo}'s; delete it and download it again.")


def kernel(state: State, name: str) -> np.ndarray:
    """A PyTorch convolution's kernel in (height, width, in, out) order."""
    return state[f"{name}.weight"].transpose(2, 3, 1, 0)


def folded(state: State, convolution: str, norm: str, epsilon: float) -> tuple[np.ndarray, np.ndarray]:
    """The kernel and bias that equal a bias-free convolution followed by batch norm with its stored statistics."""
    scale = state[f"{norm}.weight"] / np.sqrt(state[f"{norm}.running_var"] + np.float32(epsilon))
    return kernel(state, convolution) * scale, state[f"{norm}.bias"] - state[f"{norm}.running_mean"] * scale
