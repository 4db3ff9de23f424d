"""The jitted step with its arguments on the device: what training runs, and what the benchmarks time."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from clu import metrics
from flax import struct
from jaxtyping import Array, Float, Int, UInt8
from ml_collections import ConfigDict

from sp_batik_jax import config as configs
from sp_batik_jax import devices
from sp_batik_jax.gan import step
from sp_batik_jax.gan.floor import contrast
from sp_batik_jax.gan.randomness import Random
from sp_batik_jax.gan.spectral import Tree
from sp_batik_jax.gan.state import Gan, State

Images = UInt8[np.ndarray, "n s s 3"]
PREVIEWED = 4
_SMALL_PIXELS = 16 * 64**2
_STEPS_AHEAD = 1024


class Report(struct.PyTreeNode):
    """What leaves the step. The scalars are one array, so that logging them is one transfer."""

    names: tuple[str, ...] = struct.field(pytree_node=False)
    values: Float[Any, " scalars"]
    reconstructions: list[Float[Any, "_n _height _width 3"]]  # target, big, small, the part's target, part


def _norm(gradients: Tree) -> Float[Array, ""]:
    """By rows and then all at once, since a GPU takes two launches to sum a whole array."""
    squares = [jnp.square(each).sum(tuple(range(1, each.ndim))).ravel() for each in jax.tree.leaves(gradients)]
    return jnp.sqrt(jax.lax.optimization_barrier(jnp.concat(squares)).sum())


def _report(outcome: step.Outcome) -> Report:
    scalars = {f"loss/{name}": value for name, value in outcome.losses.items()}
    scalars |= {"gradient_norm/g": _norm(outcome.g_gradients)}
    scalars |= {"gradient_norm/d": _norm(outcome.d_gradients)}
    for name, images in (("samples", outcome.fake), ("data", outcome.real)):
        scalars[f"contrast/{name}"] = 127.5 * jnp.median(contrast(images.big))  # in grey levels
    for name, verdict in outcome.verdicts.items():
        prefix = "" if name == "pixel" else f"{name}_"
        for kind, logits, sign in (("real", verdict.real_logits, 1), ("fake", verdict.fake_logits, -1)):
            scalars |= {f"logits/{prefix}{kind}": logits.mean(), f"accuracy/{prefix}{kind}": (sign * logits > 0).mean()}
    shown = next((verdict.pictures for verdict in outcome.verdicts.values() if verdict.pictures), ())
    return Report(tuple(scalars), jnp.stack(list(scalars.values())), [each[:PREVIEWED] for each in shown])


def _batch(random: Random, batch_size: int, count: int) -> Int[Array, " n"]:
    return random.choice("batch", count, (batch_size,))


def jitted(config: ConfigDict, streamed: bool = False, among: Sequence[Any] = ()) -> jax.stages.Wrapped:
    """`step(gan, state, images)`. It draws its batch from all the images, unless they are `streamed` by batch."""
    train, among = config.train, tuple(among or jax.devices())
    small = train.batch_size * configs.network_size(config) ** 2 <= _SMALL_PIXELS
    return _jitted(train.batch_size, streamed, train.deterministic, small, among)


@functools.cache  # so that runs with the same step share its compilation
def _jitted(batch_size: int, streamed: bool, deterministic: bool, small: bool, among: tuple) -> jax.stages.Wrapped:
    whole, by_batch = devices.shardings(batch_size, among)
    options = devices.compiler_options(among[0].platform, deterministic, small)

    def train_step(gan: Gan, state: State, images: UInt8[Array, "_n s s 3"]) -> tuple[State, Report]:
        random = Random(state.seed, state.step)
        tiles = images if streamed else images[_batch(random, batch_size, len(images))]
        state, outcome = step.update(gan, state, jax.lax.with_sharding_constraint(tiles, by_batch), random)
        return state, _report(outcome)

    return jax.jit(train_step, donate_argnums=1, in_shardings=whole, out_shardings=whole, compiler_options=options)


def _streamed(images: Images, batch_size: int, seed: int, first_step: int) -> Iterator[Images]:
    """The very batches that the step would draw."""
    indices = jax.jit(jax.vmap(lambda step: _batch(Random(np.array(seed, np.uint32), step), batch_size, len(images))))
    for start in itertools.count(first_step, _STEPS_AHEAD):
        yield from (images[rows] for rows in np.asarray(indices(np.arange(start, start + _STEPS_AHEAD))))


@jax.jit
def _counted(means: metrics.Average, values: Float[Array, " scalars"], earlier: Int[Array, ""]) -> metrics.Average:
    """Counting stops for good at the first step with a non-finite number, so the count names that step."""
    sound = jnp.isfinite(values).all() & (means.count == earlier)
    return means.merge(metrics.Average(total=jnp.where(sound, values, 0), count=sound.astype(jnp.int32)))


class Stepper:
    """Takes steps from a state, and keeps the means of what they report."""

    def __init__(self, config: ConfigDict, gan: Gan, start: State, images: Images) -> None:
        batch_size, streamed = config.train.batch_size, images.nbytes > config.data.device_limit_mb * 2**20
        whole, _ = devices.shardings(batch_size)
        self._images: Iterator[Any] = (
            _streamed(images, batch_size, int(start.seed), int(start.step))
            if streamed
            else itertools.repeat(jax.device_put(images, whole))
        )
        # The state is good until the next step, which reuses its memory.
        self._gan, self.state = jax.device_put((gan, jax.device_get(start)), whole)
        self._jitted = jitted(config, streamed)
        self.report: Report | None = None
        self._means, self._taken = metrics.Average.empty(), 0

    def advance(self) -> Report:
        """Queues one step, and returns without waiting for it."""
        self.state, self.report = self._jitted(self._gan, self.state, next(self._images))
        if not self._taken:
            self._means = metrics.Average(np.zeros(len(self.report.names), np.float32), np.zeros((), np.int32))
        self._means, self._taken = _counted(self._means, self.report.values, self._taken), self._taken + 1
        return self.report

    def means(self) -> tuple[dict[str, float], int]:
        """Each scalar's mean since the last call, and how many of those steps came before a non-finite one."""
        means, self._taken = jax.device_get(self._means), 0
        names = self.report.names if self.report and means.count else ()
        return dict(zip(names, means.compute().tolist(), strict=True)) if names else {}, int(means.count)

    def wait(self) -> float:
        """Blocks until the steps so far are done, and returns the last one's scalars added up."""
        jax.block_until_ready(self.state)
        return float(np.asarray(self.report.values).sum()) if self.report else 0.0

    def lowered(self) -> jax.stages.Lowered:
        """For XLA's cost estimates. A streamed set loses a batch to this."""
        return self._jitted.lower(self._gan, self.state, next(self._images))
