"""The paper's score: FID 97.852, precision 0.762, density 0.696, recall 0.094, coverage 0.490.

Tables 1 and 2, SPE over h and v.
"""

from ml_collections import ConfigDict

from sp_batik_jax.config import defaults


def get_config(form: str = "") -> ConfigDict:
    config = defaults(form)
    config.spe.flips = "hv"
    return config
