"""Runs: resuming, refusing, and surviving signals, kills and damage."""

import errno
import functools
import json
import os
import shutil
import signal
import sys
import time
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import sp_batik_jax
from sp_batik_jax import config, devices, images
from sp_batik_jax.data import sources
from sp_batik_jax.errors import Diverged, UserError
from sp_batik_jax.gan import state, step
from sp_batik_jax.gan.generator import Generator
from sp_batik_jax.runs import checkpoints, model_file
from sp_batik_jax.runs.folder import Run
from sp_batik_jax.training import fine_tuning, loop, parts, saver
from sp_batik_jax.training.stepper import Stepper


@pytest.fixture
def copy(tiny_run, tmp_path):
    return Run(shutil.copytree(tiny_run, tmp_path / "a run, é"))


def assert_same_state(run, other, at):
    ours, theirs = checkpoints.read(run, at), checkpoints.read(other, at)
    assert ours.keys() == theirs.keys()
    for name in ours.keys() - {saver.SECONDS}:
        np.testing.assert_array_equal(ours[name], theirs[name], err_msg=name)
    assert run.generator_file(at).read_bytes() == other.generator_file(at).read_bytes()


def test_a_run_records_itself(tiny_run, tiny_config):
    run = Run(tiny_run)
    record = run.record()
    assert (record["format"], record["data"]["count"], run.config()) == (3, 16, tiny_config)
    assert "jax" in record["sittings"][0]["versions"]
    assert run.checkpoint_steps() == run.steps() == [3, 6]
    events = EventAccumulator(str(run.tensorboard)).Reload()
    wanted = {"loss/hinge_real", "loss/reconstruction_part", "logits/fake", "images_per_second", "accuracy/real"}
    wanted |= {"gradient_norm/g", "gradient_norm/d", "diversity/samples", "diversity/data"}
    wanted |= {"contrast/samples", "contrast/data"}
    assert wanted <= set(events.Tags()["scalars"])
    assert [tag for tag in events.Tags()["scalars"] if not any(each.value for each in events.Scalars(tag))] == []
    assert events.Images("reals")[-1].encoded_image_string == (run.path / "reals.png").read_bytes()
    assert [event.step for event in events.Scalars("loss/d")] == [2, 3, 4, 6]
    assert "config/text_summary" in events.Tags()["tensors"]
    for name in ("samples", "tiled", "reconstructions"):
        assert events.Images(name)[-1].encoded_image_string == (run.pictures / f"{name}-000000006.png").read_bytes()


def test_a_damaged_checkpoint_is_set_aside_and_the_run_resumes_bit_for_bit(copy, tiny_run, tiny_config):
    largest = max((copy.checkpoints / "6").rglob("d/*"), key=lambda file: file.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:1000])
    copy.generator_file(6).unlink()
    loop.train(tiny_config, copy.path)
    assert_same_state(copy, Run(tiny_run), 6)
    assert len(list(copy.path.glob("damaged-checkpoint-6-*"))) == 1


@pytest.mark.parametrize("name", ["_METADATA", "manifest.ocdbt", "d/*"])
@pytest.mark.parametrize("harm", [Path.unlink, lambda file: file.write_bytes(b"")], ids=["missing", "empty"])
def test_every_kind_of_damage_is_known_as_damage(copy, name, harm):
    for file in (copy.checkpoints / "6" / "default").rglob(name):
        harm(file)
    assert checkpoints.read_latest(copy)["step"] == 3


@pytest.mark.parametrize("error", [MemoryError(), PermissionError(), ValueError("RESOURCE_EXHAUSTED: open files")])
def test_a_failure_that_is_not_damage_moves_nothing(copy, tiny_config, monkeypatch, error):
    restore = ocp.StandardCheckpointer.restore

    def fail_on_6(self, folder):
        if folder.parent.name == "6":
            raise Exception("while reading an array") from error
        return restore(self, folder)

    monkeypatch.setattr(ocp.StandardCheckpointer, "restore", fail_on_6)
    with pytest.raises((MemoryError, OSError)):
        loop.train(tiny_config, copy.path)
    assert copy.checkpoint_steps() == [3, 6]


@pytest.mark.parametrize("folder", ["Batik [2027]", "50% *new* #2 {a,b}?"])
def test_a_run_resumes_whatever_its_folder_is_called(tiny_run, tiny_config, tmp_path, folder):
    for steps in (3, 6):
        run = loop.train(config.override(tiny_config, {"train.steps": steps}), tmp_path / folder / "run")
    assert_same_state(run, Run(tiny_run), 6)


def test_nothing_is_deleted_for_a_checkpoint_that_does_not_open(copy, tiny_config, monkeypatch):
    write = model_file.write

    def spoil(path, snapshot):
        write(path, snapshot)
        for file in copy.checkpoints.glob("9*/default/manifest.ocdbt"):
            file.write_bytes(b"")

    monkeypatch.setattr(model_file, "write", spoil)
    with pytest.raises(UserError, match=r"Checkpoint 9 .* can't be read back, so nothing older was deleted"):
        loop.train(config.override(tiny_config, {"train.steps": 12}), copy.path)
    assert copy.checkpoint_steps() == copy.steps() == [3, 6, 9]


