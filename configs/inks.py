"""The model to pick on a laptop: flat inks, sharp at any size. docs/results.md has its scores."""

from ml_collections import ConfigDict

from sp_batik_jax.config import defaults
from sp_batik_jax.errors import UserError


def get_config(form: str = "") -> ConfigDict:
    """Ten minutes on two CPU cores; `inks:large` is the same design for a GPU."""
    if form not in ("", "large"):
        raise UserError(f"There is no form {form!r} of inks, which is small already; write :large, or nothing.")
    config = defaults()
    config.symmetry.exact = "p4m"
    config.model.update(inks=6, size=128, latent=24, g_width=0.125)
    config.discriminator.update(kind="light", reconstruction="none", feature_width=0.25)
    config.train.update(steps=2800, batch_size=16, learning_rate=2e-3, d_rate=0.25, beta1=0.0, beta2=0.9)
    config.train.update(ema_decay=0.995, ema_warmup=True, diffaug=("shift",))
    if form == "large":
        config.model.update(size=256, g_width=0.5)
        config.discriminator.feature_width = 1.0
        config.train.update(steps=20_000, batch_size=32, ema_decay=0.998)
    else:
        config.eval.metrics = ()
    return config
