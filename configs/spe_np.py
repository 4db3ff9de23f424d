"""The paper's score: FID 103.782, precision 0.838, density 0.866, recall 0.068, coverage 0.564.

Table 1, SPE over n and p.
"""

from ml_collections import ConfigDict

from sp_batik_jax.config import defaults


def get_config(form: str = "") -> ConfigDict:
    config = defaults(form)
    config.spe.flips = "np"
    return config
