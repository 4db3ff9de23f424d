"""Films and PDF plates for a screen printer."""

import dataclasses
import re
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from sp_batik_jax import images, symmetry
from sp_batik_jax.errors import UserError
from sp_batik_jax.inks import palettes
from sp_batik_jax.patterns import colour, repeat, tiles, vector
from sp_batik_jax.patterns.repeat import Piece, Print
from sp_batik_jax.symmetry import detection
from sp_batik_jax.symmetry.cell import HEXAGONAL, SQUARE


def films(piece, folder):
    return [~np.array(Image.open(path)) for path in repeat.save(piece, folder / "a.png", True, overwrite=True)[1:]]


def test_a_trap_spreads_each_ink_under_darker_ones_only_and_round_the_repeat(ink_tile, tmp_path):
    settings = Print(dpi=254, tile_size="3cm", one=True, marks=False, ground="f7edd9", smallest="0")
    plain = films(Piece(ink_tile("p1"), settings), tmp_path)
    trapped = films(Piece(ink_tile("p1"), dataclasses.replace(settings, trap="0.3mm")), tmp_path)
    assert len(plain) == 4 and not sum(plain).all()
    for ink, own in enumerate(plain):
        near = ndimage.distance_transform_edt(~np.tile(own, (3, 3)))[300:600, 300:600] <= 3.25
        assert np.array_equal(trapped[ink], near & (sum(plain[: ink + 1]) > 0))


def test_the_ground_gets_no_film_and_shows_in_the_proof(ink_tile, tmp_path):
    piece = Piece(ink_tile("p1"), Print("2x2cm", dpi=50, tile_size="2cm", ground="white", smallest="0"))
    proof, *made = repeat.save(piece, tmp_path / "a.tif", separations=True)
    assert [path.stem[-6:] for path in made] == ["1d2440", "8f1d21", "c8553d", "e3b778"]
    shown = palettes.hexes(np.unique(images.read(proof).reshape(-1, 3), axis=0))
    assert shown == [*palettes.hexes(piece.inks), "#ffffff"]


def printed(labels, inks="000,fff", **settings):
    """The cleaned tile's films and the notes on it, for labels that are 0.1 mm each."""
    tile = tiles.from_pixels(palettes.parse(inks)[labels])
    piece = Piece(tile, Print(dpi=254, tile_size=f"{len(labels) / 10}mm", one=True, **settings)).for_screens()
    shown = piece.tiles["tile"].at(labels.shape)
    return [(shown == ink).all(axis=2) for ink in palettes.parse(inks)], " ".join(piece.notes())


def test_specks_go_lines_and_dots_are_thickened_and_the_rest_stays_put():
    art = np.ones((300, 300), int)
    art[20:120, 20:120] = art[200:208, 20:280] = art[20:30, 200:210] = 0
    kept = art == 0
    art[60:63, 60:63], art[250:252, 250:252], art[150:152], art[250:254, 50:54] = 1, 0, 0, 0
    (film, _), notes = printed(art)
    assert {*film[140:160].sum(axis=0)} <= {5, 6} and 20 <= film[240:260, 40:60].sum() <= 32
    film[140:160] = film[240:260, 40:60] = False
    assert not (film & ~kept).any() and (kept & ~film).sum() <= 12 * 3  # only at the corners
    assert re.search(r"Lines under 0.5mm were thickened, over [01]\.\d+% .* Specks and fringes .* from 0\.0\d%", notes)
    (film, _), notes = printed(art, smallest="0")
    assert np.array_equal(film, art == 0) and notes == ""


RADIUS = np.hypot(*(np.mgrid[:300, :300] - 149.5))


@pytest.mark.parametrize("width", [1.5, 3, 4.2, 5])
def test_fine_rings_come_out_unbroken_and_as_wide_as_the_limit(width):
    rings = (np.abs(RADIUS % 30 - 15) < width / 2) & (RADIUS < 150)
    (film, cloth), _ = printed(1 - rings)
    assert (ndimage.label(film)[1], ndimage.label(cloth)[1]) == (5, 6)
    assert film.sum() / (2 * np.pi * np.arange(15, 150, 30).sum()) == pytest.approx(5.4, abs=0.4)


