"""A small exact-p4m model on synthetic batik: a few minutes on two CPU cores, with nothing to download."""

from ml_collections import ConfigDict

from sp_batik_jax.config import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.data.source = "synthetic"
    config.model.update(size=64, latent=64, g_width=0.125, d_width=0.125)
    config.symmetry.exact = "p4m"
    config.discriminator.reconstruction = "pixel"
    config.train.update(steps=3500, learning_rate=1e-3, ema_decay=0.99, ema_warmup=True, diffaug=("translation",))
    config.eval.metrics = ()
    return config
