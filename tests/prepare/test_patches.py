import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage, signal

from sp_batik_jax import images, symmetry
from sp_batik_jax.data import synthetic
from sp_batik_jax.prepare import cell_choice, cutting, duplicates, lattice, patches, similarity
from sp_batik_jax.symmetry import detection
from sp_batik_jax.symmetry.cell import HEXAGONAL, SQUARE, Cell
from tests.prepare.test_accuracy import is_green, on_cloth

TILE = synthetic.tile(0, 128)


def smooth_noise(shape, sigma, seed=0, mode="reflect"):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), sigma, mode=mode, axes=(0, 1))
    return field / field.std()


def as_picture(field):
    return np.clip(128 + 50 * field, 0, 255).astype(np.uint8)


def blotches(group):
    field = symmetry.average(smooth_noise((96, 96, 3), 3, mode="wrap"), symmetry.GROUPS[group])
    return as_picture(field / field.std())


def laid(tile, shape, period, degrees=0, wobble=0.0):
    """The tile repeated at a period and an angle, with every point pushed about by `wobble` pixels."""
    spots = (np.indices(shape) + 17.3) + wobble * smooth_noise((*shape, 2), 40).transpose(2, 0, 1)
    turned = (spots[1] + 1j * spots[0]) * np.exp(-1j * np.radians(degrees)) * len(tile) / period
    planes = [
        ndimage.map_coordinates(tile[..., c], [turned.imag, turned.real], order=1, mode="grid-wrap") for c in range(3)
    ]
    return np.stack(planes, axis=2)


def likeness(patch, tile):
    """The correlation with the tile, in the better of its two phases."""
    phases = (images.resize(phase, len(patch)) for phase in (tile, symmetry.OPERATIONS["xy"](tile)))
    return max(np.corrcoef(patch.ravel(), phase.ravel())[0, 1] for phase in phases)


def sharpness(picture):
    return np.abs(np.diff(picture.astype(float), axis=0)).mean()


@pytest.mark.parametrize(("period", "degrees"), [(131.7, 0), (150.2, 27), (120.4, -8)])
def test_a_scaled_and_rotated_repeat_comes_back_as_its_tile(period, degrees):
    patch = patches.patch(laid(TILE, (330, 420), period, degrees), 128)
    np.testing.assert_allclose(similarity.lengths(patch.basis), period, atol=0.1)
    assert (patch.kind, patch.group) == ("repeat", "p4m")
    assert -cell_choice.slope(cutting.sides(patch.corners)[0]) == pytest.approx(degrees, abs=0.1)
    assert likeness(patch.pixels, TILE) > 0.96
    np.testing.assert_allclose(patch.cell, SQUARE.turned(-degrees if degrees > cell_choice.ASKEW else 0), atol=0.002)


def test_a_finished_tile_is_copied_exactly_and_a_shifted_one_is_put_back():
    np.testing.assert_array_equal(patches.patch(TILE, 128).pixels, TILE)
    np.testing.assert_array_equal(patches.patch(np.roll(TILE, (11, -23), (0, 1)), 128).pixels, TILE)


def test_a_crop_of_a_repeat_and_a_third_is_enough():
    patch = patches.patch(np.tile(TILE, (2, 2, 1))[20:190, 50:222], 128)
    assert likeness(patch.pixels, TILE) > 0.99


def test_a_seamless_tile_whose_corners_happen_to_match_stays_whole():
    tile = blotches("p1")
    tile[53:, 53:], tile[53:, :43] = tile[:43, :43], tile[:43, 53:]
    tile[[0, -1]], tile[:, [0, -1]] = tile[[0, 0]], tile[:, [0, 0]]
    tile[[1, -2]], tile[:, [1, -2]] = tile[[0, 0]], tile[:, [0, 0]]
    assert lattice.exact(tile) is not None
    assert patches.patch(tile, 64).kind == "tile"


def test_a_tile_that_holds_two_repeats_gives_one():
    assert lattice.area(patches.patch(blotches("cmm"), 64).basis) == pytest.approx(96**2 / 2, rel=0.01)


def test_one_small_dot_makes_the_repeat_larger():
    four = np.tile(synthetic.tile(1, 96), (2, 2, 1))
    four[20:26, 20:26] = (255, 0, 0)
    assert lattice.area(patches.patch(np.tile(four, (2, 2, 1)), 64).basis) == pytest.approx(192**2, rel=0.01)


