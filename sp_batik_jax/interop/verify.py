"""The errors between our step and the twin's, against tolerances. docs/results.md has the errors measured."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sp_batik_jax.interop.pairing import Readings

TOLERANCES = {"layer": 1e-10, "loss": 1e-8, "gradient": 1e-8, "update": 1e-6}
HEADING = f"{'error':>49}{'tolerance':>11}"


class Check(NamedTuple):
    """One quantity, compared between the JAX code and the twin."""

    section: str
    name: str
    error: float  # the worst of any step
    tolerance: float
    missed_at: int | None  # the first step that missed; the layers are step 0

    @property
    def passed(self) -> bool:
        """Whether every step kept within the tolerance."""
        return self.missed_at is None

    def __str__(self) -> str:
        verdict = "" if self.passed else "  MISS"
        return f"{self.section:16}{self.name:24}{self.error:9.1e}{self.tolerance:11.0e}{verdict}"


def relative_error(ours: np.ndarray | None, theirs: np.ndarray | None) -> float:
    """The difference's norm as a share of the twin's."""
    if ours is None or theirs is None or ours.shape != theirs.shape:
        return np.inf
    return float(np.linalg.norm(ours - theirs) / np.maximum(np.linalg.norm(theirs), 1e-30))


def checks(ours: Iterable[Readings], theirs: Iterable[Readings]) -> list[Check]:
    """One for each reading, in the twin's order."""
    errors: dict[tuple[str, str], dict[int, float]] = {}
    for step, (mine, twins) in enumerate(zip(ours, theirs, strict=True)):
        for key in twins | mine:
            errors.setdefault(key, {})[step] = relative_error(mine.get(key), twins.get(key))
    found = []
    for (section, name), by_step in errors.items():
        misses = (step for step, error in by_step.items() if not error <= TOLERANCES[section])  # NaN misses too
        found.append(Check(section, name, float(np.max([*by_step.values()])), TOLERANCES[section], next(misses, None)))
    return found


def first_miss(found: Iterable[Check]) -> Check | None:
    """Where a fault enters: whatever is computed after it misses too."""
    return min((check for check in found if not check.passed), key=lambda check: check.missed_at or 0, default=None)
