from pathlib import Path

import pytest

from sp_batik_jax import config
from sp_batik_jax.errors import UserError
from sp_batik_jax.networks import build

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


def test_overrides_take_the_fields_type():
    arguments = ["--config.seed", "3", "--config.attention.levels=(8, 16)", "--config.spe.weight=0"]
    loaded = config.load("eattn32", config.parse_overrides([*arguments, "--config.train.ema_warmup=True"]))
    assert (loaded.seed, loaded.attention.levels, loaded.spe.weight, loaded.train.ema_warmup) == (3, (8, 16), 0.0, True)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"train.step": 5}, "did you mean config.train.steps"),
        ({"train.steps": "many"}, "whole number"),
        ({"train.steps": 0}, "from 1 to"),
        ({"train.learning_rate": "nan"}, "learning_rate can't be nan"),
        ({"model.size": 254}, "choose from 32"),
        ({"train.diffaug": "color,blur"}, "'blur'"),
        ({"spe.flips": "hq"}, "config.spe.flips"),
        ({"symmetry.exact": "p6"}, "p4m"),
        ({"attention.levels": 512}, "this generator's levels"),
        ({"attention.heads": 5}, "does not divide"),
        ({"attention.kind": "san", "model.g_width": 0.1}, "multiple of 32"),
        ({"eval.patience": 2, "eval.metrics": "kid"}, "add fid"),
    ],
)
def test_impossible_settings_are_refused(overrides, message):
    with pytest.raises(UserError, match=message):
        build.generator(config.load("eattn32", overrides))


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
