"""`prepare`: a patch from every usable image of some sources, without duplicates, and a report of what was done."""

import base64
import collections
import dataclasses
import math
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import jinja2
import numpy as np

from sp_batik_jax import files, images, symmetry
from sp_batik_jax.data import listing
from sp_batik_jax.data.listing import Entry
from sp_batik_jax.errors import UserError
from sp_batik_jax.prepare import advice, cell_choice, choices, cutting, duplicates, lattice, ledger, patches, similarity
from sp_batik_jax.prepare.choices import Choice
from sp_batik_jax.symmetry import cell as cells

FORMAT_VERSION = 1
SIZES = range(32, 2049, 2)
_LOCK = ".lock"
_THUMBNAIL = 220  # pixels
_THUMBNAIL_QUALITY = 70
# The least that the report remarks on.
_NOTED_TURN = 2  # degrees
_NOTED_ENLARGEMENT = 2
_SAME_PHASE = 0.2  # of a repeat
_LONGEST_STEM = 200  # bytes; file systems allow 255 for a whole name


@dataclasses.dataclass
class Record:
    """What became of one image. docs/data.md describes the fields."""

    name: str = ""
    source: str = ""
    choice: str | None = None
    width: int = 0
    height: int = 0
    files: list[str] = dataclasses.field(default_factory=list)
    reason: str | None = None
    duplicate_of: str | None = None
    kind: str | None = None
    group: str | None = None
    symmetry: float | None = None
    confidence: float | None = None
    repeat: list[list[float]] | None = None
    corners: list[list[float]] | None = None
    cell: list[list[float]] | None = None
    slope: float | None = None
    notes: list[str] = dataclasses.field(default_factory=list)


class _Made(NamedTuple):
    record: Record
    thumbnail: bytes = b""
    phases: tuple[bytes, ...] = ()
    signature: duplicates.Signature | None = None


def _notes(patch: patches.Patch, size: int) -> Iterator[str]:
    """Every way in which the patch, drawn in its cell, is not simply a piece of the image."""
    sides = cutting.sides(patch.corners)
    if (repeats := round(lattice.area(sides) / lattice.area(patch.basis))) > 1:
        aim = "about square" if patch.form == "bands" else "a rectangle"
        yield f"Holds {repeats} repeats, so that its cell is {aim}."
    turn = math.remainder(cell_choice.slope(patch.cell.matrix[:, 0]) - cell_choice.slope(sides[0]), 180)
    if patch.kind != "tile" and abs(turn) >= _NOTED_TURN:
        yield f"Straightened by {abs(turn):.0f}° {'anticlockwise' if turn > 0 else 'clockwise'}."
    if (enlargement := size / math.sqrt(lattice.area(sides))) >= _NOTED_ENLARGEMENT:
        yield f"Enlarged {enlargement:.1f} times, so it is soft."


def _phases(patch: patches.Patch, signature: duplicates.Signature) -> list[images.Picture]:
    """The patch, and the same half a period along the diagonal if that looks different and is as symmetric."""
    half_period = symmetry.OPERATIONS["xy"]
    diagonal = cutting.sides(patch.corners).sum(axis=0)
    same = lattice.stray(diagonal / 2, patch.basis) < _SAME_PHASE or duplicates.alike(half_period(signature), signature)
    return [patch.pixels] if same or patch.form == "hexagonal" else [patch.pixels, half_period(patch.pixels)]


def _as_chosen(
    image: images.Picture, cell: cells.Cell | None, size: int, group: str | None, choice: Choice
) -> patches.Patch:
    if choice == choices.DROP:
        raise patches.LeftOutError("You dropped it.")
    try:
        corners = choices.ordered(choice, image) if isinstance(choice, list) else None
    except ValueError as error:  # the photo has changed since
        raise patches.LeftOutError(f"The corners that you gave {error}.") from error
    return patches.patch(image, size, group, cell=cell, corners=corners, keep=choice == choices.KEEP)


def _patch(file: Path | bytes, size: int, group: str | None, choice: Choice) -> _Made:
    image, cell = listing.with_cell(file)
    record = Record(width=image.shape[1], height=image.shape[0])
    thumbnail = images.encode_jpeg(similarity.at_most(image, _THUMBNAIL), _THUMBNAIL_QUALITY)
    try:
        patch = _as_chosen(image, cell, size, group, choice)
    except patches.LeftOutError as error:
        record.reason = str(error)
        return _Made(record, thumbnail)
    record.kind, record.group, record.cell = patch.kind, patch.group, list(map(list, patch.cell))
    record.symmetry, record.confidence = (round(min(1.0, value), 3) for value in (patch.symmetry, patch.confidence))
    record.repeat, record.corners = patch.basis.round(3).tolist(), patch.corners.round(2).tolist()
    record.slope = round(cell_choice.slope(patch.cell.matrix[:, 0]), 1) if patch.form == "bands" else None
    record.notes = list(_notes(patch, size))
    signature = duplicates.signature(advice.thumbnail(patch.pixels))
    phases = (images.encode_png(phase, {cells.KEY: patch.cell.text()}) for phase in _phases(patch, signature))
    return _Made(record, thumbnail, tuple(phases), signature)


