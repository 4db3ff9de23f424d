"""Tiles as ink fields: fitted to pictures, drawn by a model, and carried in files."""

import dataclasses
import itertools
import struct
import zlib
from pathlib import Path
from types import SimpleNamespace

import contourpy
import numpy as np
import pytest
from PIL import Image

from sp_batik_jax import images, symmetry
from sp_batik_jax.errors import UserError
from sp_batik_jax.images import resampling
from sp_batik_jax.inks import palettes, png_chunk, smoothing
from sp_batik_jax.inks.flat import Flat
from sp_batik_jax.patterns import colour, designs, explore, recipes, repeat, tiles, vector
from sp_batik_jax.runs import sampling
from sp_batik_jax.studio import app
from sp_batik_jax.studio.shelf import Shelf
from sp_batik_jax.symmetry import cell, detection

GROUND, DYE = np.array([245, 235, 210]), np.array([20, 30, 80])


def disc(radius, centre, fine=8):
    """At 60 px, antialiased from `fine` samples each way."""
    y, x = (np.mgrid[: 60 * fine, : 60 * fine] + 0.5) / fine
    share = (np.hypot(x - centre[0], y - centre[1]) < radius).reshape(60, fine, 60, fine, 1).mean(axis=(1, 3))
    return np.rint(GROUND + share * (DYE - GROUND)).astype(np.uint8)


@pytest.mark.parametrize(
    ("radius", "centre", "fine", "limit"),
    [(22.2, (30, 30), 4, 0.25), (17.6, (29.3, 31.1), 8, 0.25), (4.3, (30.2, 30), 8, 0.25), (22.2, (30, 30), 1, 0.4)],
)
def test_a_circle_of_60_px_is_round_at_10_cm(tmp_path, radius, centre, fine, limit):
    colour.write(colour.reduce(tiles.from_pixels(disc(radius, centre, fine)), 2), tmp_path / "flat.png")
    tile = tiles.read(tmp_path / "flat.png")
    repeat.write(tile, tmp_path / "cloth.png", repeat.Print("10x10cm", dpi=254))
    svg = vector.svg(tile, size="10x10cm").encode()
    for shown in (images.read(tmp_path / "cloth.png"), images.read(svg)):
        edge = np.vstack(contourpy.contour_generator(z=shown[..., 0]).lines((GROUND[0] + DYE[0]) / 2)) + 0.5
        millimetres = (np.hypot(*(edge * 60 / len(shown) - centre).T) - radius) * 100 / 60
        assert np.abs(millimetres).max() < limit


@pytest.mark.parametrize("smoothed", [True, False])
def test_flat_artwork_keeps_its_dots_lines_and_corners(monkeypatch, smoothed):
    if not smoothed:
        monkeypatch.setattr(smoothing, "_SMOOTHED_SAMPLES", 0)
    art = np.zeros((48, 48), np.uint8)
    art[4:24, 4:24], art[30], art[40, 8], art[np.arange(5, 20), np.arange(28, 43)] = 1, 2, 1, 2
    palette = palettes.parse("lasem")
    shown = tiles.from_pixels(palette[art]).at((48 * 9, 48 * 9))
    assert np.array_equal(shown[4::9, 4::9], palette[art])
    assert (shown[:, 0] == palette[2]).all(axis=1).sum() == 9
    square = (shown[: 27 * 9, : 27 * 9] == palette[1]).all(axis=2)
    assert np.abs(square.sum(axis=1)[6 * 9 : 22 * 9] - 180).max() == 0 and square.sum() > 180**2 - 81


def test_a_shaded_grainy_ground_is_one_ink_and_tone_on_tone_is_two():
    y, x = np.mgrid[:60, :60, :1][:2] * np.pi / 30
    motif, grain = disc(15, (30, 30)), np.random.default_rng(0).normal(0, 5, (60, 60, 3))
    lit = (motif * (0.88 + 0.1 * np.cos(x) * np.cos(y)) + grain).clip(0, 255).astype(np.uint8)
    inks, labels = colour.inks_of(colour.reduce(tiles.from_pixels(lit), keep_size=True))
    assert len(inks) == 2 and (labels != (motif[..., 0] > 132)).sum() < 10
    motif[:12] = GROUND - 20
    toned = (motif + grain / 2).clip(0, 255).astype(np.uint8)
    inks, labels = colour.inks_of(colour.reduce(tiles.from_pixels(toned), keep_size=True))
    assert len(inks) == 3 and (labels[1:11] == 1).all()


def test_a_gradient_becomes_clean_bands():
    ramp = np.abs(np.linspace(-220, 220, 96))[:, None, None] + np.random.default_rng(0).normal(15, 5, (96, 96, 3))
    inks, labels = colour.inks_of(colour.reduce(tiles.from_pixels(ramp.clip(0, 255).astype(np.uint8)), 4))
    assert len(inks) == 4 and (np.count_nonzero(np.diff(labels, axis=0), axis=0) == 6).all()


