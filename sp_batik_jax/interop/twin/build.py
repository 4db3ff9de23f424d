"""From a config to the twin's networks."""

import functools

from ml_collections import ConfigDict
from torch import nn

from sp_batik_jax.interop import support
from sp_batik_jax.interop.twin.attention import EfficientAttention, PatchwiseAttention, pointwise
from sp_batik_jax.interop.twin.networks import Discriminator, Generator


def _attention(fields: ConfigDict, channels: int) -> nn.Module:
    conv = functools.partial(pointwise, std=fields.init_std, spectral=fields.spectral_norm)
    if fields.kind == "san":
        return PatchwiseAttention(channels, fields.san_footprint, conv)
    keys, values = (max(1, round(channels * ratio)) for ratio in (fields.key_ratio, fields.value_ratio))
    return EfficientAttention(channels, keys, values, fields.heads, conv)


def generator(config: ConfigDict) -> Generator:
    """The config's generator, untrained, with FastGAN's names for its weights."""
    support.require_twin_generator(config)
    model, fields = config.model, config.attention
    levels = () if fields.kind == "none" else fields.levels
    attention = {level: functools.partial(_attention, fields) for level in levels}
    return Generator(model.size, model.latent, model.g_width, attention, fields.position == "output")


def discriminator(config: ConfigDict) -> Discriminator:
    """The config's discriminator, untrained."""
    support.require_twin(config)
    return Discriminator(config.model.size, config.model.d_width, config.discriminator.reconstruction != "none")
