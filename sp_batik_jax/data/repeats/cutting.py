"""Cutting one cell of a lattice out of an image, as a square that joins itself without a seam."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image
from scipy import fft, ndimage

from sp_batik_jax.data.repeats import lattice, similarity
from sp_batik_jax.data.repeats.lattice import Basis
from sp_batik_jax.images import Picture

Corners = Float[np.ndarray, "4 2"]
"""Top left, top right, bottom left and bottom right."""

UNIT_CORNERS = np.array([[-0.5, -0.5], [0.5, -0.5], [-0.5, 0.5], [0.5, 0.5]])
# Cloth is matched at this many pixels a cell, and a neighbour may be so many off its place.
_CELL = 40
_PLAY = 6
_OVERLAP = 1 / 8


class Cut(NamedTuple):
    pixels: Picture
    corners: Corners
    match: float
    """The correlation of the cell's surroundings with the same spot one repeat along."""


def between(corners: Corners, spots: Float[np.ndarray, "spots 2"]) -> Float[np.ndarray, "spots 2"]:
    """Where (x, y) spots, in cells from the cell's middle, lie in the image."""
    return np.prod(0.5 + 2 * spots[:, None] * UNIT_CORNERS, axis=2) @ corners


def sample(image: Picture, corners: Corners, shape: tuple[int, int]) -> Picture:
    """The quadrilateral as a (height, width) rectangle, antialiased; black where it is outside the image."""
    extent = np.array(image.shape[1::-1])
    step = min(math.dist(corners[0], corners[1]) / shape[1], math.dist(corners[0], corners[2]) / shape[0])
    low = np.clip(corners.min(axis=0) - 4 * step - 4, 0, extent - 1).astype(int)
    high = np.clip(corners.max(axis=0) + 4 * step + 4, low + 1, extent).astype(int)
    part = Image.fromarray(image[low[1] : high[1], low[0] : high[0]])
    if step > 1.2:
        part = part.resize((math.ceil(part.width / step), math.ceil(part.height / step)), Image.Resampling.BICUBIC)
    quad = ((corners - low) * part.size / (high - low))[[0, 2, 3, 1]].ravel().tolist()
    return np.array(part.transform(shape[::-1], Image.Transform.QUAD, quad, Image.Resampling.BICUBIC))


def _depth(image: Picture, corners: Corners, side: int) -> Float[np.ndarray, "side side"]:
    """How far inside the image each pixel of a parallelogram's sample is."""
    along = (np.arange(side, dtype=np.float32) + 0.5) / side
    x, y = (
        start + np.add.outer(along * (down - start), along * (across - start))
        for start, across, down, _ in corners.T.tolist()
    )
    return np.minimum(np.minimum(x, image.shape[1] - x), np.minimum(y, image.shape[0] - y))


def _side(cell: Basis, size: int) -> int:
    """Enough pixels that resampling once more loses nothing."""
    return int(np.clip(1.5 * lattice.lengths(cell).max(), size, 1.5 * size))


def from_design(image: Picture, basis: Basis, cell: Basis, size: int) -> Cut:
    """The cell in the middle of an exactly repeating image. What sticks out is taken from another repeat."""
    corners = np.array(image.shape[1::-1]) / 2 + UNIT_CORNERS @ cell
    side = _side(cell, size)
    pixels, depth = sample(image, corners, (side, side)), _depth(image, corners, side)
    for shift in sorted(np.array(list(itertools.product(range(-2, 3), repeat=2))) @ basis, key=np.linalg.norm):
        if depth.min() >= 2:
            break
        other = _depth(image, corners + shift, side)
        better = (depth < 2) & (other > depth) & (other > 0)
        if better.any():
            pixels[better], depth[better] = sample(image, corners + shift, (side, side))[better], other[better]
    return Cut(pixels, corners, similarity.match(image, basis))


def _vertex(left: float, middle: float, right: float) -> float:
    return float(np.clip((left - right) / min(2 * (left - 2 * middle + right), -1e-6), -0.5, 0.5))


