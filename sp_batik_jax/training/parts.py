"""From a config to the parts of a GAN."""

import functools
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jax.tree_util import Partial
from jax.typing import DTypeLike
from jaxtyping import Array, Float, UInt8
from ml_collections import ConfigDict

from sp_batik_jax import config as configs
from sp_batik_jax import devices, symmetry
from sp_batik_jax.gan import projected
from sp_batik_jax.gan.discriminator import Discriminator
from sp_batik_jax.gan.generator import Generator
from sp_batik_jax.gan.layers import Features
from sp_batik_jax.gan.losses import Critic, Distance, PixelDistance
from sp_batik_jax.gan.spe import Spe
from sp_batik_jax.gan.state import Gan
from sp_batik_jax.pretrained import lpips, resnet
from sp_batik_jax.pretrained.weights import Weights
from sp_batik_jax.runs import architecture

# Equal settings give the very same optimiser, so that runs which share a step share its compilation.
_adam = functools.cache(optax.adam)
_SUMMARISED = 640
Tiles = UInt8[np.ndarray, "n s s 3"]


class Lpips(Distance):
    """The perceptual distance, computed in `dtype`."""

    weights: Any
    dtype: DTypeLike = struct.field(pytree_node=False, default=jnp.float32)

    def embed(self, images: Features) -> Any:
        """VGG's feature maps."""
        return lpips.features(self.weights, images.astype(self.dtype))

    def between(self, a: Any, b: Any) -> Float[Array, " n"]:
        """LPIPS, image by image."""
        return lpips.distance(self.weights, a, b)


def spe_sets(config: ConfigDict) -> tuple[tuple[symmetry.Operation, ...], ...]:
    """The sets of flips that take turns; none if SPE is off."""
    return tuple(map(tuple, symmetry.parse_sets(config.spe.flips))) if config.spe.weight else ()


def needs_lpips(config: ConfigDict) -> bool:
    """Whether the step uses VGG, for the decoders or for SPE."""
    for_decoders = config.discriminator.kind in ("pixel", "both") and config.discriminator.reconstruction == "lpips"
    return for_decoders or (bool(spe_sets(config)) and config.spe.similarity == "lpips")


def data_operations(config: ConfigDict) -> tuple[symmetry.Operation, ...]:
    """The augmentations of the real tiles. Only those that keep the enforced symmetry are used."""
    safe = symmetry.preserving(configs.enforced_group(config))
    allowed = {"none": [symmetry.IDENTITY], "mirror": [symmetry.IDENTITY, symmetry.OPERATIONS["h"]], "group": safe}
    return tuple(operation for operation in allowed[config.data.augment] if operation in safe)


@devices.jit
def _summaries(
    critic: projected.LightCritic, windows: UInt8[Array | np.ndarray, "n _height _width 3"]
) -> Float[Array, "n _channels"]:
    return projected.summary(critic.stages(jnp.asarray(windows) / 127.5 - 1))


def _on_frozen_features(config: ConfigDict, generator: Generator, light: bool) -> dict[str, Any]:
    """The fields that both kinds of projected critic have."""
    fields = config.discriminator
    heads, features = (
        (projected.LightHeads, resnet.light_features) if light else (projected.ProjectedHeads, resnet.features)
    )
    return {
        "network": heads(fields.feature_width),
        "features": Partial(features, resnet.load(config.pretrained_dir)),
        "mixers": projected.random_mixers(resnet.LIGHT_CHANNELS if light else resnet.CHANNELS, fields.feature_width),
        "shape": generator.map_shape(fields.feature_size or generator.size),
    }


def _light(config: ConfigDict, generator: Generator, reals: Tiles | None) -> projected.LightCritic:
    channels = sum(resnet.LIGHT_CHANNELS)
    unwhitened = np.zeros(channels, np.float32), np.eye(channels, dtype=np.float32)
    critic = projected.LightCritic(**_on_frozen_features(config, generator, light=True), whitening=unwhitened)
    if reals is None:
        return critic
    batches = np.random.RandomState(0).permutation(max(len(reals), _SUMMARISED))[:_SUMMARISED].reshape(-1, 16)
    summaries = [
        _summaries(critic, symmetry.window(reals[rows % len(reals)], config.symmetry.exact or "p1")) for rows in batches
    ]
    return critic.replace(whitening=projected.whitening(np.concat(summaries)))


def _critics(
    config: ConfigDict, generator: Generator, perceptual: Lpips | None, reals: Tiles | None
) -> dict[str, Critic]:
    fields, critics = config.discriminator, dict[str, Critic]()
    if fields.kind == "light":
        return {"light": _light(config, generator, reals)}
    if fields.kind != "projected":
        distance = {"lpips": perceptual, "pixel": PixelDistance(), "none": None}[fields.reconstruction]
        critics["pixel"] = Critic(Discriminator(config.model.d_width), distance)
    if fields.kind != "pixel":
        critics["projected"] = projected.ProjectedCritic(**_on_frozen_features(config, generator, light=False))
    return critics


def _spe(config: ConfigDict, perceptual: Lpips | None) -> Spe | None:
    fields = config.spe
    if not (sets := spe_sets(config)):
        return None
    pixelwise = PixelDistance(1 if fields.similarity == "l1" else 2, fields.reduction)
    similarity = perceptual if perceptual and fields.similarity == "lpips" else pixelwise
    return Spe(sets, fields.weight, similarity, fields.output, fields.alternate == "random")


def from_config(
    config: ConfigDict, lpips_weights: Weights | None = None, reals: Tiles | None = None, **own: Any
) -> Gan:
    """Fetches only the pretrained weights that the step needs. `own` replaces fields; its generator is a class.

    The light discriminator is fitted to the `reals`, and needs them to train well.
    """
    train, generator = config.train, architecture.generator(config, own.pop("generator", None))
    dtype = jnp.dtype(devices.best_precision() if train.precision == "auto" else train.precision)
    perceptual = Lpips(lpips_weights or lpips.load(config.pretrained_dir), dtype) if needs_lpips(config) else None
    return Gan(
        generator=generator,
        critics=_critics(config, generator, perceptual, reals),
        spe=_spe(config, perceptual),
        floor=config.spe.floor,
        g_optimiser=_adam(train.learning_rate, train.beta1, train.beta2),
        d_optimiser=_adam(train.learning_rate * train.d_rate, train.beta1, train.beta2),
        ema_decay=train.ema_decay,
        ema_warmup=train.ema_warmup,
        data_operations=data_operations(config),
        diffaug=train.diffaug,
        dtype=dtype,
    ).replace(**own)


def names(own: Mapping[str, Any]) -> list[str]:
    """What a run records of a user's own parts, so that it can't be resumed without them."""
    return sorted(
        f"{field}[{', '.join(sorted(part))}]" if isinstance(part, Mapping) else field for field, part in own.items()
    )