def test_a_hatch_with_no_room_to_thicken_is_refused():
    with pytest.raises(UserError, match="lower --smallest"):
        printed(np.indices((300, 300))[0] // 3 % 2)


def test_a_fringe_goes_with_a_smooth_edge_but_an_outline_stays():
    swell = 1.6 + 1.2 * np.cos(9 * np.arctan2(*(np.mgrid[:300, :300] - 149.5)))
    (dark, _, _), notes = printed(np.digitize(np.nan_to_num((RADIUS - 100) / swell), (-1, 1)), "000,8b7c3d,fff")
    assert np.abs(RADIUS[dark != (RADIUS < 100)] - 100).max(initial=0) < 0.8 and "#8b7c3d is not printed" in notes
    for inks, width in (("000,8b7c3d,fff", 6), ("8b7c3d,000,fff", 3)):
        (_, outline, _), _ = printed(np.digitize(RADIUS, (100, 100 + width)), inks)
        assert ndimage.label(~outline)[1] == 2 and outline.sum() > 5 * 2 * np.pi * 100


def test_films_are_group_4_and_a_pdf_says_whether_it_is_trapped(ink_tile, tmp_path):
    settings = Print("2x2cm", dpi=50, tile_size="2cm", smallest="0")
    film = Image.open(repeat.write(ink_tile("p1"), tmp_path / "a.tif", settings, separations=True)[1])
    assert (film.info["compression"], film.tag_v2[262], film.getpixel((0, 0))) == ("group4", 0, 255)
    for trap, said in (("0.2mm", b"/Trapped /True"), ("", b"/Trapped /False")):
        vector.save(Piece(ink_tile("p1"), dataclasses.replace(settings, trap=trap)), tmp_path / "a.pdf", True)
        assert said in (tmp_path / "a.pdf").read_bytes()


@pytest.mark.parametrize("group", ["p4m", "pgg", "p6"])
def test_cleaning_keeps_the_symmetry_and_leaves_no_specks(ink_tile, group):
    tile = dataclasses.replace(ink_tile(group), cell=HEXAGONAL if group == "p6" else SQUARE)
    cleaned = Piece(tile, Print(tile_size="1cm", smallest="0.7mm")).tiles["tile"]
    assert detection.exact(cleaned.at((200, 200))) >= symmetry.group(group)

    def specks(each):
        labels = np.tile(each.flat.strongest((200, 200)), (3, 3))
        islands = [ndimage.label(labels == ink, np.ones((3, 3)))[0] for ink in np.unique(labels)]
        return sum((np.bincount(each.ravel())[np.unique(each[200:400, 200:400])] < 110).sum() for each in islands)

    assert specks(tile) > 3 and specks(cleaned) == 0


def test_films_have_the_same_marks_and_their_own_labels_outside_the_design(ink_tile, tmp_path):
    settings = Print("4x3cm", dpi=254, tile_size="2cm", name="<b>باتيك & \udcff\n", smallest="0")
    bare = films(Piece(ink_tile("p1"), dataclasses.replace(settings, marks=False)), tmp_path)
    marked = films(piece := Piece(ink_tile("p1"), settings), tmp_path)
    for film, design in zip(marked, bare, strict=True):
        assert np.array_equal(film[150:-150, 150:-150], design)
    assert np.array_equal(repeat.preview(piece, 700, ink=1)[..., 0] == 0, marked[1])
    crosses = np.logical_and.reduce(marked)[:-55]
    assert ndimage.label(crosses)[1] == 4 and not np.array_equal(marked[0][-55:], marked[1][-55:])


@pytest.mark.skipif(not shutil.which("gs"), reason="needs Ghostscript")
@pytest.mark.parametrize("more", [{}, {"trap": "0.4mm", "ground": "f7edd9", "angle": 36.87, "bleed": "2mm"}])
def test_ghostscripts_plates_match_the_films(ink_tile, tmp_path, more):
    settings = Print("9x9cm", dpi=254, tile_size="3cm", border_width="1.5cm", marks=False, name="(蜡染\\", **more)
    piece = Piece(ink_tile("p1"), settings, colour.matched(ink_tile("pm"), ink_tile("p1")))
    vector.save(piece, tmp_path / "a.pdf")
    # Ghostscript paints every pixel that a shape touches, so it draws finer and the middle of each block is read.
    command = ["gs", "-q", "-sDEVICE=tiffsep", "-r762", "-o", tmp_path / "plate.tif", tmp_path / "a.pdf"]
    assert subprocess.run(command, capture_output=True, check=True).stderr.count(b"rror") == 0
    plates = sorted(tmp_path.glob("plate(ink-*"))
    assert [path.stem[-7:-1] for path in plates] == [ink[1:] for ink in palettes.hexes(piece.inks)]
    for path, film in zip(plates, films(piece, tmp_path), strict=True):
        wrong = (np.array(Image.open(path))[1::3, 1::3] < 128) != film
        assert wrong.mean() < 0.012 and not ndimage.binary_erosion(wrong, np.ones((5, 5))).any()
    for process in ("Cyan", "Magenta", "Yellow", "Black"):
        assert np.array(Image.open(tmp_path / f"plate({process}).tif")).min() == 255


def test_a_pdf_stores_its_repeat_once(ink_tile, tmp_path):
    tile = ink_tile("p1")
    for name, size in (("small", "10x10cm"), ("large", "110x200cm")):
        vector.write(tile, tmp_path / f"{name}.pdf", size=size, smallest="0")
    assert (tmp_path / "large.pdf").stat().st_size < 1.5 * (tmp_path / "small.pdf").stat().st_size  # for 220 repeats
