"""A picture's inks are those that it was drawn in, however it was saved."""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

from sp_batik_jax import images
from sp_batik_jax.inks import finding, fitting, palettes
from sp_batik_jax.patterns import colour, repeat, tiles

TARGET = palettes.parse("f3e6c8,1b2a49,d6a03c,d21e28")
FINE = 1536


def inks_of(pixels, colours=None):
    return colour.reduce(tiles.from_pixels(pixels), colours, keep_size=True).flat.inks


def assert_same(found, drawn, within=0):
    assert len(found) == len(drawn), palettes.hexes(found)
    assert np.abs(found[:, None] - drawn.astype(int)).max(axis=2).min(axis=0).max() <= within, palettes.hexes(found)


def shrunk(pixels, side, how=Image.Resampling.BOX):
    return np.asarray(Image.fromarray(pixels).resize((side, side), how))


def target(inks=TARGET, centre=12, side=256, how=Image.Resampling.BOX):
    radius = np.hypot(*(np.mgrid[:1024, :1024] - 500.3))
    return shrunk(inks[np.digitize(-radius, (-400, -200, -centre)).clip(max=len(inks) - 1)], side, how)


def random_artwork(random):
    """Labels for a tile of 5 cm: shapes in all inks but the last, and over them strokes of 0.65 to 1 mm in that."""
    count, inks = random.integers(3, 9), np.empty((0, 3), np.uint8)
    while len(inks) < count:
        ink = random.integers(0, 256, (1, 3), np.uint8)
        if np.linalg.norm(palettes.on_cloth(inks) - palettes.on_cloth(ink), axis=1).min(initial=1) > 0.1:
            inks = np.vstack([inks, ink])
    drawing = ImageDraw.Draw(canvas := Image.new("L", (FINE, FINE)))
    for label, place in enumerate(random.permutation(9)[: count - 2], 1):
        middle = 380 * (np.array(divmod(place, 3)) + 1) + random.uniform(-50, 50, 2)
        drawing.regular_polygon(
            (*middle, random.uniform(80, 260)), int(random.integers(3, 12)), random.uniform(0, 90), label
        )
    for row in (300, 750, 1200):
        drawing.line((100, row + random.uniform(-150, 150), 1400, row), int(count - 1), int(random.integers(20, 31)))
    return np.asarray(canvas), inks


@pytest.mark.parametrize("seed", range(12))
def test_random_artwork_gives_back_each_ink_and_each_line(seed):
    labels, inks = random_artwork(np.random.default_rng(seed))
    tile = tiles.from_pixels(shrunk(inks[labels], (192, 256, 384, 512)[seed % 4]))
    piece = repeat.Piece(tile, repeat.Print(tile_size="5cm", one=True)).for_screens()
    assert_same(piece.inks, inks)
    shown, strokes = piece.tiles["tile"].at((FINE // 2,) * 2), labels[::2, ::2] == len(inks) - 1
    printed = (shown == inks[-1]).all(axis=2)
    assert printed[ndimage.binary_erosion(strokes, iterations=3)].all() and ndimage.label(printed)[1] == 3
    assert (shown != inks[labels[::2, ::2]]).any(axis=2).mean() < 0.012


def test_antialiasing_and_a_soft_dot_are_no_inks_however_few_colours_they_make():
    plain = target(TARGET[:2])
    assert len(np.unique(plain.reshape(-1, 3), axis=0)) <= palettes.MAX_INKS
    assert_same(tiles.from_pixels(plain).flat.inks, TARGET[:2])
    hard = target(TARGET[:3], how=Image.Resampling.NEAREST)
    brush = (2.5 - np.hypot(*(np.mgrid[:256, :256] - 20)) / 2).clip(0, 1)[..., None]
    assert_same(inks_of(np.rint(hard + brush * (TARGET[1].astype(int) - hard)).astype(np.uint8)), TARGET[:3])


def test_a_hairline_keeps_its_own_ink_though_its_pixels_are_nearer_another():
    inks = palettes.parse("fefefe,31180e,debf8b")
    pixels = target(inks).copy()
    pixels[5:7] = 0.45 * inks[1] + 0.55 * inks[0]
    flat = colour.reduce(tiles.from_pixels(pixels), keep_size=True)
    assert len(colour.inks_of(flat)[0]) == 3 and not (flat.pixels[:12] == inks[2]).all(axis=2).any()


def test_pixel_art_keeps_every_colour_and_pixel():
    random = np.random.default_rng(0)
    inks = random.integers(0, 256, (24, 3), np.uint8)
    art = inks[random.integers(0, 20, (12, 12)).repeat(4, 0).repeat(4, 1)]
    art[5, 5:9] = inks[20:]
    tile = tiles.from_pixels(art)
    assert colour.reduce(tile) is tile and len(colour.inks_of(tile)[0]) == 24


@pytest.mark.parametrize("colours", [None, 4, 32])
@pytest.mark.parametrize("how", [Image.Resampling.BOX, Image.Resampling.LANCZOS])
def test_a_small_accent_is_kept_while_there_are_inks_to_spare(colours, how):
    assert_same(inks_of(target(how=how), colours), TARGET, within=3)


def test_a_jpeg_and_a_dithered_gif_give_their_few_inks():
    Image.fromarray(target(centre=90)).convert("P").save(dithered := io.BytesIO(), "GIF")
    for saved in (dithered.getvalue(), images.encode_jpeg(target(centre=90), 75)):
        assert_same(inks_of(images.read(saved)), TARGET, within=8)


def test_dark_dyes_of_different_hue_stay_apart_in_a_photo():
    inks = palettes.parse("effaf3,3f2521,35344e,b97e3a")
    blurred = ndimage.gaussian_filter(target(inks, 100).astype(float), (2, 2, 0))
    grainy = blurred + np.random.default_rng(0).normal(0, 6, blurred.shape)
    assert_same(inks_of(grainy.clip(0, 255).astype(np.uint8), 4), inks, within=6)


def test_uneven_light_does_not_take_the_ink_of_a_small_accent():
    y, x = np.mgrid[:128, :128, :1][:2]
    lit = TARGET[0] * (0.9 + 0.1 * np.cos(x * np.pi / 64))
    assert_same(inks_of(np.where(np.hypot(x - 30, y - 60) < 4, TARGET[3], lit).astype(np.uint8)), TARGET[[0, 3]], 30)


def test_artwork_is_not_taken_for_flat_if_that_would_lose_shading_or_a_faint_line():
    shaded, lined = target().copy(), target().copy()
    shaded[:40, :40] -= np.arange(40, dtype=np.uint8)[:, None]
    lined[10] = 0.7 * TARGET[0] + 0.3 * TARGET[1]
    assert [bool(fitting.artwork(each)) for each in (target(), shaded, lined)] == [True, False, False]


@pytest.mark.slow
def test_real_repeats_have_the_inks_that_they_were_rendered_in(shared):
    """Each uses some of five colours, and holds each of those exactly."""
    known = palettes.parse("ffffff,805ad5,e91e63,03a9f4,ecc94b")
    for path in sorted((shared / "data/repeats").glob("*.png")):
        pixels = images.read(path)
        held = {colour for count, colour in Image.fromarray(pixels).getcolors(512**2) if count > 100}
        assert_same(finding.find(pixels).inks, known[[tuple(ink) in held for ink in known]])
