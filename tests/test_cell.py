"""The cell: its algebra, a set's typical one, the page, and the way from a source through a run to an export."""

import json
import math

import jax
import numpy as np
import pytest
from scipy import ndimage

import sp_batik_jax
from sp_batik_jax import config, images, symmetry
from sp_batik_jax.data import sources, synthetic
from sp_batik_jax.errors import UserError
from sp_batik_jax.gan.randomness import Random
from sp_batik_jax.images import resampling
from sp_batik_jax.inks.flat import Flat
from sp_batik_jax.metrics import features
from sp_batik_jax.runs import model_file
from sp_batik_jax.symmetry import GROUPS, OPERATIONS, detection, typical
from sp_batik_jax.symmetry.cell import HEXAGONAL, KEY, SQUARE, Cell
from sp_batik_jax.training import loop, parts

PARANG = synthetic.COLLECTIONS["parang"].cell
HEXAGONAL_GROUPS = ["p3", "p3m1", "p31m", "p6", "p6m"]


def recut(tile, cell, operation):
    """The same cloth, cut along other steps."""
    return operation(tile), Cell.of(cell.matrix @ np.linalg.inv(operation.matrix[::-1, ::-1]))


def write(folder, tiles, cells):
    folder.mkdir()
    for index, (tile, cell) in enumerate(zip(tiles, cells, strict=True)):
        (folder / f"{index}.png").write_bytes(images.encode_png(np.ascontiguousarray(tile), {KEY: cell.text()}))
    return str(folder)


@pytest.mark.parametrize("group", GROUPS)
def test_any_cell_survives_as_text_and_can_be_made_to_suit_any_group(group):
    for matrix in np.random.default_rng(0).normal(size=(5, 2, 2)):
        cell = Cell.of(matrix)
        assert Cell.parse(cell.text()) == cell
        suited = cell.suited(GROUPS[group])
        assert suited.suited(GROUPS[group]) == suited
        assert all(map(suited.allows, GROUPS[group]))
        assert (suited == cell) == (group in ("p1", "p2"))
    assert SQUARE.suited(GROUPS[group]) == (HEXAGONAL if group in HEXAGONAL_GROUPS else SQUARE)


@pytest.mark.parametrize("name", symmetry.HEXAGONAL_OPERATIONS)
def test_hexagonal_operations_do_on_the_page_what_their_names_say(name):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(128, 500, (48, 48, 3)), (3, 3, 0), mode="wrap")
    tile = noise.clip(0, 255).astype(np.uint8)
    before, after = (images.on_page(each, HEXAGONAL, 65) for each in (tile, OPERATIONS[name](tile)))
    degrees = 120 if name == "n" else int(name[1:])
    turned = ndimage.rotate(*((before, degrees) if name[0] == "t" else (before[::-1], 2 * degrees)), reshape=False)
    assert symmetry.difference(turned[12:-12, 12:-12], after[12:-12, 12:-12]) < 2


@pytest.mark.parametrize("draw", ["flat", "resize"])
def test_a_point_of_a_hexagonal_tile_grows_into_a_circle_that_stays_centred(draw):
    point = np.zeros((12, 12, 1))
    point[0, 0], point[4, 8] = 1, 1e-2
    if draw == "flat":
        fields = np.dstack([point, np.full_like(point, 0.1)])
        tile = Flat(fields, np.array([[255] * 3, [0] * 3], np.uint8)).pixels(301)
    else:
        tile = images.resize((point * 255).astype(np.uint8).repeat(3, axis=2), 301, hexagonal=True)
    page = images.on_page(tile, HEXAGONAL, 301)[100:-100, 100:-100, 0]
    offsets = np.indices(page.shape).reshape(2, -1) - 50
    assert np.abs(np.average(offsets, axis=1, weights=page.ravel())).max() < 0.1
    narrow, wide = np.linalg.eigvalsh(np.cov(offsets, aweights=page.ravel()))
    assert wide / narrow < 1.02


@pytest.mark.parametrize("group", HEXAGONAL_GROUPS)
def test_hexagonal_tiles_keep_their_group_at_any_size(group):
    random = np.random.default_rng(0)
    fields = symmetry.copy_exact(np.sign(random.normal(size=(15, 15, 4))), group)
    tile = Flat(fields, random.integers(0, 256, (4, 3), np.uint8))
    for side in (37, 150):
        assert detection.name(detection.exact(tile.pixels(side))) == group
        values = tile.values((side, side), [[symmetry.IDENTITY]], range(-side, 0), range(side, 2 * side))
        np.testing.assert_array_equal(symmetry.copy_exact(values[..., None], group)[..., 0], values)
        np.testing.assert_array_equal(values.argmax(axis=0), tile.strongest((side, side)))
    for kernel in (resampling.TRIANGLE, resampling.LANCZOS):
        resized = images.resize(tile.pixels(150), 64, hexagonal=True, kernel=kernel)
        assert detection.name(detection.near(resized)) == group


def test_a_square_grid_of_lone_pixels_is_not_taken_for_hexagonal():
    dots = np.zeros((16, 16, 3), np.uint8)
    dots[::8, ::8] = 255
    assert not symmetry.is_hexagonal(detection.exact(dots))


