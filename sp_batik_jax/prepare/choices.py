"""What the user has decided about single photos, which `prepare` keeps beside the patches and follows on every run."""

import collections
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sp_batik_jax import files, images
from sp_batik_jax.data import listing
from sp_batik_jax.data.listing import Entry
from sp_batik_jax.errors import UserError
from sp_batik_jax.prepare import ledger
from sp_batik_jax.prepare.cutting import Corners
from sp_batik_jax.prepare.similarity import extent_of

NAME = "prepare-choices.json"
FORMAT_VERSION = 1
KEEP, DROP = "keep", "drop"
_SHORTEST_SIDE = 8  # pixels
_LEAST_SINE = 0.1  # of the turn at a corner

Choice = str | list[list[float]] | None
"""`KEEP`, `DROP`, a repeat's four corners, or None to leave it to `prepare`."""


class Photo(NamedTuple):
    """An image of some source, with the names that the report and the file of choices know it by."""

    source: str
    entry: Entry
    name: str
    """The entry's, after its source's if another source has it too."""
    key: str
    """Its path from the folder of patches."""


def parse_corners(text: str) -> tuple[str, Choice]:
    """The photo's name and its four points, from NAME=X,Y,X,Y,X,Y,X,Y."""
    name, _, numbers = text.rpartition("=")
    try:
        points = np.array(numbers.replace(",", " ").split(), float).reshape(4, 2)
    except ValueError:
        points = np.full((4, 2), np.nan)
    if not name or not np.isfinite(points).all():
        raise UserError(f"Can't read --corners {text!r}; give a photo and four points: NAME=X,Y,X,Y,X,Y,X,Y.")
    return name, points.tolist()


def ordered(points: list[list[float]], image: images.Picture) -> Corners:
    """Corners that were given in any order. Raises ValueError, with the reason, if they can't be a repeat's."""
    corners = np.array(points, float)
    extent = width, height = extent_of(image)
    if np.any((corners < -1) | (corners > extent + 1)):
        raise ValueError(f"are not all inside its {width}×{height} px")
    spots = corners @ [1, 1j]  # as complex numbers, whose angles run clockwise on the page
    clockwise = np.argsort(np.angle(spots - spots.mean()))
    sides = np.roll(spots[clockwise], -1) - spots[clockwise]
    if np.abs(sides).min() < _SHORTEST_SIDE or np.sin(np.angle(np.roll(sides, -1) / sides)).min() < _LEAST_SINE:
        raise ValueError("don't enclose a four-sided area")
    top = np.abs(np.angle(sides)).argmin()  # the side that points most nearly to the right
    return corners[np.roll(clockwise, -top)[[0, 1, 3, 2]]]


def _is_choice(value: Any) -> bool:
    return value in (KEEP, DROP) or (np.shape(value) == (4, 2) and bool(np.isfinite(value).all()))


def _stored(path: Path) -> dict[str, Choice]:
    if not path.exists():
        return {}
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] <= FORMAT_VERSION and all(map(_is_choice, stored["photos"].values())):
            return stored["photos"]
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise UserError(f"{path} is damaged or too new; mend it or move it away, or upgrade.")


def _path(source: str, entry: Entry) -> str:
    """The same for a photo whether it was given alone or in its folder."""
    path = listing.printable(source).replace("\\", "/").rstrip("/")
    return path if path.rpartition("/")[2] == entry.name else f"{path}/{entry.name}"


def photos_of(found: Mapping[str, Sequence[Entry]], folder: Path) -> list[Photo]:
    """Every source's images, each once even where sources overlap."""
    photos: list[Photo] = []
    for source, entries in found.items():
        identity, earlier = ledger.identity(source, folder), {photo.key for photo in photos}
        keyed = (Photo(source, entry, entry.name, _path(identity, entry)) for entry in entries)
        photos += [photo for photo in keyed if photo.key not in earlier]
    counts = collections.Counter(name for _, name in {(photo.source, photo.name) for photo in photos})
    return [each._replace(name=_path(each.source, each.entry)) if counts[each.name] > 1 else each for each in photos]


def _named(name: str, photos: Sequence[Photo], folder: Path) -> int:
    """By its name in the report, its path, or the end of that with or without the suffix."""
    wanted, path = listing.printable(name).replace("\\", "/"), listing.printable(ledger.identity(name, folder))
    exact = [index for index, photo in enumerate(photos) if photo.name == wanted or photo.key == path]
    found = exact or [
        index
        for index, (*_, key) in enumerate(photos)
        if any(f"/{form}".casefold().endswith(f"/{wanted}".casefold()) for form in (key, key.rpartition(".")[0]))
    ]
    if not found:
        raise UserError(
            f"No image is named {name!r}; give its name as the report shows it, such as {photos[0].name!r}."
        )
    if len(found) > 1:
        raise UserError(f"{name!r} could be {listing.listed((photos[index].name for index in found), 4)}; give one.")
    return found[0]


def updated(folder: Path, photos: Sequence[Photo], changes: Sequence[tuple[str, Choice]]) -> list[Choice]:
    """Each photo's choice, once the changes are stored. If one of them is wrong, none is."""
    stored = _stored(folder / NAME)
    changed: dict[str, Choice] = {}
    for name, choice in changes:
        index = _named(name, photos, folder)
        if changed.setdefault(photos[index].key, choice) != choice:
            raise UserError(f"{photos[index].name} is given two different choices; give it one.")
        if isinstance(choice, list):
            try:
                ordered(choice, images.read(photos[index].entry.fetch()))
            except ValueError as error:
                raise UserError(f"The corners for {photos[index].name} {error}; give X,Y from its top left.") from error
    if changed:
        stored = {key: choice for key, choice in sorted((stored | changed).items()) if choice is not None}
        files.write(folder / NAME, json.dumps({"version": FORMAT_VERSION, "photos": stored}, indent=1) + "\n")
    return [stored.get(photo.key) for photo in photos]
