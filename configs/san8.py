"""The paper's score: FID 122.27, precision 0.797, density 0.774, recall 0.011, coverage 0.428.

Table 2, SPE hv with SAN at 8×8.
"""

from ml_collections import ConfigDict

from sp_batik_jax.config import defaults


def get_config(form: str = "") -> ConfigDict:
    config = defaults(form)
    config.spe.flips = "hv"
    config.attention.kind = "san"
    config.attention.levels = (8,)
    return config
