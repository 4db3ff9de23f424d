"""The paper's score: FID 139.78, precision 0.875, density 0.773, recall 0.007, coverage 0.298.

Table 2, SPE hv with SAN at 16×16.
"""

from ml_collections import ConfigDict

from sp_batik_jax.config import defaults


def get_config(form: str = "") -> ConfigDict:
    config = defaults(form)
    config.spe.flips = "hv"
    config.attention.kind = "san"
    config.attention.levels = (16,)
    return config
