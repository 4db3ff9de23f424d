"""Finding the images in a folder or zip, and working through them in parallel."""

import collections
import contextlib
import functools
import itertools
import os
import re
import shutil
import sys
import tempfile
import threading
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypeVar

from tqdm import tqdm

from sp_batik_jax import files, images
from sp_batik_jax.errors import UserError
from sp_batik_jax.symmetry.cell import Cell

T = TypeVar("T")
R = TypeVar("R")

WORKERS = min(32, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
MAX_MEMBER_BYTES = 2**30
MAX_INNER_ZIP_BYTES = 16 * 2**30
# However many cores there are, only two images this large are in memory at once.
_LARGE_PIXELS = 25_000_000
_LARGE_IMAGES = threading.Semaphore(2)
_LITTER = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}
# Notes and side files, which nobody expects to be trained on. Any other file that is not read is mentioned.
_NOTES = re.compile(r"\.(txt|md|csv|json|xml|ya?ml|html?|log|ini|db|xmp|aae)$|(^|/)(readme|licen[cs]e)$", re.I)
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)  # RuntimeError: a password or unknown method


class Entry(NamedTuple):
    """One image, not yet decoded. `name` is its path inside the set, and `fetch` gives its file or its bytes."""

    name: str
    fetch: Callable[[], Path | bytes]


def _is_litter(part: str) -> bool:
    """System files, hidden ones, and the contact sheets that `generate` writes beside its tiles."""
    return part in _LITTER or (part.startswith((".", "contact-sheet-")) and part not in (".", ".."))


def printable(name: str) -> str:
    """One spelling for accents, which macOS stores apart, and no control characters or undecodable bytes."""
    return "".join(
        c if c.isprintable() or (c.isspace() and c > "\x9f") else "_" for c in unicodedata.normalize("NFC", name)
    )


def _in_folder(root: Path) -> Iterator[Entry]:
    def refuse(error: OSError) -> None:
        raise error

    seen = {root.resolve()}  # links may lead in circles
    for parent, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        fresh = []
        for folder in sorted(folders):
            target = Path(parent, folder).resolve()
            if not _is_litter(folder) and target not in seen:
                seen.add(target)
                fresh.append(folder)
        folders[:] = fresh
        for path in (Path(parent, name) for name in names if not _is_litter(name)):
            yield Entry(path.relative_to(root).as_posix(), functools.partial(Path, path))


def _member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    if member.file_size > MAX_MEMBER_BYTES:
        raise images.UnreadableError(member.filename, f"it unpacks to over {MAX_MEMBER_BYTES >> 30} GB")
    try:
        with archive.open(member) as packed:
            return packed.read(member.file_size + 1)
    except _ZIP_ERRORS as error:
        reason = "it needs a password" if member.flag_bits & 1 else "its part of the zip is damaged"
        raise images.UnreadableError(member.filename, reason) from error


def _in_zip(archive: zipfile.ZipFile, opened: contextlib.ExitStack, outermost: bool = True) -> Iterator[Entry]:
    for member in archive.infolist():
        name = member.filename.replace("\\", "/")
        if not member.flag_bits & 0x800:  # macOS writes UTF-8 without saying so
            with contextlib.suppress(UnicodeError):
                name = name.encode("cp437").decode()
        if member.is_dir() or any(map(_is_litter, name.split("/"))):
            continue
        # Data repositories wrap whatever was uploaded, often a zip, in a zip of their own.
        if outermost and name.lower().endswith(".zip") and member.file_size <= MAX_INNER_ZIP_BYTES:
            unpacked = opened.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            with archive.open(member) as packed:
                shutil.copyfileobj(packed, unpacked)
            inner = _in_zip(zipfile.ZipFile(unpacked), opened, outermost=False)
            yield from (Entry(f"{name}/{entry.name}", entry.fetch) for entry in inner)
        else:
            yield Entry(name, functools.partial(_member, archive, member))


def _natural(entry: Entry) -> tuple[list[str], str]:
    """Sorts 2.png before 10.png."""
    parts = re.split(r"(\d+)", entry.name.casefold())
    return [part.zfill(20) if part.isdigit() else part for part in parts], entry.name


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def _is_image(name: str) -> bool:
    return _suffix(name) in images.SUFFIXES


