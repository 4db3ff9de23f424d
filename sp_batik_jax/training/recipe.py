"""What a config means for the step: its networks, optimiser and frozen weights."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import optax
from jax.typing import DTypeLike
from ml_collections import ConfigDict

from sp_batik_jax import devices, symmetry
from sp_batik_jax.networks import build, projected
from sp_batik_jax.networks.discriminator import Discriminator
from sp_batik_jax.networks.generator import Generator
from sp_batik_jax.pretrained import lpips, resnet

Frozen = dict[str, Any]


@dataclasses.dataclass(frozen=True, eq=False)
class Recipe:
    """Everything about a step that is fixed when it is compiled."""

    config: ConfigDict
    dtype: DTypeLike
    generator: Generator
    discriminator: Discriminator | None
    heads: projected.ProjectedHeads | None
    optimiser: optax.GradientTransformation
    data_operations: list[symmetry.Operation]
    spe_sets: list[list[symmetry.Operation]]

    @property
    def group(self) -> str:
        return self.config.symmetry.exact or "p1"

    @property
    def reconstructs(self) -> bool:
        return self.discriminator is not None and self.config.discriminator.reconstruction != "none"

    @property
    def needs_lpips(self) -> bool:
        for_decoders = self.reconstructs and self.config.discriminator.reconstruction == "lpips"
        return for_decoders or (bool(self.spe_sets) and self.config.spe.similarity == "lpips")


def data_operations(config: ConfigDict) -> list[symmetry.Operation]:
    """The augmentations of the real tiles. Only those that keep the enforced symmetry are used."""
    enforced = [symmetry.closure(each) for each in symmetry.parse_sets(config.spe.flips) if config.spe.weight]
    safe = symmetry.preserving(symmetry.closure(symmetry.group(config.symmetry.exact or "p1").union(*enforced)))
    allowed = {"none": [symmetry.IDENTITY], "mirror": [symmetry.IDENTITY, symmetry.OPERATIONS["h"]], "group": safe}
    return [operation for operation in allowed[config.data.augment] if operation in safe]


def from_config(config: ConfigDict) -> Recipe:
    train, kind = config.train, config.discriminator.kind
    dtype = jnp.dtype(devices.best_precision() if train.precision == "auto" else train.precision)
    return Recipe(
        config=config,
        dtype=dtype,
        generator=build.generator(config, dtype),
        discriminator=Discriminator(config.model.d_width, dtype) if kind != "projected" else None,
        heads=projected.ProjectedHeads(config.discriminator.feature_width) if kind != "pixel" else None,
        optimiser=optax.adam(train.learning_rate, train.beta1, train.beta2, eps=1e-8),
        data_operations=data_operations(config),
        spe_sets=symmetry.parse_sets(config.spe.flips) if config.spe.weight else [],
    )


def load_frozen(recipe: Recipe) -> Frozen:
    """The weights that the step reads but never changes. Only those it needs are fetched."""
    config = recipe.config
    frozen: Frozen = {}
    if recipe.needs_lpips:
        frozen["lpips"] = lpips.load(config.pretrained_dir)
    if recipe.heads:
        frozen["resnet"] = resnet.load(config.pretrained_dir)
        frozen["mixers"] = projected.random_mixers(resnet.CHANNELS, config.discriminator.feature_width)
    return frozen