def test_a_picture_too_large_for_fields_is_flat_by_its_pixels(tile, monkeypatch):
    monkeypatch.setattr(smoothing, "MAX_SAMPLES", 100)
    flat = colour.reduce(tile, 3)
    assert flat.fields is None and flat.shape == tile.shape and len(colour.inks_of(flat)[0]) == 3
    assert detection.name(detection.exact(flat.at((100, 100)))) == "p4m"


def test_fewer_colours_move_no_curve(ink_tile):
    tile = ink_tile("p2")
    before, after = (each.at((200, 200)).reshape(-1, 3) for each in (tile, colour.reduce(tile, 3)))
    assert len(np.unique(after, axis=0)) == 3 and len(np.unique(np.hstack([before, after]), axis=0)) == 5
    assert detection.exact(colour.reduce(tile, 3, "p4m").pixels) >= symmetry.group("p4m")


@pytest.fixture
def model(ink_tile, tmp_path, monkeypatch):
    """An ink model at `run`. Of its seven inks, one looks like another and one never prints."""
    base = ink_tile("p4m").fields
    palette = np.vstack([base.palette, base.palette[:1] + 2, [[0, 255, 0]]]).astype(np.uint8)

    def flats(latents):
        planes = np.dstack([base.fields, np.roll(base.fields[..., 1], 12, (0, 1)) / 2, np.full((24, 24), -1)])
        return [Flat(planes + latent / 1000, palette) for latent in latents]

    def latents(seeds):
        return np.stack([np.random.RandomState(seed).standard_normal(7).astype(np.float32) for seed in seeds])

    monkeypatch.chdir(tmp_path)
    Path("run").touch()
    fake = SimpleNamespace(inks=7, size=32, path=Path("run"), step=1, fingerprint="0", flats=flats, latents=latents)
    fake.cell = cell.SQUARE
    monkeypatch.setattr("sp_batik_jax.runs.sampling.load", lambda *arguments: fake)
    return fake


def test_a_models_cell_is_in_its_tiles_and_shapes_its_sheets_and_animations(cli, model):
    model.cell = cell.SQUARE.turned(45.0)
    cli("generate", "run", "--seeds=1,2", "--pixels=64")
    cli("animate", "run", "1,2", "--frames=2", "--pixels=64", "--out=loop.png")
    tile = tiles.read("out/seed0001.png")
    assert tile.cell == model.cell
    (sheet,) = Path("out").glob("contact-*")
    for shown, repeats in ((images.read(sheet)[4:260, 4:260], 2), (images.read("loop.png"), 1)):
        settings = repeat.Print(f"{repeats}x{repeats}cm", tile_size="1cm", centre=True)
        printed = repeat.preview(repeat.Piece(tile, settings), len(shown))
        assert np.abs(shown - printed.astype(int)).mean() < 12
    assert cli("remake", sheet).endswith(": identical\n")


def test_a_drawn_tile_prints_from_its_file_alone_whatever_its_pixels(cli, model):
    cli("generate", "run", "--seeds=1", "--out=usual")
    cli("generate", "run", "--seeds=1", "--pixels=10", "--out=tiny")
    cli("generate", "run", "--seeds=1", "--pixels=300", "--out=exact")
    assert [Image.open(f"{name}/seed0001.png").width for name in ("usual", "tiny", "exact")] == [512, 10, 300]
    for name in ("usual", "tiny"):
        films = "--separations", "--smallest=0"
        cli("repeat", f"{name}/seed0001.png", "--size=1x1in", "--tile-size=1in", *films, f"--out={name}.png")
        assert np.array_equal(images.read(f"{name}.png"), images.read("exact/seed0001.png"))
        assert len(list(Path().glob(f"{name}-*.png"))) == 5


def test_an_ink_models_files_are_remade(cli, model):
    cli("vary", "run", 1, "--count=1", "--pixels=40")
    cli("animate", "run", 1, "--frames=2", "--pixels=20", "--out=out/loop.gif")
    cli("colour", "out/seed0001.png", "--palette=ink", "--out=out/two.png")
    assert Image.open("out/loop.gif").size == (20, 20) and len(list(Path("out").iterdir())) == 5
    for path in Path("out").iterdir():
        assert cli("remake", path, f"--out=again/{path.name}").endswith(": identical\n")
        assert Path("again", path.name).read_bytes() == path.read_bytes()
    cli("generate", "run", "--seeds=1", "--pixels=30", "--overwrite")
    assert len(list(Path("out").glob("contact-sheet-*"))) == 1  # which still shows that tile truly
    with pytest.raises(SystemExit, match="2 to 8,192"):
        cli("generate", "run", "--pixels=0", "--out=none")


