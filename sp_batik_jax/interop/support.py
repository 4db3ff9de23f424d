"""What the PyTorch twin can do. This module loads without PyTorch, so that commands can refuse before they start."""

import importlib.util

from ml_collections import ConfigDict

from sp_batik_jax import config as configs
from sp_batik_jax import symmetry
from sp_batik_jax.errors import UserError


def require_torch() -> None:
    """Refuses if PyTorch is not installed."""
    if importlib.util.find_spec("torch") is None:
        raise UserError("This needs PyTorch; install the torch extra, as in `uv run --extra torch main.py ...`.")


def require_twin_generator(config: ConfigDict) -> None:
    """Refuses a generator that the twin does not have."""
    require_torch()
    if config.symmetry.exact:
        raise UserError("The PyTorch twin has no exact symmetry; use a model whose config.symmetry.exact is empty.")
    if config.attention.kind == "san" and config.attention.san_kind != "patchwise":
        raise UserError("The PyTorch twin has no pairwise SAN; use a model with config.attention.san_kind=patchwise.")


def require_twin(config: ConfigDict) -> None:
    """Refuses a config whose whole step the twin does not have."""
    require_twin_generator(config)
    if config.discriminator.kind != "pixel":
        raise UserError("The PyTorch twin has no projected discriminator; set config.discriminator.kind=pixel.")
    if symmetry.is_hexagonal(configs.enforced_group(config)):
        raise UserError("The PyTorch twin has no hexagonal symmetry; put square flips in config.spe.flips.")
    if "shift" in config.train.diffaug:
        raise UserError("The PyTorch twin has no shift; put translation in config.train.diffaug instead.")
