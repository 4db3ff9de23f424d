"""`prepare` on pictures that no other test uses. The expectations are model-labelled, from looking at each picture.

Every photo in photos/cloth was used for tuning. So the cloths here are patches of other batik photos, laid out and put
before a simulated camera. Never tune to these: a miss is recorded as an expected failure.
"""

import zlib

import pytest

from sp_batik_jax import images
from sp_batik_jax.prepare import cutting, lattice, patches
from tests.prepare.test_accuracy import on_cloth


def missed(*case, reason):
    return pytest.param(*case, marks=pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))


# Each patch's group, and the repeats that it holds where that is plain to see.
CLOTHS = [
    ("kawung-ceplok/ceplok (114)", "p4m", None),
    ("kawung-ceplok/ceplok (32)", "p4m", 1),
    ("kawung-ceplok/ceplok (73)", "p4m", None),
    ("kawung-ceplok/kawung (13)", "p4m", 2),
    ("kawung-ceplok/kawung (29)", "p4m", 2),
    ("kawung-ceplok/kawung (40)", "p4m", 1),
    ("kawung-ceplok/kawung (56)", "p4m", 2),
    ("kawung-ceplok/kawung (9)", "p4m", None),
    ("parang/parang (10)", "p2", 2),
    missed("parang/parang (113)", "p2", 1, reason="it takes two repeats for one"),
    missed("parang/parang (127)", "p2", 3, reason="it takes three hand-drawn blades for one repeat"),
    ("parang/parang (141)", "p2", 1),
]


@pytest.mark.parametrize(("name", "group", "repeats"), CLOTHS)
def test_unseen_cloth_gives_its_repeat_and_has_its_group(shared, name, group, repeats):
    tile = images.read(shared / f"data/archive/{name}a.png")
    photo, to_cloth = on_cloth(tile, zlib.crc32(name.encode()))
    patch = patches.patch(photo, 64, group)
    assert patch.kind == "cloth"
    if repeats:
        smallest = patch.corners.mean(axis=0) + cutting.UNIT_CORNERS @ patch.basis
        assert lattice.area(cutting.sides(to_cloth(smallest))) == pytest.approx(1 / repeats, rel=0.15)


@pytest.mark.parametrize(
    ("name", "middle"),
    [
        ("304ffcda3b78420f370c928df113c98b", (54, 52)),
        ("b0fc9fd4ebfc5d51084b745f9f99f8c7", (119, 118)),
        ("ceea4aa2bff10b77f29b1aacd44069aa", (119, 118)),
    ],
)
def test_an_unseen_tile_photo_is_framed_about_its_flower(shared, name, middle):
    patch = patches.patch(images.read(shared / f"data/photos/tiles/{name}.jpg"), 64, "p4m")
    assert patch.kind == "tile photo"
    assert patch.corners.mean(axis=0) == pytest.approx(middle, abs=3)


def test_a_photo_of_four_different_tiles_is_left_out(shared):
    with pytest.raises(patches.LeftOutError):
        patches.patch(images.read(shared / "data/photos/tiles/f03e9e4ea5409d13383383dc09b782a8.jpg"), 64, "p4m")
