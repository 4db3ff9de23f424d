"""The paper's score: FID 90.76, precision 0.737, density 0.661, recall 0.204, coverage 0.541.

Table 2, SPE hv with efficient attention at 32×32.
"""

from ml_collections import ConfigDict

from sp_batik_jax.config import defaults


def get_config(form: str = "") -> ConfigDict:
    config = defaults(form)
    config.spe.flips = "hv"
    config.attention.kind = "efficient"
    config.attention.levels = (32,)
    return config
