"""Keeping other sites, and other names for this machine, out of the studio."""

import re

import flask

MAX_IMAGE_BYTES = 300_000_000
_FILE = "application/octet-stream"
# Any port, so that a tunnel may use its own. Another name could be a site that has pointed its DNS at this machine.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def _check_request() -> None:
    request = flask.request
    host = request.headers.get("Host", "")
    if not _LOOPBACK.fullmatch(host):
        flask.abort(403, "The studio answers only as 127.0.0.1 or localhost; open the address that it printed.")
    foreign = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
    foreign |= request.headers.get("Origin", f"http://{host}") != f"http://{host}"
    if foreign and (request.method, request.path) != ("GET", "/"):  # a link to the page is harmless
        flask.abort(403, "The studio takes requests only from its own page.")
    # A form can't send these types, and a script on another site can't without leave, which is never given.
    if request.method not in ("GET", "HEAD") and not request.is_json and request.mimetype != _FILE:
        flask.abort(415, f"Send JSON, or an image as {_FILE}.")


def _add_headers(response: flask.Response) -> flask.Response:
    response.headers.update(_HEADERS)
    return response


def protect(app: flask.Flask) -> None:
    """Checks every request, and adds the headers to every response."""
    app.config["MAX_CONTENT_LENGTH"] = 64 * 1024
    app.before_request(_check_request)
    app.after_request(_add_headers)
