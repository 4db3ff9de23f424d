"""Signs that a run is going wrong, from pixels alone, so that they show with scoring off too."""

from typing import NamedTuple

import numpy as np
from jaxtyping import UInt8

from sp_batik_jax.errors import UserError

Tiles = UInt8[np.ndarray, "_ s s 3"]
JUDGED = 64
_COARSE = 16  # tiles are compared at this size, so that noise does not count as variety
_BLANK = 2  # grey levels between a blank tile's extremes
_COLLAPSED = 0.2  # of the data's diversity
_SATURATED = 0.4  # more than the data's share


class Signs(NamedTuple):
    diversity: float  # the mean distance from a tile to the one most like it, as RMS grey levels
    saturation: float  # the share of values that are 0 or 255


def measure(tiles: Tiles) -> Signs:
    factor = tiles.shape[1] // _COARSE
    coarse = tiles.reshape(-1, _COARSE, factor, _COARSE, factor, 3).mean((2, 4)).reshape(len(tiles), -1)
    distances = np.sort([np.sqrt(np.square(coarse - each).mean(1)) for each in coarse])
    return Signs(float(distances[:, min(1, len(tiles) - 1)].mean()), float(np.isin(tiles, (0, 255)).mean()))


def some_of(reals: Tiles) -> Tiles:
    return reals[np.random.default_rng(0).permutation(len(reals))[:JUDGED]]


def fault(samples: Signs, reals: Signs) -> str:
    """What is wrong with the samples and what to try; "" if nothing is."""
    if samples.saturation > reals.saturation + _SATURATED:
        return (
            f"the output is saturated: {samples.saturation:.0%} of its values are at full black or white, against "
            f"{reals.saturation:.0%} in the data. Try a new run with a lower --config.train.learning_rate."
        )
    if samples.diversity < _COLLAPSED * reals.diversity:
        return (
            f"the generator has collapsed: its samples differ by {samples.diversity:.1f} grey levels, and the data by "
            f"{reals.diversity:.1f}. If that lasts, try a new run with a lower --config.train.learning_rate or "
            "--config.spe.weight."
        )
    return ""


def blank_warning(reals: Tiles, source: str) -> str:
    """Says how many images are of one flat colour, and refuses a set that has no other."""
    blank = sum(all(np.ptp(tile[..., channel]) <= _BLANK for channel in range(3)) for tile in reals)
    advice = "each is one flat colour; look at them with `inspect`."
    if blank == len(reals):
        raise UserError(f"All the images in {source} are blank, so there is nothing to learn: {advice}")
    return f"{blank:,} of the {len(reals):,} images in {source} are blank: {advice}" if blank else ""
