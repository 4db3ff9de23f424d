"""Our model that draws pixels: symmetric by construction. docs/results.md has its scores."""

from ml_collections import ConfigDict

from sp_batik_jax.config import defaults


def get_config(form: str = "") -> ConfigDict:
    config = defaults(form)
    config.symmetry.exact = "p4m"
    config.discriminator.update(kind="both", reconstruction="none")
    # With DiffAug's colour changes, the frozen features let the rarer colours go.
    config.train.update(ema_warmup=True, diffaug=("translation",))
    if form:  # the networks draw a quadrant, so they are the size of the paper's small forms
        config.model.size = 64
    else:
        config.train.steps = 50_000
    return config
