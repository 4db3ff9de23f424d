"""From a checkpoint of FastGAN's PyTorch release to a run."""

import json
import sys
import warnings
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ml_collections import ConfigDict

from sp_batik_jax import config as configs
from sp_batik_jax import files
from sp_batik_jax.errors import UserError
from sp_batik_jax.gan import state
from sp_batik_jax.gan.generator import small_size
from sp_batik_jax.interop import convert, exporting, names
from sp_batik_jax.interop.twin import build as twin
from sp_batik_jax.pretrained import legacy_torch
from sp_batik_jax.runs import architecture, checkpoints, model_file
from sp_batik_jax.runs.folder import Run
from sp_batik_jax.symmetry.cell import SQUARE, Cell
from sp_batik_jax.training import calibration, parts

Entries = dict[str, np.ndarray]
_VECTORS = ("weight_u", "weight_v")
_EXPECTED = "give an N.pth or all_N.pth that FastGAN's train.py saved"


def _load(path: Path) -> Mapping[str, Any]:
    if not path.is_file():
        raise UserError(f"There is no file {path}; {_EXPECTED}.")
    try:
        if zipfile.is_zipfile(path):
            with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
                content = torch.load(file, map_location="cpu", weights_only=True)
        else:  # from before PyTorch 1.6, which newer versions will read only by running the file's code
            content = legacy_torch.read(path)
    except Exception as error:  # damage is reported under many types
        raise UserError(
            f"{path} is damaged, is not a PyTorch file, or holds more than tensors; {_EXPECTED}."
        ) from error
    if not isinstance(content, Mapping) or not isinstance(content.get("g"), Mapping):
        raise UserError(f'{path} has no generator under "g"; {_EXPECTED}.')
    return content


def _entries(tensors: Any) -> Entries:
    """A state dict as float32 arrays, without DataParallel's prefix or BN's running statistics."""
    if not (isinstance(tensors, Mapping) and all(isinstance(x, torch.Tensor | np.ndarray) for x in tensors.values())):
        raise ValueError("it is not a state dict of tensors")
    kept = {str(name).removeprefix("module."): torch.as_tensor(value) for name, value in tensors.items()}
    return {name: value.detach().float().numpy() for name, value in kept.items() if not name.endswith(convert.RUNNING)}


def _generator_entries(content: Mapping[str, Any]) -> Entries:
    """The EMA generator. A full checkpoint holds the live one under "g", and the EMA as a list in its order."""
    entries = _entries(content["g"])
    if "g_ema" not in content:
        return entries
    parameters, ema = [name for name in entries if not name.endswith(_VECTORS)], content["g_ema"]
    if not isinstance(ema, list | tuple) or len(ema) != len(parameters):
        raise ValueError(f'"g_ema" is not a list of its {len(parameters)} parameters')
    return entries | _entries(dict(zip(parameters, ema, strict=True)))


def _shape(entries: Entries, name: str) -> tuple[int, ...]:
    if name not in entries or entries[name].ndim != 4:
        raise ValueError(f"it has no kernel {name}")
    return entries[name].shape


def _architecture(content: Mapping[str, Any], g: Entries) -> dict[str, Any]:
    if exporting.KEY in content:
        header = json.loads(content[exporting.KEY])
        if header["format"] > exporting.FORMAT:
            raise ValueError(f"it is in export format {header['format']}, which needs a newer sp-batik-jax")
        return architecture.fields(configs.complete(header["config"]))  # a field added since has its default
    latent, channels, *_ = _shape(g, "init.init.0.weight_orig")
    size = max((n for n in (64, 128, 256, 512, 1024) if f"feat_{n}.1.weight_orig" in g), default=32)
    return {"model.size": size, "model.latent": latent, "model.g_width": channels / 2048}


def _cell(content: Mapping[str, Any]) -> Cell:
    header = json.loads(content.get(exporting.KEY, "{}"))
    return Cell.parse(header["cell"]) if "cell" in header else SQUARE


def _require_fit(entries: Entries, build: Callable[[ConfigDict], torch.nn.Module], config: ConfigDict) -> None:
    with torch.device("meta"):
        wanted = {k: tuple(x.shape) for k, x in build(config).state_dict().items() if not k.endswith(convert.RUNNING)}
    for name in [*wanted, *entries]:
        if name not in wanted or name not in entries:
            raise ValueError(f"it has {'no' if name in wanted else 'an unknown'} entry {name!r}")
        if entries[name].shape != wanted[name]:
            raise ValueError(f"{name} is shaped {entries[name].shape}, not {wanted[name]}")
        if not np.isfinite(entries[name]).all():
            raise ValueError(f"{name} holds numbers that are not finite")


def read(path: Path) -> tuple[ConfigDict, Entries, Entries | None, Cell]:
    """The config that its shapes imply, its EMA generator, its discriminator if that fits, and its cell."""
    content = _load(path)
    try:
        g, cell = _generator_entries(content), _cell(content)
        config = configs.validate(configs.complete(_architecture(content, g)))
        _require_fit(g, twin.generator, config)
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"Can't use the generator in {path}: {error}; {_EXPECTED}.") from error
    if "d" not in content:
        return config, g, None, cell
    try:
        d = _entries(content["d"])
        width = _shape(d, "rf_big.0.weight_orig")[0] / 1024
        both = configs.validate(configs.override(config, {"model.d_width": width}))
        _require_fit(d, twin.discriminator, both)
    except (ValueError, UserError) as error:
        print(f"The discriminator is left out, so fine-tuning starts it afresh: {error}", file=sys.stderr)
        return config, g, None, cell
    return both, g, d, cell


def import_run(path: str | Path, out: str | Path) -> tuple[ConfigDict, bool]:
    """Writes a run at step 0. Returns its config, and whether it has the discriminator."""
    path, out = files.expanded(path), files.expanded(out)
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise UserError(f"{out} already exists; choose another --out.")
    config, g, d, cell = read(path)
    config.data.source = path.name
    gan = parts.from_config(configs.override(config, {"discriminator.reconstruction": "pixel"}))  # needs no download
    like, small = state.template(gan), small_size(config.model.size)
    # The release keeps no BN statistics for its EMA weights, and its u belongs to the live ones.
    snapshot = calibration.snapshot(config, gan.generator, 0, *names.from_state_dict(g, *like.g[:2], small))
    with files.scratch(out.parent) as scratch:
        run = Run(scratch)
        run.begin(config, {"fingerprint": "imported", "count": 0}, "imported from PyTorch")
        model_file.write(run.generator_file(0), snapshot._replace(cell=cell))
        if d is not None:
            params, singulars = names.from_state_dict(d, like.d.params["pixel"], like.d.singulars["pixel"], small)
            player = {"params": {"pixel": params}, "singulars": {"pixel": singulars}}
            checkpoints.Writing(run, 0, checkpoints.by_name({"d": player})).finished()
        if out.exists():
            out.rmdir()
        run.path.rename(out)
    return config, d is not None
