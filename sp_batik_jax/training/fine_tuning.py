"""Starting a run from another's weights."""

import sys
from pathlib import Path
from typing import Any

from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict

from sp_batik_jax.errors import UserError
from sp_batik_jax.gan import state
from sp_batik_jax.gan.spectral import Tree
from sp_batik_jax.runs import architecture, checkpoints, sampling
from sp_batik_jax.runs.folder import Run


def _take(params: Tree, singulars: Tree, offered: dict[str, Any], prefix: str) -> tuple[dict[str, Tree], list[str]]:
    """A new network's variables, with each block replaced if all its weights are offered; and the other blocks."""
    params, vectors, new = dict(params), flatten_dict(singulars), []
    for block in params:
        try:
            params[block] = checkpoints.from_names(params[block], offered, prefix.format("params") + f"{block}.")
        except KeyError:
            new.append(block)
    for path in vectors:
        if path[0] not in new:
            vectors[path] = offered.get(prefix.format("singulars") + ".".join((*path, "u")), vectors[path])
    return {"params": params, "spectral": unflatten_dict(vectors)}, new


def inherit(config: ConfigDict, gan: state.Gan, kind: architecture.Kind | None) -> state.State:
    """Takes every block that fits, of the source's best (or latest) generator and of that step's discriminators.

    The optimisers and the step count start afresh.
    """
    source, fresh = Path(config.train.init_from), state.initial(gan, config.seed)
    snapshot = sampling.load(source, generator=kind, keep=False).snapshot
    offered = checkpoints.by_name({"params": snapshot.params, "singulars": snapshot.singulars})
    g, new_in_g = _take(fresh.g.params, fresh.g.singulars, offered, "{}.")
    if len(new_in_g) == len(fresh.g.params):
        theirs, ours = architecture.fields(snapshot.config), architecture.fields(config)
        settings = ", ".join(f"config.{name}={value!r}" for name, value in theirs.items() if ours.get(name) != value)
        raise UserError(f"config.train.init_from: no part of {source}'s generator fits this one; set {settings}.")
    news = [f"the generator's {', '.join(new_in_g)}"] if new_in_g else []
    saved = Run(source).checkpoint_steps()
    offered = checkpoints.read(Run(source), min(saved, key=lambda step: abs(step - snapshot.step))) if saved else {}
    d: dict[str, Tree] = {"params": {}, "spectral": {}}
    for name, params in fresh.d.params.items():
        variables, new = _take(params, fresh.d.singulars.get(name, {}), offered, f"d.{{}}.{name}.")
        for collection, tree in variables.items():
            d[collection][name] = tree
        if new:
            news.append(f"the {name} discriminator" + ("" if len(new) == len(params) else f"'s {', '.join(new)}"))
    print(f"Starting from {source}. New and untrained: {'; '.join(news) or 'nothing'}.", file=sys.stderr)
    return state.start(gan, config.seed, g, d)