def test_an_oblong_repeat_keeps_its_proportions():
    patch = patches.patch(np.tile(images.resize(blotches("p1"), (50, 150), wrap=True), (6, 2, 1)), 64)
    np.testing.assert_allclose(similarity.lengths(cutting.sides(patch.corners)), (150, 50), atol=0.2)
    np.testing.assert_allclose(patch.cell, Cell.upright(50, 150), atol=0.002)


def test_many_small_repeats_in_a_large_scan():
    patch = patches.patch(np.tile(synthetic.tile(1, 50), (64, 64, 1))[7:, 13:], 64)
    np.testing.assert_allclose(similarity.lengths(patch.basis), 50, atol=0.05)


@pytest.mark.parametrize("group", ["p2", "pg", "cm_diagonal", "pmg_turned", "pgg", "p4", "p4g"])
def test_each_group_is_centred_on_its_own_symmetry(group):
    patch = patches.patch(np.roll(blotches(group), (13, 31), (0, 1)), 64)
    assert patch.group == group
    assert detection.worst(detection.errors(patch.pixels)[None], symmetry.GROUPS[group]) < 0.05


def test_a_pattern_is_laid_on_its_side_to_fit_the_group():
    patch = patches.patch(blotches("pm_turned"), 96, "pm")
    assert patch.cell == SQUARE.turned(-90)  # so it still prints the right way up
    assert patch.symmetry > 0.99


def test_wobbly_unevenly_lit_cloth_gives_a_seamless_patch():
    cloth = laid(TILE, (420, 420), 110.0, 4, wobble=2.0) * np.linspace(0.6, 1, 420)[:, None]
    patch = patches.patch(cloth.astype(np.uint8), 128)
    assert patch.kind == "cloth"
    assert likeness(patch.pixels, TILE) > 0.75
    steps = [np.abs(np.diff(patch.pixels.astype(float), axis=axis)).mean(axis=(1 - axis, 2)).max() for axis in (0, 1)]
    assert max(steps) < 1.2 * np.abs(np.diff(TILE.astype(float), axis=0)).mean(axis=(1, 2)).max()


@pytest.mark.parametrize(("group", "tile"), [("p4m", TILE), ("p4", blotches("p4"))])
def test_a_group_is_made_exact_without_ghosting(group, tile):
    cloth = laid(tile, (400, 400), 128.0, wobble=2.5)
    plain, exact = (patches.patch(cloth, 128, wanted).pixels for wanted in (None, group))
    for operation in symmetry.GROUPS[group]:
        np.testing.assert_array_equal(operation(exact), exact)
    averaged = symmetry.average(plain.astype(float), symmetry.GROUPS[group])
    assert sharpness(exact) > max(0.93 * sharpness(plain), sharpness(averaged))


def test_a_group_is_not_forced_on_a_pattern_far_from_it():
    with pytest.raises(patches.LeftOutError, match="It is nearer pm than p4m"):
        patches.patch(blotches("pm"), 64, "p4m")


def test_a_pattern_that_only_roughly_has_the_group_is_told_so():
    rough = (0.55 * blotches("p4m") + 0.45 * np.roll(blotches("p1"), 30, axis=0)).astype(np.uint8)
    assert patches.patch(rough, 64).group == "p4m"
    with pytest.raises(patches.LeftOutError, match=r"It is only roughly p4m: .* matches [56]\d%, and 70% is needed"):
        patches.patch(rough, 64, "p4m")


