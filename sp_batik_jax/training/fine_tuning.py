"""Starting a run from another's weights."""

import sys
from pathlib import Path

import jax
import numpy as np

from sp_batik_jax import model_file, sampling
from sp_batik_jax.errors import UserError
from sp_batik_jax.runs import Run
from sp_batik_jax.training import checkpoints
from sp_batik_jax.training.recipe import Recipe
from sp_batik_jax.training.state import State, player


def inherit(recipe: Recipe, fresh: State, source: Path) -> State:
    """Takes the source's best (or latest) generator, and each discriminator of that step that fits.

    The optimisers and the step count start afresh.
    """
    snapshot = sampling.load(source).snapshot
    theirs, ours = model_file.architecture(snapshot.config), model_file.architecture(recipe.config)
    changed = [
        f"config.{name}={theirs[name]!r}" for name in ours if ours[name] != theirs[name] and "d_width" not in name
    ]
    if changed:
        raise UserError(f"config.train.init_from: {source} is another generator; set {', '.join(changed)}.")
    run = Run(source)
    saved = checkpoints.steps(run) if source.is_dir() else []
    arrays = checkpoints.read(run, min(saved, key=lambda step: abs(step - snapshot.step))) if saved else {}
    params, singulars = dict(fresh.d.params), dict(fresh.d.singulars)
    for name in params:
        try:
            params[name], singulars[name] = (
                checkpoints.from_names(params[name], arrays, f"d.params.{name}."),
                checkpoints.from_names(singulars[name], arrays, f"d.singulars.{name}."),
            )
        except KeyError:
            print(f"{source} has no {name} discriminator of this shape, so that starts untrained.", file=sys.stderr)
    g, d = player(recipe, snapshot.params, snapshot.singulars), player(recipe, params, singulars)
    return fresh._replace(g=g, d=d, ema=jax.tree.map(np.copy, g.params))
