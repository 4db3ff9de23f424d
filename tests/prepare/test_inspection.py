import json
import shlex

import numpy as np
import pytest
from scipy import ndimage

from sp_batik_jax import config, images, symmetry
from sp_batik_jax.data import sources, synthetic
from sp_batik_jax.errors import UserError
from sp_batik_jax.prepare import advice
from sp_batik_jax.symmetry import detection, seams

P4M = symmetry.GROUPS["p4m"]


def blotches(group, seed, size=64):
    """A smooth random tile with exactly this group."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(size, size, 3)), (2, 2, 0), mode="wrap")
    field = symmetry.average(field, symmetry.GROUPS[group])
    return np.clip(128 + 50 * field / field.std(), 0, 255).astype(np.uint8)


def write(folder, pictures):
    folder.mkdir()
    for name, picture in pictures.items():
        (folder / name).write_bytes(images.encode_jpeg(picture) if name.endswith("jpg") else images.encode_png(picture))
    return folder


@pytest.mark.parametrize("group", symmetry.GROUPS)
def test_every_group_is_named_in_its_orientation(group):
    found = detection.common(np.stack([detection.errors(blotches(group, seed)) for seed in range(3)]))
    assert found == symmetry.GROUPS[group]
    assert detection.name(found) == group
    assert [name for name, words in symmetry.ORIENTATIONS.items() if words == symmetry.ORIENTATIONS[group]] == [group]


def test_a_vignette_does_not_pass_for_symmetry():
    light = np.exp(-np.sum((np.indices((64, 64)) - 31.5) ** 2, axis=0) / 1200)[..., None]
    dim_pattern = ((200 + (blotches("p1", 0) - 128.0) / 5) * light).astype(np.uint8)
    assert detection.errors(dim_pattern).min() > detection.HAS


def test_antialiasing_and_a_few_odd_files_pass_in_silence(capsys):
    shifted = [np.roll(synthetic.tile(design, 512), 1, axis=1) for design in range(7)]
    tiles = [images.as_tile(images.read(images.encode_jpeg(tile)), 64) for tile in shifted] * 3 + [blotches("p1", 0)]
    advice.require_symmetry(np.stack(tiles), P4M, "config.symmetry.exact")
    assert capsys.readouterr().err == ""


def test_a_missing_symmetry_is_refused_with_the_way_out():
    tiles = np.stack([blotches("pmm", seed, 32) for seed in range(8)])
    advice.require_symmetry(tiles, symmetry.parse_sets("hv")[0], "config.spe.flips")
    with pytest.raises(UserError, match=r"100% of the images lack: n, p \(.*--config\.spe\.flips=pmm.*=inks"):
        advice.require_symmetry(tiles, symmetry.parse_sets("hvnp")[0], "config.spe.flips")


def test_a_rough_symmetry_trains_with_a_note(capsys):
    tiles = [(0.68 * blotches("p4m", seed) + 0.32 * blotches("p1", seed + 9)).astype(np.uint8) for seed in range(5)]
    advice.require_symmetry(tiles, P4M, "config.symmetry.exact")
    assert "100% of the images have the symmetry of config.symmetry.exact roughly" in capsys.readouterr().err


def test_inspect_finds_outliers_duplicates_seams_and_broken_files(cli, tmp_path):
    tiles = {f"{design}.png": synthetic.tile(design, 128) for design in range(12)}
    tiles |= {"copy é.jpg": images.resize(tiles["3.png"], 100), "odd.png": tiles["1.png"][:90, :90]}
    tiles["other dye.png"] = np.ascontiguousarray(tiles["3.png"][..., ::-1])
    folder = write(tmp_path / "it's a set", tiles)
    (folder / "broken.png").touch()
    report = json.loads(cli("inspect", folder, "--json", "--out", tmp_path / "sheets"))
    assert (report["count"], report["group"], report["symmetries"][:4]) == (15, "p4m", ["h", "v", "n", "p"])
    assert report["outliers"] == report["seamed"] == ["odd.png"]
    assert report["duplicates"] == [["3.png", "copy é.jpg"]]
    assert [file["name"] for file in report["broken"]] == ["broken.png"]
    errors = {image["name"]: image["errors"] for image in report["images"]}
    assert list(errors["0.png"]) == list(symmetry.OPERATIONS)
    assert errors["0.png"]["h"] < 0.01 < detection.HAS < errors["odd.png"]["h"]
    assert sorted(path.name for path in (tmp_path / "sheets").iterdir()) == ["duplicates.png", "outliers.png"]

    suggested = settings(report["train_command"])
    assert (suggested.data.source, suggested.symmetry.exact, suggested.model.inks) == (str(folder), "p4m", 6)


def settings(command):
    name, *overrides = (word for word in shlex.split(command) if word.startswith("--config"))
    return config.load(name.removeprefix("--config="), config.parse_overrides(overrides))


@pytest.mark.parametrize(
    ("gpu", "group", "count", "size", "start"),
    [
        (False, "p4m", 500, 128, ""),
        (False, "p6m", 500, 64, ""),
        (False, "p1", 30, 64, "starter"),
        (True, "p2", 500, 256, ""),
        (True, "p4m", 30, 128, "starter"),
    ],
)
def test_advice_suits_the_machine_and_the_number_of_images(monkeypatch, gpu, group, count, size, start):
    monkeypatch.setattr(advice.devices, "expects_gpu", lambda: gpu)
    suggested = settings(advice.commands("tiles", group, count, ready=True).train)
    assert (suggested.symmetry.exact, suggested.model.size, suggested.train.init_from) == (group, size, start)


def test_a_mostly_p4m_set_is_sent_back_to_its_photos_and_training_says_the_same(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rough = [(0.68 * blotches("p4m", seed) + 0.32 * blotches("p1", seed + 9)).astype(np.uint8) for seed in range(4)]
    tiles = [*rough, blotches("p1", 20), blotches("p2", 21)]
    write(tmp_path / "photos", {f"{index}.png": tile for index, tile in enumerate(tiles)})
    cli("prepare", "photos", "--out=tiles", "--size=64")
    assert "Group       67% have p4m, at least roughly" in cli("inspect", "tiles")
    report = json.loads(cli("inspect", "tiles", "--json"))
    assert report["prepare_command"] == "sp-batik prepare photos --out=tiles --size=64 --group=p4m"
    with pytest.raises(UserError, match="67% of them have p4m") as refusal:
        advice.require_symmetry(sources.load("tiles", 64).images, P4M, "config.symmetry.exact", "tiles")
    assert report["prepare_command"] in str(refusal.value)
    assert report["train_command"] in str(refusal.value)
    assert report["train_command"] in cli(*shlex.split(report["prepare_command"])[1:])
    advice.require_symmetry(sources.load("tiles", 64).images, P4M, "config.symmetry.exact")


@pytest.mark.parametrize(("collection", "shape"), [("sixfold", "hexagonal"), ("parang", "rising at 45°")])
def test_hexagonal_and_oblique_repeats_are_named_before_and_after_preparing(
    cli, tmp_path, monkeypatch, collection, shape
):
    monkeypatch.chdir(tmp_path)
    group, cell, _ = synthetic.COLLECTIONS[collection]
    pages = {
        f"{n}.png": images.on_page(synthetic.tile(n, 96, collection=collection), cell, (250, 290), 2.7)
        for n in range(2)
    }
    before = json.loads(cli("inspect", write(tmp_path / "scans", pages), "--json"))
    cli(*shlex.split(before["prepare_command"])[1:], "--size=64")
    after = json.loads(cli("inspect", "prepared", "--json"))
    assert (before["repeats"]["group"], after["group"], after["prepare_command"]) == (group, group, None)
    assert shape in before["repeats"]["shape"]
    assert shape in after["usual"]["shape"]


def test_a_designs_own_hard_lines_are_not_seams(shared):
    repeats = [images.read(path) for path in sorted((shared / "data/repeats").glob("*.png"))]
    assert sum(bool(seams.along(each)) for each in repeats) <= 3
    assert sum(bool(seams.along(each[:401, :367])) for each in repeats) >= 155


def test_oblongs_have_no_diagonals_and_are_sent_to_prepare(cli, tmp_path):
    printed = cli("inspect", write(tmp_path / "set", {"a.png": images.resize(synthetic.tile(0, 64), (64, 96))}))
    assert "Group       pmm" in printed
    assert f" prepare {shlex.quote(str(tmp_path / 'set'))} --out=prepared" in printed
    assert "as they are" not in printed


def test_a_sheet_of_faults_that_are_gone_is_removed_and_the_users_file_is_not(cli, tmp_path):
    folder = write(tmp_path / "set", dict.fromkeys(["a.png", "b.png"], synthetic.tile(0, 64)))
    out = write(tmp_path / "sheets", {"outliers.png": synthetic.tile(1, 64)})
    cli("inspect", folder, "--out", out)
    (folder / "b.png").unlink()
    with pytest.raises(SystemExit, match=r"duplicates\.png already exists"):
        cli("inspect", folder, "--out", out)
    cli("inspect", folder, "--out", out, "--overwrite")
    assert [path.name for path in out.iterdir()] == ["outliers.png"]


def test_sheets_are_never_written_into_the_source(cli, tmp_path):
    with pytest.raises(SystemExit, match="inside the source"):
        cli("inspect", tmp_path, "--out", tmp_path / "sheets")
