"""Transparency is the unprinted cloth."""

import numpy as np
import pytest
from PIL import Image

from sp_batik_jax import images
from sp_batik_jax.errors import UserError
from sp_batik_jax.inks import palettes
from sp_batik_jax.patterns import colour, tiles
from sp_batik_jax.symmetry import detection

WHITE, RED = (255, 255, 255), (200, 30, 30)


def motif(side, soft=True):
    """A red disc in a white ring, on transparency that hides green."""
    radius = np.hypot(*((np.mgrid[:side, :side] + 0.5) / side - 0.5))
    opacity = (side * (0.4 - radius) + 0.5).clip(0, 1)
    opacity = np.rint(255 * (opacity if soft else opacity.round()))
    colours = np.where(opacity[..., None], np.where(radius[..., None] < 0.2, RED, WHITE), (0, 255, 0))
    return np.dstack([colours, opacity]).astype(np.uint8)


def assert_shows_the_motif(shown):
    expected = motif(len(shown), soft=False)
    assert ((shown[..., 3] > 127) != (expected[..., 3] > 0)).mean() < 0.01
    assert shown[0, 0, 3] == 0
    wrong = np.abs(shown.astype(int) - expected)[..., :3].max(axis=2) > 100
    assert wrong[expected[..., 3] > 0].mean() < 0.04


@pytest.fixture(params=[True, False], ids=["soft", "hard"])
def file(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(motif(48, request.param)).save("motif.png")
    return "motif.png"


@pytest.mark.parametrize(
    "command",
    [
        "colour --out=a.png",
        "repeat --size=1x1in --tile-size=1in --out=a.png",
        "repeat --size=1x1in --tile-size=1in --out=a.tif",
        "repeat --size=1x1in --tile-size=1in --colours=4 --out=a.tif",
        "vector --size=4x4in --tile-size=4in --out=a.svg",
    ],
)
def test_every_file_keeps_the_cloth_clear_and_the_white_ink_opaque(cli, file, command):
    cli(*command.split(), file)
    out = command.split("=")[-1]
    assert_shows_the_motif(images.decode(out) if "svg" in out else np.array(Image.open(out)))
    assert cli("remake", out).endswith(": identical\n")


def test_the_cloth_gets_no_ink_and_no_film(cli, file, tmp_path):
    printed = cli("colour", file, "--palette=navy,ivory", "--separations", "--out=a.png")
    assert "2 flat colours, exactly p4m" in printed and "clear " in printed
    cli("repeat", "a.png", "--size=1x1in", "--tile-size=1in", "--separations", "--no-marks", "--out=b.png")
    for name in "ab":
        films = [images.read(tmp_path / f"{name}-{film}.png")[..., 0] == 0 for film in ("1-000080", "2-fffff0")]
        assert len(list(tmp_path.glob(f"{name}-*"))) == 2
        assert np.array_equal(sum(films), images.decode(f"{name}.png")[..., 3] // 255)


def test_an_enlarged_edge_has_no_fringe(cli, tmp_path):
    red = motif(24)
    red[..., :3] = RED
    Image.fromarray(red).save(tmp_path / "red.png")
    cli("repeat", tmp_path / "red.png", "--size=1x1in", "--tile-size=1in", f"--out={tmp_path / 'a.png'}")
    shown = images.decode(tmp_path / "a.png")
    assert (shown[shown[..., 3] > 0][:, :3] == RED).all()


def test_a_wash_becomes_a_pale_ink_and_a_tiny_motif_is_found():
    pixels = np.zeros((400, 400, 4), np.uint8)
    pixels[10:20, 10:20], pixels[300:310, 100:110] = (*RED, 255), (0, 0, 0, 51)
    inks, labels = colour.inks_of(colour.reduce(tiles.from_pixels(pixels), keep_size=True))
    assert palettes.hexes(inks) == ["#c81e1e", "#cccccc"]
    assert np.bincount(labels.ravel()).tolist() == [100, 100, 400**2 - 200]


def test_a_white_mark_is_not_averaged_into_the_cloth():
    marked = motif(48)
    marked[2:6, 8:12] = 255
    flat = colour.reduce(tiles.from_pixels(marked), keep_size=True)
    assert (flat.pixels[2:6, 8:12] == 255).all() and detection.name(detection.exact(flat.pixels)) == "p1"


@pytest.mark.parametrize(("opacity", "message"), [(0, "wholly transparent"), (9, "opaque enough")])
def test_a_tile_with_nothing_to_print_is_refused(opacity, message):
    with pytest.raises(UserError, match=message):
        colour.reduce(tiles.from_pixels(np.full((8, 8, 4), opacity, np.uint8)))


def test_the_white_motif_of_the_shared_file_is_its_one_ink(shared):
    path = shared / "data/formats/awkward/white-on-clear.png"
    inks, labels = colour.inks_of(colour.reduce(tiles.read(path), keep_size=True))
    assert palettes.hexes(inks) == ["#ffffff"]
    assert np.array_equal(labels == 0, np.array(Image.open(path))[..., 3] > 127)
