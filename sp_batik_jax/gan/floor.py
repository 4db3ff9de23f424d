"""Our guard for SPE: a floor under each tile's contrast.

A flat tile has every symmetry, and a discriminator that normalises its batches hardly sees contrast. SPE alone can
therefore be satisfied by going grey.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from sp_batik_jax.gan.losses import Distance, Scalar

Tiles = Float[Array, "n _height _width 3"]
# Fading a lopsided tile lowers SPE twice as fast as it raises a shortfall, so this holds it at 4/5 of its floor.
STRENGTH = 8


def contrast(tiles: Float[Array | np.ndarray, "n _height _width 3"]) -> Float[Array | np.ndarray, " n"]:
    """The RMS deviation of each tile's pixels from its mean colour."""
    return tiles.__array_namespace__().sqrt(tiles.var((1, 2)).mean(1) + 1e-12)


def shortfall(tiles: Tiles, reals: Tiles, share: float, similarity: Distance) -> Scalar:
    """How far the tiles are from having `share` of the reals' contrast, in SPE's own measure; zero if they have it.

    The palest tile is held against the palest real, and so on up, so a set's pale designs can stay pale.
    """
    contrasts = contrast(tiles)
    floors = share * jnp.sort(contrast(reals))[contrasts.argsort().argsort()]
    gains = (floors / contrasts)[:, None, None, None]
    means = tiles.mean((1, 2), keepdims=True)
    distances = similarity(tiles, jax.lax.stop_gradient(means + gains * (tiles - means)))
    return STRENGTH * jnp.where(contrasts < floors, distances, 0).mean()