def _by_kind(names: Sequence[str]) -> str:
    """Such as "2 .pdf (a.pdf, b.pdf), 1 .psd (c.psd)"."""
    kinds = ((kind, [*same]) for kind, same in itertools.groupby(sorted(names, key=_suffix), _suffix))
    return listed((f"{len(same):,} {kind or 'with no suffix'} ({listed(same, 2)})" for kind, same in kinds), 8)


def images_among(names: Sequence[str], place: Path) -> list[str]:
    """The files that can be read as images. It says which others it leaves out, and refuses a place with none."""
    others = _by_kind([name for name in names if not _is_image(name) and not _NOTES.search(name)])
    if not (wanted := [name for name in names if _is_image(name)]):
        cause = f"There are no images in {place}" + (f", only {others}" if others else "")
        raise UserError(f"{cause}; give a folder or zip with PNG, JPEG, WebP or TIFF files.")
    if others:
        advice = "to use any that are pictures, save them as PNG, JPEG, WebP or TIFF"
        print(f"Ignoring {others} in {place}; {advice}.", file=sys.stderr)
    return wanted


@contextlib.contextmanager
def find(source: str | Path) -> Iterator[list[Entry]]:
    """The images in a folder or zip at any depth, or a single image, in an order that no file system changes."""
    path = files.expanded(source)
    with contextlib.ExitStack() as opened:
        if path.is_dir():
            found = list(_in_folder(path))
        elif not path.is_file():
            raise UserError(f"There is no {path}; give a folder or zip of images, tfds:NAME or synthetic.")
        elif _is_image(path.name) or not (_suffix(path.name) == ".zip" or zipfile.is_zipfile(path)):
            images.count_pixels(path)  # which names a format that is not read
            yield [Entry(printable(path.name), functools.partial(Path, path))]
            return
        else:
            try:
                found = list(_in_zip(opened.enter_context(zipfile.ZipFile(path)), opened))
            except _ZIP_ERRORS as error:
                raise UserError(f"{path} is not an image or a whole zip; unpack it and give the folder.") from error
        found = sorted((Entry(printable(name), fetch) for name, fetch in found), key=_natural)
        wanted = {*images_among([name for name, _ in found], path)}
        yield [entry for entry in found if entry.name in wanted]


def other_images(folder: Path, known: Iterable[str]) -> list[str]:
    """The names of the images that reading the folder would find, beyond the known ones."""
    present = {printable(name) for name, _ in _in_folder(folder) if _is_image(name)}
    return sorted(present - set(map(printable, known)))


def in_parallel(function: Callable[[T], R], items: Sequence[T], label: str) -> Iterator[R]:
    """Results in order, under a progress bar. Unlike with `pool.map`, only a few ever wait, so memory stays flat."""
    pool, ahead = ThreadPoolExecutor(WORKERS), 4 * WORKERS
    futures = (pool.submit(function, item) for item in items)
    try:
        waiting = collections.deque(itertools.islice(futures, ahead))
        for _ in tqdm(items, label, leave=False, unit=" images", delay=0.5, disable=None):
            waiting.extend(itertools.islice(futures, 1))
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def over_files(
    function: Callable[[int, Path | bytes], R], found: Sequence[Entry], label: str
) -> Iterator[tuple[str, R | images.UnreadableError | images.NotSquareError]]:
    """Each image's name, and `function` of its index and file, or else what is wrong with that file."""

    def attempt(index: int) -> tuple[str, R | images.UnreadableError | images.NotSquareError]:
        name, fetch = found[index]
        try:
            file = fetch()
            with _LARGE_IMAGES if images.count_pixels(file) > _LARGE_PIXELS else contextlib.nullcontext():
                return name, function(index, file)
        except (images.UnreadableError, images.NotSquareError) as error:
            return name, error.with_traceback(None)  # whose frames would keep the image in memory

    return in_parallel(attempt, range(len(found)), label)


def with_cell(file: Path | bytes) -> tuple[images.Picture, Cell | None]:
    """A file's image, and the cell that it declares, if any."""
    image = images.read(file)
    try:
        return image, images.cell_of(file)
    except UserError as error:
        raise images.UnreadableError("the image", "its cell is damaged or too new") from error


def listed(names: Iterable[str], most: int) -> str:
    """Such as "a.png, b.png and 3 more"."""
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def refuse_inside(out: Path, source: str) -> None:
    """What is written inside a source would be read as part of it from then on."""
    folder = files.expanded(source)
    if folder.is_dir() and files.expanded(out).resolve().is_relative_to(folder.resolve()):
        raise UserError(f"{out} is inside the source, which is never written to; choose an --out elsewhere.")
