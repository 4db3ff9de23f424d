"""What `evaluate` is pointed at, turned into settings, real images and samples."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from sp_batik_jax import config as configs
from sp_batik_jax import images
from sp_batik_jax.data import sources
from sp_batik_jax.errors import UserError
from sp_batik_jax.metrics import samples
from sp_batik_jax.runs import sampling
from sp_batik_jax.runs.folder import Run


class Subject(NamedTuple):
    """Each set of samples comes with the fields that name it among the scores."""

    config: ConfigDict
    reals: sources.Dataset
    samples: Iterable[tuple[dict[str, Any], samples.Samples]]


def _side(source: str) -> int:
    """Of the set's first image."""
    with sources.entries(source) as found:
        try:
            return min(images.read(found[0].fetch()).shape[:2])
        except images.UnreadableError as error:
            raise UserError(f"In {source}, can't read {found[0].name} ({error.reason}): remove or replace.") from error


def folders(real: str, fake: str, size: int | None, overrides: Mapping[str, Any]) -> Subject:
    """Both sets take the same path to the same size, so that resizing favours neither."""
    for source in (real, fake):
        if source.endswith(".safetensors") or Path(source, "run.json").exists():
            raise UserError(f"{source} is a model, not a set of images; score it with `evaluate RUN --data=REAL_DIR`.")
    config = configs.override(configs.defaults(), {**overrides, "data.source": real})
    size = size or min(map(_side, (real, fake)))
    reals, fakes = (sources.load(source, size, config.data.synthetic_count) for source in (real, fake))
    return Subject(config, reals, [({}, samples.of_images(fakes.images, fakes.names, fakes.cell))])


def generators(path: Path, step: str | None, overrides: Mapping[str, Any]) -> Subject:
    """A run's generators, or an exported one. Unless others are named, the reals are those it was trained on."""
    run, named = Run(path), "data.source" in overrides
    if path.is_dir() and not (path / "run.json").exists():
        raise UserError(f"{path} is not a run folder; give one, or two sets of images: `evaluate REAL_DIR FAKE_DIR`.")
    steps: list[Any] = run.steps() if step == "all" and path.is_dir() else [step]
    first = sampling.load(path, next(iter(steps), None), keep=False)
    trained_on = run.record()["data"] if path.is_dir() else {}
    if not (named or trained_on.get("count")):  # an imported run counts none
        raise UserError(f"{path} does not record its training images; name the real images with --data=DIR.")
    config = configs.validate(configs.override(run.config() if path.is_dir() else first.config, overrides))
    reals = sources.load(config.data.source, first.size, config.data.synthetic_count, configs.enforced_group(config))
    if not named and reals.fingerprint != trained_on["fingerprint"]:
        raise UserError(
            f"{config.data.source} no longer holds the images that {path} was trained on; restore them, or score "
            "against what is there now by naming it with --data."
        )
    count = config.eval.samples or len(reals.images)
    loaded = (sampling.load(path, each, keep=False) if index else first for index, each in enumerate(steps))
    return Subject(config, reals, (({"step": m.step}, samples.of_model(m, count, config.eval.seed)) for m in loaded))
