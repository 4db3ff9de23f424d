import shutil

import numpy as np
import pytest
from PIL import Image, ImageSequence

from sp_batik_jax import images
from sp_batik_jax.cli import main
from sp_batik_jax.errors import UserError
from sp_batik_jax.patterns import animation, colour, designs, explore, projection, remake, repeat, tiles, vector
from sp_batik_jax.runs import sampling
from sp_batik_jax.runs.folder import Run


@pytest.fixture(scope="module")
def model(tiny_run):
    return sampling.load(tiny_run)


def latent(model, design):
    return designs.locate(model, design)[0]


def pixels(model, wanted):
    return np.stack([tile.pixels for tile in explore.draw(model, wanted)])


@pytest.mark.parametrize("truncation", [1.0, 0.5, 0.0])
def test_a_seed_is_the_models_own_tile(model, truncation):
    wanted = [designs.seed(number, truncation) for number in (7, 2**32 - 1)]
    assert np.array_equal(pixels(model, wanted), model.generate([7, 2**32 - 1], truncation))


def test_variations_move_away_with_strength_and_keep_their_length(model):
    start = latent(model, designs.seed(3))
    moved = [latent(model, designs.variation(designs.seed(3), 1, strength)) for strength in (0, 0.1, 0.3, 0.6, 1)]
    distances = np.linalg.norm(moved - start, axis=1)
    assert distances[0] == 0 and (np.diff(distances) > 0).all()
    assert np.linalg.norm(moved, axis=1) == pytest.approx(np.linalg.norm(start), rel=1e-5)
    assert len({latent(model, design).tobytes() for design in explore.variations(3, 5)}) == 6


def test_a_blend_runs_evenly_from_one_seed_to_the_other(model):
    wanted = explore.blends(1, 2, 7)
    assert np.array_equal(pixels(model, wanted)[[0, -1]], model.generate([1, 2]))
    steps = np.linalg.norm(np.diff([latent(model, design) for design in wanted], axis=0), axis=1)
    assert 0 < steps.max() < 2 * steps.min()


def test_a_long_history_is_stored_as_the_same_point(model):
    design = designs.seed(0)
    for number in range(6):
        design = designs.blend(design, designs.variation(design, number), 0.5)
    short = designs.compact(model, design)
    assert len(str(short)) < 200 < len(str(design))
    assert np.array_equal(*pixels(model, [design, short]))


def test_generate_writes_named_tiles_and_a_sheet(cli, model, tiny_run, tmp_path):
    cli("generate", tiny_run, "--seeds=0-2,42", "--truncation=0.7", f"--out={tmp_path}")
    sheet, *written = sorted(tmp_path.iterdir())
    assert [path.name for path in written] == ["seed0000.png", "seed0001.png", "seed0002.png", "seed0042.png"]
    expected = model.generate([0, 1, 2, 42], 0.7)
    assert np.array_equal([images.read(path) for path in written], expected)
    card = images.read(sheet)[4:288, 4:260]
    assert np.array_equal(card[:256], images.resize(expected[0], 256)) and card[256:].min() < 100  # above its name


def test_the_step_is_named_and_so_is_a_later_one_than_the_best(tiny_run, tmp_path, capsys):
    run = Run(shutil.copytree(tiny_run, tmp_path / "run", ignore=shutil.ignore_patterns("checkpoints")))

    def said(*options):
        main(["generate", str(run.path), "--seeds=0", "--overwrite", f"--out={tmp_path}", *options])
        return capsys.readouterr().err.replace(str(run.path), "RUN")

    assert said() == "Drawing from step 6 of RUN\n"
    assert said("--step=3") == "Drawing from step 3 of RUN\n"
    run.add_score({"step": 3, "fid": 1.0})
    assert said() == "Drawing from step 3 of RUN, which has the best score; --step=latest draws from step 6\n"


def test_the_library_expands_a_tilde(model, tmp_path, monkeypatch):
    home = tmp_path / "home"
    monkeypatch.chdir(tmp_path)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(home))
    explore.write(model, [designs.seed(0)], "~")
    tile = tiles.read("~/seed0000.png")
    tile.save("~/saved.png")
    colour.write(tile, "~/colour.png")
    repeat.write(tile, "~/repeat.tif", repeat.Print("1x1cm", dpi=20))
    vector.write(tile, "~/vector.svg")
    animation.write(model, [0], "~/loop.gif", frames=2)
    shutil.copytree(model.path, home / "run")
    assert remake.remake("~/saved.png", "~/again.png", "~/run")
    assert np.array_equal(images.read("~/again.png"), tile.pixels)
    assert list(tmp_path.iterdir()) == [home] and len(list(home.iterdir())) == 8


