"""Serving the studio on the loopback address."""

import errno
import logging
from pathlib import Path
from typing import Any

import waitress

from sp_batik_jax.errors import UserError
from sp_batik_jax.studio import app, shelf

HOST = "127.0.0.1"


def create(model: Any, port: int = 0, favourites: Path | None = None) -> Any:
    """A server that listens already, on `effective_port`, and answers once `run` is called. Port 0 is any free one."""
    if not 0 <= port <= 65535:
        raise UserError(f"There is no port {port}; give one from 1 to 65535, or 0 for any that is free.")
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a page of tiles always queues
    studio = app.create(shelf.Shelf(model, favourites or shelf.default_folder(model.path)))
    try:
        return waitress.create_server(studio, host=HOST, port=port, max_request_body_size=2**20, ident="")
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        raise UserError(f"Port {port} is in use, perhaps by another studio; pass --port=0 for a free one.") from error
