"""What `inspect` reports about a source: symmetry, seams, outliers and duplicates."""

import collections
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageDraw

from sp_batik_jax import files, images, symmetry
from sp_batik_jax.data import listing
from sp_batik_jax.data.listing import Entry
from sp_batik_jax.errors import UserError
from sp_batik_jax.images import Picture, png
from sp_batik_jax.prepare import advice, cell_choice, duplicates, patches
from sp_batik_jax.symmetry import detection, seams, typical
from sp_batik_jax.symmetry.cell import Cell

FORMAT_VERSION = 1
_SHEET_IMAGES = 96
_SHEET_COLUMNS = 12
# A card on a sheet: its picture's side and its caption's height in pixels, and the letters that fit.
_CARD = 144
_CAPTION = 16
_CAPTION_LETTERS = 26
_SHEETS = ("outliers.png", "duplicates.png")
_SHEET_MARK = "sp-batik inspect"
_TURNS_AXES = [not operation.fits(2, 4) for operation in symmetry.OPERATIONS.values()]
_ALWAYS_SHOWN = (*symmetry.FLIPS, "r90", "r180")
# Of images that are not tiles yet, so many are cut to see what their repeats are like.
_TRIED = 16


class _Measured(NamedTuple):
    height: int
    width: int
    square: bool
    seam: float
    seamed: bool
    cell: Cell | None
    errors: Float[np.ndarray, " operations"]
    signature: duplicates.Signature


def _measure(image: Picture, cell: Cell | None) -> _Measured:
    square = images.is_square(image)
    small = advice.thumbnail(image, cell is not None and cell.is_hexagonal)
    errors = detection.errors(small)
    if not square:  # no quarter turn or diagonal flip maps an oblong onto itself
        errors[_TURNS_AXES] = 1
    seam = float(seams.seam(image))
    seamed = seam >= seams.LIMIT and min(image.shape[:2]) > 2 and bool(seams.along(image))
    return _Measured(len(image), image.shape[1], square, seam, seamed, cell, errors, duplicates.signature(small))


def _cut(_: int, file: Path | bytes) -> _Measured | None:
    try:
        patch = patches.patch(images.read(file), 2 * detection.SIZE)
    except patches.LeftOutError:
        return None
    return _measure(patch.pixels, patch.cell)


def _usual(tiles: Sequence[_Measured]) -> dict[str, Any]:
    """The group that most of the tiles have, and the cell that a run would learn from those."""
    errors = np.stack([tile.errors for tile in tiles])
    group, share = advice.usual_group(errors)
    members = symmetry.GROUPS[group]
    having = list(itertools.compress(tiles, detection.worst(errors, members) <= advice.ROUGHLY))
    cell = typical.of(np.stack([tile.signature for tile in having]), [tile.cell for tile in having], members)[0].cell
    return {
        "group": group,
        "share": round(share, 4),
        "cell": list(map(list, cell)),
        "shape": cell_choice.described(cell),
    }


def _repeats(found: Sequence[Entry]) -> dict[str, Any] | None:
    """What `prepare` would find in a sample of the images, if it finds anything."""
    sample = [found[index] for index in np.random.default_rng(0).permutation(len(found))[:_TRIED]]
    cuts = [cut for _, cut in listing.over_files(_cut, sample, "Finding repeats") if isinstance(cut, _Measured)]
    return {"tried": len(sample), "found": len(cuts), **_usual(cuts)} if cuts else None


def survey(found: Sequence[Entry], source: str) -> dict[str, Any]:
    """The JSON that docs/data.md describes."""
    names: list[str] = []
    read: list[_Measured] = []
    broken, copies = [], collections.defaultdict(list)
    seen = duplicates.Seen(len(found), any_phase=False)
    for name, result in listing.over_files(lambda _, file: _measure(*listing.with_cell(file)), found, "Inspecting"):
        if isinstance(result, UserError):
            broken.append({"name": name, "reason": result.reason})
            continue
        names.append(name)
        read.append(result)
        if original := seen.original_of(name, result.signature):
            copies[original].append(name)
    if not read:
        listed = listing.listed((file["name"] for file in broken), 500)
        raise UserError(f"In {source}, can't read {listed} ({broken[0]['reason']}); give whole image files.")

    errors = np.stack([measured.errors for measured in read])
    shared = detection.common(errors)
    group, usual = detection.name(shared), _usual(read)
    if usual["group"] == group:
        excess = detection.worst(errors, shared) - detection.HAS
    else:
        excess = detection.worst(errors, symmetry.GROUPS[usual["group"]]) - advice.ROUGHLY
    named = list(zip(names, read, strict=True))
    oblong = [name for name, measured in named if not measured.square]
    seamed = [name for name, measured in named if measured.seamed]
    # Files that carry a cell were made as tiles. Others with no symmetry may only be off their centres.
    made = np.mean([measured.cell is not None for measured in read]) > 0.5
    tiles = not oblong and (made or len(seamed) <= len(read) / 2)
    repeats = _repeats(found) if not tiles or (usual["group"] == "p1" and not made) else None
    if repeats and (not tiles or repeats["group"] != "p1"):
        count = len(read) * repeats["share"] * repeats["found"] / repeats["tried"]
        commands = advice.commands(source, repeats["group"], round(2 * count), ready=False)  # most give two patches
    else:
        wanted = usual["group"] if tiles else None
        commands = advice.commands(source, wanted, round(usual["share"] * len(read)), wanted == group)
    return {
        "version": FORMAT_VERSION,
        "source": source,
        "count": len(read),
        "group": group,
        "orientation": symmetry.ORIENTATIONS[group],
        "symmetries": symmetry.names(shared),
        "usual": usual,
        "repeats": repeats,
        "operations": {
            name: {
                "share": round(float(np.mean(each <= detection.HAS)), 4),
                "median": round(float(np.median(each)), 3),
            }
            for name, each in zip(symmetry.OPERATIONS, errors.T, strict=True)
        },
        "outliers": [names[index] for index in np.argsort(-excess, kind="stable") if excess[index] > 0],
        "duplicates": [[original, *others] for original, others in copies.items()],
        "seamed": seamed,
        "not_square": oblong,
        "broken": broken,
        "prepare_command": commands.prepare,
        "train_command": commands.train,
        "images": [
            {
                "name": name,
                "width": measured.width,
                "height": measured.height,
                "seam": round(measured.seam, 1),
                "cell": measured.cell and list(map(list, measured.cell)),
                "errors": dict(zip(symmetry.OPERATIONS, measured.errors.astype(float).round(3).tolist(), strict=True)),
            }
            for name, measured in named
        ],
    }


