"""The scores that Chrystian and Wahyono (2023) report, and when ours may stand beside them."""

from typing import Any

from ml_collections import ConfigDict

from sp_batik_jax import config as configs
from sp_batik_jax.reproduce import rows

COLUMNS = ("fid", "precision", "density", "recall", "coverage")
SCORES = {
    "baseline": (110.106, 0.821, 0.863, 0.047, 0.557),
    "spe_hv": (97.852, 0.762, 0.696, 0.094, 0.490),
    "spe_np": (103.782, 0.838, 0.866, 0.068, 0.564),
    "spe_hvnp": (102.624, 0.835, 0.904, 0.067, 0.570),
    "spe_hv_np": (111.291, 0.819, 0.762, 0.048, 0.463),
    "san8": (122.27, 0.797, 0.774, 0.011, 0.428),
    "san16": (139.78, 0.875, 0.773, 0.007, 0.298),
    "eattn8": (99.62, 0.772, 0.775, 0.087, 0.461),
    "eattn16": (99.62, 0.772, 0.763, 0.102, 0.480),
    "eattn32": (90.76, 0.737, 0.661, 0.204, 0.541),
    "eattn32 spe.flips=": (127.06,),
}
CAVEAT = (
    "The paper's scores, in brackets, are its best of five runs. It used InceptionV3 and VGG-16 in TensorFlow and does "
    "not say with which weights. Ours are named below, and other weights give other numbers, so compare the order of "
    "the rows rather than the values."
)


def _essence(config: ConfigDict) -> dict[str, Any]:
    """The model, the budget and the scoring, but for the choices that the paper does not state."""
    budget = {name: config[name] for name in ("data.source", "train.steps", "eval.patience")}
    return configs.learning_fields(config) | budget | dict.fromkeys(("eval.fid_network", "eval.seed"))


def scores(config: ConfigDict) -> dict[str, float]:
    """The paper's scores for a run of this config: none, unless its model, data and steps are all the paper's."""
    if config.data.source == configs.defaults().data.source:
        for text, values in SCORES.items():
            if _essence(rows.parse(text, {}).config) == _essence(config):
                return dict(zip(COLUMNS, values, strict=False))
    return {}
