"""What a printing screen needs: no detail finer than it can hold, and lighter inks spread under darker ones."""

import functools
import math

import numpy as np
import pyvips
from jaxtyping import Bool, Float

from sp_batik_jax import flat, images, symmetry
from sp_batik_jax.errors import UserError
from sp_batik_jax.flat import Cells, Flat, Labels
from sp_batik_jax.patterns import fields
from sp_batik_jax.symmetry import detection

Mask = Bool[np.ndarray, "_ _"]

# Samples are 0.1 mm apart, so long as the finest detail kept is this many wide and the grid has room.
_SPACING = 0.01
_SAMPLES = (7, 15)
_LARGEST_SIDE = 2560
_UNDECIDED = 255


def disc(radius: float, steps: Float[np.ndarray, "2 2"]) -> Mask:
    """The samples within a radius of one, on a grid whose columns and rows are these steps apart on the page."""
    across, down = (int(radius * reach) for reach in np.linalg.norm(np.linalg.inv(steps), axis=1))
    offsets = np.stack(np.meshgrid(np.arange(-across, across + 1), np.arange(-down, down + 1)), axis=-1)
    return np.linalg.norm(offsets @ steps.T, axis=-1) <= radius * (1 + 1e-6)


def trap_disc(trap: float, steps: Float[np.ndarray, "2 2"]) -> Mask:
    """A trap is never rounded away to nothing."""
    sample = float(np.linalg.norm(steps, axis=0).max())
    return disc(max(trap + sample / 4, sample), steps)


def _morphed(mask: pyvips.Image, footprint: Mask, how: str) -> pyvips.Image:
    return mask.morph(np.where(footprint, 255, 128).tolist(), how)  # 128 means either


def film(places: pyvips.Image, ink: int, footprint: Mask | None) -> pyvips.Image:
    """White but where an ink prints: in its own places, and as far as the footprint reaches under darker inks."""
    if footprint is None or not ink:
        return places != ink
    return ~(_morphed(places == ink, footprint, "dilate") & (places <= ink))


def _among_neighbours(labels: np.ndarray, cells: Cells, margins: tuple[int, ...]) -> np.ndarray:
    spans = (range(-margin, side + margin) for margin, side in zip(margins, labels.shape, strict=True))
    return flat.piece(labels, cells, *spans)


def _wide_enough(labels: Labels, cells: Cells, footprint: Mask) -> Mask:
    """Wherever the footprint can lie within one ink."""
    around = pyvips.Image.new_from_array(_among_neighbours(labels, cells, footprint.shape))
    opened = (_morphed(_morphed(around == ink, footprint, "erode"), footprint, "dilate") for ink in np.unique(labels))
    kept = functools.reduce(pyvips.Image.__or__, opened).crop(*footprint.shape[::-1], *labels.shape[::-1])
    return images.interruptible(kept.numpy).reshape(labels.shape) > 0


def _filled(labels: Labels, kept: Mask, cells: Cells, footprint: Mask) -> Labels:
    """Each sample not kept joins the ink that has most samples near it, working inward. No direction is favoured."""
    labels, count = np.where(kept, labels, np.uint8(_UNDECIDED)), int(labels.max()) + 1
    rows, columns = np.nonzero(~kept)
    while len(rows):
        around = _among_neighbours(labels, cells, tuple(side // 2 for side in footprint.shape))
        votes, each = np.zeros((len(rows), count + 1), np.int32), np.arange(len(rows))
        for down, across in np.argwhere(footprint):
            votes[each, np.minimum(around[rows + down, columns + across], count)] += 1
        decided = votes[:, :count].any(axis=1)
        labels[rows[decided], columns[decided]] = votes[decided, :count].argmax(axis=1)
        rows, columns = rows[~decided], columns[~decided]
    return labels


def cleaned(tile: Flat, cells: Cells, sides: Float[np.ndarray, "2 2"], smallest: float) -> Flat:
    """The tile without the islands, holes and lines that are narrower than `smallest`. Other edges stay in place.

    The columns of `sides` are the tile's sides on the page. Lengths are in centimetres.
    """
    inks, places = fields.inks(tile)
    wanted = np.linalg.norm(sides, axis=0) * np.clip(smallest / _SPACING, *_SAMPLES) / smallest
    wanted *= min(1, _LARGEST_SIDE / math.sqrt(wanted.prod()))
    hexagonal = cells == flat.BLOCK and detection.is_threefold(tile.fields)
    width, height = (2 * max(1, round(side / 2)) for side in (wanted[[0, 0]] if hexagonal else wanted))
    footprint = disc(min(smallest / 2, float(np.abs(sides).max())), sides / (width, height))
    before = places[tile.strongest((height, width), cells)]
    kept = _wide_enough(before, cells, footprint)
    after = _filled(before, kept, cells, footprint) if kept.any() else before
    if not kept.any() or after.min() == len(inks):
        raise UserError(f"Nothing in the tile is {10 * smallest:g} mm wide; lower --smallest, or print it larger.")
    if np.array_equal(before, after):
        return tile
    # Four points in each sample say where within it an edge lies.
    fine = places[tile.strongest((2 * height, 2 * width), cells)]
    quarters = [np.where(kept, fine[down::2, across::2], after) for down in (0, 1) for across in (0, 1)]
    used = np.unique(after)
    levels = np.empty((height, width, len(used)), np.int16)
    for index, ink in enumerate(used):
        levels[..., index] = sum((each == ink) * np.int16(256) for each in quarters)
    if hexagonal:
        levels = symmetry.average(levels, detection.exact(after[..., None])).astype(np.int16)
    return Flat(levels, fields.colour_table(inks, tile.palette.shape[1])[used])