def test_the_studio_previews_an_ink_tile_in_its_own_inks(tmp_path):
    client = app.create(Shelf(sampling.load("starter"), tmp_path)).test_client()
    shown = client.post("/api/show", json={"tile": "@1"}).json
    preview = client.post("/api/view/cloth?left=0&top=0&width=10&height=10&pixels=600", json=shown["work"]).data
    # Each pixel is the mean of four samples, so that edges are smooth. Every sample must be exactly an ink.
    inks = palettes.parse(",".join(shown["chosen"]["inks"]))
    means = np.mean([*itertools.combinations_with_replacement(inks, 4)], axis=1)
    colours = np.unique(images.read(preview).reshape(-1, 3), axis=0)
    assert np.abs(colours[:, None] - means).max(axis=2).min(axis=1).max() <= 0.5
    assert {*palettes.hexes(inks)} <= {*palettes.hexes(colours)}
    client.post("/api/keep", json=shown["work"])
    assert tiles.read(next(tmp_path.glob("*.png"))).fields


def test_an_ink_tile_with_a_line_along_its_edge_has_no_seam(tmp_path):
    turn = (np.arange(32) + 0.5) * np.pi / 16
    wavy = (np.sin(turn) + np.sin(turn)[:, None] * (1 - np.cos(turn)) ** 2 / 4)[..., None]
    flat = Flat(np.concat([wavy, -wavy], axis=2), np.array([[0, 0, 0], [255, 255, 255]], np.uint8))
    recipe = recipes.Recipe((), {"path": "run"}).then("draw", design=designs.seed(0))
    tiles.from_flat(flat, (256, 256), recipe).save(tmp_path / "drawn.png")
    drawn = tiles.read(tmp_path / "drawn.png")
    assert tiles.from_pixels(drawn.pixels).seam_warning("block")
    assert not drawn.seam_warning("block")
    assert not colour.apply(drawn, palette="indigo", group="p1").seam_warning("block")


def rewritten(path, pixels, chunk):
    path.write_bytes(images.encode_png(pixels, {recipes.KEY: Image.open(path).text[recipes.KEY]}, {b"spFL": chunk}))
    return tiles.read(path)


def test_fields_count_only_while_they_are_the_picture(ink_tile, tmp_path):
    tile, other, path = ink_tile("p2"), ink_tile("p4"), tmp_path / "a.png"
    tile.save(path)
    assert np.array_equal(tiles.read(path).fields.levels, tile.fields.levels)
    assert rewritten(path, other.pixels, png_chunk.encode(tile.fields)).fields is None
    assert rewritten(path, tile.pixels, png_chunk.encode(other.fields)).fields is None


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda chunk: b"\x02" + chunk[1:], "upgrade"),
        (lambda chunk: chunk[:3], "damaged"),
        (lambda chunk: chunk[:-200], "damaged"),
        (lambda chunk: chunk[:1] + b"\xff" * 4 + chunk[5:], "damaged"),
        (lambda chunk: struct.pack(">BHHBB", 1, 1, 1, 1, 4) + zlib.compress(b"abcd\0\0"), "damaged"),
    ],
)
def test_damaged_and_newer_fields_are_refused(ink_tile, tmp_path, spoil, message):
    tile = ink_tile("p2")
    tile.save(tmp_path / "a.png")
    with pytest.raises(UserError, match=message):
        rewritten(tmp_path / "a.png", tile.pixels, spoil(png_chunk.encode(tile.fields)))


def test_a_shaded_tile_is_resampled_to_the_pixels_asked(tile):
    resized = explore.resize(tile, 96)
    assert resized.fields is None and np.array_equal(resized.pixels, resampling.smooth(tile.pixels, (96, 96)))
    assert resized.recipe.steps[-1] == {"do": "resize", "pixels": 96}


def test_the_largest_ink_models_fields_are_read_back(tmp_path):
    flat = Flat(np.zeros((1024, 1024, 12), np.int16), np.arange(36, dtype=np.uint8).reshape(12, 3))
    (tmp_path / "a.png").write_bytes(
        images.encode_png(np.zeros((2, 2, 3), np.uint8), {}, {b"spFL": png_chunk.encode(flat)})
    )
    assert png_chunk.read(tmp_path / "a.png").fields.shape == (1024, 1024, 12)


def test_the_cell_recipe_and_fields_are_found_after_the_pixels_too(ink_tile, tmp_path):
    tile = dataclasses.replace(ink_tile("p2"), cell=cell.SQUARE.turned(53))
    written = tile.png()
    header, pixels = written[:33], written.index(b"IDAT") - 4
    (tmp_path / "a.png").write_bytes(header + written[pixels:-12] + written[33:pixels] + written[-12:])
    moved = tiles.read(tmp_path / "a.png")
    assert (moved.cell, moved.recipe.steps) == (tile.cell, tile.recipe.steps) and moved.fields