def assert_same_cloth(patch, page):
    """Drawn in its cell, at the scale of its cut, the patch must be the page but for a shift."""
    repeats = len(page) / np.sqrt(lattice.area(cutting.sides(patch.corners)))
    drawn, page = (
        each - each.mean(axis=(0, 1)) for each in (images.on_page(patch.pixels, patch.cell, len(page), repeats), page)
    )
    middle = page[len(page) // 4 : -len(page) // 4, len(page) // 4 : -len(page) // 4]
    assert signal.correlate(drawn, middle, "valid", "fft").max() > 0.85 * np.sum(middle**2)


@pytest.mark.parametrize(("group", "degrees"), [("p3", 0), ("p3m1", 30), ("p31m", 0), ("p6", 30), ("p6m", 0)])
def test_a_hexagonal_repeat_is_found_with_its_group_and_cell(group, degrees):
    page = images.on_page(blotches(group), HEXAGONAL.turned(degrees), 330, 3.1)[30:, :300]
    patch, exact = (patches.patch(page, 64, wanted) for wanted in (None, group))
    assert (patch.group, patch.cell.is_hexagonal) == (group, True)
    assert detection.worst(detection.errors(patch.pixels)[None], symmetry.GROUPS[group]) < 0.1
    assert detection.exact(exact.pixels) == symmetry.GROUPS[group]
    assert_same_cloth(exact, page)


@pytest.mark.parametrize("seed", range(3))
def test_an_oblique_repeat_keeps_its_shape(seed):
    rng = np.random.default_rng(seed)
    cell = Cell((1, 0), (rng.uniform(0.27, 0.36), rng.uniform(0.9, 1.1))).turned(rng.uniform(0, 180))
    page = images.on_page(blotches("p2"), cell, 300, 3.3)
    patch = patches.patch(page, 64)
    assert patch.group == "p2"
    assert_same_cloth(patch, page)


def marked(picture):
    picture = Image.fromarray(picture)
    ImageDraw.Draw(picture).text(np.divide(picture.size, 2), "shop", (0, 255, 0), anchor="mm", font_size=16)
    return np.array(picture)


@pytest.mark.parametrize(("vignette", "crop"), [(0, 0), (0, 21), (0.8, 0)])
def test_a_marked_sheet_of_repeats_gives_one_clean_repeat(vignette, crop):
    sheet = np.tile(images.resize(TILE, 64), (5, 5, 1))[crop:, crop:]
    light = 1 - vignette * np.sum((np.indices(sheet.shape[:2]) / (len(sheet) - 1) - 0.5) ** 2, axis=0)
    patch = patches.patch(marked((sheet * light[..., None]).astype(np.uint8)), 64)
    assert lattice.area(cutting.sides(patch.corners)) == pytest.approx(64**2, rel=0.05)
    assert not is_green(patch.pixels).any()
    assert likeness(patch.pixels, TILE) > 0.95


def test_a_seamless_tile_whose_motifs_vary_stays_whole():
    tile, rng = Image.new("RGB", (240, 240), "white"), np.random.default_rng(0)
    for centre in 40 + 80 * np.indices((3, 3)).reshape(2, -1).T:
        ImageDraw.Draw(tile).regular_polygon((*centre.tolist(), 30), 4, int(rng.integers(40)), "navy")
    assert patches.patch(np.roll(tile, 40, (0, 1)), 64).kind == "tile"


def test_a_tiles_centrepiece_is_not_taken_for_a_mark():
    tile = np.tile(synthetic.tile(1, 32), (6, 6, 1))
    tile[80:112, 80:112] = (200, 0, 0)
    np.testing.assert_array_equal(patches.patch(tile, 192).pixels, tile)


def test_marks_on_every_repeat_are_mended_from_the_others():
    photo, rng = laid(TILE, (400, 400), 100.0, wobble=1.0), np.random.default_rng(0)
    for top, left in 100 * np.indices((4, 4)).reshape(2, -1).T + rng.integers(88, size=(16, 2)):
        photo[top : top + 12, left : left + 12] = (0, 255, 0)
    assert not is_green(patches.patch(photo, 64).pixels).any()


def test_a_cloth_of_tiny_repeats_is_not_taken_for_one_tile():
    cloth = laid(synthetic.tile(2, 40), (240, 240), 20.0, wobble=3.0)
    with pytest.raises(patches.LeftOutError, match="Its repeat is only"):
        patches.patch(cloth, 256)


@pytest.mark.parametrize("degrees", [52, -38])
def test_photographed_bands_run_level_in_the_array_and_keep_their_slope(degrees):
    cell = synthetic.COLLECTIONS["parang"].cell.turned(degrees - 45)
    photo, _ = on_cloth(synthetic.tile(1, 128, collection="parang"), 1, cell.matrix.T / 1.6, askew=0)
    patch = patches.patch(photo, 64, "p2")
    assert patch.form == "bands"
    assert cell_choice.slope(np.array(patch.cell.across)) == pytest.approx(degrees, abs=2)
    assert patch.pixels.mean(axis=1).std(axis=0).mean() > 1.5 * patch.pixels.mean(axis=0).std(axis=0).mean()


@pytest.mark.parametrize(("collection", "cell"), [("", SQUARE), ("sixfold", HEXAGONAL)])
def test_a_regular_cloth_photographed_askew_comes_out_upright(collection, cell):
    photo, _ = on_cloth(synthetic.tile(0, 128, collection=collection), 5, cell.turned(6).matrix.T, askew=0)
    patch = patches.patch(photo, 64)
    assert patch.group == synthetic.COLLECTIONS[collection].group
    np.testing.assert_allclose(patch.cell, cell, atol=1e-6)


def test_a_tile_photographed_askew_on_a_backdrop_is_framed():
    photo = Image.new("RGB", (300, 240), "white")
    photo.paste(Image.fromarray(TILE).resize((180, 170)).rotate(2, Image.BICUBIC, True, fillcolor="white"), (30, 15))
    ImageDraw.Draw(photo).text((60, 215), "Click to enlarge", "black")
    patch = patches.patch(np.array(photo), 64)
    assert patch.kind == "tile photo"
    np.testing.assert_allclose(patch.corners.mean(axis=0), (123, 103), atol=1.5)
    assert patch.symmetry > 0.9


def page_of_text():
    page, rng = Image.new("RGB", (400, 400), "white"), np.random.default_rng(0)
    for top in range(20, 380, 16):
        ImageDraw.Draw(page).text((20, top), "".join(rng.choice(list("etaoin shrdlu "), 80)), "black")
    return np.array(page)


OTHER_THINGS = {
    "noise": lambda: np.random.default_rng(0).integers(0, 256, (200, 300, 3), dtype=np.uint8),
    "clouds": lambda: as_picture(smooth_noise((300, 300, 3), 8)),
    "blank": lambda: np.full((100, 100, 3), 90, np.uint8),
    "glow": lambda: np.hypot(*np.indices((200, 200, 3))[:2] - 99.5).astype(np.uint8),
    "speck": lambda: TILE[:1, :1],
    "sliver": lambda: as_picture(smooth_noise((24, 9000, 3), 3)),
    "text": page_of_text,
}


@pytest.mark.parametrize("name", OTHER_THINGS)
def test_other_things_are_left_out(name):
    reasons = {"speck": "only 1×1 px", "blank": "It is blank", "glow": "only a wash of colour"}
    with pytest.raises(patches.LeftOutError, match=reasons.get(name)):
        patches.patch(OTHER_THINGS[name](), 64)


@pytest.mark.slow
def test_real_photos_are_kept_or_left_out_as_a_designer_would(shared):
    def outcome(name, group=None):
        try:
            return patches.patch(images.read(shared / "data" / name), 128, group).kind
        except patches.LeftOutError:
            return None

    assert outcome("photos/cloth/kawung (1).jpg", "p4m") == "cloth"
    assert outcome("photos/cloth/nitik (21).jpg") == "cloth"  # in steep perspective
    assert outcome("photos/cloth/parang (48).jpg") is None  # one band, whose strokes a warp could force to match
    assert outcome("photos/cloth/parang (1).jpg") == "cloth"
    assert outcome("photos/cloth/parang (1).jpg", "p4m") is None
    assert outcome("photos/tiles/880475f86864c5cd6817162e72e876b0.jpg", "p4m") == "tile photo"
    assert outcome("photos/tiles/6bb990aa22d550d1712c144cb916e974.jpg", "p4m") is None  # a bird in a symmetric frame
    assert outcome("formats/exif/Portrait_1.jpg") is None
    assert outcome("formats/tiff/flower-rgb-contig-08.tif") is None


def test_two_crops_of_an_asymmetric_pattern_are_one_pattern():
    cloth = laid(blotches("p1"), (400, 400), 101.3)
    first, second = (duplicates.signature(patches.patch(crop, 64).pixels) for crop in (cloth[:300], cloth[37:, 61:]))
    assert duplicates.alike(first, second, any_phase=True)
    assert not duplicates.alike(first, second)
