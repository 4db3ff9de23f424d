import importlib.metadata
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from jaxtyping import install_import_hook

ROOT = Path(__file__).parent.parent
# No test may reach for the real archive, or touch the user's prepared data sets.
os.environ["ITB_MBATIK_URL"] = ""
os.environ["TFDS_DATA_DIR"] = str(ROOT / ".pytest_cache" / "tfds")
# Tests, and the processes they start, share a cache of their own for programs and features, but the user's weights.
os.environ.setdefault("HF_HOME", str(Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "huggingface"))
os.environ["XDG_CACHE_HOME"] = str(ROOT / ".pytest_cache")
# Compiling takes far longer than running at toy sizes. No optimising halves it, and the older emitters cut it again.
EMITTERS = " --xla_cpu_use_fusion_emitters=false" if importlib.metadata.version("jaxlib").startswith("0.10.") else ""
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0" + EMITTERS)
# Shape annotations are enforced while the tests run.
install_import_hook("sp_batik_jax", "beartype.beartype")
importlib.import_module("sp_batik_jax.devices").set_up()  # for the compilation cache


@pytest.fixture(scope="session")
def shared():
    """The folder of reference outputs and real images, which is not part of the project."""
    folder = Path(os.environ.get("SP_BATIK_TEST_DATA", ROOT.parent / "shared"))
    if not (folder / "reference").is_dir():
        pytest.skip("needs the reference outputs and real images: set SP_BATIK_TEST_DATA")
    return folder


@pytest.fixture(autouse=True)
def _only_slow_tests_download_much(request, monkeypatch):
    from sp_batik_jax.pretrained import resnet, weights

    def small_only(source, folder="", locate=weights.locate):
        found = locate(source, folder)
        assert folder or source == resnet.SOURCE, f"mark this test slow, since it needs {source.repo}"
        return found

    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr(weights, "locate", small_only)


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
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs would pass on ignoring it

    def start(*arguments, **options):
        command = [sys.executable, str(ROOT / "main.py"), *map(str, arguments)]
        return subprocess.Popen(
            command, **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        )

    return start


@pytest.fixture(scope="session")
def tiny_overrides():
    """Turns the quickstart into a toy that draws pixels. Tests that share it share its compiled step."""
    return {
        "data.source": "synthetic",
        "data.synthetic_count": 16,
        "model.inks": 0,
        "model.size": 32,
        "model.latent": 16,
        "model.g_width": 1 / 16,
        "model.d_width": 1 / 32,
        "discriminator.reconstruction": "pixel",
        "train.batch_size": 4,
        "train.steps": 6,
        "train.learning_rate": 1e-3,
        "train.d_rate": 1.0,
        "train.beta1": 0.5,
        "train.beta2": 0.999,
        "train.diffaug": "translation",
        "train.log_every": 2,
        "train.checkpoint_every": 3,
        "eval.metrics": "",
    }


@pytest.fixture(scope="session")
def tiny_config(tiny_overrides):
    from sp_batik_jax import config

    return config.load("quickstart", tiny_overrides)


@pytest.fixture(scope="session")
def tiny_run(tiny_config, tmp_path_factory):
    """The folder of a finished p4m run at 32 px, with checkpoints 3 and 6. Copy it before changing it."""
    from sp_batik_jax.training import loop

    return loop.train(tiny_config, tmp_path_factory.mktemp("tiny") / "run").path
