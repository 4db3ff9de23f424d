"""The paper's score: FID 110.106, precision 0.821, density 0.863, recall 0.047, coverage 0.557.

Table 1, FastGAN alone.
"""

from ml_collections import ConfigDict

from sp_batik_jax.config import defaults


def get_config(form: str = "") -> ConfigDict:
    return defaults(form)
