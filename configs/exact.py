"""The model to pick: symmetric by construction. docs/exact.md has its scores beside the paper's best model."""

from ml_collections import ConfigDict

from sp_batik_jax.config import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.symmetry.exact = "p4m"
    config.discriminator.update(kind="both", reconstruction="none")
    config.train.update(steps=50_000, ema_warmup=True)
    return config