def _captioned(entry: Entry, caption: str) -> Picture:
    card = Image.new("RGB", (_CARD, _CARD + _CAPTION), "white")
    image, cell = listing.with_cell(entry.fetch())
    card.paste(Image.fromarray(images.fit(image, _CARD) if cell is None else images.on_page(image, cell, _CARD)))
    if len(caption) > _CAPTION_LETTERS:
        caption = f"...{caption[2 - _CAPTION_LETTERS :]}"  # the dots are as wide as two letters
    ImageDraw.Draw(card).text((1, _CARD + 2), caption, "black")
    return np.array(card)


def sheets(found: Sequence[Entry], report: dict[str, Any]) -> dict[str, bytes]:
    """Contact sheets of the worst outliers and the first duplicates, as PNG files by name."""
    by_name = {entry.name: entry for entry in found}
    outliers = [(name, name) for name in report["outliers"]]
    copies = [(name, name if name == names[0] else f"= {name}") for names in report["duplicates"] for name in names]
    made = {}
    for file, shown in zip(_SHEETS, (outliers, copies), strict=True):
        if cards := [_captioned(by_name[name], caption) for name, caption in shown[:_SHEET_IMAGES]]:
            made[file] = images.encode_png(
                images.sheet(cards, min(len(cards), _SHEET_COLUMNS)), {"Software": _SHEET_MARK}
            )
    return made


def write_sheets(made: dict[str, bytes], folder: Path, overwrite: bool) -> None:
    """Also removes an earlier sheet that has no successor, which would show faults that are gone."""
    unused = [folder / name for name in _SHEETS if name not in made]
    ours = [path for path in unused if path.is_file() and png.extras(path).get("Software") == _SHEET_MARK]
    files.write_new({folder / name: content for name, content in made.items()}, overwrite, ours)


def _most(usual: dict[str, Any]) -> str:
    group = usual["group"]
    return f"{usual['share']:.0%} have {group}{', at least roughly' * (group != 'p1')}: {symmetry.ORIENTATIONS[group]}"


def describe(report: dict[str, Any]) -> str:
    """The report for a terminal."""
    count, usual, repeats = report["count"], report["usual"], report["repeats"]
    lines = [f"{count:,} image{'s' * (count != 1)} in {report['source']}"]
    if usual["group"] == report["group"]:
        lines += [f"Group       {report['group']}: {report['orientation']}"]
        lines += [f"Symmetries  {', '.join(report['symmetries']) or 'none in common'}"]
    else:
        lines += [f"Group       {_most(usual)}"]
    if repeats:
        lines += [f"Repeats     found in {repeats['found']} of {repeats['tried']} images tried; {_most(repeats)}"]
    if repeats or not report["not_square"]:
        lines += [f"Cell        {(repeats or usual)['shape']}"]
    lines += ["", "Operation   images with it   median error"]
    hexagonal = symmetry.is_hexagonal(symmetry.GROUPS[usual["group"]])
    for name, figures in report["operations"].items():
        if name in (symmetry.HEXAGONAL_OPERATIONS if hexagonal else _ALWAYS_SHOWN) or figures["share"] >= 0.5:
            lines.append(f"{name:<11} {figures['share']:>14.1%} {figures['median']:>14.3f}")
    lines.append("")
    findings = {
        "Outliers": report["outliers"],
        "Duplicates": [f"{name} = {names[0]}" for names in report["duplicates"] for name in names[1:]],
        "With seams": report["seamed"],
        "Not square": report["not_square"],
    }
    for label, names in findings.items():
        lines.append(f"{label:<11} " + (f"{len(names):,}: {listing.listed(names, 4)}" if names else "none"))
    lines += [f"Unreadable  {file['name']}: {file['reason']}" for file in report["broken"]]
    lines += [f"Sheet       {path}" for path in report["sheets"]]
    if report["prepare_command"]:
        lines += ["", "To make centred, seamless tiles of them:", f"  {report['prepare_command']}"]
    if report["train_command"]:
        when = ", once the unreadable files are gone" if report["broken"] else ""
        heading = "Then, to train:" if report["prepare_command"] else f"To train on them as they are{when}:"
        lines += ["", heading, f"  {report['train_command']}"]
    return "\n".join(lines)
