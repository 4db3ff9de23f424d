"""From a config to a generator: the only place where the networks meet the config."""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from ml_collections import ConfigDict

from sp_batik_jax.config import network_size
from sp_batik_jax.errors import UserError
from sp_batik_jax.networks.attention import EfficientAttention, SelfAttention
from sp_batik_jax.networks.generator import CHANNELS, Generator, group_edges
from sp_batik_jax.networks.layers import scaled


def _attention_block(fields: ConfigDict, group: str, channels: int, name: str) -> nn.Module:
    kernels = {"spectral": fields.spectral_norm, "name": name}
    if fields.kind == "san":
        if channels % 32:
            raise UserError(f"SAN needs a multiple of 32 channels, not {channels}; change config.model.g_width.")
        edges = group_edges(group) if group else SelfAttention.edges
        return SelfAttention(fields.san_kind == "pairwise", fields.san_footprint, edges, **kernels)
    sizes = [max(1, round(channels * ratio)) for ratio in (fields.key_ratio, fields.value_ratio)]
    if any(size % fields.heads for size in sizes):
        raise UserError(
            f"config.attention.heads={fields.heads} does not divide {sizes[0]} key and {sizes[1]} value channels; "
            "choose a number that does."
        )
    return EfficientAttention(sizes[0], sizes[1], fields.heads, **kernels)


def generator(config: ConfigDict, dtype: DTypeLike = jnp.float32) -> Generator:
    """Refuses attention that does not fit its level's channels."""
    attention: Callable[..., nn.Module] | None = None
    if config.attention.kind != "none":
        attention = functools.partial(_attention_block, config.attention, config.symmetry.exact)
        for level in config.attention.levels:
            attention(scaled(CHANNELS[level], config.model.g_width), name="check")
    return Generator(
        size=network_size(config),
        latent=config.model.latent,
        width=config.model.g_width,
        group=config.symmetry.exact,
        attention=attention,
        attention_levels=config.attention.levels,
        attention_feeds_gate=config.attention.position == "output",
        dtype=dtype,
    )