def test_a_damaged_generator_is_made_again_from_its_checkpoint(copy, tiny_run, tiny_config):
    copy.generator_file(6).write_bytes(copy.generator_file(6).read_bytes()[:500])
    loop.train(tiny_config, copy.path)
    assert_same_state(copy, Run(tiny_run), 6)
    assert len(list(copy.path.glob("damaged-generator-6-*"))) == 1


def test_resuming_logs_nothing_twice_and_needs_no_progress_bar(copy, tiny_config, monkeypatch):
    monkeypatch.setattr(loop.tqdm, "__init__", functools.partialmethod(loop.tqdm.__init__, disable=True))
    loop.train(config.override(tiny_config, {"train.steps": 12}), copy.path)
    events = EventAccumulator(str(copy.tensorboard)).Reload()
    assert [event.step for event in events.Scalars("diversity/samples")] == [3, 6, 9, 12]
    contrast = np.median(sources.load("synthetic", 32, 16).images.var((1, 2)).mean(1) ** 0.5)
    assert np.mean([event.value for event in events.Scalars("contrast/data")]) == pytest.approx(contrast, rel=0.2)


def test_an_empty_metrics_file_of_format_1_does_no_harm(copy, tiny_config):
    (copy.checkpoints / "6" / "metrics").mkdir()
    (copy.checkpoints / "6" / "metrics" / "metrics").touch()
    assert loop.train(config.override(tiny_config, {"train.steps": 7}), copy.path).checkpoint_steps() == [6, 7]


def test_streaming_feeds_the_batch_that_the_step_would_draw(tiny_config, monkeypatch):
    def echo(_, before, tiles, __):
        return before._replace(step=before.step + 1), step.Outcome(
            {"pixel": tiles[2, 3, 4, 0] / 1}, {}, *[before.ema] * 2, *[step.Images(tiles / 1, tiles / 1)] * 2
        )

    monkeypatch.setattr(step, "update", echo)
    tiles = np.arange(50, dtype=np.uint8)[:, None, None, None] + np.zeros((32, 32, 3), np.uint8)
    gan, seen = state.Gan(Generator(), {}), {}
    for limit in (0, 1):
        start = state.State(np.array(5, np.int32), np.array(7, np.uint32), None, None, {"w": np.ones(2, np.float32)})
        stepper = Stepper(config.override(tiny_config, {"data.device_limit_mb": limit}), gan, start, tiles)
        seen[not limit] = [float(stepper.advance().values[0]) for _ in range(10)]
        means, count = stepper.means()
        assert (means["loss/pixel"], count) == (pytest.approx(np.mean(seen[not limit])), 10)
    assert seen[True] == seen[False]
    assert len(set(seen[True])) > 5


@pytest.mark.slow
def test_signals_and_kills_lose_nothing(copy, tiny_config, tiny_overrides, spawn, tmp_path):
    settings = tiny_overrides | {"train.steps": 10**6, "train.checkpoint_every": 20}
    arguments = ["--config=quickstart", f"--workdir={copy.path}", *(f"--config.{k}={v}" for k, v in settings.items())]
    for number in (signal.SIGKILL, signal.SIGTERM):
        before, process = copy.checkpoint_steps()[-1], spawn(*arguments)
        try:
            while copy.checkpoint_steps()[-1] == before:
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.02)
            with pytest.raises(UserError, match="Another process"):
                loop.train(tiny_config, copy.path)
            process.send_signal(number)
            _, said = process.communicate(timeout=120)
        finally:
            process.kill()
    last = copy.checkpoint_steps()[-1]
    assert (process.returncode, copy.steps()[-1]) == (128 + signal.SIGTERM, last)
    assert f"Saved step {last:,}" in said
    straight = config.override(tiny_config, {"train.steps": last, "train.checkpoint_every": 10**6})
    assert_same_state(copy, loop.train(straight, tmp_path / "straight"), last)


def test_a_full_disk_leaves_a_run_that_resumes(copy, tiny_config, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    longer = config.override(tiny_config, {"train.steps": 12, "train.snapshot_every": 3, "train.keep_checkpoints": 1})
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(model_file, "write", full)
        loop.train(longer, copy.path)
    assert (copy.checkpoint_steps(), copy.steps()) == ([3, 6], [3, 6])
    loop.train(longer, copy.path)
    assert (copy.checkpoint_steps(), copy.steps()) == ([3, 6, 12], [3, 6, 9, 12])


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"model.latent": 8}, r"config.model.latent=16 \(now 8\); `main.py --workdir=.*é` resumes it"),
        ({"train.init_from": "nowhere"}, r"config.train.init_from='' \(now 'nowhere'\)"),
        ({"seed": 1}, "config.seed=0"),
        ({"data.synthetic_count": 17}, "other data .16 images from synthetic; now 17"),
    ],
)
def test_resuming_something_else_is_refused(copy, tiny_config, overrides, message):
    before = copy.record()
    with pytest.raises(UserError, match=message):
        loop.train(config.override(tiny_config, overrides), copy.path)
    assert copy.record() == before


