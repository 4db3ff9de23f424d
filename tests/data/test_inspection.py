import json
import shlex

import numpy as np
import pytest
from scipy import ndimage

from sp_batik_jax import config, images, symmetry
from sp_batik_jax.data import inspection, synthetic
from sp_batik_jax.errors import UserError
from sp_batik_jax.symmetry import detection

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
    assert symmetry.ORIENTATIONS[group]


def test_a_vignette_does_not_pass_for_symmetry():
    light = np.exp(-np.sum((np.indices((64, 64)) - 31.5) ** 2, axis=0) / 1200)[..., None]
    dim_pattern = ((200 + (blotches("p1", 0) - 128.0) / 5) * light).astype(np.uint8)
    assert detection.errors(dim_pattern).min() > detection.HAS


def test_antialiasing_and_a_few_odd_files_pass_in_silence(capsys):
    shifted = [np.roll(synthetic.tile(design, 512), 1, axis=1) for design in range(7)]
    tiles = [images.read(images.encode_jpeg(tile), 64) for tile in shifted] * 3 + [blotches("p1", 0)]
    inspection.require_symmetry(np.stack(tiles), P4M, "config.symmetry.exact")
    assert capsys.readouterr().err == ""


def test_a_missing_symmetry_is_refused_with_the_way_out():
    tiles = np.stack([blotches("pmm", seed, 32) for seed in range(8)])
    inspection.require_symmetry(tiles, symmetry.parse_sets("hv")[0], "config.spe.flips")
    with pytest.raises(UserError, match=r"100% of the images lack: n, p \(.*--config\.spe\.flips=pmm.*prepare"):
        inspection.require_symmetry(tiles, symmetry.parse_sets("hvnp")[0], "config.spe.flips")


def test_a_rough_symmetry_trains_with_a_note(capsys):
    tiles = [(0.68 * blotches("p4m", seed) + 0.32 * blotches("p1", seed + 9)).astype(np.uint8) for seed in range(5)]
    inspection.require_symmetry(tiles, P4M, "config.symmetry.exact")
    assert "roughly" in capsys.readouterr().err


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
    assert len(report["images"][0]["errors"]) == 31
    assert sorted(path.name for path in (tmp_path / "sheets").iterdir()) == ["duplicates.png", "outliers.png"]

    name, *overrides = (word for word in shlex.split(report["train_command"]) if word.startswith("--config"))
    suggested = config.load(name.removeprefix("--config="), config.parse_overrides(overrides))
    assert (suggested.data.source, suggested.symmetry.exact, suggested.model.size) == (str(folder), "p4m", 128)


def test_oblongs_have_no_diagonals_and_are_sent_to_prepare(cli, tmp_path):
    printed = cli("inspect", write(tmp_path / "set", {"a.png": images.resize(synthetic.tile(0, 64), (64, 96))}))
    assert "Group       pmm" in printed
    assert " prepare " in printed
    assert "--config" not in printed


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


def test_cloth_has_no_mirror(cli, shared):
    report = json.loads(cli("inspect", shared / "data/photos/cloth", "--json"))
    assert (report["count"], report["group"], report["symmetries"]) == (44, "p1", [])
