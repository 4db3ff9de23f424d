import struct

import numpy as np
import pytest

from sp_batik_jax import images
from sp_batik_jax.errors import UserError
from sp_batik_jax.inks import palettes
from sp_batik_jax.patterns import swatches


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("255,255,255 120,100,200", "#ffffff #7864c8"),
        ("255, 255, 255; 0, 9, 80", "#ffffff #000950"),
        ("rgb(128, 100, 200),navy,(1,2,3)", "#8064c8 #000080 #010203"),
        ("navy blue,ivory", "#000080 #fffff0"),
        ("Dark Red, light-blue fed", "#8b0000 #add8e6 #ffeedd"),
        ("red white blue", "#ff0000 #ffffff #0000ff"),
        ("000,333,#128,123456", "#000000 #333333 #112288 #123456"),
        ("beige,deeppink", "#f5f5dc #ff1493"),
    ],
)
def test_clear_palettes_are_read(text, expected):
    assert palettes.hexes(palettes.parse(text)) == expected.split()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("128,100,200", "not 1"),
        ("255,255,255,120,100,200", "may be hex"),
        ("navy,128,100,200", "may be hex"),
        ("128 100 200", "may be hex"),
        ("300,100,200 0,0,0", "may be hex"),
        ("blue green,ivory", "'blue green' is no"),
        ("orange red ivory", "is no"),
        ("c8553d80,navy", "is no"),
    ],
)
def test_palettes_with_two_readings_are_refused(text, message):
    with pytest.raises(UserError, match=message):
        palettes.parse(text)


def ase(*colours):
    blocks = [struct.pack(">HIH", 0xC001, 4, 1) + b"\0\0"]  # a group's start
    for model, *levels in colours:
        body = struct.pack(">H", 3) + "é1\0".encode("utf-16-be") + model + struct.pack(f">{len(levels)}fH", *levels, 2)
        blocks.append(struct.pack(">HI", 1, len(body)) + body)
    return b"ASEF" + struct.pack(">HHI", 1, 0, len(blocks)) + b"".join(blocks)


GIMP = "GIMP Palette\r\nName: 1 2 3\r\nColumns: 2\r\n# 4 5 6\r\n  0   0 128\tNavy 2\r\n200  85  61\r\n"
STRIP = np.uint8([[[0, 0, 128], [200, 85, 61]]]).repeat(32, 0).repeat(32, 1)


@pytest.mark.parametrize(
    "content",
    [
        GIMP.encode("utf-8-sig"),
        GIMP.encode("utf-16"),
        ase((b"RGB ", 0, 0, 128 / 255), (b"RGB ", 200 / 255, 85 / 255, 61 / 255)),
        b"000080\r\nC8553D\r\n",
        b'["000080", "c8553d"]',
        b"name,hex\nred bed,#000080\nface,#C8553D\n",
        b"#000080\nc8553d\n",
        images.encode_png(STRIP),
        images.encode_png(STRIP[:1, ::32]),
        b"Dye,Hex\r\nIndigo #101,#000080\r\nMadder #205,#c8553d\r\n",
        b"No;Name;Hex\n100234;Navy;#000080\n100235;Rust;C8553D\n;;\n",
        b'Name,R,G,B\n"Navy, deep",0,0,128\nRust,200,85,61\n',
        b"Deep navy: #000080\nRust: #c8553d",
        b"navy\n#c8553d\n",
        b"JASC-PAL\r\n0100\r\n2\r\n0 0 128\r\n200 85 61\r\n",
        b";paint.net Palette File\n;Colors: 2\nFF000080\nFFc8553d\n",
        b"/* old: #00ff00 */\n#add{color:navy;margin:0 4px} a:hover{color:rgb(200 85 61);fill:var(--a)}",
        b"$navy: hsl(240 100% 25.1%);\n$rust: #c8553dff;\n",
    ],
    ids=range(18),
)
def test_palette_files_are_read(content):
    assert swatches.read(content) == "#000080,#c8553d"


def test_adobes_other_models_and_a_photo_give_near_colours():
    found = palettes.parse(swatches.read(ase((b"LAB ", 0.5429, 80.8, 69.9), (b"Gray", 0.5), (b"CMYK", 0, 0, 0, 0))))
    assert np.abs(found - np.array([[255, 0, 0], [128] * 3, [255] * 3])).max() <= 3
    grainy = STRIP + np.random.default_rng(0).integers(0, 5, STRIP.shape, np.uint8)
    assert np.abs(palettes.parse(swatches.read(images.encode_png(grainy))) - STRIP[0, ::32].astype(int)).max() <= 4


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ase((b"RGB ", 0, 0, 0), (b"RGB ", 1, 1, 1))[:-9], "cut short"),
        (b"GIMP Palette\n300 0 0\n0 0 0", "damaged"),
        (b"GIMP Palette\n" + b"1 2 3\n" * 33, "over 32"),
        (b"", "not 0"),
        (b"GIMP Palette\n0 0 0\n9 9\n255 255 255", "'9 9' is not one opaque colour"),
        (b":root{--a:#1d2440;--b:#8f1d21cc;--c:#fff}", "'#8f1d21cc' is not one"),
        (b"a{color:#111;background:#eee;fill:oklch(0.5 0.1 20)}", "oklch"),
        (b"a{color:#111;background:#eee;border:1px solid red}", "solid red"),
        (b'<color name="a">#FF1D2440</color>\n<color name="b">#FFFFFFFF</color>', "Can't read the palette"),
        (b"Name,Hex\nNavy,#000080\nRust,#c8553\nCream,#f7edd9", "Can't read the palette"),
        (b"#fff " * 300_000, "1 MB"),
    ],
    ids=range(11),
)
def test_bad_palette_files_are_refused(content, message):
    with pytest.raises(UserError, match=message):
        swatches.read(content)


@pytest.mark.parametrize("count", [3, 8])
def test_a_jpeg_of_swatches_gives_each_once(count):
    inks = palettes.dark_to_light(palettes.parse("1d2440,c8553d,e3b778,1b7f79,f7edd9,872f55,4f7cac,6f8f5a")[:count])
    found = palettes.parse(swatches.read(images.encode_jpeg(inks[None].repeat(100, 0).repeat(100, 1), 85)))
    assert found.shape == inks.shape and np.abs(found - inks.astype(int)).max() <= 3


@pytest.mark.parametrize("suffix", [".aco", ".ACT"])
def test_photoshops_formats_are_named_as_not_supported(tmp_path, suffix):
    (path := tmp_path / f"mine{suffix}").write_bytes(bytes(range(256)) * 3)
    with pytest.raises(UserError, match=f"mine{suffix}: .* not supported"):
        swatches.read(path)


def test_a_command_takes_a_palette_file(cli, tile_file):
    (palette := tile_file.with_name("Mine.gpl")).write_text(GIMP)
    printed = cli("colour", tile_file, f"--palette={palette}", "--keep-size", f"--out={tile_file.with_stem('a')}")
    assert "#000080" in printed and "#c8553d" in printed
