import itertools

import numpy as np
import pytest

from sp_batik_jax import symmetry
from sp_batik_jax.errors import UserError

OPERATIONS = symmetry.OPERATIONS
NOISE = np.random.default_rng(0).random((2, 16, 16, 3), np.float32)
# From the International Tables: (operations per repeat, highest rotation, has a mirror).
SIGNATURES = {
    "p1": (1, 1, False),
    "p2": (2, 2, False),
    "pm": (2, 1, True),
    "pg": (2, 1, False),
    "cm": (4, 1, True),
    "pmm": (4, 2, True),
    "pmg": (4, 2, True),
    "pgg": (4, 2, False),
    "cmm": (8, 2, True),
    "p4": (4, 4, False),
    "p4m": (8, 4, True),
    "p4g": (8, 4, True),
    "p3": (3, 3, False),
    "p3m1": (6, 3, True),
    "p31m": (6, 3, True),
    "p6": (6, 6, False),
    "p6m": (12, 6, True),
}


def test_the_papers_flips():
    image = np.array([[1, 2], [3, 4]])[..., None]
    found = {name: OPERATIONS[name](image)[..., 0].tolist() for name in symmetry.FLIPS}
    assert found == {"h": [[2, 1], [4, 3]], "v": [[3, 4], [1, 2]], "n": [[1, 3], [2, 4]], "p": [[4, 2], [3, 1]]}


@pytest.mark.parametrize("kind", [symmetry.SQUARE_OPERATIONS, symmetry.HEXAGONAL_OPERATIONS])
def test_composing_equals_applying_in_turn(kind):
    for a, b in itertools.product(kind.values(), repeat=2):
        np.testing.assert_array_equal(a.then(b)(NOISE), b(a(NOISE)))
        np.testing.assert_array_equal(a.then(b).matrix, b.matrix @ a.matrix)


def test_only_p3m1_has_a_mirror_through_every_threefold_centre():
    for name, on_mirrors in (("p3m1", 3), ("p31m", 1)):
        mirrors = [op.permutation(12) for op in symmetry.group(name) if op.transpose]
        assert sum(any(each[y, x] == 12 * y + x for each in mirrors) for y, x in ((0, 0), (4, 8), (8, 4))) == on_mirrors


@pytest.mark.parametrize("name", SIGNATURES)
def test_groups_are_the_wallpaper_groups(name):
    members = symmetry.group(name)
    rotations = {op.matrix.tobytes() for op in members if np.linalg.det(op.matrix) > 0}
    reversing = [op for op in members if np.linalg.det(op.matrix) < 0]
    # A mirror leaves a line of pixels in place or swaps neighbours; a glide moves every pixel far.
    y, x = np.indices((16, 16))
    moves = [np.stack(divmod(op.permutation(16), 16)) - (y, x) for op in reversing]
    has_mirror = any(np.abs((move + 8) % 16 - 8).max(0).min() <= 1 for move in moves)
    assert (len(members), len(rotations), has_mirror) == SIGNATURES[name]


def test_every_name_is_a_different_group():
    assert len(set(symmetry.GROUPS.values())) == len(symmetry.GROUPS)


@pytest.mark.parametrize("name", symmetry.GROUPS)
def test_symmetrised_tiles_have_their_group_and_no_more(name):
    tiles = symmetry.unfold(symmetry.symmetrise(symmetry.window(NOISE, name), name), name)
    assert {op for op in [symmetry.IDENTITY, *OPERATIONS.values()] if (op(tiles) == tiles).all()} == symmetry.group(
        name
    )
    for augment in symmetry.preserving(symmetry.group(name)):
        np.testing.assert_array_equal(symmetry.copy_exact(augment(tiles), name), augment(tiles))


@pytest.mark.parametrize("name", symmetry.GROUPS)
def test_symmetrising_tears_nothing(name):
    y, x = np.indices((64, 64)) * 2 * np.pi / 64
    smooth = (np.sin(x + 1) + np.sin(y + 2) + np.sin(x + y + 3) + np.sin(x - y + 5))[..., None]
    tile = symmetry.unfold(symmetry.symmetrise(symmetry.window(smooth, name), name), name)

    def largest_step(image):
        steps = [(0, 1), (1, 0)] + [(1, 1)] * symmetry.is_hexagonal(symmetry.group(name))
        return max(np.abs(image - np.roll(image, step, (0, 1))).max() for step in steps)

    assert largest_step(tile) <= largest_step(smooth) + 1e-9


def test_p4m_copies_the_lower_triangle():
    quadrant = symmetry.symmetrise(symmetry.window(NOISE, "p4m"), "p4m")
    np.testing.assert_array_equal(symmetry.unfold(quadrant, "p4m"), symmetry.copy_exact(NOISE, "p4m"))
    np.testing.assert_array_equal(quadrant[:, 5, 2], NOISE[:, 5, 2])


def test_reading_sets():
    h, v, n, p = (OPERATIONS[flip] for flip in "hvnp")
    assert symmetry.parse_sets("[hv, np]") == [[h, v], [n, p]]
    assert symmetry.parse_sets("pg") == [[OPERATIONS["h+y"]]]
    assert symmetry.parse_sets("") == []
    with pytest.raises(UserError, match="neither flips"):
        symmetry.parse_sets("hx")
