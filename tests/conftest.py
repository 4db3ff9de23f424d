import os
import subprocess
import sys
from pathlib import Path

import pytest
from jaxtyping import install_import_hook

ROOT = Path(__file__).parent.parent
# Shape annotations are enforced while the tests run.
install_import_hook("sp_batik_jax", "beartype.beartype")


@pytest.fixture(scope="session")
def shared():
    """The folder of reference outputs and real images, which is not part of the project."""
    folder = Path(os.environ.get("SP_BATIK_TEST_DATA", ROOT.parent / "shared"))
    if not (folder / "reference").is_dir():
        pytest.skip("needs the reference outputs and real images: set SP_BATIK_TEST_DATA")
    return folder


@pytest.fixture
def cli(capsys):
    """Runs a command in this process and returns what it printed. A refusal is `SystemExit("error: ...")`."""
    from sp_batik_jax.cli import main

    def run(*arguments):
        main([str(argument) for argument in arguments])
        return capsys.readouterr().out

    return run


@pytest.fixture(scope="session")
def spawn():
    """Starts `python main.py ...` as a process of its own."""

    def start(*arguments, **options):
        command = [sys.executable, str(ROOT / "main.py"), *map(str, arguments)]
        return subprocess.Popen(
            command, **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        )

    return start
