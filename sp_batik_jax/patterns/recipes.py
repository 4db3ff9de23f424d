"""Recipes: the model and the steps that made a file, stored as JSON in its metadata."""

import dataclasses
import itertools
import json
import re
from pathlib import Path, PureWindowsPath
from typing import Any
from xml.etree import ElementTree

from PIL import GifImagePlugin, Image

from sp_batik_jax import images
from sp_batik_jax.errors import UserError
from sp_batik_jax.images import png
from sp_batik_jax.patterns.designs import Model

KEY = "sp-batik-recipe"
VERSION = 1
PNG_FIELD = f"png-comment-0-{KEY}"
TIFF_FIELD = "image-description"
XMP_FIELD = "xmp-data"


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The first step says where the picture came from; each later one names a function and gives its arguments."""

    steps: tuple[dict[str, Any], ...]
    model: dict[str, Any] | None = None
    # A tile's digest, which shows whether it has been edited since.
    pixels: str = ""

    def makes_same_as(self, other: "Recipe") -> bool:
        """Whether the steps and the weights are the same, wherever the model or the image was kept."""
        mine, theirs = (
            ([step | {"path": ""} for step in each.steps], (each.model or {}).get("fingerprint"))
            for each in (self, other)
        )
        return mine == theirs

    def then(self, action: str, **settings: Any) -> "Recipe":
        """The recipe with one more step."""
        return Recipe((*self.steps, {"do": action, **settings}), self.model)

    def without_folders(self) -> "Recipe":
        """The recipe to carry on into new files: the first release recorded some paths in full."""

        def shortened(origin: dict[str, Any]) -> dict[str, Any]:
            path = PureWindowsPath(str(origin.get("path")))  # which reads either system's
            return origin | {"path": path.name} if path.anchor else origin

        return Recipe(tuple(map(shortened, self.steps)), self.model and shortened(self.model), self.pixels)

    def text(self) -> str:
        """As the JSON that files carry."""
        return json.dumps({KEY: VERSION, **dataclasses.asdict(self)}, separators=(",", ":"))

    def xmp(self) -> bytes:
        """As an XMP packet, the metadata that WebP, JPEG and PDF carry."""
        packet = ElementTree.Element("x:xmpmeta", {"xmlns:x": "adobe:ns:meta/"})
        rdf = ElementTree.SubElement(packet, "rdf:RDF", {"xmlns:rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#"})
        about = ElementTree.SubElement(rdf, "rdf:Description", {"xmlns:dc": "http://purl.org/dc/elements/1.1/"})
        ElementTree.SubElement(about, "dc:source").text = self.text()
        return ElementTree.tostring(packet)


def portable(path: Path) -> str:
    """A path without the user's name in it, since files go to clients and printers.

    It starts from the working folder or from ~. Any other folder's name might tell who the user is, so it is left out.
    """
    home = Path.home().resolve()
    for place, (base, prefix) in itertools.product((path.absolute(), path.resolve()), ((Path.cwd(), ""), (home, "~"))):
        if place.is_relative_to(base) and not home.parent.is_relative_to(base):
            short = Path(prefix, place.relative_to(base))
            if not {"..", Path.home().name} & set(short.parts):
                return short.as_posix()
    return "" if place.name == Path.home().name else place.name


def start(model: Model, action: str, **settings: Any) -> Recipe:
    """The recipe of something that a model draws."""
    path = portable(model.path) if model.path else ""
    origin = {"path": path, "step": model.step, "fingerprint": model.fingerprint}
    return Recipe((), origin).then(action, **settings)


def _texts(path: Path) -> list[str]:
    """Every text in the file's metadata that might be a recipe."""
    if path.suffix.lower() == ".svg":
        return list(ElementTree.parse(path).getroot().itertext())
    if path.suffix.lower() == ".pdf":  # a packet is left unpacked so that it can be found like this
        packets = re.findall(rb"<x:xmpmeta .{0,1000000}?</x:xmpmeta>", path.read_bytes(), re.DOTALL)
        return [text for packet in packets[:1] for text in ElementTree.fromstring(packet).itertext()]
    if text := png.extras(path).get(KEY):
        return [str(text)]
    with images.opened(path) as header:
        if isinstance(header, Image.Image):  # a BMP
            return []
        loader = header.get("vips-loader")
        if loader.startswith("gif"):  # libvips skips a GIF's comment
            with GifImagePlugin.GifImageFile(path) as gif:
                return [gif.info.get("comment", b"").decode()]
        if loader.startswith(("webp", "jpeg")):
            return list(ElementTree.fromstring(header.get(XMP_FIELD)).itertext())
        return [header.get(field) for field in header.get_fields() if field == TIFF_FIELD]


def read(path: Path) -> Recipe | None:
    """The recipe in a PNG, TIFF, JPEG, GIF, WebP, SVG or PDF file, if it has one."""
    try:
        stored = json.loads(next(text for text in _texts(path) if text.startswith(f'{{"{KEY}"')))
    except (StopIteration, OSError, UserError, SyntaxError, ValueError, RecursionError):
        return None
    if stored[KEY] != VERSION:
        raise UserError(f"{path} has a recipe of version {stored[KEY]!r}, not {VERSION}; upgrade sp-batik-jax.")
    return of(stored)


def of(stored: Any) -> Recipe | None:
    """The recipe that some JSON holds, if it is whole."""
    match stored:
        case {"steps": [_, *_] as steps, "model": dict() | None as model, "pixels": str(pixels)}:
            if all(isinstance(step, dict) and "do" in step for step in steps):
                return Recipe(tuple(steps), model, pixels)
    return None
