"""`studio [RUN]`: the page for choosing patterns."""

import argparse
import logging
import threading
import webbrowser
from pathlib import Path

from sp_batik_jax.cli import options, pattern_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser, optional=True)
    parser.add_argument("--port", type=int, default=8750, help="0 for any that is free (default: 8750)")
    parser.add_argument("--favourites", type=Path, metavar="DIR", help="where to keep them (default: RUN/favourites)")
    parser.add_argument("--open", action="store_true", help="open the page in the default browser")


def run(args: argparse.Namespace) -> None:
    from sp_batik_jax.studio import server

    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a page of tiles always queues
    listening = server.create(pattern_options.load_model(args), args.port, args.favourites)
    address = f"http://{server.HOST}:{listening.effective_port}/"
    print(f"The studio is at {address} (Ctrl+C stops it)", flush=True)
    if args.open:
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
    listening.run()
