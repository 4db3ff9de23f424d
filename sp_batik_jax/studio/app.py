"""The studio's routes: each reads the work from a request, hands it on, and sends the result."""

import dataclasses
import re
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import quote

import flask
from werkzeug.exceptions import HTTPException

from sp_batik_jax import images
from sp_batik_jax.errors import UserError
from sp_batik_jax.inks import palettes
from sp_batik_jax.studio import colourways, deliverables, gallery, security, views
from sp_batik_jax.studio.shelf import Shelf, of_favourite
from sp_batik_jax.studio.work import Work

# The command line's name for something that the page has a field for.
_OPTION = re.compile(r"--paper=|--(border-width|bleed|ground|trap|smallest|colours)\b")

routes = flask.Blueprint("studio", __name__)


def _shelf() -> Shelf:
    return flask.current_app.config["SHELF"]


def _work() -> Work:
    return Work.of(flask.request.get_json())


def _png(picture: images.Artwork, **headers: str) -> flask.Response:
    return flask.Response(images.encode_png(picture), mimetype="image/png", headers=headers)


@routes.get("/")
def page() -> flask.Response:
    """The studio's one page."""
    return flask.current_app.send_static_file("index.html")


@routes.get("/static/<name>.js")
def script(name: str) -> flask.Response:
    """With its type given, since Windows may call a script plain text, which browsers won't run."""
    return flask.send_from_directory("static", f"{name}.js", mimetype="text/javascript")


@routes.get("/api/setup")
def setup() -> dict[str, Any]:
    """What the page needs to know once."""
    return {
        "palettes": {name: palettes.hexes(palettes.parse(name)) for name in palettes.PALETTES},
        "defaults": dataclasses.asdict(Work()),
        "folder": str(_shelf().favourites.folder),
        "mostBytes": security.MAX_IMAGE_BYTES,
    }


@routes.post("/api/show")
def show() -> dict[str, Any]:
    """The gallery and the chosen tile, in words."""
    return gallery.show(_shelf(), _work())


@routes.get("/api/thumbnail")
def thumbnail() -> flask.Response:
    """A tile for the gallery. Its reference says all about it, so a browser may keep it."""
    picture = views.thumbnail(_shelf().tile(flask.request.args["tile"]))
    return _png(picture, **{"Cache-Control": "private, max-age=86400, immutable"})


@routes.post("/api/keep")
def keep() -> dict[str, str]:
    """Makes the chosen colourway a favourite."""
    shelf, work = _shelf(), _work()
    colourway, file = colourways.of(shelf.tile(work.tile), work), shelf.favourite(work.tile)
    if file and file.pixels == colourway.pixels:
        shelf.favourites.bring_back(file.pixels, file.path.name)
    return {"tile": of_favourite(shelf.favourites.keep(colourway.tile, gallery.name(shelf, work.tile, colourway).stem))}


@routes.post("/api/remove")
def remove() -> dict[str, str]:
    """Takes the chosen colourway out of the favourites."""
    shelf, work = _shelf(), _work()
    colourway, file = colourways.of(shelf.tile(work.tile), work), shelf.favourite(work.tile)
    return {"tile": of_favourite(shelf.favourites.remove(colourway.pixels, file.path.name if file else ""))}


@routes.post("/api/open")
def open_image() -> dict[str, str]:
    """Takes a user's own image into the favourites."""
    flask.request.max_content_length = security.MAX_IMAGE_BYTES
    return {"tile": of_favourite(_shelf().favourites.take_in(flask.request.args["name"], flask.request.get_data()))}


@routes.post("/api/plan")
def plan() -> dict[str, Any]:
    """What a download would be, without making it."""
    return deliverables.of(_shelf(), _work()).plan()


@routes.post("/api/view/cloth")
def cloth() -> flask.Response:
    """A window on the endless cloth."""
    work = _work()
    tile = colourways.of(_shelf().tile(work.tile), work).tile
    return _png(views.cloth(tile, work, views.Window.of(flask.request.args)))


@routes.post("/api/view/file")
def proof() -> flask.Response:
    """`sheet` is which film or page."""
    given = flask.request.args
    return _png(deliverables.of(_shelf(), _work()).view(views.Window.of(given), given.get("sheet", type=int)))


@routes.post("/api/download")
def download() -> flask.Response:
    """From a folder that lasts until the file has gone."""
    scratch = tempfile.TemporaryDirectory(prefix="sp-batik-")  # which removes itself when dropped, if this fails
    path = deliverables.of(_shelf(), _work()).write(Path(scratch.name))
    response = flask.send_file(path, as_attachment=True)
    response.headers["File-Name"] = quote(path.name)
    response.direct_passthrough = False  # or the server would bypass call_on_close
    response.call_on_close(scratch.cleanup)
    return response


def _refusal(error: UserError) -> tuple[dict[str, str], int]:
    text = _OPTION.sub(lambda option: (option[1] or "").replace("-", " "), str(error))
    return {"error": text[0].upper() + text[1:] if _OPTION.match(str(error)) else text}, 400


def create(shelf: Shelf) -> flask.Flask:
    """The web application for one model and its favourites."""
    app = flask.Flask(__name__)
    app.config["SHELF"] = shelf
    app.json.sort_keys = False  # type: ignore[attr-defined]
    security.protect(app)
    app.register_blueprint(routes)
    app.register_error_handler(UserError, _refusal)
    app.register_error_handler(HTTPException, lambda error: ({"error": error.description}, error.code))
    advice = "check the folder's space and permissions, or choose another with --favourites"
    app.register_error_handler(OSError, lambda error: ({"error": f"{error.strerror}; {advice}."}, 500))
    return app
