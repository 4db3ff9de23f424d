from pathlib import Path

import pytest

from sp_batik_jax import config
from sp_batik_jax.errors import UserError
from sp_batik_jax.runs import architecture

ROOT = Path(__file__).parent.parent

PAPER = {
    "baseline": ("", "none", 32, "110.106"),
    "spe_hv": ("hv", "none", 32, "97.852"),
    "spe_np": ("np", "none", 32, "103.782"),
    "spe_hvnp": ("hvnp", "none", 32, "102.624"),
    "spe_hv_np": ("[hv,np]", "none", 32, "111.291"),
    "san8": ("hv", "san", 8, "122.27"),
    "san16": ("hv", "san", 16, "139.78"),
    "eattn8": ("hv", "efficient", 8, "99.62"),
    "eattn16": ("hv", "efficient", 16, "99.62"),
    "eattn32": ("hv", "efficient", 32, "90.76"),
}


@pytest.mark.parametrize("name", PAPER)
def test_each_row_of_the_paper_has_its_config(name):
    path = ROOT / "configs" / f"{name}.py"
    flips, kind, level, fid = PAPER[name]
    expected = config.override(
        config.defaults(), {"spe.flips": flips, "attention.kind": kind, "attention.levels": level}
    )
    assert config.load(path) == config.load(name) == expected
    assert f"FID {fid}," in path.read_text(encoding="utf-8").splitlines()[0]


@pytest.mark.parametrize("name", PAPER)
def test_a_small_form_is_the_same_model_with_nothing_to_download(name):
    full, small = config.load(name), config.load(f"{ROOT / 'configs' / name}.py:small")
    assert (small.spe, small.attention, small.data) == (full.spe, full.attention, full.data)
    assert (small.model.size, small.discriminator.reconstruction, small.eval.metrics) == (32, "pixel", ())
    assert small == config.load(f"{name}:small")


@pytest.mark.parametrize(
    ("source", "message"),
    [("eattn32:tiny", "no form 'tiny'"), ("quickstart:small", "only one"), ("inks:small", "small already")],
)
def test_an_unknown_form_is_refused(source, message):
    with pytest.raises(UserError, match=message):
        config.load(source)


@pytest.mark.parametrize("written", ["fid,kid", "fid, kid", "('fid', 'kid')", "[fid,kid]"])
def test_lists_are_read_however_they_are_written(written):
    assert config.parse_overrides([f"--config.eval.metrics={written}"]) == {"eval.metrics": ("fid", "kid")}
    assert config.parse_overrides(["--config.eval.metrics="]) == {"eval.metrics": ()}


def test_a_tilde_in_a_field_is_the_home_folder():
    fields = dict.fromkeys(("data.source", "train.init_from", "pretrained_dir"), "~/x")
    loaded = config.flatten(config.load("eattn32", fields))
    assert {loaded[name] for name in fields} == {str(Path.home() / "x")}


def test_a_file_can_add_fields_that_flags_then_set(tmp_path):
    (file := tmp_path / "mine.py").write_text(
        "from sp_batik_jax.config import *\ndef get_config():\n c = defaults().unlock()\n"
        " c.r1 = {'gamma': 1.0}\n return c"
    )
    assert config.load(file, {"r1.gamma": "-5"}).r1.gamma == -5.0
    file.write_text(file.read_text().replace("r1 = {'gamma': 1.0}", "train.step = 1"))
    with pytest.raises(UserError, match=r"did you mean config\.train\.steps"):
        config.load(file)


def test_overrides_take_the_fields_type():
    arguments = ["--config.seed", "3", "--config.attention.levels=(8, 16)", "--config.spe.weight=0"]
    loaded = config.load("eattn32", config.parse_overrides([*arguments, "--config.train.ema_warmup=True"]))
    assert (loaded.seed, loaded.attention.levels, loaded.spe.weight, loaded.train.ema_warmup) == (3, (8, 16), 0.0, True)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"train.step": 5}, "did you mean config.train.steps"),
        ({"train.steps": "many"}, "train.steps=many"),
        ({"train.steps": 0}, "from 1 to"),
        ({"train.learning_rate": "nan"}, "learning_rate can't be nan"),
        ({"model.size": 254}, "choose from 32"),
        ({"train.diffaug": "color,blur"}, "'blur'"),
        ({"spe.flips": "hq"}, "config.spe.flips"),
        ({"symmetry.exact": "p5"}, "p4m"),
        ({"attention.levels": 512}, "this generator's levels"),
        ({"attention.heads": 5}, "does not divide"),
        ({"attention.kind": "san", "model.g_width": 0.1}, "multiple of 32"),
        ({"eval.patience": 2, "eval.metrics": "kid"}, "add fid"),
    ],
)
def test_impossible_settings_are_refused(overrides, message):
    with pytest.raises(UserError, match=message):
        architecture.generator(config.load("eattn32", overrides))


def test_a_mistyped_field_in_a_file_is_refused(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(
        "from sp_batik_jax.config import *\ndef get_config():\n c = defaults()\n c.train.step = 1\n return c"
    )
    with pytest.raises(UserError, match="step"):
        config.load(file)
    with pytest.raises(UserError, match="eattn32"):
        config.load(tmp_path / "missing.py")


def test_the_manual_lists_every_field():
    manual = (ROOT / "docs" / "configuration.md").read_text(encoding="utf-8")
    assert [name for name in config.flatten(config.defaults()) if f"`{name}`" not in manual] == []
