"""Round footprints on a grid that may slant, for trapping and cleaning."""

import numpy as np
from jaxtyping import Bool, Float

Mask = Bool[np.ndarray, "_height _width"]


def disc(radius: float, steps: Float[np.ndarray, "2 2"]) -> Mask:
    """The samples within a radius of one, on a grid whose columns and rows are these steps apart on the page."""
    across, down = (int(radius * reach) for reach in np.linalg.norm(np.linalg.inv(steps), axis=1))
    offsets = np.stack(np.meshgrid(np.arange(-across, across + 1), np.arange(-down, down + 1)), axis=-1)
    return np.linalg.norm(offsets @ steps.T, axis=-1) <= radius * (1 + 1e-6)


def trap_disc(trap: float, steps: Float[np.ndarray, "2 2"]) -> Mask:
    """A trap is never rounded away to nothing."""
    sample = float(np.linalg.norm(steps, axis=0).max())
    return disc(max(trap + sample / 4, sample), steps)