def _stripiness(planes: similarity.Planes) -> float:
    """The correlation that every shift in some one direction keeps: text or planks match so well without repeating."""
    surface, _ = similarity.mismatch(planes)
    rays = np.outer(np.arange(1, _CELL // 2 + 1), np.exp(1j * np.linspace(0, np.pi, 90))).ravel()
    along = similarity.at(surface, np.stack([rays.real, rays.imag], axis=1)).reshape(_CELL // 2, -1)
    return float(np.clip(1 - along.max(axis=0).min() / (2 * planes.var() + 1e-6), 0, 0.99))


def _best_corners(image: Picture, cell: Basis) -> tuple[Corners, float] | None:
    """Four spots, one repeat apart, that are most alike: so away from folds, borders and watermarks."""
    extent = np.array(image.shape[1::-1])
    span = np.minimum(np.abs((UNIT_CORNERS * extent) @ np.linalg.inv(cell)).max(axis=0) + 0.6, 3.6)
    width, height = np.rint(2 * span * _CELL).astype(int).tolist()
    frame = extent / 2 + (UNIT_CORNERS * [width, height] / _CELL) @ cell
    inside = sample(np.full((64, 64, 3), 255, np.uint8), frame * 64 / extent, (height, width))[..., 0] > 0
    view = sample(image, frame, (height, width)).astype(np.float32)
    view[~inside] = view[inside].mean(axis=0)
    planes = similarity.evenly_lit(similarity.blurred(view.transpose(2, 0, 1), 0.8), _CELL / 2) * inside

    # Each spot's surroundings are a template, sought near the three other corners.
    reach = _CELL + 2 * _PLAY
    windows = np.lib.stride_tricks.sliding_window_view(planes, (reach, reach), axis=(1, 2))
    windows = windows[:, :: _CELL // 4, :: _CELL // 4]
    if min(windows.shape[1:3]) <= 4:
        return None
    starts = np.indices((windows.shape[1] - 4, windows.shape[2] - 4)).reshape(2, -1).T
    spots = (starts[:, None, ::-1] * (_CELL // 4) + reach / 2 + (UNIT_CORNERS + 0.5) * _CELL) / [width, height] - 0.5
    placed = between(frame, spots.reshape(-1, 2)).reshape(-1, 4, 2)
    margin = 1.3 * _OVERLAP * np.abs(cell).sum(axis=0)
    fits = np.flatnonzero(((placed >= margin) & (placed <= extent - margin)).all(axis=(1, 2)))
    if not len(fits):
        return None
    fits = np.random.default_rng(0).permutation(fits)[:60]
    rows, columns = starts[fits].T
    taper = np.pad(np.outer(*[np.hanning(_CELL + 2)[1:-1] ** 0.5] * 2), _PLAY).astype(np.float32)
    first = windows[:, rows, columns]
    others = np.stack([windows[:, rows + 4 * y, columns + 4 * x] for y, x in ((0, 1), (1, 0), (1, 1))], axis=1)

    def correlate(template: np.ndarray, searched: np.ndarray) -> np.ndarray:
        products = fft.irfft2((fft.rfft2(template).conj() * fft.rfft2(searched)).sum(axis=0))
        return np.roll(products, (_PLAY, _PLAY), (-2, -1))[..., : 2 * _PLAY + 1, : 2 * _PLAY + 1]

    energies = correlate(taper[None, None, None], np.sum(others**2, axis=0, keepdims=True))
    own = np.sum(first**2 * taper, axis=(0, 2, 3))[:, None, None]
    scores = 2 * correlate((first * taper)[:, None], others) / (energies + own + 1e-3)
    matches = scores[..., 1:-1, 1:-1].max(axis=(2, 3)).mean(axis=0)
    winner = int(matches.argmax())

    moves = [(0.0, 0.0)]
    for score in scores[:, winner]:
        y, x = np.add(np.unravel_index(score[1:-1, 1:-1].argmax(), (2 * _PLAY - 1,) * 2), 1)
        across, down = score[y, x - 1 : x + 2].tolist(), score[y - 1 : y + 2, x].tolist()
        moves.append((x - _PLAY + _vertex(*across), y - _PLAY + _vertex(*down)))
    # The best of many places flatters the cloth, so its match is that of a good ordinary one.
    top, left = starts[fits[winner]] * (_CELL // 4) + reach // 2 - _CELL // 4
    free = _stripiness(planes[:, top : top + 3 * _CELL // 2, left : left + 3 * _CELL // 2])
    match = float(np.quantile(matches, 0.75))
    return placed[fits[winner]] + np.array(moves) / _CELL @ cell, max(0.0, (match - free) / (1 - free))


def _joined(wide: Float[np.ndarray, "rows _ 3"], margin: int) -> Float[np.ndarray, "rows _ 3"]:
    """Laps the two ends, which show the same part of the pattern, and changes over where they differ least."""
    rows, lap = len(wide), 2 * margin
    period = wide.shape[1] - lap
    drift = np.mean(wide[:, period:] - wide[:, :lap], axis=(0, 1))  # of the lighting, over one repeat
    wide = wide - np.linspace(-0.5, 0.5, wide.shape[1], dtype=np.float32)[:, None] * wide.shape[1] / period * drift
    start, end = wide[:, :lap], wide[:, period:]
    fade = max(1.0, margin / 8)
    edge = math.ceil(2 * fade) if lap > 8 else 0
    cost = ndimage.gaussian_filter(np.sum((start - end) ** 2, axis=2), fade)
    cost[:, :edge] = cost[:, lap - edge :] = np.inf
    for row in range(1, rows):
        cost[row] += ndimage.minimum_filter1d(cost[row - 1], 3)
    path = [int(cost[-1].argmin())]
    for row in range(rows - 2, -1, -1):
        low = max(0, path[-1] - 1)
        path.append(low + int(cost[row, low : path[-1] + 2].argmin()))
    share = np.clip((np.arange(lap) - np.array(path[::-1])[:, None]) / (4 * fade) + 0.5, 0, 1)[..., None]
    lapped = (share * start + (1 - share) * end).astype(np.float32)
    return np.concatenate([lapped[:, margin:], wide[:, lap:period], lapped[:, :margin]], axis=1)


def from_cloth(image: Picture, cell: Basis, size: int) -> Cut | None:
    """One real cell, never an average of several, straightened and joined up. None if no whole one is in view."""
    found = _best_corners(image, cell)
    if found is None:
        return None
    corners, match = found
    side = _side(cell, size)
    margin = round(side * _OVERLAP)
    outer = between(corners, UNIT_CORNERS * (1 + 2 * margin / side))
    pixels = sample(image, outer, (side + 2 * margin,) * 2).astype(np.float32)
    for _ in range(2):
        pixels = _joined(pixels, margin).swapaxes(0, 1)
    return Cut(np.rint(pixels).clip(0, 255).astype(np.uint8), corners, match)