def test_other_folders_and_newer_formats_are_refused(copy, tiny_config, tmp_path):
    with pytest.raises(UserError, match="holds other files"):
        loop.train(tiny_config, tmp_path)
    (copy.path / "run.json").write_text(json.dumps(copy.record() | {"format": 99}))
    with pytest.raises(UserError, match="upgrade"):
        loop.train(tiny_config, copy.path)


def test_a_symmetry_that_the_data_lacks_is_refused(tiny_config, tmp_path):
    with pytest.raises(UserError, match=r"config\.symmetry\.exact"):
        loop.train(config.override(tiny_config, {"symmetry.exact": "pg"}), tmp_path)


def test_a_non_finite_loss_spares_the_last_checkpoint(copy, tiny_run, tiny_config, monkeypatch):
    arrays = checkpoints.read(copy, 6)
    arrays["d.params.pixel.stem.kernel"] = arrays["d.params.pixel.stem.kernel"] * np.nan
    monkeypatch.setattr(checkpoints, "read_latest", lambda _: arrays)
    with pytest.raises(Diverged, match="at step 7; checkpoint 6 is intact"):
        loop.train(config.override(tiny_config, {"train.steps": 12}), copy.path)
    assert_same_state(copy, Run(tiny_run), 6)


def test_scoring_keeps_the_best_stops_early_and_leaves_training_alone(tiny_run, tiny_config, tmp_path, monkeypatch):
    class Scripted(loop.Evaluator):
        def __init__(self, *_, **__):
            self.fids = iter([30.0, 10.0, 20.0, 15.0, 11.0, 1.0])

        def score(self, model):
            assert model.generate([0]).shape == (1, 32, 32, 3)
            return {"fid": next(self.fids), "symmetry_error": {}}

    monkeypatch.setattr(loop, "Evaluator", Scripted)
    run = loop.train(
        config.override(tiny_config, {"eval.metrics": "fid", "eval.patience": 3, "train.steps": 99}), tmp_path
    )
    assert list(run.scores()) == [3, 6, 9, 12, 15]
    assert run.checkpoint_steps() == run.steps() == [6, 12, 15]
    assert (sp_batik_jax.load(tmp_path).step, sp_batik_jax.load(tmp_path, "latest").step) == (6, 15)
    assert_same_state(run, Run(tiny_run), 6)


def test_fine_tuning_starts_from_the_other_runs_weights(tiny_run, tiny_config, tmp_path):
    (folder := tmp_path / "few").mkdir()
    for i, tile in enumerate(sources.load("synthetic", 32, 32).images[16:]):
        (folder / f"{i}.png").write_bytes(images.encode_png(tile))
    settings = {"train.init_from": tiny_run, "train.steps": 1, "data.source": folder, "seed": 5}
    tuned = checkpoints.read(loop.train(config.override(tiny_config, settings), tmp_path / "tuned"), 1)
    source = checkpoints.read(Run(tiny_run), 6)
    # Adam's first step moves each weight by at most the learning rate.
    for ours, theirs in (("g.params.seed.kernel", "ema.seed.kernel"), ("d.params.pixel.stem.kernel",) * 2):
        assert 0 < np.abs(tuned[ours] - source[theirs]).max() <= 1.01 * tiny_config.train.learning_rate


def test_fine_tuning_at_another_size_takes_what_fits_and_names_the_rest(tiny_run, tiny_config, capsys):
    larger = config.override(tiny_config, {"train.init_from": tiny_run, "symmetry.exact": "p2"})
    start, source = fine_tuning.inherit(larger, parts.from_config(larger), None), checkpoints.read(Run(tiny_run), 6)
    taken = checkpoints.by_name(start)
    np.testing.assert_array_equal(taken["g.params.up_16.conv.kernel"], source["ema.up_16.conv.kernel"])
    name = "d.params.pixel.down_8.reduce.conv.kernel"
    np.testing.assert_array_equal(taken[name], source[name])
    said = capsys.readouterr().err
    assert "the generator's refine_32, to_big, up_32;" in said and "down_16" in said and "down_8" not in said


def test_the_library_leaves_the_process_alone(copy, tiny_config, monkeypatch):
    def settings():
        return dict(jax.config.values), dict(os.environ), sys.unraisablehook, signal.getsignal(signal.SIGTERM)

    monkeypatch.setattr(devices, "set_up", lambda *_, **__: pytest.fail("only the command line may"))
    before = settings()
    sp_batik_jax.load(loop.train(config.override(tiny_config, {"train.steps": 7}), copy.path).path).generate([0])
    assert settings() == before
