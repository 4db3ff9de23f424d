"""The studio's routes: each reads a request, calls the functions that the commands call, and sends the result."""

import base64
import functools
import io
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import flask
from werkzeug.exceptions import HTTPException

from sp_batik_jax import images
from sp_batik_jax.errors import UserError
from sp_batik_jax.patterns import colour, designs, explore, layouts, palettes, repeat, vector
from sp_batik_jax.patterns.tiles import Tile
from sp_batik_jax.studio import security
from sp_batik_jax.studio.shelf import PAGE, Shelf

_PREVIEW_SIDE = 512

routes = flask.Blueprint("studio", __name__)


def _shelf() -> Shelf:
    return flask.current_app.config["SHELF"]


def _field(name: str, kind: type, default: Any = None) -> Any:
    """A field of the request's JSON, of the given type."""
    body = flask.request.get_json()
    value: Any = body.get(name, default) if isinstance(body, dict) else None
    if kind is float and type(value) is int and abs(value) < 2**53:  # JavaScript writes 1.0 as 1
        value = float(value)
    if type(value) is not kind:
        raise UserError(f"The request's {name!r} is missing or not of type {kind.__name__}.")
    return value


def _cards(wanted: list[designs.Design]) -> dict[str, Any]:
    return {"tiles": [{"id": each, "name": _shelf().name(each)} for each in _shelf().draw(wanted)]}


@functools.lru_cache(maxsize=16)
def _reduced(shelf: Shelf, tile_id: str, colours: int) -> Tile:
    """Kept, so that trying palettes and layouts doesn't find the colours again."""
    return colour.reduce(shelf.tile(tile_id), colours)


def _coloured() -> Tile:
    """The request's tile in its colours: 0 of them means as drawn."""
    tile_id, colours, palette = _field("id", str), _field("colours", int, 0), _field("palette", str, "")
    if not colours:
        return _shelf().tile(tile_id)
    tile = _reduced(_shelf(), tile_id, colours)
    return colour.recolour(tile, palette, _field("inOrder", bool, False)) if palette else tile


@routes.get("/")
def page() -> flask.Response:
    return flask.current_app.send_static_file("index.html")


@routes.get("/static/<name>.js")
def script(name: str) -> flask.Response:
    """With its type given, since Windows may call a script plain text, which browsers won't run."""
    return flask.send_from_directory("static", f"{name}.js", mimetype="text/javascript")


@routes.get("/api/setup")
def setup() -> dict[str, Any]:
    model = _shelf().model
    about = {"name": model.path.resolve().name, "step": model.step, "size": explore.side(model), "group": model.group}
    return {"model": about, "palettes": {name: palettes.hexes(palettes.parse(name)) for name in palettes.PALETTES}}


@routes.post("/api/seeds")
def seeds() -> dict[str, Any]:
    first, truncation = _field("first", int), _field("truncation", float, 1.0)
    return _cards([designs.seed(number, truncation) for number in range(first, first + PAGE)])


@routes.post("/api/variations")
def variations() -> dict[str, Any]:
    start, strength = _shelf().design(_field("id", str)), _field("strength", float, designs.STRENGTH)
    return _cards(explore.variations(start, PAGE - 1, strength, _field("first", int, 1)))


@routes.post("/api/blends")
def blends() -> dict[str, Any]:
    return _cards(explore.blends(_shelf().design(_field("start", str)), _shelf().design(_field("end", str)), PAGE))


@routes.get("/tiles/<tile_id>.png")
def picture(tile_id: str) -> flask.Response:
    headers = {"Cache-Control": "private, max-age=86400, immutable"}
    return flask.Response(_shelf().tile(tile_id).png(), mimetype="image/png", headers=headers)


@routes.get("/api/favourites")
def favourites() -> dict[str, Any]:
    return {
        "tiles": [{"id": each, "name": path.stem[: -len(each) - 1]} for each, path in _shelf().favourites().items()]
    }


@routes.post("/api/favourites")
def set_favourite() -> dict[str, Any]:
    (_shelf().keep if _field("keep", bool) else _shelf().forget)(_field("id", str))
    return favourites()


@routes.post("/api/preview")
def preview() -> dict[str, Any]:
    """The layout's unit, which the page repeats, and the seam warning of every layout."""
    tile, layout = _coloured(), _field("layout", str, "block")
    height, width = tile.pixels.shape[:2]
    shown = tile.at((max(1, _PREVIEW_SIDE * height // width), _PREVIEW_SIDE), layout)
    unit = images.encode_png(layouts.unit(shown, layout))
    return {
        "image": f"data:image/png;base64,{base64.b64encode(unit).decode()}",
        "across": len(layouts.cells(layout)[0]),
        "seams": [name for name in layouts.LAYOUTS if layouts.seams(tile.pixels, name)],
        "warning": layouts.seam_warning(tile.pixels, layout),
        "inks": palettes.hexes(colour.inks_of(tile)[0]) if tile.fields or _field("colours", int, 0) else [],
    }


def _print(tile: Tile, name: str, separations: bool) -> flask.Response:
    """Sends a print, zipped with its films if asked, from a folder that lasts until it has gone."""
    settings = repeat.Print(_field("size", str), _field("layout", str), _field("dpi", int), _field("tileSize", str))
    scratch = tempfile.TemporaryDirectory(prefix="sp-batik-")  # which removes itself when dropped, if this fails
    paths = repeat.write(tile, Path(scratch.name, name), settings, separations)
    sent = paths[0]
    if separations:
        sent = sent.with_suffix(".zip")
        with zipfile.ZipFile(sent, "w") as archive:
            for path in paths:
                archive.write(path, path.name)
    response = flask.send_file(sent, as_attachment=True)
    response.direct_passthrough = False  # or the server would bypass call_on_close
    response.call_on_close(scratch.cleanup)
    return response


@routes.post("/api/download")
def download() -> flask.Response:
    tile, kind, name = _coloured(), _field("kind", str), _shelf().name(_field("id", str))
    if kind == "tile":
        return flask.send_file(io.BytesIO(tile.png()), as_attachment=True, download_name=f"{name}.png")
    if kind == "svg":
        text = vector.svg(tile, _field("layout", str), _field("tileSize", str), _field("size", str))
        return flask.send_file(io.BytesIO(text.encode()), as_attachment=True, download_name=f"{name}.svg")
    if kind in ("png", "tif"):
        return _print(tile, f"{name}-print.{kind}", separations=False)
    if kind == "separations":
        return _print(colour.flattened(tile), f"{name}-separations.tif", separations=True)
    raise UserError(f"There is no download {kind!r}; choose tile, png, tif, svg or separations.")


def create(shelf: Shelf) -> flask.Flask:
    app = flask.Flask(__name__)
    app.config["SHELF"] = shelf
    app.json.sort_keys = False  # type: ignore[attr-defined]
    security.protect(app)
    app.register_blueprint(routes)
    app.register_error_handler(UserError, lambda error: ({"error": str(error)}, 400))
    app.register_error_handler(HTTPException, lambda error: ({"error": error.description}, error.code))
    advice = "check the folder's space and permissions, or choose another with --favourites"
    app.register_error_handler(OSError, lambda error: ({"error": f"{error.strerror}; {advice}."}, 500))
    return app
