import json
import shutil

import pytest

from sp_batik_jax import config as configs
from sp_batik_jax import images
from sp_batik_jax.data import sources
from sp_batik_jax.metrics.evaluation import Evaluator
from sp_batik_jax.runs import sampling
from sp_batik_jax.runs.folder import Run


def folder(path, tiles):
    path.mkdir()
    for index, tile in enumerate(tiles):
        (path / f"{index}.png").write_bytes(images.encode_png(tile))
    return path


@pytest.fixture(scope="module")
def tiles():
    return sources.load("synthetic", 32, 32).images


@pytest.fixture
def real(tiles, tmp_path):
    return folder(tmp_path / "real", tiles[:16])


def test_a_run_its_export_its_pictures_and_training_all_score_alike(cli, tiny_run, tiles, real, tmp_path):
    model = sampling.load(tiny_run)
    fake = folder(tmp_path / "fake", model.generate(range(16)))
    of_run = json.loads(cli("evaluate", tiny_run, "--json"))
    assert (of_run["step"], of_run["samples"], of_run["seed"]) == (6, 16, 0)
    in_training = Evaluator(tiles[:16], configs.override(configs.defaults(), {"eval.metrics": configs.METRICS}).eval)
    for scores in (
        json.loads(cli("evaluate", real, fake, "--json")),
        json.loads(cli("evaluate", Run(tiny_run).generator_path(), f"--data={real}", "--json")),
        in_training.score(model),
    ):
        assert [scores[name] for name in configs.METRICS] == [of_run[name] for name in configs.METRICS]
    assert json.loads(cli("evaluate", tiny_run, "--json", "--config.eval.seed=1"))["fid"] != of_run["fid"]


def test_every_step(cli, tiny_run):
    every = json.loads(cli("evaluate", tiny_run, "--step=all", "--metrics=fid", "--json"))
    assert [scores["step"] for scores in every] == [3, 6] and every[0]["fid"] != every[1]["fid"]
    assert json.loads(cli("evaluate", tiny_run, "--step=3", "--metrics=fid", "--json")) == every[0]
    lines = cli("evaluate", tiny_run, "--step=all", "--metrics=fid").splitlines()
    assert [line.split()[:2] for line in lines[1:3]] == [[str(each["step"]), f"{each['fid']:.2f}"] for each in every]


def test_the_table_explains_itself(cli, tiny_run, tiles, tmp_path):
    held_out, sheet = folder(tmp_path / "new", tiles[16:]), tmp_path / "copies.png"
    text = cli("evaluate", tiny_run, f"--held-out={held_out}", "--mirror=p4m", f"--copies={sheet}", "--pairs=4")
    for words in ("FD-DINOv2", "novelty", "16 samples (seed 0), mirrored afterwards to p4m, against 16", "toy vgg16"):
        assert words in text
    assert images.read(sheet).shape == (58, 328, 3)
    with pytest.raises(SystemExit, match="already exists"):
        cli("evaluate", tiny_run, f"--copies={sheet}")


def test_larger_reals_are_resized_as_training_resizes_them(cli, tmp_path):
    large = folder(tmp_path / "large", sources.load("synthetic", 96, 8).images)
    small = folder(tmp_path / "small", sources.load(str(large), 32).images)
    scores = json.loads(cli("evaluate", large, small, "--json"))
    assert scores["size"] == 32 and scores["fid"] < 1e-6 and scores["precision"] == scores["recall"] == 1


def test_changed_training_images_are_not_scored_against_silently(cli, tiny_run, real, tmp_path):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    record = Run(run).record()
    record["config"]["data"]["source"] = str(real)
    (run / "run.json").write_text(json.dumps(record))
    assert json.loads(cli("evaluate", run, "--json"))["reals"] == 16
    (real / "0.png").unlink()
    with pytest.raises(SystemExit, match="no longer holds the images"):
        cli("evaluate", run)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("{real}", "is not a run folder"),
        ("{real}/nowhere", "There is no"),
        ("{real} {run}", "is a model, not a set of images"),
        ("{real} {real} --step=3", "are for models"),
        ("{real} {real} --size=33 --mirror=p4m", "even --size"),
        ("{real} {real} --copies={real}/sheet.png", "inside the source"),
        ("{real}/0.png {real}", "more than k = 5 real images"),
        ("{real} {real}/0.png", "more than k = 5 samples"),
        ("{run} --step=4", "has no step 4"),
        ("{run} --metrics=is", "can't be 'is'"),
        ("{run} --mirror=p5", "no symmetry group"),
        ("{run} --config.model.size=64", "no part in scoring"),
        ("{run}/generators/000000006.safetensors", "--data=DIR"),
    ],
)
def test_refusals(cli, tiny_run, real, arguments, message):
    with pytest.raises(SystemExit, match=f"^error: [^\n]*{message}[^\n]*$"):
        cli("evaluate", *(word.format(real=real, run=tiny_run) for word in arguments.split()))
