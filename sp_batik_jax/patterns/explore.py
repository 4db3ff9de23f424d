"""Drawing designs as tiles, and writing them to a folder with their recipes and a contact sheet."""

import dataclasses
import itertools
import zlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tqdm import tqdm

from sp_batik_jax import files, images
from sp_batik_jax.errors import require_range
from sp_batik_jax.images import resampling
from sp_batik_jax.inks import merging
from sp_batik_jax.inks.flat import Flat
from sp_batik_jax.patterns import designs, recipes, tiles
from sp_batik_jax.patterns.designs import Design, Model
from sp_batik_jax.patterns.tiles import FilePath, Tile
from sp_batik_jax.printing import lettering
from sp_batik_jax.symmetry.cell import SQUARE, Cell

MAX_COUNT = 1000
INK_SIDE = 512
SHEET_PREFIX = "contact-sheet"
SHEET_TILES = 64
_SHEET_SIDE = 256
_TYPE = 14
_CHUNK = 64


def side(model: Model, pixels: int | None = None) -> int:
    """The side that the model's tiles are drawn at. An ink model's have no size of their own."""
    if pixels is None:
        return INK_SIDE if model.inks else model.size
    require_range("count of pixels", pixels, 2, tiles.MAX_SIDE)
    return pixels


def render(model: Model, points: Iterable[tuple[designs.Latent, int]], count: int) -> Iterator[images.Picture | Flat]:
    """Pixels or fields for each latent and noise seed, a chunk at a time so that any number fit in memory."""
    remaining = iter(tqdm(points, total=count, unit="tile", delay=2, leave=False, disable=None))
    while chunk := list(itertools.islice(remaining, _CHUNK)):
        latents, noise_seeds = zip(*chunk, strict=True)
        yield from model.flats(np.stack(latents)) if model.inks else model.render(np.stack(latents), noise_seeds)


def picture(drawn: images.Artwork | Flat, pixels: int, cell: Cell) -> images.Artwork:
    """What a model has drawn, as pixels or as fields, at a square side."""
    if isinstance(drawn, Flat):
        return drawn.pixels(pixels)
    return resampling.smooth(drawn, (pixels, pixels), hexagonal=cell.is_hexagonal)


def resize(tile: Tile, pixels: int | None) -> Tile:
    """A drawn tile at another side: from its fields if it has them, or else by resampling."""
    if pixels is None or pixels == len(tile.pixels):
        return tile
    require_range("count of pixels", pixels, 2, tiles.MAX_SIDE)
    resized = picture(tile.fields or tile.pixels, pixels, tile.cell)
    return dataclasses.replace(tile, pixels=resized, recipe=tile.recipe.then("resize", pixels=pixels))


def draw(model: Model, wanted: Sequence[Design], pixels: int | None = None) -> Iterator[Tile]:
    """Each design's tile with its recipe, in order, at the model's `side` or at `pixels`."""
    drawn = render(model, (designs.locate(model, design) for design in wanted), len(wanted))
    for design, each in zip(wanted, drawn, strict=True):
        recipe = recipes.start(model, "draw", design=design)
        if isinstance(each, Flat):
            tile = tiles.from_flat(merging.printable(each), (INK_SIDE, INK_SIDE), recipe, model.cell, wraps=True)
        else:
            tile = Tile(each, model.cell, recipe=recipe)
        yield resize(tile, pixels)


def variations(
    start: Design | int, count: int = 15, strength: float | int = designs.STRENGTH, first: int = 1
) -> list[Design]:
    """The design itself, then `count` of its neighbours, numbered from `first`."""
    require_range("count of variations", count, 1, MAX_COUNT)
    parent = designs.of(start)
    return [parent, *(designs.variation(parent, number, strength) for number in range(first, first + count))]


def blends(start: Design | int, end: Design | int, count: int = 9) -> list[Design]:
    """Even steps from one design to another, both included."""
    require_range("count of blends", count, 2, MAX_COUNT)
    return [designs.blend(designs.of(start), designs.of(end), index / (count - 1)) for index in range(count)]


