"""Serving the studio on the loopback address."""

import socket
from pathlib import Path
from typing import Any

import waitress

from sp_batik_jax import files
from sp_batik_jax.errors import UserError, require_range
from sp_batik_jax.patterns.designs import Model
from sp_batik_jax.studio import app, security, shelf

HOST = "127.0.0.1"


def create(model: Model, port: int = 0, favourites: Path | None = None) -> Any:
    """A server that listens already, on `effective_port`, and answers once `run` is called. Port 0 is any free one."""
    require_range("port", port, 0, 65535)
    studio = app.create(shelf.Shelf(model, favourites and files.expanded(favourites)))
    try:
        # Left to bind, waitress would ask to reuse the address, which on Windows takes a port that is in use.
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise UserError(f"Port {port} is in use, perhaps by another studio, or barred; pass --port=0.") from error
    return waitress.create_server(studio, sockets=[listener], max_request_body_size=security.MAX_IMAGE_BYTES, ident="")
