"""The paper's score: FID 99.62, precision 0.772, density 0.775, recall 0.087, coverage 0.461.

Table 2, SPE hv with efficient attention at 8×8.
"""

from ml_collections import ConfigDict

from sp_batik_jax.config import defaults


def get_config(form: str = "") -> ConfigDict:
    config = defaults(form)
    config.spe.flips = "hv"
    config.attention.kind = "efficient"
    config.attention.levels = (8,)
    return config
