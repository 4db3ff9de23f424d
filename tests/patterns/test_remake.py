import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from sp_batik_jax import images
from sp_batik_jax.patterns import recipes, tiles
from sp_batik_jax.runs.folder import Run


@pytest.fixture
def drawn(cli, tiny_run, tmp_path, monkeypatch):
    """out/seed0003.png, drawn from `run` in the working folder."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny_run, "run", ignore=shutil.ignore_patterns("checkpoints"))
    cli("generate", "run", "--seeds=3", "--step=3", "--truncation=0.8")
    return Path("out/seed0003.png")


def test_every_kind_of_file_is_remade_byte_for_byte_without_the_files_before_it(cli, drawn):
    cli("vary", "run", drawn, "--step=3", "--count=1", "--out=kept")
    cli("blend", "run", 1, 2, "--count=2", "--out=kept")
    for suffix in ("webp", "gif", "png"):
        cli("animate", "run", "1-4", "--frames=4", f"--out=kept/loop.{suffix}")
    cli("colour", drawn, "--palette=ink", "--separations", "--out=kept/flat.png")
    cli("vector", "kept/flat.png", "--layout=brick", "--out=kept/pattern.svg")
    cli("repeat", drawn, "--size=3x2cm", "--tile-size=1cm", "--out=kept/cloth.png")
    cli("repeat", "kept/flat.png", "--size=3x2cm", "--tile-size=1cm", "--separations", "--out=kept/cloth.tif")
    drawn.unlink()
    Path("kept").rename("moved")
    made = list(Path("moved").iterdir())
    assert len(made) == 17
    for path in made:
        assert cli("remake", path, f"--out=again/{path.name}").endswith(": identical\n")
        assert Path("again", path.name).read_bytes() == path.read_bytes()


def test_the_recipe_names_the_model_seed_and_settings(cli, drawn):
    recipe = json.loads(cli("remake", drawn, "--show"))
    assert recipe["steps"] == [{"do": "draw", "design": {"seed": 3, "truncation": 0.8}}]
    assert (recipe["model"]["path"], recipe["model"]["step"]) == ("run", 3)


def test_the_run_is_found_from_another_folder(cli, drawn, monkeypatch):
    monkeypatch.chdir("out")
    assert cli("remake", drawn.name) == "Wrote seed0003-remade.png: identical\n"


def test_a_model_that_has_gone_can_be_given_and_is_checked(cli, drawn):
    Run("run").generator_file(3).rename("kept.safetensors")
    with pytest.raises(SystemExit, match="no longer holds step 3"):
        cli("remake", drawn)
    with pytest.raises(SystemExit, match="not the model"):
        cli("remake", drawn, f"--source={Run('run').generator_file(6)}")
    shutil.rmtree("run")
    with pytest.raises(SystemExit, match="--source"):
        cli("remake", drawn)
    assert cli("remake", drawn, "--source=kept.safetensors").endswith(": identical\n")


def test_a_retouched_tile_does_not_pass_on_its_recipe(drawn):
    assert tiles.read(drawn).recipe.model
    drawn.write_bytes(images.encode_png(255 - images.read(drawn), Image.open(drawn).text))
    assert tiles.read(drawn).recipe.model is None


def test_a_users_own_tile_is_named_and_checked(cli, tile, tile_file):
    out = tile_file.with_name("flat.png")
    cli("colour", tile_file, f"--out={out}")
    assert cli("remake", out).endswith(": identical\n")
    with pytest.raises(SystemExit, match="no recipe"):
        cli("remake", tile_file)
    tile_file.write_bytes(images.encode_png(255 - tile.pixels))
    with pytest.raises(SystemExit, match="not the image"):
        cli("remake", out)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('recipe":1', 'recipe":2', "upgrade"),
        ('"seed":3', '"seed":"3"', "damaged"),
        ('"design"', '"other"', "damaged"),
        ('"steps":[', '"steps":[[', "no recipe"),
    ],
)
def test_damaged_and_newer_recipes_are_refused(cli, drawn, old, new, message):
    text = Image.open(drawn).text[recipes.KEY].replace(old, new)
    drawn.write_bytes(images.encode_png(images.read(drawn), {recipes.KEY: text}))
    with pytest.raises(SystemExit, match=message):
        cli("remake", drawn)


def test_a_different_result_is_reported(cli, drawn):
    text = Image.open(drawn).text[recipes.KEY].replace('"seed":3', '"seed":4')
    drawn.write_bytes(images.encode_png(images.read(drawn), {recipes.KEY: text}))
    assert "not identical" in cli("remake", drawn)


def test_paths_leave_out_the_users_name(tmp_path, monkeypatch):
    home = tmp_path / "home/sari"
    (home / "work").mkdir(parents=True)
    monkeypatch.setattr(Path, "home", lambda: home)
    for folder, expected in ((home / "work", "~/runs/a"), (home, "runs/a"), (tmp_path, "~/runs/a")):
        monkeypatch.chdir(folder)
        assert recipes.portable(home / "runs/a") == expected
    scratch = tmp_path / "scratch/sari/runs"
    scratch.mkdir(parents=True)
    for folder in (home, tmp_path, tmp_path / "scratch"):
        monkeypatch.chdir(folder)
        assert recipes.portable(scratch / "a") == "a"
        assert recipes.portable(scratch.parent) == ""
    monkeypatch.chdir(home / "work")
    Path("linked").symlink_to(scratch)
    assert recipes.portable(Path("linked/a")) == "linked/a"
    assert recipes.portable(Path("../runs/a")) == "~/runs/a"


@pytest.mark.parametrize("folder", ["/scratch/sari", "D:/Sari"])
def test_a_full_path_in_an_older_recipe_is_not_passed_on(tile, tmp_path, folder):
    origin = {"path": f"{folder}/run", "step": 3, "fingerprint": "0"}
    tiles.Tile(tile.pixels, tile.cell, recipe=recipes.Recipe((), origin).then("read", path=f"{folder}/a.png")).save(
        tmp_path / "old.png"
    )
    recipe = tiles.read(tmp_path / "old.png").recipe
    assert (recipe.model["path"], recipe.steps[0]["path"]) == ("run", "a.png")
