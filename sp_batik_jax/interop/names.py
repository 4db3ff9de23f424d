"""Our parameter trees under the names and layouts of the FastGAN release's state dicts."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Float

from sp_batik_jax.gan.generator import NOISY_LEVELS
from sp_batik_jax.gan.spectral import Singular, Tree, iterate

_NOISY = "|".join(map(str, NOISY_LEVELS))
# (ours, theirs) for the start of a dotted path; the first that matches wins. Attention blocks keep their names.
_GENERATOR = [
    (r"seed\.norm", "init.init.1"),
    (r"seed", "init.init.0"),
    (r"up_(\d+)\.conv", r"feat_\1.1"),
    (r"up_(\d+)\.noise_weight", r"feat_\1.2.weight"),
    (rf"up_({_NOISY})\.norm", r"feat_\1.3"),
    (r"up_(\d+)\.norm", r"feat_\1.2"),
    (r"refine_(\d+)\.conv", r"feat_\1.5"),
    (r"refine_(\d+)\.noise_weight", r"feat_\1.6.weight"),
    (r"refine_(\d+)\.norm", r"feat_\1.7"),
    (r"sle_(\d+)\.squeeze", r"se_\1.main.1"),
    (r"sle_(\d+)\.excite", r"se_\1.main.3"),
    (r"to_small", "to_128"),
]


def _discriminator_rules(small_size: int) -> list[tuple[str, str]]:
    def conv_and_norm(ours: str, theirs: str, index: int) -> list[tuple[str, str]]:
        return [(rf"{ours}\.conv", f"{theirs}.{index}"), (rf"{ours}\.norm", f"{theirs}.{index + 1}")]

    rules = [*conv_and_norm("stem_256", "down_from_big", 2), ("stem", "down_from_big.0")]
    rules += [*conv_and_norm("head_big", "rf_big", 0), ("logits_big", "rf_big.3"), ("logits_small", "rf_small")]
    rules += [("small_stem", "down_from_small.0"), (r"(decoder_\w+)\.to_image", r"\1.main.5")]
    for level in (128, 64, 32, 16, 8):
        block, excitation = f"down_{512 // level}", f"se_{64 // level}_{512 // level}"
        rules += conv_and_norm(rf"down_{level}\.reduce", f"{block}.main", 0)
        rules += conv_and_norm(rf"down_{level}\.refine", f"{block}.main", 3)
        rules += conv_and_norm(rf"down_{level}\.direct", f"{block}.direct", 1)
        rules += [(rf"sle_{level}\.squeeze", f"{excitation}.main.1"), (rf"sle_{level}\.excite", f"{excitation}.main.3")]
        rules += conv_and_norm(f"small_{level}", f"down_from_small.{(small_size // level).bit_length() - 1}.main", 0)
        rules += conv_and_norm(rf"(decoder_\w+)\.up_{level}", rf"\1.main.{level.bit_length() - 4}", 1)
    return rules


def release_names(params: Tree, vectors: Tree, small_size: int = 128) -> dict[tuple[str, ...], str]:
    """The state-dict name of each parameter of a generator, a pixel discriminator or an attention block."""
    rules = _discriminator_rules(small_size) if "stem" in params else _GENERATOR
    normalised, names = flatten_dict(vectors), {}
    for path in flatten_dict(params):
        name = re.sub(r"\.(kernel|scale)$", ".weight_orig" if path in normalised else ".weight", ".".join(path))
        matches = (re.subn(rf"^{ours}\b", theirs, name) for ours, theirs in rules)
        names[path] = next((renamed for renamed, count in matches if count), name)
    return names


def _axes(name: str) -> tuple[int, ...]:
    """From (out, h, w, in) to PyTorch's (out, in, h, w), or (in, out, h, w) for the transposed convolution."""
    return (3, 0, 1, 2) if name.startswith("init.") else (0, 3, 1, 2)


def to_state_dict(params: Tree, vectors: Tree, small_size: int = 128) -> dict[str, Float[np.ndarray, "..."]]:
    """Parameters (or their gradients) in the release's form, with `weight_u` and `weight_v` for each `Singular`."""
    flat, singulars, entries = flatten_dict(params), flatten_dict(vectors), {}
    for path, name in release_names(params, vectors, small_size).items():
        value = np.asarray(flat[path])
        entries[name] = value.transpose(_axes(name)) if value.ndim == 4 else value
        if isinstance(singular := singulars.get(path), Singular):
            entries[name.replace("_orig", "_u")] = np.asarray(singular.u)
            v = np.asarray(singular.v).reshape(value.shape[1:])
            entries[name.replace("_orig", "_v")] = v.transpose(2, 0, 1).ravel()
    return entries


def from_state_dict(
    entries: Mapping[str, Any], params: Tree, vectors: Tree, small_size: int = 128
) -> tuple[Tree, Tree]:
    """The (parameters, `Singular`s) of a state dict of arrays, in trees like these."""
    names, found = release_names(params, vectors, small_size), {}
    for path, name in names.items():
        value = np.asarray(entries[name])
        found[path] = value.transpose(np.argsort(_axes(name))) if value.ndim == 4 else value
    starts = {path: np.asarray(entries[names[path].replace("_orig", "_u")]) for path in flatten_dict(vectors)}
    return unflatten_dict(found), iterate(unflatten_dict(found), unflatten_dict(starts))
