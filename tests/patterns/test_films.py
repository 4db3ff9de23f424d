from unittest import mock

import pytest
from PIL import Image

from sp_batik_jax import images

COMMANDS = [
    ("colour --keep-size", ".png"),
    ("repeat --size=2x2cm --tile-size=2cm --dpi=50", ".tif"),
    ("repeat --size=2x2cm --tile-size=2cm --dpi=50", ".png"),
]


@pytest.fixture
def make(cli, tile_file, tmp_path):
    """Runs a command, and returns the stems of what then lies in its folder."""

    def run(command, suffix, *options):
        cli(*command.split(), tile_file, f"--out={tmp_path}/out/a[1]{suffix}", *options)
        return sorted(path.stem.removeprefix("a[1]") for path in (tmp_path / "out").iterdir())

    return run


@pytest.mark.parametrize(("command", "suffix"), COMMANDS)
def test_only_the_new_designs_films_are_left(make, command, suffix):
    make(command, suffix, "--palette=lasem", "--separations")
    expected = ["", "-1-16161a", "-2-f6f3ec"]
    assert make(command, suffix, "--palette=ink", "--separations", "--overwrite") == expected
    assert make(command, suffix, "--palette=ink", "--overwrite") == expected
    assert make(command, suffix, "--palette=rose", "--overwrite") == [""]


@pytest.mark.parametrize(("command", "suffix"), COMMANDS)
def test_old_films_go_only_when_asked_and_when_the_new_ones_are_written(make, tmp_path, monkeypatch, command, suffix):
    make(command, suffix, "--palette=ink", "--separations")
    (tmp_path / f"out/a[1]{suffix}").unlink()
    with pytest.raises(SystemExit, match="from another design"):
        make(command, suffix, "--palette=rose", "--separations")
    monkeypatch.setattr("os.fsync", mock.Mock(side_effect=OSError(28, "No space left")))
    with pytest.raises(SystemExit, match="No space"):
        make(command, suffix, "--palette=rose", "--separations", "--overwrite")
    assert sorted(path.stem for path in (tmp_path / "out").iterdir()) == ["a[1]-1-16161a", "a[1]-2-f6f3ec"]


def test_files_that_are_not_our_films_stay(make, tile, tmp_path):
    make(*COMMANDS[0], "--palette=ink", "--separations")
    retouched = tmp_path / "out/a[1]-1-16161a.png"
    retouched.write_bytes(images.encode_png(255 - images.read(retouched), Image.open(retouched).text))
    (tmp_path / "out/a[1]-7-c0ffee.png").write_bytes(images.encode_png(tile.pixels))
    tile.save(tmp_path / "out/a[1]-8-c0ffee.png")
    assert make(*COMMANDS[0], "--palette=rose", "--overwrite") == ["", "-1-16161a", "-7-c0ffee", "-8-c0ffee"]


def test_a_jpeg_leaves_alone_the_films_of_the_png_with_its_name(make):
    command = COMMANDS[2][0]
    make(command, ".png", "--palette=ink", "--separations")
    assert make(command, ".jpg", "--palette=rose", "--overwrite") == ["", "", "-1-16161a", "-2-f6f3ec"]
    with pytest.raises(SystemExit, match=r"is a film of .*png, and these would mix"):
        make(command, ".jpg", "--palette=rose", "--separations", "--overwrite")
