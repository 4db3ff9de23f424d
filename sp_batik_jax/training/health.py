"""Signs that a run is going wrong, from pixels alone, so that they show with scoring off too."""

from typing import NamedTuple

import numpy as np
from jaxtyping import UInt8
from ml_collections import ConfigDict

from sp_batik_jax.errors import UserError
from sp_batik_jax.gan.floor import contrast

Tiles = UInt8[np.ndarray, "_n s s 3"]
JUDGED = 64
_COARSE = 16  # tiles are compared at this size, so that noise does not count as variety
_BLANK = 2  # grey levels between a blank tile's extremes
_FLAT = 1 / 3  # of the data's contrast
_COLLAPSED = 0.2  # of the data's diversity
_SATURATED = 0.4  # more than the data's share
_INFANCY = 500  # steps, in which a healthy generator's tiles may still be pale and alike


class Signs(NamedTuple):
    """What is watched, in the samples and in the data."""

    contrast: float  # the median tile's, in grey levels
    diversity: float  # the mean distance from a tile to the one most like it, as RMS grey levels
    saturation: float  # the share of values that are 0 or 255


def measure(tiles: Tiles) -> Signs:
    """The signs of a few dozen tiles."""
    factor = tiles.shape[1] // _COARSE
    coarse = tiles.reshape(-1, _COARSE, factor, _COARSE, factor, 3).mean((2, 4)).reshape(len(tiles), -1)
    distances = np.sort([np.sqrt(np.square(coarse - each).mean(1)) for each in coarse])
    return Signs(
        float(np.median([contrast(tile[None].astype(np.float32)) for tile in tiles])),
        float(distances[:, min(1, len(tiles) - 1)].mean()),
        float(np.isin(tiles, (0, 255)).mean()),
    )


def some_of(reals: Tiles) -> Tiles:
    """A fixed choice of as many reals as samples are judged."""
    return reals[np.random.default_rng(0).permutation(len(reals))[:JUDGED]]


def _lifeless(samples: Signs, reals: Signs) -> str:
    if samples.contrast < _FLAT * reals.contrast:
        return (
            f"the samples are flat: the median tile's contrast is {samples.contrast:.1f} grey levels, and the data's "
            f"{reals.contrast:.1f}. Try a new run with a higher --config.spe.floor or a lower --config.spe.weight."
        )
    if samples.diversity < _COLLAPSED * reals.diversity:
        return (
            f"the generator has collapsed: its samples differ by {samples.diversity:.1f} grey levels, and the data by "
            f"{reals.diversity:.1f}. Try a new run with a lower --config.train.learning_rate or --config.spe.weight."
        )
    return ""


def _saturated(samples: Signs, reals: Signs) -> str:
    if samples.saturation <= reals.saturation + _SATURATED:
        return ""
    return (
        f"the output is saturated: {samples.saturation:.0%} of its values are at full black or white, against "
        f"{reals.saturation:.0%} in the data. Try a new run with a lower --config.train.learning_rate."
    )


class Watch:
    """Follows a run's samples from one checkpoint to the next."""

    def __init__(self, reals: Tiles, train: ConfigDict) -> None:
        self.reals, self._give_up_after = measure(some_of(reals)), train.give_up_after
        # Samples come from the moving average, which with no warm-up is long dominated by the untrained weights.
        self._grown_up = max(_INFANCY, 0 if train.ema_warmup else round(2 / (1 - train.ema_decay)))
        self._lifeless_steps: list[int] = []
        self.fault = ""  # what is wrong with the latest samples, and what to try

    def see(self, step: int, samples: Signs) -> None:
        """Updates `fault` and `hopeless`."""
        lifeless = _lifeless(samples, self.reals) if step >= self._grown_up else ""
        self._lifeless_steps = [*self._lifeless_steps, step] if lifeless else []
        self.fault = lifeless or _saturated(samples, self.reals)

    @property
    def hopeless(self) -> bool:
        """Whether the samples have been flat or collapsed at every checkpoint for `train.give_up_after` steps."""
        steps = self._lifeless_steps or [0]
        return 0 < self._give_up_after <= steps[-1] - steps[0]


def blank_warning(reals: Tiles, source: str) -> str:
    """Says how many images are of one flat colour, and refuses a set that has no other."""
    blank = sum(all(np.ptp(tile[..., channel]) <= _BLANK for channel in range(3)) for tile in reals)
    advice = "each is one flat colour; look at them with `inspect`."
    if blank == len(reals):
        raise UserError(f"All the images in {source} are blank, so there is nothing to learn: {advice}")
    return f"{blank:,} of the {len(reals):,} images in {source} are blank: {advice}" if blank else ""