def _labelled(tile: Tile) -> images.Picture:
    repeats = 1 if tile.cell == SQUARE else 2  # a slanting tile is easier to read among its neighbours
    view = images.on_page(tile.pixels, tile.cell, None if repeats == 1 else _SHEET_SIDE, repeats)
    card = np.pad(images.resize(view, _SHEET_SIDE), ((0, 2 * _TYPE), (0, 0), (0, 0)), constant_values=255)
    lettering.write(card, designs.name(tile.design or {}), 0, _SHEET_SIDE + _TYPE // 4, _TYPE, _SHEET_SIDE)
    return card


def sheet(model: Model, drawn: Sequence[Tile], columns: int | None = None, labels: bool = True) -> Tile:
    """The tiles side by side, each above its file's name."""
    if labels:
        small = [_labelled(tile) for tile in drawn]
    else:
        small = [images.resize(tile.pixels, min(side(model), _SHEET_SIDE)) for tile in drawn]
    wanted, marked = [tile.design for tile in drawn], {"labels": True} if labels else {}
    recipe = recipes.start(model, "sheet", designs=wanted, columns=columns, **marked)
    pixels = images.sheet(small, columns and min(columns, len(small)))
    return Tile(pixels, Cell.upright(*pixels.shape[:2]), recipe=recipe)


def _outdated_sheets(folder: Path, plan: dict[Path, recipes.Recipe]) -> Iterator[Path]:
    """Each sheet of ours that shows a tile which the plan replaces."""
    for path in folder.glob(f"{SHEET_PREFIX}-*.png"):
        if old := tiles.untouched_recipe(path):
            for design in old.steps[0].get("designs", []):
                new = plan.get(folder / f"{designs.name(design)}.png")
                shown = recipes.Recipe((), old.model).then("draw", design=design)
                if new and not shown.makes_same_as(recipes.Recipe(new.steps[:1], new.model)):  # at whatever size
                    yield path
                    break


def write(
    model: Model,
    wanted: Sequence[Design],
    folder: FilePath,
    overwrite: bool = False,
    columns: int | None = None,
    pixels: int | None = None,
) -> list[Path]:
    """Writes a PNG for each design and, for several, a contact sheet of the first 64. Returns the paths, sheet last.

    Nothing is written if any of them would replace a different file.
    """
    folder = files.expanded(folder)
    named = {designs.name(design): design for design in wanted}
    plan = {folder / f"{name}.png": recipes.start(model, "draw", design=each) for name, each in named.items()}
    if side(model, pixels) != side(model):
        plan = {path: recipe.then("resize", pixels=pixels) for path, recipe in plan.items()}
    shown = list(named)[:SHEET_TILES]
    if len(shown) > 1:
        recipe = recipes.start(model, "sheet", designs=[named[name] for name in shown], columns=columns, labels=True)
        selection = zlib.crc32(" ".join(shown).encode()) % 16**4  # so that each set has its own sheet
        plan[folder / f"{SHEET_PREFIX}-{shown[0]}-{selection:04x}.png"] = recipe
    for path, recipe in plan.items():
        old = None if overwrite else tiles.untouched_recipe(path)
        if old and old.steps[0]["do"] == "sheet":  # one without labels has lost nothing when it gains them
            old = recipes.Recipe((old.steps[0] | {"labels": True},), old.model)
        files.refuse_existing(path, overwrite or bool(old and old.makes_same_as(recipe)))
    kept: list[Tile] = []
    with files.replacing(plan, True, _outdated_sheets(folder, plan)) as partials, ThreadPoolExecutor(1) as writer:

        def save(tile: Tile, path: Path) -> None:
            partials[path].write_bytes(tile.png())

        saving = writer.submit(lambda: None)
        for tile, path in zip(draw(model, list(named.values())), plan, strict=False):
            resized = resize(tile, pixels)
            saving.result()
            saving = writer.submit(save, resized, path)  # each tile is compressed while the next is drawn
            if len(kept) < SHEET_TILES:
                kept.append(tile)
        saving.result()
        if len(kept) > 1:
            save(sheet(model, kept, columns), list(plan)[-1])
    return list(plan)
