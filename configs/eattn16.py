"""The paper's score: FID 99.62, precision 0.772, density 0.763, recall 0.102, coverage 0.480.

Table 2, SPE hv with efficient attention at 16×16.
"""

from ml_collections import ConfigDict

from sp_batik_jax.config import defaults


def get_config(form: str = "") -> ConfigDict:
    config = defaults(form)
    config.spe.flips = "hv"
    config.attention.kind = "efficient"
    config.attention.levels = (16,)
    return config
