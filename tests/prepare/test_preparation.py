import json
import os
import shutil
import signal
import time
import urllib.parse
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from sp_batik_jax import files, images
from sp_batik_jax.data import sources, synthetic
from sp_batik_jax.errors import UserError
from sp_batik_jax.prepare import choices, ledger, preparation
from sp_batik_jax.symmetry.cell import KEY, Cell

MARKUP = "é <img src=x onerror=alert(1)> \"'&#)"


def contents(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.name not in (ledger.NAME, ".lock"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


def write(folder, pictures):
    for name, picture in pictures.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(images.encode_png(picture))
    return folder


def test_a_mixed_folder_becomes_a_training_set_with_a_report(cli, tmp_path):
    tiles = [synthetic.tile(design, 64) for design in range(4)]
    half_drop = np.block([[[tiles[3]], [tiles[3][..., ::-1]]], [[tiles[3][..., ::-1]], [tiles[3]]]])
    source = write(
        tmp_path / "scans",
        {
            f"{MARKUP}.png": tiles[0],
            "one/scan.png": np.tile(tiles[1], (3, 4, 1))[9:, 20:],
            "two/scan.png": tiles[2],
            "z again.png": np.tile(tiles[1], (3, 3, 1))[30:, 5:],
            "noise.png": np.random.default_rng(0).integers(0, 256, (80, 80, 3), dtype=np.uint8),
            "drop.png": half_drop,
        },
    )
    (source / "broken.jpg").touch()
    before, out = contents(source), tmp_path / "out"
    summary = json.loads(cli("prepare", source, "--out", out, "--size=64", "--group=p4m", "--json"))

    assert contents(source) == before
    stems = ["one-scan-png-", "two-scan-png-", MARKUP]
    assert set(contents(out)) == {f"{stem}{phase}.png" for stem in stems for phase in "ab"} | {
        "dropa.png",
        "report.html",
    }
    np.testing.assert_array_equal(images.read(out / f"{MARKUP}a.png"), tiles[0])
    np.testing.assert_array_equal(images.read(out / f"{MARKUP}b.png"), np.roll(tiles[0], 32, (0, 1)))
    assert (summary["count"], summary["patches"], summary["left_out"], summary["duplicates"]) == (7, 7, 2, 1)
    assert len(sources.load(str(out), 64).images) == 7
    assert json.loads(cli("inspect", out, "--json"))["group"] == "p4m"

    class Page(HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert "onerror" not in dict(attributes)
            links.extend(value for key, value in attributes if key in ("src", "href") and value.startswith("./"))

        def handle_data(self, data):
            text.append(data)

    links, text = [], []
    Page().feed((out / "report.html").read_text(encoding="utf-8"))
    assert len(links) == 11
    assert {urllib.parse.unquote(link) for link in links} == {f"./{name}" for name in contents(out)} - {"./report.html"}
    assert all((out / urllib.parse.unquote(link)).is_file() for link in links)
    for record in summary["images"]:
        assert record["name"] in text
        assert record["files"] or record["reason"] in text
    assert "It is the same pattern as one/scan.png." in text


def test_a_second_phase_that_is_the_same_is_not_written(cli, tmp_path):
    stripes = np.broadcast_to((128 + 100 * np.sin(np.arange(200) / 5)).astype(np.uint8)[:, None], (200, 200, 3))
    spots = synthetic.tile(2, 64)[8:56:2, 8:56]
    half_drop = np.concatenate([spots, np.roll(spots, 24, axis=1)])
    half_drop[2:8, 21:27] = half_drop[26:32, :3] = half_drop[26:32, 45:] = 255  # gives it a right way up
    source = write(tmp_path / "in", {"drop.png": np.tile(half_drop, (4, 4, 1)), "stripes.png": stripes})
    cli("prepare", source, "--out", tmp_path / "out", "--size=32")
    assert set(contents(tmp_path / "out")) == {"dropa.png", "stripesa.png", "stripesb.png", "report.html"}


def test_nothing_is_ever_overwritten(cli, tmp_path):
    source = write(tmp_path / "in", {f"{design}.png": synthetic.tile(design, 32) for design in range(2)})
    out = tmp_path / "out"
    out.mkdir()
    (out / "1b.png").write_text("mine")
    (out / "report.html").write_text("my report")
    with pytest.raises(SystemExit, match=r"1b\.png is already there"):
        cli("prepare", source, "--out", out, "--size=32")
    assert sorted(path.name for path in out.iterdir()) == [".lock", "1b.png", "report.html"]

    (out / "1b.png").unlink()
    assert "report-2.html" in cli("prepare", source, "--out", out, "--size=32")
    once = contents(out)
    cli("prepare", source, "--out", out, "--size=32")
    assert contents(out) == once
    assert once["report.html"] == b"my report"


@pytest.fixture
def prepared(cli, tmp_path, monkeypatch):
    """Three designs from `in` prepared into `out`, and a way to prepare again."""
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "in", {f"{design}.png": synthetic.tile(design, 32) for design in range(3)})

    def again(source="in", *arguments):
        return cli("prepare", source, "--out=out", "--size=32", *arguments)

    again()
    return again


def test_the_patches_of_a_removed_or_changed_photo_leave_the_set_but_are_kept(prepared, tmp_path):
    before = contents(tmp_path / "out")
    Path("in/0.png").unlink()
    write(Path("in"), {"1.png": synthetic.tile(3, 32)})
    assert "0a.png, 0b.png, 1a.png, 1b.png." in prepared(tmp_path / "in")
    data = sources.load("out", 32)
    assert data.names == ["1a.png", "1b.png", "2a.png", "2b.png"]
    np.testing.assert_array_equal(data.images[0], synthetic.tile(3, 32))
    (aside,) = Path("out").glob(".stale-*")
    assert contents(aside) == {name: content for name, content in before.items() if not name.startswith("2")}
    assert [path.name for path in Path("out").glob("*.html")] == ["report.html"]


def test_edited_patches_the_users_files_and_another_sources_patches_stay_and_are_named(prepared):
    prepared(write(Path("more"), {"7.png": synthetic.tile(7, 32)}))
    write(Path("out"), {"0a.png": synthetic.tile(8, 32), "mine.png": synthetic.tile(9, 32)})
    Path("in/0.png").unlink()
    summary = json.loads(prepared("in", "--json"))
    assert [Path(path).name for path in summary["stale"]] == ["0b.png"]
    assert summary["others"] == ["0a.png", "7a.png", "7b.png", "mine.png"]
    assert "other images in it: 0a.png, 7a.png" in prepared()
    write(Path("out"), {"1a.png": synthetic.tile(8, 32)})
    with pytest.raises(SystemExit, match=r"1a\.png is already there"):
        prepared()


@pytest.mark.parametrize("record", [None, "", '{"files": 3}'])
def test_without_a_usable_record_nothing_is_moved_and_the_leftovers_are_named(prepared, record):
    Path("out", ledger.NAME).unlink()
    if record is not None:
        Path("out", ledger.NAME).write_text(record)
    Path("in/0.png").unlink()
    assert "other images in it: 0a.png, 0b.png." in prepared()
    Path("in/1.png").unlink()
    prepared()
    assert sources.load("out", 32).names == ["0a.png", "0b.png", "2a.png", "2b.png"]


def test_a_run_that_gives_no_patch_leaves_the_earlier_ones(prepared):
    before = contents(Path("out"))
    write(Path("in"), {f"{design}.png": np.zeros((32, 32, 3), np.uint8) for design in range(3)})
    with pytest.raises(SystemExit, match=r"report-2\.html"):
        prepared()
    assert before.items() < contents(Path("out")).items()


def test_choices_survive_later_runs_until_they_are_forgotten(prepared):
    noise = np.random.default_rng(0).integers(0, 256, (80, 80, 3), dtype=np.uint8)
    write(Path("in"), {"noise.png": noise, "part.png": noise[::-1], "same.png": synthetic.tile(1, 32)})

    def outcome(*arguments):
        return {image["name"]: image for image in json.loads(prepared("in", "--json", *arguments))["images"]}

    first = outcome("--drop=0.png", "--keep=in/noise.png", "--keep=same", "--corners=part.png=70,32,0,0,6,32,64,0")
    assert outcome() == first
    assert [name for name, image in first.items() if not image["files"]] == ["0.png"]
    assert first["part.png"]["kind"] == "corners"
    np.testing.assert_allclose(images.cell_of("out/parta.png"), Cell((1, 0), (6 / 64, 0.5)), atol=1e-6)
    assert not Path("out/0a.png").exists()
    later = outcome("--auto=0.png", "--auto=same.png")
    assert [name for name, image in later.items() if not image["files"]] == ["same.png"]


def test_a_damaged_file_of_choices_is_named_and_left_alone(prepared):
    Path("out", choices.NAME).write_text('{"version": 1, "photos": {"a.png": "yes"}}')
    with pytest.raises(SystemExit, match=r"prepare-choices\.json is damaged"):
        prepared("in", "--drop=0.png")
    assert "yes" in Path("out", choices.NAME).read_text()


def test_several_sources_make_one_set(cli, prepared):
    write(Path("more"), {"0.png": synthetic.tile(7, 32), "copy.png": synthetic.tile(1, 32)})
    summary = json.loads(
        cli("prepare", "in", "more", "in/2.png", "--out=out", "--size=32", "--drop=in/0.png", "--json")
    )
    assert [image["name"] for image in summary["images"]] == ["in/0.png", "1.png", "2.png", "more/0.png", "copy.png"]
    assert (summary["duplicates"], summary["others"]) == (1, [])
    assert sources.load("out", 32).names == [
        "1a.png",
        "1b.png",
        "2a.png",
        "2b.png",
        "more-0-png-a.png",
        "more-0-png-b.png",
    ]
    with pytest.raises(SystemExit, match=r"could be in/0\.png, more/0\.png"):
        cli("prepare", "in", "more", "--out=out", "--keep=0.png")


def test_a_tile_that_carries_a_cell_keeps_it(cli, tmp_path):
    tile, cell = synthetic.tile(0, 64, collection="sixfold"), synthetic.COLLECTIONS["sixfold"].cell.turned(20)
    (tmp_path / "star.png").write_bytes(images.encode_png(tile, {KEY: cell.text()}))
    cli("prepare", tmp_path / "star.png", "--out", tmp_path / "out", "--size=64", "--group=p6m")
    np.testing.assert_array_equal(images.read(tmp_path / "out/stara.png"), tile)
    np.testing.assert_allclose(images.cell_of(tmp_path / "out/stara.png"), cell, atol=1e-6)


def test_a_folder_that_the_first_release_prepared_can_be_prepared_again(cli, tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "formats/prepared-1", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    before = sources.load("tiles", 32).fingerprint
    assert json.loads(cli("prepare", "photos", "--out=tiles", "--size=32", "--json"))["others"] == []
    assert sources.load("tiles", 32).fingerprint == before


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_leaves_nothing_behind(spawn, tmp_path, number):
    out = tmp_path / "out"
    with spawn("prepare", "synthetic", "--out", out, "--size=32") as process:
        while process.poll() is None and not any(out.glob(".partial-*/*.png")):
            time.sleep(0.05)
        process.send_signal(number)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 128 + number
    assert [path.name for path in out.iterdir()] == [".lock"]


def test_a_tilde_means_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(write(tmp_path / "home", {"in/0.png": synthetic.tile(0, 32)})))
    monkeypatch.setenv("USERPROFILE", os.environ["HOME"])
    monkeypatch.chdir(write(tmp_path / "here", {"~draft/0.png": synthetic.tile(0, 32)}))
    with sources.entries("~/in") as found:
        preparation.prepare({"~/in": found}, Path("~/out"), 32)
        with pytest.raises(UserError, match="inside the source"):
            preparation.prepare({"~/in": found}, "~/in/out", 32)
    assert sources.load(Path("~/out"), 32).names == ["0a.png", "0b.png"]
    assert sources.load("~draft", 32).names == ["0.png"]
    assert not Path("~").exists()


@pytest.mark.parametrize(("ink", "ground"), [(255, 0), (0, 255)])
def test_a_motif_on_transparency_shows_in_training_and_in_its_patch(cli, tmp_path, ink, ground):
    motif = synthetic.tile(0, 64)[..., :1] > 128
    clear = np.concatenate([np.full((64, 64, 3), ink), 255 * motif], axis=2).astype(np.uint8)
    source, expected = write(tmp_path / "in", {"motif.png": clear}), np.where(motif, ink, ground).repeat(3, axis=2)
    np.testing.assert_array_equal(sources.load(source, 64).images[0], expected)
    cli("prepare", source, "--out", tmp_path / "out", "--size=64")
    np.testing.assert_array_equal(images.read(tmp_path / "out/motifa.png"), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out=in/patches"], "inside the source"),
        (["--out=out", "--size=255"], "even number"),
        (["--out=out", "--group=p5"], "no symmetry group"),
        (["--out=out", "--keep=other.png"], "No image is named 'other.png'"),
        (["--out=out", "--keep=blank", "--drop=in/blank.png"], "two different choices"),
        (["--out=out", "--corners=blank.png=1,2,3"], "four points"),
        (["--out=out", "--corners=blank.png=0,0,90,0,90,50,0,50"], "not all inside its 64×64 px"),
        (["--out=out", "--corners=blank.png=0,0,20,20,40,40,0,50"], "don't enclose"),
        (["--out=out"], r"No image in in gave a patch; out/report\.html"),
    ],
)
def test_refusals(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "in", {"blank.png": np.zeros((64, 64, 3), np.uint8)})
    with pytest.raises(SystemExit, match=message):
        cli("prepare", "in", *arguments)
    assert list(contents(tmp_path / "in")) == ["blank.png"]
    assert not Path("out", choices.NAME).exists()


def test_a_second_prepare_on_a_folder_is_refused_while_the_first_is_at_work(cli, tmp_path):
    source, out = write(tmp_path / "scans", {"1.png": synthetic.tile(0, 32)}), tmp_path / "out"
    with files.locked(out / ".lock"), pytest.raises(SystemExit, match="Another `prepare` is working"):
        cli("prepare", source, "--out", out, "--size=32", "--drop=1.png")
    assert contents(out) == {}
