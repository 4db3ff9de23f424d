"""SP-BatikGAN in JAX. `load("runs/quickstart").generate(range(16))` gives uint8 tiles."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sp_batik_jax.runs.sampling import Model as _Model
else:
    _Model = Any


def load(path: str | Path, step: int | str | None = None, generator: Any = None) -> _Model:
    """The generator of a run folder or an exported model; `step` is "best", "latest" or a number.

    A model that was trained with a `generator` class of your own needs that class again.
    """
    from sp_batik_jax.runs import sampling  # here, so that importing the package does not import JAX

    return sampling.load(path, step, generator)
