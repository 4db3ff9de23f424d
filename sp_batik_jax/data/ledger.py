"""Bringing a folder of patches up to date, by a record of which files `prepare` wrote there and from what source."""

import hashlib
import itertools
import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from sp_batik_jax import files
from sp_batik_jax.errors import UserError

NAME = ".prepared.json"
FORMAT_VERSION = 1


def _digest(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None


def _identity(source: str, folder: Path) -> str:
    """One name for a source however it is spelt, which survives moving it together with the folder."""
    path = files.expanded(source)
    try:
        return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix() if path.exists() else source
    except ValueError:  # Windows has no relative path between drives
        return str(path.resolve())


class Ledger:
    """A folder as one source's run finds it. A file is that source's own only while it is exactly as written."""

    def __init__(self, folder: Path, source: str) -> None:
        self._folder, self._source = folder, _identity(source, folder)
        try:
            recorded = dict(json.loads((folder / NAME).read_bytes())["files"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):  # then no file is taken for ours
            recorded = {}
        self._recorded = {name: entry for name, entry in recorded.items() if os.path.lexists(folder / name)}

    def _entry(self, path: Path) -> dict[str, str | None]:
        return {"source": self._source, "sha256": _digest(path)}

    def _is_own(self, name: str) -> bool:
        return name in self._recorded and self._recorded[name] == self._entry(self._folder / name)

    def _is_free(self, name: str, staged: Path, replacing: bool = True) -> bool:
        target = self._folder / name
        return not os.path.lexists(target) or _digest(target) == _digest(staged) or (replacing and self._is_own(name))

    def require_free(self, staged: Path) -> None:
        """Refuses a patch whose name is taken by someone else's file."""
        if not self._is_free(staged.name, staged):
            raise UserError(
                f"{self._folder / staged.name} is already there and differs; move it away, or choose another --out."
            )

    def free_name(self, staged: Path, replacing: bool) -> str:
        """The staged file's name, numbered if that is taken."""
        numbered = (f"{staged.stem}-{number}{staged.suffix}" for number in itertools.count(2))
        return next(name for name in itertools.chain([staged.name], numbered) if self._is_free(name, staged, replacing))

    def publish(self, staged: Mapping[str, Path], replacing: bool) -> list[Path]:
        """Moves files in by name. With `replacing`, the source's other files go to a hidden folder; returns those.

        They are not deleted, since the photo that one came from may be gone for good.
        """
        entries = {name: self._entry(path) for name, path in staged.items()}
        present = sorted(path.name for path in self._folder.iterdir()) if replacing else []
        stale = [name for name in present if self._is_own(name) and entries.get(name) != self._recorded[name]]
        aside = Path(tempfile.mkdtemp(prefix=".stale-", dir=self._folder)) if stale else self._folder
        moved = [(self._folder / name).rename(aside / name) for name in stale]
        # Recorded before they arrive, so that an interruption leaves no patch unaccounted for.
        kept = {name: entry for name, entry in self._recorded.items() if name not in stale}
        files.write(
            self._folder / NAME, json.dumps({"version": FORMAT_VERSION, "files": kept | entries}, sort_keys=True)
        )
        for name, path in staged.items():
            if not (self._folder / name).exists():
                path.rename(self._folder / name)
        return moved
