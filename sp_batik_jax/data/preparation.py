"""`prepare`: a patch from every usable image of a source, without duplicates, and a report of what was done."""

import base64
import collections
import dataclasses
import functools
import itertools
import math
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import jinja2
import numpy as np

from sp_batik_jax import files, images, symmetry
from sp_batik_jax.data import duplicates, inspection, ledger, listing
from sp_batik_jax.data.listing import Entry
from sp_batik_jax.data.repeats import lattice, patches
from sp_batik_jax.errors import UserError

FORMAT_VERSION = 1
SIZES = range(32, 2049, 2)
_THUMBNAIL = 220
_LONGEST_STEM = 200  # bytes; file systems allow 255 for a whole name


@dataclasses.dataclass
class Record:
    """What became of one image. docs/prepare.md describes the fields."""

    name: str = ""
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
    notes: list[str] = dataclasses.field(default_factory=list)


class _Made(NamedTuple):
    record: Record
    thumbnail: bytes = b""
    phases: tuple[bytes, ...] = ()
    signature: duplicates.Signature | None = None


def _notes(patch: patches.Patch, size: int) -> Iterator[str]:
    """Every way in which the patch is not simply a square cut from the image."""
    cell = patches.sides(patch.corners)
    width, height = lattice.lengths(cell).tolist()
    if (repeats := round(lattice.area(cell) / lattice.area(patch.basis))) > 1:
        yield f"Holds {repeats} repeats, since one alone would be oblong or tilted."
    if abs(turn := patches.turn(patch.corners)) >= 1:
        yield f"Turned by {abs(turn):.0f}° {'anticlockwise' if turn > 0 else 'clockwise'}."
    if not math.isclose(width, height, rel_tol=0.02):
        yield f"Stretched from {width:.0f}×{height:.0f} px to a square."
    if (skew := math.degrees(math.asin(min(1, lattice.skew(cell))))) >= 2:
        yield f"Sheared by {skew:.0f}° to right angles."
    if (enlargement := size / math.sqrt(width * height)) >= 2:
        yield f"Enlarged {enlargement:.1f} times, so it is soft."


def _make(image: images.Picture, size: int, group: str | None) -> _Made:
    record = Record(width=image.shape[1], height=image.shape[0])
    thumbnail = images.encode_jpeg(images.fit(image, min(_THUMBNAIL, max(image.shape[:2]))), 70)
    try:
        patch = patches.patch(image, size, group)
    except patches.LeftOutError as error:
        return _Made(dataclasses.replace(record, reason=str(error)), thumbnail)
    record.kind, record.group = patch.kind, patch.group
    record.symmetry, record.confidence = (round(min(1.0, value), 3) for value in (patch.symmetry, patch.confidence))
    record.repeat, record.corners = patch.basis.round(3).tolist(), patch.corners.round(2).tolist()
    record.notes = list(_notes(patch, size))
    half_period = symmetry.OPERATIONS["xy"]
    signature = duplicates.signature(inspection.thumbnail(patch.pixels))
    steps = patches.sides(patch.corners).sum(axis=0) / 2 @ np.linalg.inv(patch.basis)
    one_phase = np.abs(steps - steps.round()).max() < 0.2 or duplicates.alike(half_period(signature), signature)
    phases = [patch.pixels] if one_phase else [patch.pixels, half_period(patch.pixels)]
    return _Made(record, thumbnail, tuple(images.encode_png(phase) for phase in phases), signature)


def _stems(names: Sequence[str]) -> Iterator[str]:
    """Each file's own stem, or its whole path where two share one. No two are equal, even ignoring case."""
    counts = collections.Counter(PurePosixPath(name).stem.casefold() for name in names)
    taken = set()
    for name in names:
        stem = PurePosixPath(name).stem
        if counts[stem.casefold()] > 1:
            stem = name.replace("/", "-").replace(".", "-").lstrip("-") + "-"
        stem = stem.encode()[:_LONGEST_STEM].decode(errors="ignore")
        options = itertools.chain([stem], (f"{stem}{number}-" for number in itertools.count(2)))
        stem = next(option for option in options if option.casefold() not in taken)
        taken.add(stem.casefold())
        yield stem


def _write_report(summary: dict[str, Any], staging: Path) -> Path:
    def thumbnail(index: int) -> str:
        return base64.b64encode((staging / f"{index}.jpg").read_bytes()).decode()

    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    rows = [{"index": index, **record} for index, record in enumerate(summary["images"])]
    page = environment.get_template("report.html").stream(
        summary, rows=rows, thumbnail=thumbnail, about=symmetry.ORIENTATIONS
    )
    page.dump(str(staging / "report.html"), "utf-8", "replace")
    return staging / "report.html"


def prepare(
    found: Sequence[Entry], source: str, out: str | Path, size: int = 256, group: str | None = None
) -> dict[str, Any]:
    """Brings the source's patches and report in `out` up to date, and returns the summary. No file is lost."""
    out = files.expanded(out)
    if size not in SIZES:
        raise UserError(f"--size can't be {size}; give an even number from {SIZES[0]} to {SIZES[-1]}.")
    if group is not None:
        symmetry.group(group)
    listing.refuse_inside(out, source)
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file; give a folder for --out.")
    out.mkdir(parents=True, exist_ok=True)
    records, written = [], ledger.Ledger(out, source)
    seen = duplicates.Seen(len(found), any_phase=True)
    with tempfile.TemporaryDirectory(prefix=files.PARTIAL_PREFIX, dir=out) as folder:
        staging = Path(folder)
        results = listing.over_images(functools.partial(_make, size=size, group=group), found, "Preparing")
        stems = _stems([entry.name for entry in found])
        for index, (stem, (name, result)) in enumerate(zip(stems, results, strict=True)):
            made = result if isinstance(result, _Made) else _Made(Record(reason=f"It can't be read: {result.reason}."))
            records.append(record := dataclasses.replace(made.record, name=name))
            (staging / f"{index}.jpg").write_bytes(made.thumbnail)
            if made.signature is not None and (original := seen.original_of(record.name, made.signature)):
                record.duplicate_of, record.reason = original, f"It is the same pattern as {original}."
                continue
            for phase, png in zip("ab", made.phases, strict=False):
                record.files.append(name := f"{stem}{phase}.png")
                (staging / name).write_bytes(png)
                written.require_free(staging / name)

        names = [name for record in records for name in record.files]
        summary = {
            "version": FORMAT_VERSION,
            "source": source,
            "size": size,
            "group": group,
            "count": len(records),
            "patches": len(names),
            "duplicates": sum(record.duplicate_of is not None for record in records),
            "left_out": sum(not record.files and record.duplicate_of is None for record in records),
            "images": [dataclasses.asdict(record) for record in records],
        }
        page = _write_report(summary, staging)
        # A run that gave nothing is taken for a mistake, and leaves the earlier patches in use.
        report = written.free_name(page, replacing=bool(names))
        stale = written.publish({name: staging / name for name in names} | {report: page}, replacing=bool(names))
    return summary | {
        "report": str(out / report),
        "stale": [str(path) for path in stale if path.suffix == ".png"],
        "others": listing.other_images(out, names),
    }
