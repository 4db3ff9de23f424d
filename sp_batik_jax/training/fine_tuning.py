"""Starting a run from another's weights."""

import sys
from pathlib import Path

from ml_collections import ConfigDict

from sp_batik_jax import architecture, sampling
from sp_batik_jax.errors import UserError
from sp_batik_jax.gan import state
from sp_batik_jax.runs import Run
from sp_batik_jax.training import checkpoints


def inherit(config: ConfigDict, gan: state.Gan, kind: architecture.Kind | None) -> state.State:
    """Takes the source's best (or latest) generator, and each discriminator of that step that fits.

    The optimisers and the step count start afresh.
    """
    source = Path(config.train.init_from)
    snapshot = sampling.load(source, generator=kind, keep=False).snapshot
    theirs, ours = architecture.fields(snapshot.config), architecture.fields(config)
    changed = [name for name in theirs if ours.get(name) != theirs[name] and name != "model.d_width"]
    if changed:
        settings = ", ".join(f"config.{name}={theirs[name]!r}" for name in changed)
        raise UserError(f"config.train.init_from: {source} is another generator; set {settings}.")
    saved = Run(source).checkpoint_steps()
    arrays = checkpoints.read(Run(source), min(saved, key=lambda step: abs(step - snapshot.step))) if saved else {}
    params, singulars, _ = state.initial(gan, config.seed).d
    for name in params:
        try:
            params[name], singulars[name] = (
                checkpoints.from_names(params[name], arrays, f"d.params.{name}."),
                checkpoints.from_names(singulars.get(name, {}), arrays, f"d.singulars.{name}."),
            )
        except KeyError:
            print(f"{source} has no {name} discriminator of this shape, so that starts untrained.", file=sys.stderr)
    g = {"params": snapshot.params, "spectral": snapshot.singulars}
    return state.start(gan, config.seed, g, {"params": params, "spectral": singulars})
