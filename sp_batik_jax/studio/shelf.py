"""The tiles that a studio has shown, and the favourites among them."""

import contextlib
import functools
import hashlib
import json
import re
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sp_batik_jax.errors import UserError
from sp_batik_jax.patterns import designs, explore, tiles
from sp_batik_jax.patterns.tiles import Tile

PAGE = 16
_CACHE_BYTES = 200_000_000
_FAVOURITE = re.compile(r".*-([0-9a-f]{16})\.png")


def default_folder(model_path: Path) -> Path:
    return model_path / "favourites" if model_path.is_dir() else model_path.with_name(f"{model_path.stem}-favourites")


class Shelf:
    """Finds tiles by id. A favourite is a PNG with its recipe, so it keeps its look when the run trains on."""

    def __init__(self, model: Any, folder: Path) -> None:
        self.model, self.folder = model, folder
        # The page that each tile was shown on: its designs by id, as JSON. A page is drawn in one batch.
        self._pages: dict[str, str] = {}
        self._drawn = functools.lru_cache(1 + _CACHE_BYTES // (3 * PAGE * explore.side(model) ** 2))(self._draw)
        # Other weights may have drawn these, so they are kept in case the user changes their mind.
        self._removed: dict[str, Tile] = {}
        self._lock = threading.RLock()

    def _draw(self, page: str) -> dict[str, Tile]:
        wanted = json.loads(page)
        return dict(zip(wanted, explore.draw(self.model, list(wanted.values())), strict=True))

    def draw(self, wanted: Sequence[designs.Design]) -> list[str]:
        """Draws a page, and returns its tiles' ids."""
        wanted = [designs.compact(self.model, design) for design in wanted]
        texts = (json.dumps([self.model.fingerprint, design], sort_keys=True) for design in wanted)
        ids = [hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts]
        self._drawn(page := json.dumps(dict(zip(ids, wanted, strict=True))))
        self._pages |= dict.fromkeys(ids, page)
        return ids

    def tile(self, tile_id: str) -> Tile:
        if tile_id in self._pages:
            return self._drawn(self._pages[tile_id])[tile_id]
        if path := self.favourites().get(tile_id):
            return tiles.read(path)
        if tile_id not in self._removed:
            raise UserError("The studio has restarted since that tile was drawn; reload the page.")
        return self._removed[tile_id]

    def design(self, tile_id: str) -> designs.Design:
        """The design to explore from."""
        design = self.tile(tile_id).design
        if design is None:
            raise UserError("That favourite was edited and has no recipe; find its nearest tile with `project`.")
        return design

    def name(self, tile_id: str) -> str:
        path = None if tile_id in self._pages else self.favourites().get(tile_id)
        return path.stem.removesuffix(f"-{tile_id}") if path else designs.name(self.tile(tile_id).design or {})

    def favourites(self) -> dict[str, Path]:
        """Files by id, newest first."""
        with self._lock:
            paths = [path for path in self.folder.glob("[!.]*.png") if path.is_file() and not path.is_symlink()]
            paths.sort(key=lambda path: path.stat().st_mtime_ns, reverse=True)
        return {found[1]: path for path in paths if (found := _FAVOURITE.fullmatch(path.name))}

    def keep(self, tile_id: str) -> None:
        with self._lock:
            if tile_id not in self.favourites():
                self.tile(tile_id).save(self.folder / f"{self.name(tile_id)}-{tile_id}.png")

    def forget(self, tile_id: str) -> None:
        with self._lock:
            if path := self.favourites().get(tile_id):
                with contextlib.suppress(UserError):  # a damaged file can be removed too
                    self._removed[tile_id] = tiles.read(path)
                path.unlink()
