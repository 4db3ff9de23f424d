import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from sp_batik_jax import images, symmetry
from sp_batik_jax.data import synthetic
from sp_batik_jax.inks import palettes
from sp_batik_jax.patterns import colour, tiles
from sp_batik_jax.symmetry import detection

INKS = np.array([[20, 20, 60], [130, 125, 150], [250, 240, 230]], np.uint8)


def colours_in(tile):
    return palettes.hexes(colour.inks_of(tile)[0])


@pytest.fixture(scope="module")
def blurred():
    """A light disc and a middle square on a dark ground, and the truth at four times the size."""
    y, x = np.mgrid[:256, :256]
    truth = np.where(np.hypot(x - 90, y - 80) < 55, 2, (x > 170) & (x < 240) & (y > 150) & (y < 230))
    return tiles.from_pixels(images.resize(INKS[truth], 64)), truth


def test_oklab_matches_its_published_values():
    lab = palettes.oklab(np.array([[255, 255, 255], [255, 0, 0], [0, 0, 255]], np.uint8))
    assert lab == pytest.approx(np.array([[1, 0, 0], [0.628, 0.225, 0.126], [0.452, -0.032, -0.312]]), abs=1e-3)


def test_the_inks_and_edges_of_a_blurred_print_are_found_with_no_halo(blurred):
    tile, truth = blurred
    inks, labels = colour.inks_of(colour.reduce(tile, 3))
    assert np.abs(inks - INKS.astype(int)).max() <= 3
    assert (labels != truth).mean() < 0.01
    assert not (labels[:140, :160] == 1).any()  # though the disc's soft edge passes through that colour


@pytest.mark.parametrize("group", symmetry.GROUPS)
def test_every_symmetry_stays_exact_in_the_tile_and_its_separations(group):
    noise = ndimage.gaussian_filter(np.random.default_rng(2).normal(size=(24, 24, 3)), (1, 1, 0), mode="wrap")
    pixels = symmetry.copy_exact((128 + 250 * noise).clip(0, 255).astype(np.uint8), group)
    flat = colour.apply(tiles.from_pixels(pixels), 4, "sogan")
    assert 2 <= len(colours_in(flat)) <= 4
    for each in (flat, colour.separation(flat, 1)):
        assert detection.exact(each.pixels) >= symmetry.group(group)


@pytest.mark.parametrize("design", range(4))
def test_a_symmetric_tile_saved_as_jpeg_comes_out_exact(design):
    lossy = images.read(images.encode_jpeg(synthetic.tile(design, 100), 85))
    assert detection.name(detection.exact(lossy)) != "p4m"
    flat = colour.reduce(tiles.from_pixels(lossy), keep_size=True)
    assert detection.name(detection.exact(flat.pixels)) == "p4m"


def test_a_small_signature_is_not_averaged_away(tile):
    signed = tile.pixels.copy()
    signed[10:14, 20:24] = (255, 0, 0)
    assert detection.near(signed) == {symmetry.IDENTITY}


def test_a_group_can_be_imposed(blurred):
    assert detection.exact(colour.reduce(blurred[0], 3, "p4g").pixels) >= symmetry.group("p4g")


def test_palettes_follow_lightness_unless_kept_in_order():
    flat = tiles.from_pixels(INKS[np.array([[0, 1], [2, 2]])])
    assert colour.reduce(flat, 3) is flat
    for in_order, expected in ((False, "#000080 #ff0000 #ffffff #ffffff"), (True, "#ffffff #000080 #ff0000 #ff0000")):
        pixels = colour.apply(flat, palette="WHITE, #000080 f00", in_order=in_order).pixels
        assert palettes.hexes(pixels.reshape(-1, 3)) == expected.split()
    assert colours_in(colour.recolour(flat, "indigo")) == ["#0e1b3d", "#4f7cac", "#f4f1e6"]


@pytest.mark.parametrize("palette", ["sogan", "lasem", "pesisir"])
def test_near_blacks_share_the_darkest_dye_and_distinct_inks_never_share(palette):
    def dyed(inks):
        tile = tiles.from_pixels(palettes.parse(inks)[None].repeat(2, axis=0))
        return palettes.hexes(colour.new_inks(tile, palette))

    dyes = palettes.hexes(palettes.parse(palette))
    assert dyed("21070f,241517,101a2c,c2bea7,f5f9f8") == [dyes[0]] * 3 + dyes[3:]
    assert dyed("000,d00,080,06f,fff") == dyes


def test_allowing_more_inks_never_gives_fewer():
    picture = tiles.from_pixels(images.resize(synthetic.tile(0, 32), 48))
    counts = [len(colours_in(colour.reduce(picture, n, keep_size=True))) for n in range(2, 9)]
    assert counts == sorted(counts) and all(count <= n for n, count in enumerate(counts, 2))


@pytest.mark.parametrize("painted", [False, True])
def test_changing_one_ink_changes_only_that_ink(ink_tile, painted):
    before = tiles.from_pixels(ink_tile("p1").pixels) if painted else ink_tile("p1")
    inks = colours_in(before)
    after = colour.recolour(before, ",".join(["#ffff00", *inks[1:]]), in_order=True)  # from darkest to near lightest
    old, new = before.at((300, 300)), after.at((300, 300))
    changed = (old == list(bytes.fromhex(inks[0][1:]))).all(axis=2)
    assert changed.any() and (new[changed] == (255, 255, 0)).all() and np.array_equal(old[~changed], new[~changed])


def test_a_plain_tile_stays_plain():
    plain = tiles.from_pixels(np.full((2, 2, 3), 90, np.uint8))
    assert colours_in(colour.apply(plain, palette="ink", group="p4m")) == ["#16161a"]


def test_the_command_writes_separations_that_add_up_to_the_tile(cli, tile_file):
    out = tile_file.with_name("flat.png")
    printed = cli("colour", tile_file, "--colours=3", "--palette=lasem", "--separations", "--keep-size", f"--out={out}")
    assert "64×64 px in 3 flat colours, exactly p4m" in printed
    films = sorted(out.parent.glob("flat-*.png"))
    rebuilt = sum((np.array(Image.open(film)) == 0) * np.array(list(bytes.fromhex(film.stem[-6:]))) for film in films)
    assert len(films) == 3 and np.array_equal(rebuilt, Image.open(out))


def test_help_lists_every_palette(cli, capsys):
    with pytest.raises(SystemExit):
        cli("colour", "--help")
    assert ", ".join(palettes.PALETTES) in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--colours=1"], "2 to 32"),
        (["--palette=indgo"], "sogan, indigo"),
        (["--palette=navy"], "2 to 32"),
        (["--palette=ink", "--colours=4"], "too few"),
        (["--palette=ink", "--palette=rose"], "give --palette once"),
        (["--symmetry=p6m"], "p4m"),
    ],
)
def test_refusals(cli, tile_file, arguments, message):
    with pytest.raises(SystemExit, match=message):
        cli("colour", tile_file, f"--out={tile_file.with_stem('out')}", *arguments)
    assert list(tile_file.parent.iterdir()) == [tile_file]
