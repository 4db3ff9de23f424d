import shutil
import threading

import pytest

from sp_batik_jax.runs import sampling
from sp_batik_jax.studio import app, server, shelf

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
OFFLINE = ["--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="session")
def model(tiny_run):
    return sampling.load(tiny_run)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "<b>sögan & co"


@pytest.fixture(scope="session")
def listening(model):
    made = server.create(model)
    threading.Thread(target=made.run, daemon=True).start()
    return made


@pytest.fixture
def restart(listening, folder):
    """Puts a new studio, which knows nothing of the last, at the same address."""
    return lambda model: setattr(listening, "application", app.create(shelf.Shelf(model, folder)))


@pytest.fixture
def address(listening, restart, model):
    restart(model)
    return f"http://127.0.0.1:{listening.effective_port}/"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET + OFFLINE)