def test_repeating_a_command_is_harmless_but_other_work_is_kept(cli, tiny_run, tmp_path):
    for _ in range(2):
        cli("generate", tiny_run, "--seeds=1-2", f"--out={tmp_path}")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for change in ("--truncation=0.5", "--step=3"):
        with pytest.raises(SystemExit, match="already exists"):
            cli("generate", tiny_run, "--seeds=0-2", change, f"--out={tmp_path}")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    cli("generate", tiny_run, "--seeds=1", "--truncation=0.5", "--overwrite", f"--out={tmp_path}")
    assert tiles.read(tmp_path / "seed0001.png").design == designs.seed(1, 0.5)


def test_a_sheet_goes_when_a_tile_on_it_is_replaced(model, tmp_path):
    outdated, other = (explore.write(model, [designs.seed(n), designs.seed(n + 1)], tmp_path)[-1] for n in (0, 2))
    new = explore.write(model, [designs.seed(1, 0.5), designs.seed(2)], tmp_path, overwrite=True)[-1]
    assert set(tmp_path.glob("contact-*")) == {other, new} and not outdated.exists()


def test_a_retouched_tile_is_not_drawn_over(model, tmp_path):
    (path,) = explore.write(model, [designs.seed(0)], tmp_path)
    path.write_bytes(images.encode_png(255 - images.read(path), Image.open(path).text))
    with pytest.raises(UserError, match="already exists"):
        explore.write(model, [designs.seed(0)], tmp_path)


def test_a_file_can_stand_for_a_seed(cli, tiny_run, tmp_path):
    cli("vary", tiny_run, 5, "--count=2", f"--out={tmp_path}")
    chosen = tmp_path / "seed0005-vary002.png"
    cli("blend", tiny_run, chosen, 9, "--count=3", f"--out={tmp_path / 'blend'}")
    assert np.array_equal(images.read(tmp_path / "blend/seed0005-vary002-seed0009-blend0000.png"), images.read(chosen))
    with pytest.raises(SystemExit, match="another model"):
        cli("vary", tiny_run, chosen, "--step=3", f"--out={tmp_path}")


@pytest.mark.parametrize("seeds", [[4], [1, 2], [1, 2, 3]])
def test_the_loop_has_no_jump_where_it_closes(model, seeds):
    path = np.array([point for point, _ in animation.path_through(model, [designs.seed(s) for s in seeds], 60)])
    steps = np.linalg.norm(np.roll(path, -1, axis=0) - path, axis=1)
    assert 0 < steps[-1] <= steps[:-1].max() < 3 * steps.mean()
    if len(seeds) > 1:
        assert path[:: 60 // len(seeds)] == pytest.approx(model.latents(seeds), abs=1e-5)


def test_an_animation_loops_through_its_seeds(cli, model, tiny_run, tmp_path):
    cli("animate", tiny_run, "1,2", 3, "--frames=6", "--fps=10", "--repeats=2", f"--out={tmp_path / 'a.png'}")
    with Image.open(tmp_path / "a.png") as played:
        assert (played.n_frames, played.info["loop"], played.info["duration"]) == (6, 0, 100)
        frames = [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(played)]
    assert np.array_equal(frames[0], np.tile(model.generate([1])[0], (2, 2, 1)))


@pytest.mark.parametrize(("distance", "steps"), [("pixel", 60), pytest.param("lpips", 15, marks=pytest.mark.slow)])
def test_projection_gets_much_nearer_than_any_seed(model, distance, steps):
    (target,) = model.generate([999])
    found = projection.project(model, target, steps, candidates=4, distance=distance)
    assert found.distance < 0.5 * found.seed_distance
    errors = [np.abs(tile - target.astype(int)).mean() for tile in (found.tile.pixels, *model.generate(range(4)))]
    assert errors[0] < 0.7 * min(errors[1:])


def test_projecting_a_wide_photo_of_a_seed_finds_that_seed(cli, model, tiny_run, tmp_path):
    (target,) = model.generate([2])
    (tmp_path / "photo.png").write_bytes(images.encode_png(np.pad(target, ((0, 0), (9, 9), (0, 0)))))
    out = tmp_path / "near.png"
    cli("project", tiny_run, tmp_path / "photo.png", "--distance=pixel", "--iterations=0", f"--out={out}")
    assert np.array_equal(images.read(out), target)
    assert cli("remake", out, f"--source={tiny_run}").endswith(": identical\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["generate", "--truncation=nan"], "truncation"),
        (["generate", "--seeds=3-1"], "seeds"),
        (["vary", "1", "--strength=2"], "strength"),
        (["vary", "1-3"], "give one"),
        (["vary", "1", "--count=0"], "1 to 1,000"),
        (["vary", "missing.png"], "no file"),
        (["blend", "1", "2", "--count=1"], "2 to 1,000"),
        (["animate", "1", "--fps=0"], "a second"),
        (["animate", "1", "--repeats=999"], "lower --frames"),
        (["animate", "0-9", "--frames=5"], "a frame each"),
        (["animate", "1", "--out=a.mp4"], ".webp"),
        (["project", "missing.jpg"], "no such file"),
    ],
)
def test_refusals_write_nothing(cli, tiny_run, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match=message):
        cli(arguments[0], tiny_run, *arguments[1:])
    assert not list(tmp_path.iterdir())
