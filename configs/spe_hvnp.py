"""The paper's score: FID 102.624, precision 0.835, density 0.904, recall 0.067, coverage 0.570.

Table 1, SPE over all four flips.
"""

from ml_collections import ConfigDict

from sp_batik_jax.config import defaults


def get_config(form: str = "") -> ConfigDict:
    config = defaults(form)
    config.spe.flips = "hvnp"
    return config
