"""The model to pick: symmetric by construction. docs/exact.md has its scores beside the paper's best model."""

from ml_collections import ConfigDict

from sp_batik_jax.config import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.symmetry.exact = "p4m"
    config.discriminator.update(kind="both", reconstruction="none")
    # With DiffAug's colour changes, the frozen features let the rarer colours go.
    config.train.update(steps=50_000, ema_warmup=True, diffaug=("translation",))
    return config
