import io
import signal
import struct
import subprocess
import sys
import time
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms

from sp_batik_jax.cli import main
from sp_batik_jax.errors import UserError
from sp_batik_jax.patterns import colour, repeat, tiles
from sp_batik_jax.symmetry import units


@pytest.mark.parametrize("suffix", [".png", ".tif", ".jpg"])
def test_the_file_has_its_size_dpi_and_profile(cli, tile_file, suffix):
    out = tile_file.with_stem("cloth [Q=1]").with_suffix(suffix)
    printed = cli("repeat", tile_file, "--size=10x20cm", "--dpi=150", "--tile-size=3cm", f"--out={out}")
    assert "10×20 cm, 591×1,181 px at 150 dpi" in printed
    with Image.open(out) as printed:
        assert (printed.size, printed.mode) == ((591, 1181), "RGB")
        assert printed.info["dpi"] == pytest.approx((150, 150), abs=0.02)
        profile = ImageCms.ImageCmsProfile(io.BytesIO(printed.info["icc_profile"]))
        pixels = np.array(printed)
    assert "srgb" in ImageCms.getProfileDescription(profile).lower()
    assert np.abs(pixels[178:, 178:] - pixels[:-178, :-178].astype(int)).mean() <= (3 if suffix == ".jpg" else 0)


@pytest.mark.parametrize("layout", units.LAYOUTS)
def test_the_file_is_the_layout_repeated(layout, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (14, 10, 3), np.uint8)
    repeat.write(tiles.from_pixels(pixels), tmp_path / "a.png", repeat.Print("4.7x6.1in", layout, 10, "1in"))
    expected = np.tile(units.unit(pixels, units.cells(layout)), (5, 5, 1))[:61, :47]
    assert np.array_equal(Image.open(tmp_path / "a.png"), expected)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_films_cover_the_cloth_once_and_match_its_colours(tile, tmp_path, suffix):
    flat = colour.apply(tile, palette="navy,c8553d,ivory", keep_size=True)
    settings = repeat.Print("9x7cm", "half-drop", 100, "4cm", marks=False)
    cloth, *films = repeat.write(flat, tmp_path / f"a{suffix}", settings, separations=True)
    assert [film.stem for film in films] == ["a-1-000080", "a-2-c8553d", "a-3-fffff0"]
    inked = [~np.array(Image.open(film)) for film in films]
    assert (sum(inked) == 1).all()
    for film, mask in zip(films, inked, strict=True):
        assert (np.array(Image.open(cloth))[mask] == list(bytes.fromhex(film.stem[-6:]))).all()
        assert Image.open(film).info["dpi"] == pytest.approx((100, 100), abs=0.02)


def test_only_a_layout_with_a_seam_warns(tile_file, capsys):
    for layout, warns in (("block", False), ("half-drop", True)):
        main(["repeat", str(tile_file), "--size=2x2cm", f"--layout={layout}", f"--out={tile_file.parent / layout}.png"])
        assert ("seam" in capsys.readouterr().err) == warns


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--size=500mx500m", "over the limits"),
        ("--dpi=0", "dpi"),
        ("--tile-size=5m", "megapixels"),
        ("--tile-size=0.01mm", "2 px"),
        ("--layout=spiral", "half-drop"),
        ("--out=cloth.gif", ".tif"),
    ],
)
def test_refusals_write_nothing(cli, tile_file, argument, message):
    with pytest.raises(SystemExit, match=message):
        cli("repeat", tile_file, "--size=5x5cm", f"--out={tile_file.with_stem('out')}", argument)
    assert list(tile_file.parent.iterdir()) == [tile_file]


def test_a_scan_too_large_for_a_tile_is_refused_from_its_header(tile_file):
    png = bytearray(tile_file.read_bytes())  # decoding it would find its pixels cut short
    png[16:24] = struct.pack(">II", 20_000, 14_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    tile_file.write_bytes(png)
    with pytest.raises(UserError, match="20000×14000 px; give one repeat"):
        tiles.read(tile_file)


def test_a_file_is_replaced_only_when_asked(tile, tile_file):
    before = tile_file.read_bytes()
    with pytest.raises(UserError, match="already exists"):
        repeat.write(tile, tile_file, repeat.Print("1x1cm"))
    assert tile_file.read_bytes() == before
    repeat.write(tile, tile_file, repeat.Print("1x1cm"), overwrite=True)
    assert Image.open(tile_file).size == (118, 118)


@pytest.mark.skipif(sys.platform == "win32", reason="sends signals")
@pytest.mark.parametrize(
    ("stop", "suffix"), [(signal.SIGINT, ".png"), (signal.SIGINT, ".tif"), (signal.SIGTERM, ".tif")]
)
def test_an_interrupted_print_stops_at_once_and_leaves_the_old_file(spawn, tile_file, stop, suffix):
    out = tile_file.with_name(f"cloth{suffix}")
    out.write_bytes(b"old")
    process = spawn("repeat", tile_file, "--size=3mx20m", "--overwrite", f"--out={out}")  # a minute's work or more
    try:
        while process.poll() is None and not any(path.stat().st_size for path in out.parent.glob(".partial-*")):
            time.sleep(0.01)
        process.send_signal(stop)
        assert process.communicate(timeout=20) == ("", "")
    finally:
        process.kill()
    assert process.returncode == 128 + stop
    assert out.read_bytes() == b"old" and set(out.parent.iterdir()) == {out, tile_file}


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's resource limits")
def test_running_out_of_space_leaves_nothing(tile_file):
    script = "from resource import *; from sp_batik_jax.cli import main; setrlimit(RLIMIT_FSIZE, [200_000] * 2); main()"
    arguments = ["repeat", tile_file, "--size=30x30cm", f"--out={tile_file.with_name('a.tif')}"]
    process = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    errors = process.stderr
    assert process.returncode == 1
    assert errors.count("\n") == 1 and "free space" in errors
    assert list(tile_file.parent.iterdir()) == [tile_file]


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's record of peak memory")
def test_two_metres_of_cloth_take_far_less_memory_than_their_pixels(tile_file):
    script = "from sp_batik_jax.cli import main; main(); print(open('/proc/self/status').read().split('VmHWM:')[1])"
    arguments = ["repeat", tile_file, "--size=110x200cm", "--dpi=300", f"--out={tile_file.with_name('a.png')}"]
    printed = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True)
    assert "13,002×23,640 px" in printed  # 921 MB
    assert int(printed.split(" kB")[0].split()[-1]) < 400_000
