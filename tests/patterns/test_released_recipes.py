"""Files written by released versions must keep being remade. Never regenerate the files in formats/."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from sp_batik_jax import images
from sp_batik_jax.patterns import remake

FOLDER = Path(__file__).parent.parent / "formats/recipes-1"
DRAWN = ("seed0003.png", "seed0003-vary001.png", "contact-sheet-seed0003-2cce.png", "cloth.png")


@pytest.fixture
def difference(tmp_path, monkeypatch):
    """How far each pixel of a file is from that of the file remade."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(FOLDER.parent / "run-1", "run-1", ignore=shutil.ignore_patterns("checkpoints"))

    def remade(name):
        remake.remake(FOLDER / name, name)
        return np.abs(images.read(name) - images.read(FOLDER / name).astype(int))

    return remade


@pytest.mark.parametrize("name", ["flat.png", "flat-2-9a6229.png", "flat-on-white.png", "ribbon.tif"])
def test_files_from_a_users_tile_get_the_same_inks_and_nearly_the_same_edges(difference, name):
    """Not exact, since the first release enlarged labels and this one fits curves, which moves edges and no more."""
    moved = difference(name).max(axis=2) > 0
    stored, remade = (images.read(path) @ np.array([2**16, 2**8, 1]) for path in (FOLDER / name, name))
    np.testing.assert_array_equal(np.unique(remade), np.unique(stored))
    beside_an_edge = ndimage.morphological_gradient(stored, 3, mode="wrap") > 0
    assert moved.mean() < 0.06 and (moved & ~beside_an_edge).mean() < 0.005  # the tile is 32 px, and nearly all edge


def test_an_svg_shows_the_same_picture(difference):
    assert (difference("pattern.svg") > 128).mean() < 0.03


def test_drawn_files_get_the_same_pixels_but_for_the_processors_rounding(difference):
    for name in DRAWN:
        assert difference(name).max() <= 2, name
