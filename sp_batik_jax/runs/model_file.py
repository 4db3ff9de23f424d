"""A generator as one self-describing safetensors file: a run's snapshots, and exported models."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict

from sp_batik_jax import config as configs
from sp_batik_jax import files
from sp_batik_jax.errors import UserError
from sp_batik_jax.gan.spectral import Singular, Tree
from sp_batik_jax.runs import architecture
from sp_batik_jax.symmetry.cell import SQUARE, Cell

FORMAT = 3
_KEY = "sp_batik_jax"


class Snapshot(NamedTuple):
    """An EMA generator with the spectral-norm vectors and BN statistics that belong to its weights."""

    config: ConfigDict
    step: int
    params: Tree
    singulars: Tree
    batch_stats: Tree
    own_class: str = ""  # see `architecture.own_class`
    cell: Cell = SQUARE


def tensors(snapshot: Snapshot) -> dict[str, np.ndarray]:
    """A snapshot's arrays, by their names in the file."""
    singulars = unflatten_dict({path: each._asdict() for path, each in flatten_dict(snapshot.singulars).items()})
    tree = {"params": snapshot.params, "singulars": singulars, "batch_stats": snapshot.batch_stats}
    return {name: np.asarray(value, order="C") for name, value in flatten_dict(tree, sep="/").items()}


def encode(snapshot: Snapshot) -> bytes:
    """The file's bytes. Of the config, only `architecture.fields` goes in."""
    fields = architecture.fields(snapshot.config)
    header = {"format": FORMAT, "step": snapshot.step, "config": fields, "class": snapshot.own_class}
    header["cell"] = snapshot.cell.text()
    return safetensors.numpy.save(tensors(snapshot), {_KEY: json.dumps(header)})


def write(path: Path, snapshot: Snapshot) -> None:
    """Writes or replaces the file, never leaving half of one."""
    files.write(path, encode(snapshot))


def read(path: Path) -> Snapshot:
    """Opens a model file of any format so far."""
    try:
        with safetensors.safe_open(path, "numpy") as stored:
            header = json.loads((stored.metadata() or {})[_KEY])
            if header["format"] > FORMAT:
                raise UserError(f"{path} is in model format {header['format']}; upgrade sp-batik-jax to open it.")
            tree = unflatten_dict({name: stored.get_tensor(name) for name in stored.keys()}, sep="/")  # noqa: SIM118
        vectors = flatten_dict(tree["singulars"], is_leaf=lambda _, node: "sigma" in node)
        singulars = unflatten_dict({name: Singular(**each) for name, each in vectors.items()})
        config = configs.validate(configs.complete(header["config"]))
        described = header.get("class", ""), Cell.parse(header["cell"]) if "cell" in header else SQUARE
        return Snapshot(config, header["step"], tree["params"], singulars, tree["batch_stats"], *described)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"{path} is damaged or is not a model of ours; give a run folder, another --step, or a file from `export`."
        ) from error
