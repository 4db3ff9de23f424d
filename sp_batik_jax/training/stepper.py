"""The compiled step with its arguments on the device: what training runs, and what the benchmarks time."""

import jax
import numpy as np

from sp_batik_jax import devices
from sp_batik_jax.training import feed, step
from sp_batik_jax.training.recipe import Frozen, Recipe
from sp_batik_jax.training.state import State


class Stepper:
    def __init__(self, recipe: Recipe, start: State, frozen: Frozen, images: feed.Images) -> None:
        whole, _ = devices.shardings(recipe.config.train.batch_size)
        self.state, self._frozen = jax.device_put((start, frozen), whole)
        self.report: step.Report | None = None
        self._images = feed.feed(recipe.config, images, int(start.step))
        self._jitted = step.jitted(recipe, feed.is_streamed(recipe.config, images))

    def advance(self) -> step.Report:
        """Queues one step, and returns without waiting for it."""
        self.state, self.report = self._jitted(self.state, self._frozen, next(self._images))
        return self.report

    def wait(self) -> float:
        """Blocks until the steps so far are done, and returns the last one's scalars added up."""
        jax.block_until_ready(self.state)
        return float(np.asarray(self.report.values).sum()) if self.report else 0.0

    def lowered(self) -> jax.stages.Lowered:
        """For XLA's cost estimates. A streamed set loses a batch to this."""
        return self._jitted.lower(self.state, self._frozen, next(self._images))