@pytest.mark.parametrize("cell", [PARANG, SQUARE.turned(45)])
@pytest.mark.parametrize("most_lean", [50, 130])
def test_parang_that_leans_both_ways_gets_the_slope_of_most(cell, most_lean):
    random, cut = np.random.default_rng(most_lean), []
    flips = [sorted(GROUPS["p4m"])[index] for index in random.integers(8, size=11)]
    for design, error in enumerate(np.linspace(-8, 8, 11)):
        own = cell.turned(5 + error).matrix * (1, random.uniform(0.9, 1.1))
        own = own * [[-1], [1]] if (design % 3 == 1) == (most_lean == 50) else own
        tile = synthetic.tile(design, 32, collection="parang")
        if cell != PARANG:  # only the pixels tell which step the bands follow, so make them as plain as a photo's
            tile = (tile / 2 + tile.mean(axis=1, keepdims=True) / 2).astype(np.uint8)
        cut.append(recut(tile, Cell.of(own), flips[design]))
    tiles, cells = zip(*cut, strict=True)
    found, operations = typical.of(np.stack(tiles), cells, GROUPS["p2"])
    for first, second in zip(flips, operations, strict=True):
        x, y = found.cell.matrix @ first.then(second).matrix[::-1, 1]  # the bands began along the array's rows
        assert math.degrees(math.atan2(-y, x)) % 180 == pytest.approx(most_lean, abs=0.1)
    assert not found.allows(OPERATIONS["n"]) and found.allows(OPERATIONS["xy"])


def test_cells_of_two_kinds_are_not_averaged_and_a_cameras_tilt_is_dropped():
    tiles = sources.load("synthetic", 32, 6).images
    tilted = [SQUARE.turned(degrees) for degrees in (-1, 0.5, 2, 44, 45, 46)]
    assert typical.of(tiles, tilted, GROUPS["p4m"])[0].cell in (SQUARE, SQUARE.turned(45))
    assert typical.of(tiles[:4], tilted[:4], GROUPS["p4m"])[0].cell == SQUARE
    assert typical.of(tiles, [None] * 6, GROUPS["p4m"]) == (typical.Typical(), [symmetry.IDENTITY] * 6)


def test_augmentations_neither_shear_nor_turn_bands_the_other_way():
    assert [name for name in "hvnp" if typical.Typical(PARANG).allows(OPERATIONS[name])] == []
    assert [name for name in "hvnp" if typical.Typical(SQUARE, (1, 1)).allows(OPERATIONS[name])] == ["n", "p"]


def test_a_cell_is_part_of_the_data_and_a_damaged_one_is_named(tmp_path):
    tiles = sources.load("synthetic:parang", 32, 2).images
    first, second = (
        sources.load(write(tmp_path / name, tiles, [cell] * 2), 32) for name, cell in (("a", PARANG), ("b", SQUARE))
    )
    assert (first.cell, second.cell) == (PARANG, SQUARE) and first.fingerprint != second.fingerprint
    np.testing.assert_array_equal(first.images, tiles)
    (tmp_path / "a" / "1.png").write_bytes(images.encode_png(tiles[1], {KEY: "{}"}))
    with pytest.raises(UserError, match=r"1\.png \(its cell is damaged"):
        sources.load(tmp_path / "a", 32)


def test_networks_score_the_page_and_other_measures_the_array():
    tiles = sources.load("synthetic:parang", 32, 2).images
    seen = features.extract(dict.fromkeys(("vgg16", "pixels"), np.asarray), features.chunks(tiles), 2, "", PARANG)
    np.testing.assert_array_equal(seen["pixels"], tiles)
    np.testing.assert_array_equal(seen["vgg16"][1], images.on_page(tiles[1], PARANG))


def test_the_cell_goes_from_the_files_through_a_run_to_its_export(cli, tiny_config, tmp_path):
    cell, tiles = SQUARE.turned(20), sources.load("synthetic", 32, 16).images
    fields = {"data.source": write(tmp_path / "in", tiles, [cell] * 16), "train.steps": 2}
    run = loop.train(config.override(tiny_config, fields), tmp_path / "run")
    cli("export", run.path, f"--out={tmp_path / 'model.safetensors'}")
    model = sp_batik_jax.load(tmp_path / "model.safetensors")
    for stored in (model.cell, Cell(**json.loads((run.path / "run.json").read_text())["data"]["cell"])):
        np.testing.assert_allclose(stored.matrix, cell.matrix, atol=1e-8)
    drawn = model.generate(range(16))
    sheet = images.sheet([images.on_page(tile, model.cell) for tile in drawn])
    np.testing.assert_array_equal(images.read(run.path / "samples.png"), sheet)


def test_a_model_file_without_a_cell_is_square():
    assert (
        model_file.read(config.PRESETS.parent / "tests/formats/run-1/generators/000000020.safetensors").cell == SQUARE
    )


@pytest.mark.parametrize("fields", [{"symmetry.exact": "p6", "spe.flips": "h"}, {"spe.flips": "[p3,p4]"}])
def test_square_and_hexagonal_symmetry_are_refused_together(fields):
    with pytest.raises(UserError, match="mixes square and hexagonal"):
        config.load("baseline", fields)


@pytest.mark.parametrize("group", HEXAGONAL_GROUPS)
def test_spe_vanishes_on_a_hexagonal_group_and_only_there(group):
    settings = config.load("baseline:small", {"spe.flips": group, "spe.output": "both"})
    noise = np.random.default_rng(0).random((1, 8, 8, 3), np.float32)
    loss = jax.jit(lambda tiles: parts.from_config(settings).spe(tiles, tiles, Random(0, 0)))
    assert loss(symmetry.copy_exact(noise, group)) == 0 < loss(noise)
    assert SQUARE.suited(config.enforced_group(settings)) == HEXAGONAL
