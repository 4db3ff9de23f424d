import io
import signal
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import pyvips
from PIL import Image

from sp_batik_jax import images, symmetry
from sp_batik_jax.errors import UserError


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), dtype=np.uint8)


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def distance(first, second):
    return np.abs(first.astype(float) - second).mean()


@pytest.mark.parametrize(("kind", "options"), [("PNG", {}), ("TIFF", {}), ("BMP", {}), ("WEBP", {"lossless": True})])
def test_lossless_files_come_back_exactly(kind, options):
    pixels = noise(30, 50)
    np.testing.assert_array_equal(images.read(saved(Image.fromarray(pixels), kind, **options)), pixels)


def test_transparency_is_white_whatever_hides_under_it():
    rgba = np.zeros((4, 4, 4), np.uint8)
    rgba[:, 2:, 3] = 128
    read = images.read(saved(Image.fromarray(rgba), "PNG"))
    assert (read[:, :2] == 255).all()
    assert distance(read[:, 2:], 127) <= 1


def on_clear(*discs):
    """Discs of (centre's column, radius, colour) on a transparent square of 64 px."""
    y, x = np.mgrid[:64, :64]
    rgba = np.zeros((64, 64, 4), np.uint8)
    for centre, radius, colour in discs:
        rgba[np.hypot(x - centre, y - 32) < radius] = (*colour, 255)
    return rgba


WHITE, BLACK, RED = (255, 255, 255), (0, 0, 0), (200, 30, 30)


@pytest.mark.parametrize(
    ("discs", "ground"),
    [
        ([(32, 20, WHITE)], 0),
        ([(32, 20, (255, 255, 240))], 0),
        ([(20, 14, RED), (50, 9, WHITE)], 0),
        ([(16, 12, BLACK), (48, 12, WHITE)], 128),
        ([(32, 20, RED)], 255),
        ([(32, 20, BLACK), (32, 18, WHITE)], 255),  # outlined
        ([(32, 21, WHITE), (32, 20, RED)], 255),  # cut out with a halo
        ([(32, 42, WHITE), (32, 20, RED)], 255),  # a pale design with rounded corners
        ([], 255),
    ],
)
def test_the_ground_is_white_unless_that_swallows_the_motif(discs, ground):
    rgba = on_clear(*discs)
    np.testing.assert_array_equal(images.read(images.encode_png(rgba)), np.where(rgba[..., 3:], rgba[..., :3], ground))


def test_awkward_files_show_their_picture(shared):
    folder = shared / "data/formats/awkward"
    clean = Image.open(folder / "clean.png")
    for name, expected in (("extra-channel.tif", clean), ("plain.bmp", clean), ("grey-float.tif", clean.convert("L"))):
        np.testing.assert_array_equal(images.read(folder / name), expected.convert("RGB"))
    motif = np.array(Image.open(folder / "white-on-clear.png"))[..., 3:]
    np.testing.assert_array_equal(images.read(folder / "white-on-clear.png"), motif.repeat(3, axis=2))


@pytest.mark.parametrize("big", [False, True])
@pytest.mark.parametrize("longest", [40, 20])
def test_only_a_tiffs_alpha_channel_is_opacity(big, longest):
    rgba = np.full((40, 40, 4), (*RED, 0), np.uint8)
    spare, alpha = (saved(Image.frombytes(mode, (40, 40), rgba), "TIFF", big_tiff=big) for mode in ("RGBX", "RGBA"))
    assert np.array_equal(images.decode(spare, longest), np.full((longest, longest, 3), RED))
    assert np.array_equal(images.decode(alpha, longest), np.full((longest, longest, 4), images.CLEAR))


