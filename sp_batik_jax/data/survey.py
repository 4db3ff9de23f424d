"""What `inspect` reports about a source: symmetry, seams, outliers and duplicates."""

import collections
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from sp_batik_jax import files, images, symmetry
from sp_batik_jax.data import duplicates, inspection, listing
from sp_batik_jax.data.listing import Entry
from sp_batik_jax.errors import UserError
from sp_batik_jax.images import Picture
from sp_batik_jax.symmetry import detection, seams

FORMAT_VERSION = 1
SHEET_IMAGES = 96
_SHEETS = ("outliers.png", "duplicates.png")
_SHEET_MARK = "sp-batik inspect"
_TURNS_AXES = [operation.transpose for operation in symmetry.OPERATIONS.values()]


class _Measured(NamedTuple):
    height: int
    width: int
    square: bool
    seam: float
    errors: np.ndarray


def _measure(image: Picture) -> tuple[_Measured, duplicates.Signature]:
    small, square = inspection.thumbnail(image), images.is_square(image)
    errors = detection.errors(small)
    if not square:  # no quarter turn or diagonal flip maps an oblong onto itself
        errors[_TURNS_AXES] = 1
    height, width = image.shape[:2]
    return _Measured(height, width, square, float(seams.seam(image)), errors), duplicates.signature(small)


def train_command(program: str, source: str, group: str, side: int) -> str:
    size = next((size for size in (256, 128, 64) if side >= size), 32)
    words = ["--config=baseline" if group == "p1" else "--config=exact", f"--config.data.source={source}"]
    words += [f"--config.model.size={size}"] * (size != 256) + [f"--config.symmetry.exact={group}"] * (group != "p1")
    return f"{program} {shlex.join(words)}"


def survey(found: Sequence[Entry], source: str, program: str = "sp-batik") -> dict[str, Any]:
    """The JSON that docs/inspect.md describes. `program` starts the commands that it suggests."""
    read: list[tuple[str, _Measured]] = []
    broken, copies = [], collections.defaultdict(list)
    seen = duplicates.Seen(len(found), any_phase=False)
    for name, result in listing.over_images(_measure, found, "Inspecting"):
        if isinstance(result, UserError):
            broken.append({"name": name, "reason": result.reason})
            continue
        read.append((name, result[0]))
        if original := seen.original_of(name, result[1]):
            copies[original].append(name)
    if not read:
        names = listing.listed((file["name"] for file in broken), 500)
        raise UserError(f"In {source}, can't read {names} ({broken[0]['reason']}); give whole image files.")

    errors = np.stack([measured.errors for _, measured in read])
    shared = detection.common(errors)
    group, worst = detection.name(shared), detection.worst(errors, shared)
    side = int(np.median([min(measured.height, measured.width) for _, measured in read]))
    oblong = [name for name, measured in read if not measured.square]
    seamed = [name for name, measured in read if measured.seam >= seams.LIMIT]
    unready = oblong or len(seamed) > len(read) / 2 or group == "p1"
    return {
        "version": FORMAT_VERSION,
        "source": source,
        "count": len(read),
        "group": group,
        "orientation": symmetry.ORIENTATIONS[group],
        "symmetries": symmetry.names(shared),
        "operations": {
            name: {
                "share": round(float(np.mean(each <= detection.HAS)), 4),
                "median": round(float(np.median(each)), 3),
            }
            for name, each in zip(symmetry.OPERATIONS, errors.T, strict=True)
        },
        "outliers": [read[index][0] for index in np.argsort(-worst, kind="stable") if worst[index] > detection.HAS],
        "duplicates": [[original, *others] for original, others in copies.items()],
        "seamed": seamed,
        "not_square": oblong,
        "broken": broken,
        "prepare_command": f"{program} prepare {shlex.quote(source)} --out=prepared" if unready else None,
        "train_command": None if oblong else train_command(program, source, group, side),
        "images": [
            {
                "name": name,
                "width": measured.width,
                "height": measured.height,
                "seam": round(measured.seam, 1),
                "errors": dict(zip(symmetry.OPERATIONS, measured.errors.astype(float).round(3).tolist(), strict=True)),
            }
            for name, measured in read
        ],
    }


def _captioned(entry: Entry, caption: str) -> Picture:
    card = Image.new("RGB", (144, 160), "white")
    card.paste(Image.fromarray(images.fit(images.read(entry.fetch()), 144)))
    ImageDraw.Draw(card).text((1, 146), caption if len(caption) <= 26 else f"...{caption[-24:]}", "black")
    return np.array(card)


def sheets(found: Sequence[Entry], report: dict[str, Any]) -> dict[str, bytes]:
    """Contact sheets of the worst outliers and the first duplicates, as PNG files by name."""
    by_name = {entry.name: entry for entry in found}
    outliers = [(name, name) for name in report["outliers"]]
    copies = [(name, name if name == names[0] else f"= {name}") for names in report["duplicates"] for name in names]
    made = {}
    for file, shown in zip(_SHEETS, (outliers, copies), strict=True):
        if cards := [_captioned(by_name[name], caption) for name, caption in shown[:SHEET_IMAGES]]:
            made[file] = images.encode_png(images.sheet(cards, min(len(cards), 12)), {"Software": _SHEET_MARK})
    return made


def write_sheets(made: dict[str, bytes], folder: Path, overwrite: bool) -> None:
    """Also removes an earlier sheet that has no successor, which would show faults that are gone."""
    unused = [folder / name for name in _SHEETS if name not in made]
    stale = [path for path in unused if path.is_file() and _SHEET_MARK.encode() in path.read_bytes()]
    for path in stale:
        files.refuse_existing(path, overwrite)
    files.write_new({folder / name: png for name, png in made.items()}, overwrite)
    for path in stale:
        path.unlink()


def describe(report: dict[str, Any]) -> str:
    """The report for a terminal."""
    count = report["count"]
    lines = [
        f"{count:,} image{'s' * (count != 1)} in {report['source']}",
        f"Group       {report['group']}: {report['orientation']}",
        f"Symmetries  {', '.join(report['symmetries']) or 'none in common'}",
        "",
        "Operation   images with it   median error",
    ]
    for name, figures in report["operations"].items():
        if name in symmetry.FLIPS or name in ("r90", "r180") or figures["share"] >= 0.5:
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
        lines += ["", "To cut centred, seamless tiles from them:", f"  {report['prepare_command']}"]
    if report["train_command"]:
        when = ", once the unreadable files are gone" if report["broken"] else ""
        lines += ["", f"To train on them as they are{when}:", f"  {report['train_command']}"]
    return "\n".join(lines)
