"""A generator as a PyTorch checkpoint."""

import io
import json

import numpy as np
import torch
from flax.traverse_util import flatten_dict

from sp_batik_jax.interop import convert, names
from sp_batik_jax.interop.twin import build
from sp_batik_jax.runs import architecture, model_file

FORMAT = 1
KEY = "sp_batik_jax"


def state_dict(snapshot: model_file.Snapshot) -> dict[str, torch.Tensor]:
    """With the snapshot's own BN statistics as the running ones, so that after `eval()` it draws what we draw."""
    generator = build.generator(snapshot.config)
    entries = names.to_state_dict(snapshot.params, snapshot.singulars)
    statistics = flatten_dict(snapshot.batch_stats)
    for (*layer, leaf), name in names.release_names(snapshot.params, snapshot.singulars).items():
        if leaf == "scale":
            mean, square = (np.asarray(statistics[*layer, moment]) for moment in ("mean", "square"))
            entries[name.removesuffix("weight") + "running_mean"] = mean
            entries[name.removesuffix("weight") + "running_var"] = np.maximum(square - mean**2, 0)
    convert.load(generator, entries)
    return generator.state_dict()


def encode(snapshot: model_file.Snapshot) -> bytes:
    """Laid out like the release's N.pth, with no discriminator, and with the architecture beside it as JSON."""
    header = {"format": FORMAT, "step": snapshot.step, "config": architecture.fields(snapshot.config)}
    header["cell"] = snapshot.cell.text()
    content = io.BytesIO()
    torch.save({"g": state_dict(snapshot), KEY: json.dumps(header)}, content)
    return content.getvalue()