@pytest.mark.parametrize(
    ("kind", "white", "bands"),
    [("float32", 1, 1), ("float32", 255, 1), ("float32", 255, 3), ("int32", 65535, 1)],
)
def test_floats_and_wide_integers_keep_their_levels(kind, white, bands):
    levels = noise(8, 8)[..., :bands]
    image = pyvips.Image.new_from_array((levels * (white / 255)).astype(kind), interpretation="auto")
    np.testing.assert_array_equal(images.read(image.tiffsave_buffer()), np.broadcast_to(levels, (8, 8, 3)))


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (saved(Image.new("RGB", (4, 4)), "PDF"), "PDF"),
        (saved(Image.new("RGB", (4, 4)), "EPS"), "EPS"),
        (saved(Image.new("RGB", (4, 4)), "TIFF", tiffinfo={254: 1, 330: 8}), "camera's raw"),
        (b"8BPS\0\1" + bytes(40), "Photoshop"),
        (b"\0\0\0\x18ftypheic" + bytes(40), "HEIC"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_formats_are_named(content, kind):
    with pytest.raises(UserError, match=f"it is an? {kind}.* file; give"):
        images.read(content)


def test_libvips_is_quiet_only_while_we_read(caplog):
    with images.opened(images.encode_png(noise(8, 8))):
        pyvips.logger.warning("during")
    pyvips.logger.warning("after")
    assert caplog.messages == ["after"] and pyvips.cache_get_max() > 0


def test_ctrl_c_is_not_lost_while_transparency_is_flattened(monkeypatch):
    monkeypatch.setattr(pyvips.logger, "log", lambda *_: signal.raise_signal(signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        images.on_ground(np.zeros((64, 64, 4), np.uint8), 255)
    signal.signal(signal.SIGINT, previous)


def test_ctrl_c_is_not_lost_while_libvips_logs(monkeypatch):
    monkeypatch.setattr(pyvips.logger, "log", lambda *_: signal.raise_signal(signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    # An unknown tag, of which libvips warns.
    file = saved(Image.fromarray(noise(8, 8)), "TIFF", tiffinfo={65000: "note"})
    with pytest.raises(KeyboardInterrupt):
        images.read(file)
    signal.signal(signal.SIGINT, previous)


def test_png_suite_agrees_with_pillow(shared):
    paths = sorted((shared / "data/formats/png").glob("*.png"))
    assert len(paths) > 30
    for path in paths:
        opened = Image.open(path)
        if opened.mode == "I;16":
            grey = np.asarray(opened)
            expected = np.where(grey == opened.info.get("transparency", -1), 255, grey >> 8)[..., None]
        elif path.name.startswith(("tbbn0g04", "tbbn2c16", "tbgn2c16")):  # Pillow misses these transparent colours
            assert (images.read(path)[0, 0] == 255).all()
            continue
        else:
            ground = Image.new("RGBA", opened.size, "white")
            expected = np.asarray(Image.alpha_composite(ground, opened.convert("RGBA")))[..., :3]
        assert distance(images.read(path), expected) < 1, path.name


def test_every_exif_orientation_loads_upright(shared):
    upright, *others = (images.read(path) for path in sorted((shared / "data/formats/exif").glob("*.jpg")))
    assert len(others) == 7
    assert max(distance(other, upright) for other in others) < 5 < distance(upright[:, ::-1], upright)


def test_every_tiff_layout_shows_the_same_photo(shared):
    paths = sorted((shared / "data/formats/tiff").glob("*.tif"))
    reference = np.asarray(Image.open(shared / "data/formats/tiff/flower-rgb-contig-08.tif"))
    assert len(paths) == 12
    for path in paths:
        read = images.read(path)
        assert np.corrcoef(read.mean(axis=2).ravel(), reference.mean(axis=2).ravel())[0, 1] > 0.95, path.name
        assert abs(read.mean() - reference.mean()) < (25 if "separated" in path.name else 10), path.name


def test_every_jpeg_agrees_with_pillow(shared):
    for path in (shared / "data/formats/jpeg").glob("*.jpg"):
        opened = Image.open(path)
        # Pillow ignores the inks' profile, so CMYK agrees only roughly.
        limit = 45 if opened.mode == "CMYK" else 2
        assert distance(images.read(path), np.asarray(opened.convert("RGB"))) < limit, path.name


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP", "TIFF", "BMP"])
def test_a_file_cut_short_is_refused(kind):
    whole = saved(Image.fromarray(noise(200, 200)), kind)
    with pytest.raises(UserError, match="cut short"):
        images.read(whole[: len(whole) // 2])


def test_a_decompression_bomb_is_refused_from_its_header():
    png = bytearray(images.encode_png(noise(2, 2)))
    png[16:24] = struct.pack(">II", 60_000, 60_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    with pytest.raises(UserError, match="60000×60000 is over the limit"):
        images.read(bytes(png))


def test_an_oblong_is_not_squashed():
    with pytest.raises(UserError, match=r"60×40, not square.*prepare"):
        images.as_tile(noise(40, 60), 32)


@pytest.mark.parametrize("group", ["p4m", "p4g", "pgg"])
@pytest.mark.parametrize(("side", "size"), [(250, 64), (128, 32), (46, 64)])
def test_resizing_keeps_a_tile_symmetric(group, side, size):
    blocks = noise(side // 2, side // 2, seed=side).repeat(2, axis=0).repeat(2, axis=1) // 128 * 255
    resized = images.resize(symmetry.copy_exact(blocks, group), size, wrap=True).astype(int)
    assert max(np.abs(op(resized) - resized).max() for op in symmetry.GROUPS[group]) <= 1


def test_resizing_shifts_nothing_and_does_not_alias():
    ramp = np.broadcast_to(np.arange(240, dtype=np.uint8)[:, None], (240, 240, 3))
    np.testing.assert_allclose(images.as_tile(ramp, 48)[5, 1:-1, 0], np.arange(1, 47) * 5 + 2, atol=0.5)
    assert images.as_tile(ramp, 48)[5, 0, 0] < 4, "the far edge leaked in"
    assert distance(images.resize(ramp % 2 * 255, 48), 127.5) < 8


def test_text_and_odd_file_names_survive(tmp_path):
    path = tmp_path / "kawung é <b> [shrink=2].png"
    path.write_bytes(images.encode_png(noise(8, 8), {"recipe": "soga, 藍"}))
    assert Image.open(path).text == {"recipe": "soga, 藍"}
    np.testing.assert_array_equal(images.read(path), noise(8, 8))


def test_a_sheet_lays_tiles_out_in_rows():
    tiles = [noise(4, 6, seed) for seed in range(5)]
    sheet = images.sheet(tiles, columns=3, gap=1)
    assert sheet.shape == (11, 22, 3)
    np.testing.assert_array_equal(sheet[6:10, 8:14], tiles[4])


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="needs Linux's list of open files")
@pytest.mark.parametrize("suffix", [".png", ".jpg", ".webp", ".gif", ".tif", ".bmp"])
def test_no_file_stays_open_once_it_is_read(tmp_path, suffix):
    Image.new("RGB", (300, 300), "navy").save(path := tmp_path / f"a{suffix}")
    assert images.count_pixels(path) == images.read(path).size // 3
    assert path not in [each.resolve() for each in Path("/proc/self/fd").iterdir()]
