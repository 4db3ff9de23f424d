"""InceptionV3's pool features (Szegedy et al., 2016), with timm's weights or the 2015 ones behind published FIDs."""

import functools
import hashlib
import os
from pathlib import Path

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from sp_batik_jax import files
from sp_batik_jax.convolution import conv
from sp_batik_jax.errors import UserError
from sp_batik_jax.pretrained import layers, legacy_torch, weights
from sp_batik_jax.pretrained.layers import Maps
from sp_batik_jax.pretrained.weights import State, Weights

SOURCE = weights.Source(
    "timm/inception_v3.tv_in1k", "393d84cc85c467d8fbc0dc81a65c04e87a32572c", "Conv2d_1a_3x3.conv.weight", 0x03DBBC36
)
# One file under two names: torch-fidelity's and pytorch-fid's.
FILES_2015 = ("weights-inception-2015-12-05-6726825d.pth", "pt_inception-2015-12-05-6726825d.pth")
SHA256_2015 = "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"


def _fold(state: State) -> Weights:
    names = [name.removesuffix(".conv.weight") for name in state if name.endswith(".conv.weight")]
    return {name: layers.frozen(*weights.folded(state, f"{name}.conv", f"{name}.bn", 1e-3)) for name in names}


def load(folder: str = "") -> Weights:
    """From `folder`, or else from the hub."""
    return _fold(weights.read(SOURCE, folder, ("Conv2d", "Mixed")))


def load_2015(folder: str = "") -> Weights:
    """From `folder`, or else from where pytorch-fid and torch-fidelity leave it. It is not on the hub."""
    torch_home = os.environ.get("TORCH_HOME") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "torch")
    place = files.expanded(folder or Path(torch_home, "hub", "checkpoints"))
    path = next((place / name for name in FILES_2015 if (place / name).is_file()), None)
    if path is None:
        raise UserError(
            f"{place} has no {FILES_2015[0]}; download it from torch-fidelity's v0.2.0 release on GitHub, "
            "and put it there or in the folder given as --config.pretrained_dir."
        )
    if hashlib.sha256(path.read_bytes()).hexdigest() != SHA256_2015:
        raise UserError(f"{path} is damaged or is not the published file (its SHA-256 differs); download it again.")
    return _fold(legacy_torch.read(path))


def _unit(layer: tuple, x: Maps, stride: int = 1, padded: bool = True) -> Maps:
    dy, dx = (side // 2 if padded else 0 for side in layer[0].shape[:2])
    return jax.nn.relu(layers.biased_conv(x, layer, stride, ((dy, dy), (dx, dx))))


def _window_sums(x: Maps) -> Maps:
    return functools.reduce(jnp.add, layers.neighbours(x, 1, 1))


def _average_branch(layer: tuple, x: Maps, of_2015: bool) -> Maps:
    """Average pooling, then a 1×1 convolution: done in the other order, which pools far fewer channels."""
    kernel, bias, _ = layer
    counts = _window_sums(jnp.ones_like(x[..., :1])) if of_2015 else 9  # TensorFlow does not count the padding
    return jax.nn.relu(_window_sums(conv(x, kernel)) / counts + bias.astype(x.dtype))


def _mixed(weights: Weights, block: str, x: Maps, of_2015: bool) -> Maps:
    def layer(name: str) -> tuple:
        return weights[f"Mixed_{block}.branch{name}"]

    def chain(branch: str, length: int) -> Maps:
        return functools.reduce(lambda y, index: _unit(layer(f"{branch}_{index}"), y), range(1, length + 1), x)

    def halve(name: str, y: Maps) -> Maps:
        return _unit(layer(name), y, stride=2, padded=False)

    def fork(name: str, y: Maps) -> list[Maps]:
        return [_unit(layer(name + end), y) for end in "ab"]

    if block == "6a":
        return jnp.concat([halve("3x3", x), halve("3x3dbl_3", chain("3x3dbl", 2)), layers.max_pool(x, 2)], axis=-1)
    if block == "7a":
        branches = [halve("3x3_2", chain("3x3", 1)), halve("7x7x3_4", chain("7x7x3", 3)), layers.max_pool(x, 2)]
        return jnp.concat(branches, axis=-1)
    if block.startswith("5"):
        branches = [chain("5x5", 2), chain("3x3dbl", 3)]
    elif block.startswith("6"):
        branches = [chain("7x7", 3), chain("7x7dbl", 5)]
    else:
        branches = [*fork("3x3_2", chain("3x3", 1)), *fork("3x3dbl_3", chain("3x3dbl", 2))]
    if of_2015 and block == "7c":  # a quirk of that graph
        pooled = _unit(layer("_pool"), layers.max_pool(x, 1, 1))
    else:
        pooled = _average_branch(layer("_pool"), x, of_2015)
    return jnp.concat([_unit(layer("1x1"), x), *branches, pooled], axis=-1)


def features(weights: Weights, images: Float[Array, "n h w 3"], of_2015: bool = False) -> Float[Array, "n 2048"]:
    """The last pooling's output, for 299 px images in [-1, 1]."""
    x = _unit(weights["Conv2d_1a_3x3"], images, stride=2, padded=False)
    x = _unit(weights["Conv2d_2a_3x3"], x, padded=False)
    x = layers.max_pool(_unit(weights["Conv2d_2b_3x3"], x), 2)
    x = _unit(weights["Conv2d_3b_1x1"], x)
    x = layers.max_pool(_unit(weights["Conv2d_4a_3x3"], x, padded=False), 2)
    for block in ("5b", "5c", "5d", "6a", "6b", "6c", "6d", "6e", "7a", "7b", "7c"):
        x = _mixed(weights, block, x, of_2015)
    return x.mean(axis=(1, 2))
