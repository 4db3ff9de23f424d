import json
import urllib.parse
from html.parser import HTMLParser

import numpy as np
import pytest

from sp_batik_jax import images
from sp_batik_jax.data import sources, synthetic

MARKUP = "é <img src=x onerror=alert(1)> \"'&#)"


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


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
    stems = ["drop", "one-scan-png-", "two-scan-png-", MARKUP]
    assert set(contents(out)) == {f"{stem}{phase}.png" for stem in stems for phase in "ab"} | {"report.html"}
    np.testing.assert_array_equal(images.read(out / f"{MARKUP}a.png"), tiles[0])
    np.testing.assert_array_equal(images.read(out / f"{MARKUP}b.png"), np.roll(tiles[0], 32, (0, 1)))
    assert (summary["count"], summary["patches"], summary["left_out"], summary["duplicates"]) == (7, 8, 2, 1)
    assert len(sources.load(str(out), 64).images) == 8
    assert json.loads(cli("inspect", out, "--json"))["group"] == "p4m"

    class Page(HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert "onerror" not in dict(attributes)
            links.extend(value for key, value in attributes if key in ("src", "href") and value.startswith("./"))

        def handle_data(self, data):
            text.append(data)

    links, text = [], []
    Page().feed((out / "report.html").read_text(encoding="utf-8"))
    assert len(links) == 12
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
    assert sorted(path.name for path in out.iterdir()) == ["1b.png", "report.html"]

    (out / "1b.png").unlink()
    assert "report-2.html" in cli("prepare", source, "--out", out, "--size=32")
    once = contents(out)
    cli("prepare", source, "--out", out, "--size=32")
    assert contents(out) == once
    assert once["report.html"] == b"my report"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out=in/patches"], "inside the source"),
        (["--out=out", "--size=255"], "even number"),
        (["--out=out", "--group=p6m"], "no symmetry group"),
        (["--out=out"], r"No image in in gave a patch; out/report\.html"),
    ],
)
def test_refusals(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "in", {"blank.png": np.zeros((64, 64, 3), np.uint8)})
    with pytest.raises(SystemExit, match=message):
        cli("prepare", "in", *arguments)
    assert list(contents(tmp_path / "in")) == ["blank.png"]
