"""The work that needs a device: timing a row, and taking one run from its first step to its final scores."""

import functools
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict

from sp_batik_jax import config as configs
from sp_batik_jax import files, images, symmetry
from sp_batik_jax.data import sources
from sp_batik_jax.errors import Diverged
from sp_batik_jax.gan import state
from sp_batik_jax.metrics import copies, evaluation, extractors, features
from sp_batik_jax.reproduce import results
from sp_batik_jax.reproduce.results import Folder
from sp_batik_jax.runs import sampling
from sp_batik_jax.runs.folder import Run
from sp_batik_jax.training import clock, loop, parts
from sp_batik_jax.training.stepper import Stepper

SHEET_TILES = COPY_PAIRS = 16
SHEET_TILE_PX = 256


class Final(NamedTuple):
    """How each best generator is scored in the end. No samples means as many as at the checkpoints."""

    metrics: Sequence[str]
    samples: int = 0

    def settings(self, config: ConfigDict) -> ConfigDict:
        """The config's `eval`, changed to score in this way."""
        fields = {"eval.metrics": ("fid", *self.metrics), "eval.samples": self.samples or config.eval.samples}
        return configs.validate(configs.override(config, fields)).eval


_loaded = functools.lru_cache(2)(sources.load)
forget = _loaded.cache_clear


def dataset(config: ConfigDict, group: symmetry.Group = symmetry.GROUPS["p1"]) -> sources.Dataset:
    """Kept for the next runs, until `forget`. Its cell suits the group."""
    return _loaded(config.data.source, configs.drawn_size(config), config.data.synthetic_count, group)


def time_training(config: ConfigDict, at_least: float) -> dict[str, float]:
    """A run's sizes, and its step's time unless `at_least` is 0. Missing weights or symmetries come to light here."""
    reals, gan = loop.training_tiles(config, loop.load_data(config)), parts.from_config(config)
    like = state.template(gan)
    trees = {"generator_bytes": like.ema, "state_bytes": like}
    sizes = {name: float(sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(trees[name]))) for name in trees}
    if not at_least:
        return sizes
    training = Stepper(config, gan, state.initial(gan, config.seed), reals)
    training.advance()  # compiles
    return sizes | {"step_seconds": clock.seconds_per_call(training.advance, training.wait, at_least)}


def time_extractor(config: ConfigDict, name: str) -> float:
    """Seconds for each image. This also fetches the weights, before any training depends on them."""
    batch = next(features.chunks(dataset(config).images))
    extract = extractors.load(name, config.pretrained_dir)
    extract(batch).block_until_ready()  # compiles
    return clock.seconds_per_call(lambda: extract(batch).block_until_ready(), lambda: None, 0.0) / len(batch)


def _train(config: ConfigDict, folder: Folder) -> None:
    """Trains, then keeps what outlasts the run folder. The record is written last, and marks the training as done."""
    run, diverged = Run(folder.training), False
    try:
        loop.train(config, run.path)
    except Diverged:  # it would diverge again on resuming, and must not hold up the other runs
        diverged = True
    if (best := run.best_step()) is not None:
        with files.atomic(folder.generator) as scratch:
            shutil.copyfile(run.generator_file(best), scratch)
    history = [*run.scores().values()] if best is not None else []
    results.write_record(folder.record, {"diverged": diverged, "run": run.record(), "history": history})


def _score(evaluator: evaluation.Evaluator, folder: Folder, mirror: str) -> None:
    model = sampling.load(folder.generator)
    drawn = evaluator.samples(model).mirrored(mirror)
    scores, nearest = evaluator.assess(drawn)
    assert nearest
    shown = SHEET_TILES if model.size >= SHEET_TILE_PX else 2 * SHEET_TILES
    tiles = np.concat(list(drawn.draw(range(min(shown, evaluator.count)))))
    views = (images.on_page(tile, drawn.cell) for tile in tiles)
    sheet = images.sheet([images.resize(view, min(model.size, SHEET_TILE_PX)) for view in views], shown // 2)
    files.write(folder.final("samples.png", mirror), images.encode_png(sheet))
    pairs = copies.sheet(drawn, evaluator.reals, nearest, COPY_PAIRS, evaluator.cell)
    files.write(folder.final("copies.png", mirror), images.encode_png(pairs))
    results.write_record(folder.final("scores.json", mirror), {"scores": {"step": model.step} | scores})


class Job(NamedTuple):
    """One seed of one training, with every way of mirroring its samples that a row asks for ("" for none)."""

    config: ConfigDict
    folder: Folder
    mirrors: Sequence[str]
    final: ConfigDict  # as config.eval, with the number of samples filled in
    held_out: Path | None

    def scores(self, mirror: str) -> dict[str, Any] | None:
        """The final scores, if those on disk are the ones asked for."""
        record = results.read_record(self.folder.final("scores.json", mirror))
        scores = record["scores"] if record else {}
        return scores if {*self.final.metrics} <= scores.keys() and scores["samples"] == self.final.samples else None

    def unscored(self) -> list[str]:
        """The mirrors that still lack final scores. A run that was lost has none to give."""
        record = results.read_record(self.folder.record)
        return [] if record and not record["history"] else [each for each in self.mirrors if not self.scores(each)]

    def is_done(self) -> bool:
        """Whether it is trained, scored and tidied."""
        return self.folder.record.exists() and not self.folder.training.exists() and not self.unscored()

    def complete(self) -> None:
        """Does whatever is left of it."""
        if not self.folder.record.exists():
            _train(self.config, self.folder)
        if self.folder.training.exists():
            shutil.rmtree(self.folder.training)
        if mirrors := self.unscored():
            held_out = (
                sources.load(str(self.held_out), configs.drawn_size(self.config)).images if self.held_out else None
            )
            reals = dataset(self.config, configs.enforced_group(self.config))
            evaluator = evaluation.Evaluator(reals.images, self.final, self.config.pretrained_dir, held_out, reals.cell)
            for mirror in mirrors:
                _score(evaluator, self.folder, mirror)
