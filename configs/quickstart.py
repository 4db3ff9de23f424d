"""A small model of flat inks on synthetic batik: a few minutes on two CPU cores, with nothing to download."""

from ml_collections import ConfigDict

from sp_batik_jax.config import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.data.source = "synthetic"
    config.symmetry.exact = "p4m"
    config.model.update(inks=6, size=128, latent=24, g_width=0.125, d_width=0.0625)
    config.discriminator.reconstruction = "none"
    config.train.update(steps=2000, learning_rate=2e-3, beta1=0.0, beta2=0.99)
    config.train.update(ema_decay=0.99, ema_warmup=True, diffaug=("shift",))
    config.eval.metrics = ()
    return config
