"""A looping animation along a smooth closed path through designs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, PngImagePlugin
from scipy.interpolate import CubicSpline

from sp_batik_jax import files, images
from sp_batik_jax.errors import UserError, require_range
from sp_batik_jax.patterns import designs, explore, recipes, tiles
from sp_batik_jax.patterns.designs import Model
from sp_batik_jax.symmetry.cell import SQUARE, Cell

# Encoders hold every frame in memory: this is 1,000 frames of 512 px.
MAX_PIXELS = 1000 * 512**2
MAX_FPS = 50  # browsers slow down faster GIFs


def path_through(model: Model, stops: Sequence[designs.Design], frames: int) -> list[tuple[designs.Latent, int]]:
    """Each frame's latent and noise seed. One design alone is circled by way of three of its variations."""
    if len(stops) == 1:
        stops = [designs.variation(stops[0], number) for number in (1, 2, 3)]
    latents, noise_seeds = zip(*(designs.locate(model, stop) for stop in stops), strict=True)
    corners = np.eye(len(stops))
    spline = CubicSpline(np.linspace(0, 1, len(stops) + 1), np.vstack([corners, corners[:1]]), bc_type="periodic")
    # One noise for the whole loop, or it would flicker.
    return [(designs.mix(np.stack(latents), weights), noise_seeds[0]) for weights in spline(np.arange(frames) / frames)]


def _frame(tile: images.Artwork, cell: Cell, repeats: int) -> Image.Image:
    if cell == SQUARE:
        return Image.fromarray(np.tile(tile, (repeats, repeats, 1)))
    return Image.fromarray(images.on_page(tile, cell, repeats * len(tile), repeats))


def write(
    model: Model,
    stops: Sequence[designs.Design | int],
    path: tiles.FilePath,
    frames: int = 120,
    fps: int = 20,
    repeats: int = 1,
    overwrite: bool = False,
    pixels: int | None = None,
) -> None:
    """Writes a WebP, GIF or animated PNG that shows `repeats` tiles each way."""
    path = tiles.require_suffix(path, ".webp", ".gif", ".png")
    require_range("count of frames", frames, 2, explore.MAX_COUNT)
    require_range("frames a second", fps, 1, MAX_FPS)
    if not 1 <= len(stops) <= frames:
        raise UserError(f"Can't pass {len(stops)} seeds in {frames} frames; give one seed or more, and a frame each.")
    side = explore.side(model, pixels)
    if repeats < 1 or frames * (repeats * side) ** 2 > MAX_PIXELS:
        raise UserError(f"Give 1 repeat or more, and lower --frames or --pixels until all hold {MAX_PIXELS:,} pixels.")
    route = [designs.of(stop) for stop in stops]
    sized = {"pixels": pixels} if pixels else {}
    recipe = recipes.start(model, "animate", stops=route, frames=frames, fps=fps, repeats=repeats, **sized)
    files.refuse_existing(path, overwrite)
    drawn = explore.render(model, path_through(model, route, frames), frames)
    # Inks that look alike stay apart here, since they would jump as they merged.
    first, *rest = (_frame(explore.picture(each, side, model.cell), model.cell, repeats) for each in drawn)
    text = PngImagePlugin.PngInfo()
    text.add_text(recipes.KEY, recipe.text())
    # Pillow goes by the suffix, and each format takes the options that it knows.
    options: dict[str, Any] = {"comment": recipe.text(), "pnginfo": text, "xmp": recipe.xmp()}
    options |= {"compress_level": 3, "quality": 90, "method": 2}
    with files.atomic(path) as scratch:
        first.save(scratch, save_all=True, append_images=rest, duration=round(1000 / fps), loop=0, **options)
