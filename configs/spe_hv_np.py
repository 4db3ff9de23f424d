"""The paper's score: FID 111.291, precision 0.819, density 0.762, recall 0.048, coverage 0.463.

Table 1, SPE over hv and np in turn.
"""

from ml_collections import ConfigDict

from sp_batik_jax.config import defaults


def get_config(form: str = "") -> ConfigDict:
    config = defaults(form)
    config.spe.flips = "[hv,np]"
    return config