def _stems(names: Sequence[str]) -> Iterator[str]:
    """Each file's own stem, or its whole path where two share one. No two are equal, even ignoring case."""
    counts = collections.Counter(PurePosixPath(name).stem.casefold() for name in names)
    taken = set()
    for name in names:
        stem = PurePosixPath(name).stem
        if counts[stem.casefold()] > 1:
            stem = name.replace("/", "-").replace(".", "-").replace(":", "-").lstrip("-") + "-"
        stem = stem.encode()[:_LONGEST_STEM].decode(errors="ignore")
        stem = next(option for option in files.numbered(stem, "{}{}-") if option.casefold() not in taken)
        taken.add(stem.casefold())
        yield stem


def _drawn(cell: list[list[float]]) -> dict[str, str]:
    """The cell in words, and as CSS matrices that fit one patch in its box and keep a repeat's area."""
    sides = np.array(cell)
    scales = {"fitted": np.abs(sides).sum(axis=0).max(), "tiled": math.sqrt(lattice.area(sides))}
    matrices = {name: ", ".join(f"{term:.5f}" for term in (sides / scale).flat) for name, scale in scales.items()}
    return matrices | {"words": cell_choice.described(cells.Cell.of(sides.T))}


def _write_report(summary: dict[str, Any], staging: Path) -> Path:
    def thumbnail(index: int) -> str:
        return base64.b64encode((staging / f"{index}.jpg").read_bytes()).decode()

    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    rows = [{"index": index, **record} for index, record in enumerate(summary["images"])]
    page = environment.get_template("report.html").stream(
        summary, rows=rows, thumbnail=thumbnail, about=symmetry.ORIENTATIONS, drawn=_drawn, quote=shlex.quote
    )
    page.dump(str(staging / "report.html"), "utf-8", "replace")
    return staging / "report.html"


def _staged(
    photos: Sequence[choices.Photo], chosen: Sequence[Choice], size: int, group: str | None, staging: Path
) -> Iterator[Record]:
    """Writes each photo's thumbnail and patches to the staging folder."""
    seen = duplicates.Seen(len(photos), any_phase=True)
    entries = [photo.entry for photo in photos]
    results = listing.over_files(lambda index, file: _patch(file, size, group, chosen[index]), entries, "Preparing")
    stems = _stems([photo.name for photo in photos])
    for index, (photo, choice, stem, (_, result)) in enumerate(zip(photos, chosen, stems, results, strict=True)):
        made = result if isinstance(result, _Made) else _Made(Record(reason=f"It can't be read: {result.reason}."))
        record = made.record
        record.name, record.source = photo.name, photo.source
        record.choice = "corners" if isinstance(choice, list) else choice
        (staging / f"{index}.jpg").write_bytes(made.thumbnail)
        if made.signature is not None and (original := seen.original_of(record.name, made.signature)) and not choice:
            record.duplicate_of, record.reason = original, f"It is the same pattern as {original}."
        else:
            for phase, png in zip("ab", made.phases, strict=False):
                record.files.append(name := f"{stem}{phase}.png")
                (staging / name).write_bytes(png)
        yield record


def prepare(
    found: Mapping[str, Sequence[Entry]],
    out: str | Path,
    size: int = 256,
    group: str | None = None,
    changes: Sequence[tuple[str, Choice]] = (),
) -> dict[str, Any]:
    """Brings each source's patches, and the report, up to date in `out`, and returns the summary. No file is lost.

    `changes` are the user's new choices, each with the name of its photo.
    """
    out = files.expanded(out)
    if size not in SIZES:
        raise UserError(f"--size can't be {size}; give an even number from {SIZES[0]} to {SIZES[-1]}.")
    if group is not None:
        symmetry.group(group)
    for source in found:
        listing.refuse_inside(out, source)
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file; give a folder for --out.")
    photos = choices.photos_of(found, out)
    refusal = f"Another `prepare` is working in {out}; wait for it, then run this again."
    with files.locked(out / _LOCK, refusal), files.scratch(out) as staging:
        chosen = choices.updated(out, photos, changes)
        records, written = [], ledger.Ledger(out, found)
        staging.mkdir()
        for record in _staged(photos, chosen, size, group, staging):
            records.append(record)
            for name in record.files:
                written.require_free(staging / name)
        staged = {name: (staging / name, record.source) for record in records for name in record.files}
        summary = {
            "version": FORMAT_VERSION,
            "source": photos[0].source,
            "sources": list(found),
            "size": size,
            "group": group,
            "count": len(records),
            "patches": len(staged),
            "duplicates": sum(record.duplicate_of is not None for record in records),
            "left_out": sum(not record.files and record.duplicate_of is None for record in records),
            "images": [dataclasses.asdict(record) for record in records],
        }
        page = _write_report(summary, staging)
        # A run that gave nothing is taken for a mistake, and leaves the earlier patches in use.
        replacing = bool(staged) or choices.DROP in chosen
        report = written.free_name(page, replacing)
        stale = written.publish(staged | {report: (page, photos[0].source)}, replacing)
    return summary | {
        "report": str(out / report),
        "stale": [str(path) for path in stale if path.suffix == ".png"],
        "others": listing.other_images(out, staged),
    }
