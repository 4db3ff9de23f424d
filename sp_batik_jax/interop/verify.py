"""The errors between our step and the twin's, against tolerances. docs/pytorch.md justifies them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sp_batik_jax.interop.pairing import Blocks, Pair, Pairing

LAYER_TOLERANCE = 1e-4
LOSS_TOLERANCE = 1e-4
# Rounding puts a few activations on the other side of a ReLU's kink, and each changes its gradient outright.
GRADIENT_TOLERANCE = 5e-2
TYPICAL_GRADIENT_TOLERANCE = 2e-2
STATE_TOLERANCE = 1e-3
HEADING = f"{'error':>49}{'tolerance':>11}"


class Check(NamedTuple):
    section: str
    name: str
    error: float
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance  # false for NaN

    def __str__(self) -> str:
        return (
            f"{self.section:16}{self.name:24}{self.error:9.1e}{self.tolerance:11.0e}{'' if self.passed else '  MISS'}"
        )


def _norm(arrays: Iterable[np.ndarray | np.floating]) -> float:
    return float(np.linalg.norm([np.linalg.norm(each) for each in arrays]))


def relative_error(ours: np.ndarray, theirs: np.ndarray, floor: float = 0.0) -> float:
    """The difference's norm as a share of the twin's, or of `floor` if that is larger."""
    if ours.shape != theirs.shape:
        return np.inf
    return _norm([ours - theirs]) / max(_norm([theirs]), floor, 1e-30)


def _worst(errors: Iterable[float]) -> float:
    return float(np.max(list(errors)))  # unlike the built-in, it keeps a NaN


def _block_error(pairs: Sequence[Pair]) -> float:
    # The floor is for gradients that are zero but for rounding, such as that of a bias before BN.
    floor = 0.1 * _norm(theirs for _, theirs in pairs)
    return _worst(relative_error(*pair, floor) for pair in pairs)


def _movement_errors(before: Blocks, after: Blocks) -> Iterator[float]:
    """Errors as a share of how far each parameter has moved, or of a thousandth of its size if that is more."""
    for block, pairs in after.items():
        for (start, _), (ours, theirs) in zip(before[block], pairs, strict=True):
            yield relative_error(ours - start, theirs - start, 1e-3 * _norm([theirs]))


def checks(pairing: Pairing, steps: int) -> Iterator[Check]:
    """Every check, in the order that a fault would spread, so that the first miss locates it."""
    layers = {name: relative_error(*pair) for name, pair in pairing.layers().items()}
    yield from (Check("layer", name, error, LAYER_TOLERANCE) for name, error in layers.items())

    before, losses, gradients = pairing.weights(), [], []
    for _ in range(steps):
        values, blocks = pairing.step()
        losses.append({name: relative_error(*pair, floor=0.1) for name, pair in values.items()})
        gradients.append({name: _block_error(pairs) for name, pairs in blocks.items()})
    yield from (Check("loss", name, _worst(each[name] for each in losses), LOSS_TOLERANCE) for name in losses[0])
    for network in "DG":
        # In the order of the backward pass, so that the first miss is where a fault enters it.
        order = [name for name in reversed(layers) if name.startswith(f"{network} ")]
        for name in order:
            yield Check("gradient", name, _worst(each[name] for each in gradients), GRADIENT_TOLERANCE)
        typical = np.median([each[name] for each in gradients for name in order])
        yield Check("gradient", f"{network} median", float(typical), TYPICAL_GRADIENT_TOLERANCE)

    section = f"after step {steps}"
    for name, blocks in pairing.bookkeeping().items():
        yield Check(section, name, _worst(map(_block_error, blocks.values())), STATE_TOLERANCE)
    for name, blocks in pairing.weights().items():
        yield Check(section, name, _worst(_movement_errors(before[name], blocks)), STATE_TOLERANCE)
