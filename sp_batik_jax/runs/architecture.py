"""The settings that make up a generator, and the generator that they make."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
from flax.core import FrozenDict
from ml_collections import ConfigDict

from sp_batik_jax import config as configs
from sp_batik_jax.convolution import Edges
from sp_batik_jax.errors import UserError
from sp_batik_jax.gan.attention import EfficientAttention, SelfAttention
from sp_batik_jax.gan.exact import ExactGenerator
from sp_batik_jax.gan.generator import CHANNELS, Generator
from sp_batik_jax.gan.inks import InkGenerator
from sp_batik_jax.gan.layers import scaled

# A user's subclass of `Generator`, or anything else that makes one from the same arguments.
Kind = Callable[..., Generator]


def fields(config: ConfigDict) -> dict[str, Any]:
    """All that a model file stores of a config, so that a shared model tells nothing about its maker's folders."""
    flat = configs.flatten(config)
    return {name: value for name, value in flat.items() if name.startswith(("model.", "attention.", "symmetry."))}


def _attention(settings: ConfigDict, channels: int, edges: Edges) -> nn.Module:
    kernels = {"spectral": settings.spectral_norm, "std": settings.init_std}
    if settings.kind == "san":
        if channels % 32:
            raise UserError(f"SAN needs a multiple of 32 channels, not {channels}; change config.model.g_width.")
        return SelfAttention(settings.san_kind == "pairwise", settings.san_footprint, edges, **kernels)
    keys, values = (max(1, round(channels * ratio)) for ratio in (settings.key_ratio, settings.value_ratio))
    if keys % settings.heads or values % settings.heads:
        raise UserError(
            f"config.attention.heads={settings.heads} does not divide {keys} key and {values} value channels; "
            "choose a number that does."
        )
    return EfficientAttention(keys, values, settings.heads, **kernels)


def generator(config: ConfigDict, kind: Kind | None = None) -> Generator:
    """The config's network, or a user's own `kind` of it."""
    group, attention = config.symmetry.exact, config.attention
    edges = ExactGenerator(group=group).edges() if group else SelfAttention.edges
    levels = attention.levels if attention.kind != "none" else ()
    blocks = {level: _attention(attention, scaled(CHANNELS[level], config.model.g_width), edges) for level in levels}
    shape = configs.network_size(config), config.model.latent, config.model.g_width
    own: dict[str, Any] = {"group": group} if group else {}
    own |= {"inks": config.model.inks} if config.model.inks else {}
    built_in = InkGenerator if config.model.inks else ExactGenerator if group else Generator
    return (kind or built_in)(*shape, FrozenDict(blocks), attention.position == "output", **own)


def own_class(generator: Generator) -> str:
    """The name of a user's subclass, which no file can rebuild; "" for ours."""
    return "" if type(generator) in (Generator, ExactGenerator, InkGenerator) else type(generator).__name__
