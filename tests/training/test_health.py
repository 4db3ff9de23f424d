import numpy as np
import pytest

from sp_batik_jax import config, images
from sp_batik_jax.data import sources
from sp_batik_jax.errors import UserError
from sp_batik_jax.runs.folder import Run
from sp_batik_jax.training import health, loop


@pytest.fixture(scope="module")
def reals():
    return sources.load("synthetic", 32, 128).images


def fault(samples, reals, step=5000, name="eattn32"):
    watch = health.Watch(reals, config.load(name).train)
    watch.see(step, health.measure(samples))
    return watch.fault


def faded(tiles, share):
    means = tiles.mean((1, 2), keepdims=True)
    return np.rint(means + share * (tiles - means)).astype(np.uint8)


def test_other_real_tiles_are_healthy_even_in_pure_black_and_white(reals):
    assert fault(reals[:64], reals[64:]) == ""
    two_tone = np.where(reals > 127, 255, 0).astype(np.uint8)
    assert fault(two_tone[:64], two_tone[64:]) == ""
    assert "saturated" in fault(two_tone[:64], reals[64:])


def test_a_few_modes_are_a_collapse_however_they_differ(reals):
    grain = np.random.default_rng(0).integers(-3, 4, reals[:64].shape)
    assert "collapsed" in fault((reals[np.arange(64) % 4] + grain).clip(1, 254).astype(np.uint8), reals[64:])


def test_flat_samples_are_judged_against_the_data_and_one_wild_tile_does_not_hide_them(reals):
    pale = faded(reals, 0.1)
    assert "flat" in fault(np.concat([reals[:8], pale[8:64]]), reals[64:])
    assert fault(pale[:64], pale[64:]) == ""


@pytest.mark.parametrize(("name", "grown_up"), [("eattn32:small", 500), ("eattn32", 2000)])
def test_a_young_generator_may_be_pale_and_monotonous(reals, name, grown_up):
    young = faded(reals[:1].repeat(64, axis=0), 0.1)
    assert [bool(fault(young, reals, step, name)) for step in (50, grown_up - 1, grown_up)] == [False, False, True]


def test_only_an_unbroken_stretch_of_trouble_is_hopeless(reals):
    watch, verdicts = health.Watch(reals, config.defaults().train), {}
    for step in range(1000, 10_000, 1000):
        watch.see(step, health.measure(reals[:64] if step == 5000 else faded(reals[:64], 0.1)))
        verdicts[step] = watch.hopeless
    assert [step for step in verdicts if verdicts[step]] == [9000]


def test_a_run_that_stays_flat_stops_with_its_checkpoint(tiny_overrides, tmp_path, monkeypatch, cli):
    monkeypatch.setattr("sp_batik_jax.runs.sampling.Model.generate", lambda *_: np.full((64, 32, 32, 3), 99, np.uint8))
    monkeypatch.setattr(health, "_INFANCY", 6)
    settings = tiny_overrides | {"train.steps": 18, "train.give_up_after": 6}
    with pytest.raises(SystemExit, match=r"error: Stopped at step 12, which is saved.* the samples are flat"):
        cli("--config=quickstart", f"--workdir={tmp_path}", *(f"--config.{k}={v}" for k, v in settings.items()))
    assert Run(tmp_path).checkpoint_steps() == [9, 12]
    cli(f"--workdir={tmp_path}", "--config.train.give_up_after=0")
    assert Run(tmp_path).checkpoint_steps() == [15, 18]


def test_a_sick_run_does_not_end_with_done(tiny_config, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sp_batik_jax.runs.sampling.Model.generate", lambda *_: np.full((64, 32, 32, 3), 255, np.uint8))
    loop.train(tiny_config, tmp_path)
    said = capsys.readouterr().err
    assert "At step 3 the output is saturated" in said
    assert "Training has ended, but the output is saturated" in said
    assert "Done" not in said


def test_blank_data_is_named_and_refused(reals, tiny_config, tmp_path):
    blank = np.full((8, 32, 32, 3), (200, 30, 30), np.uint8) + np.arange(8, dtype=np.uint8)[:, None, None, None]
    assert health.blank_warning(reals, "x") == ""
    assert health.blank_warning(np.concat([reals, blank]), "x").startswith("8 of the 136 images")
    (folder := tmp_path / "blank").mkdir()
    for number, tile in enumerate(blank):
        (folder / f"{number}.png").write_bytes(images.encode_png(tile))
    with pytest.raises(UserError, match=r"All the images in .* are blank"):
        loop.train(config.override(tiny_config, {"data.source": folder}), tmp_path / "run")


def test_a_cpu_says_how_many_days_a_long_run_needs(tiny_config, tmp_path, monkeypatch, capsys):
    assert loop.slowness_warning(0.05, 4000) == ""
    assert "about 11.1 days" in loop.slowness_warning(4.8, 200_000)
    monkeypatch.setattr(loop, "out_of_patience", lambda *_: any(tmp_path.glob("samples.png")))
    loop.train(config.override(tiny_config, {"train.steps": 10**9}), tmp_path)
    assert "eattn32:small" in capsys.readouterr().err
