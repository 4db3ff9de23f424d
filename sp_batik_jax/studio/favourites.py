"""The folder of favourites. Every picture in it is one, and none is ever overwritten or deleted."""

import functools
import re
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sp_batik_jax import files, images
from sp_batik_jax.errors import UserError
from sp_batik_jax.patterns import tiles
from sp_batik_jax.patterns.recipes import Recipe
from sp_batik_jax.patterns.tiles import Tile

_LONGEST_STEM = 150  # in bytes, which leaves room for what a download adds


class Favourite(NamedTuple):
    """A picture in the folder."""

    path: Path
    pixels: str  # their digest, by which a picture is known whatever it is called
    recipe: Recipe


def default_folder(model_path: Path) -> Path:
    """Inside a run's folder, or beside an exported model."""
    return model_path / "favourites" if model_path.is_dir() else model_path.with_name(f"{model_path.stem}-favourites")


@functools.lru_cache(maxsize=10_000)
def _read(path: Path, *_stamp: int) -> Favourite | None:
    try:
        tile = tiles.read(path)
    except UserError:
        return None
    return Favourite(path, images.digest(tile.pixels), tile.recipe)


def _readable(paths: list[Path]) -> Iterator[Favourite]:
    return filter(None, (_read(path, (stat := path.stat()).st_mtime_ns, stat.st_size) for path in paths))


def _pictures(folder: Path) -> list[Path]:
    """Newest first."""
    paths = [path for path in folder.glob("[!.]*") if path.suffix.lower() in images.SUFFIXES]
    paths = [path for path in paths if path.is_file() and not path.is_symlink()]
    return sorted(paths, key=lambda path: (-path.stat().st_mtime_ns, path))


def _place(path: Path, content: bytes) -> Path:
    """The path, or if something else is there, the first of "name (2).png" and so on that is free."""
    paths = map(path.with_stem, files.numbered(path.stem, "{} ({})"))
    return next(each for each in paths if not each.exists() or each.read_bytes() == content)


def _move(path: Path, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    path.replace(_place(folder / path.name, path.read_bytes()))


class Favourites:
    """A favourite that is removed moves to `removed/`, from where it can be brought back as it was."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._removed, self._lock = folder, folder / "removed", threading.RLock()

    def all(self) -> list[Favourite]:
        """Those that can be read, newest first."""
        with self._lock:
            return list(_readable(_pictures(self.folder)))

    def unreadable(self) -> list[str]:
        """The names of the others."""
        with self._lock:
            return sorted(path.name for path in {*_pictures(self.folder)} - {each.path for each in self.all()})

    def find(self, pixels: str, name: str = "", removed: bool = False) -> Favourite | None:
        """The one that has these pixels. Of several, it is the one of that name."""
        with self._lock:
            paths = sorted(_pictures(self._removed if removed else self.folder), key=lambda path: path.name != name)
            return next((each for each in _readable(paths) if each.pixels == pixels), None)

    def _add(self, pixels: str, stem: str, suffix: str, content: bytes) -> Favourite:
        with self._lock:
            if not self.find(pixels):
                stem = stem.encode()[:_LONGEST_STEM].decode(errors="ignore")
                files.write(_place(self.folder / f"{stem}{suffix}", content), content)
            return next(each for each in self.all() if each.pixels == pixels)

    def keep(self, tile: Tile, stem: str) -> Favourite:
        """Saves a tile, unless its pixels are there already."""
        return self._add(images.digest(tile.pixels), stem, ".png", tile.png())

    def take_in(self, name: str, content: bytes) -> Favourite:
        """Keeps a copy of a user's own image."""
        given = Path(re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", name).strip(". ") or "image")
        with tempfile.TemporaryDirectory(prefix="sp-batik-") as scratch:
            (path := Path(scratch, "image")).write_bytes(content)
            try:
                pixels = tiles.read(path).pixels
            except UserError as error:
                raise UserError(str(error).replace(str(path), name).replace("image is", f"{name} is", 1)) from error
        if given.suffix.lower() in images.SUFFIXES:
            return self._add(images.digest(pixels), given.stem, given.suffix, content)
        return self._add(images.digest(pixels), given.stem, ".png", images.encode_png(pixels))

    def remove(self, pixels: str, name: str) -> Favourite:
        """Moves one to `removed/`."""
        with self._lock:
            if not (found := self.find(pixels, name)):
                raise UserError("That picture is no longer among the favourites.")
            _move(found.path, self._removed)
            return found

    def bring_back(self, pixels: str, name: str) -> None:
        """Undoes `remove`, if that picture was removed."""
        with self._lock:
            if found := self.find(pixels, name, removed=True):
                _move(found.path, self.folder)
