"""Bringing a folder of patches up to date, by a record of which files `prepare` wrote there and from what source."""

import hashlib
import json
import math
import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from sp_batik_jax import files, images
from sp_batik_jax.data import listing
from sp_batik_jax.errors import UserError
from sp_batik_jax.symmetry.cell import SQUARE

NAME = ".prepared.json"
FORMAT_VERSION = 1


def _digest(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None


def _same(first: Path, second: Path) -> bool:
    """Also of two patches that differ only in that one leaves its square cell unsaid."""
    if _digest(first) == _digest(second):
        return True
    try:
        (a, its), (b, other) = map(listing.with_cell, (first, second))
    except images.UnreadableError:
        return False
    return np.array_equal(a, b) and (its or SQUARE) == (other or SQUARE)


def identity(source: str, folder: Path) -> str:
    """One name for a source however it is spelt, which survives moving it together with the folder."""
    path = files.expanded(source)
    try:
        return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix() if path.exists() else source
    except ValueError:  # Windows has no relative path between drives
        return str(path.resolve())


def _recorded(folder: Path) -> dict[str, dict[str, str]]:
    try:
        recorded = dict(json.loads((folder / NAME).read_bytes())["files"])
        return {
            name: {"source": str(entry["source"]), "sha256": entry["sha256"]}
            for name, entry in recorded.items()
            if os.path.lexists(folder / name)
        }
    except (OSError, ValueError, KeyError, TypeError):  # then no file is taken for ours
        return {}


def origin(folder: Path) -> tuple[list[str], int]:
    """The paths that the folder's patches were prepared from, if they are all still there, and the patches' side."""
    patches = {name: entry["source"] for name, entry in _recorded(folder).items() if name.endswith(".png")}
    paths = [(folder.resolve() / source).resolve() for source in sorted({*patches.values()})]
    if not paths or not all(map(os.path.exists, paths)):
        return [], 0
    near = [path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path for path in paths]
    return list(map(str, near)), math.isqrt(images.count_pixels(folder / min(patches)))


class Ledger:
    """A folder as a run finds it. A file is the run's own if one of its sources gave it, and it is unchanged."""

    def __init__(self, folder: Path, sources: Iterable[str]) -> None:
        self._folder, self._recorded = folder, _recorded(folder)
        self._identities = {source: identity(source, folder) for source in sources}
        self._own = set(self._identities.values())

    def _is_own(self, name: str) -> bool:
        entry = self._recorded.get(name)
        return entry is not None and entry["source"] in self._own and entry["sha256"] == _digest(self._folder / name)

    def _is_free(self, name: str, staged: Path, replacing: bool = True) -> bool:
        target = self._folder / name
        return not os.path.lexists(target) or (replacing and self._is_own(name)) or _same(target, staged)

    def require_free(self, staged: Path) -> None:
        """Refuses a patch whose name is taken by someone else's file."""
        if not self._is_free(staged.name, staged):
            raise UserError(
                f"{self._folder / staged.name} is already there and differs; move it away, or choose another --out."
            )

    def free_name(self, staged: Path, replacing: bool) -> str:
        """The staged file's name, numbered if that is taken."""
        names = (stem + staged.suffix for stem in files.numbered(staged.stem))
        return next(name for name in names if self._is_free(name, staged, replacing))

    def publish(self, staged: Mapping[str, tuple[Path, str]], replacing: bool) -> list[Path]:
        """Moves in files, each with its source. With `replacing`, the run's other files go aside; returns those.

        They are not deleted, since the photo that one came from may be gone for good.
        """
        entries = {
            name: {"source": self._identities[source], "sha256": _digest(path)}
            for name, (path, source) in staged.items()
        }
        present = sorted(path.name for path in self._folder.iterdir()) if replacing else []
        stale = [
            name
            for name in present
            if self._is_own(name) and entries.get(name, {}).get("sha256") != self._recorded[name]["sha256"]
        ]
        aside = Path(tempfile.mkdtemp(prefix=".stale-", dir=self._folder)) if stale else self._folder
        moved = [(self._folder / name).rename(aside / name) for name in stale]
        # Recorded before they arrive, so that an interruption leaves no patch unaccounted for.
        kept = {name: entry for name, entry in self._recorded.items() if name not in stale}
        files.write(
            self._folder / NAME, json.dumps({"version": FORMAT_VERSION, "files": kept | entries}, sort_keys=True)
        )
        for name, (path, _) in staged.items():
            if not (self._folder / name).exists():
                path.rename(self._folder / name)
        return moved
