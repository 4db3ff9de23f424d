import ctypes
import os
import re
import subprocess
import sys
from types import SimpleNamespace

import jax
import pytest

from sp_batik_jax import devices
from sp_batik_jax.errors import UserError

CUDA13 = {"jax-cuda13-plugin", "nvidia-cudnn-cu13"}
CUDA12 = {"jax-cuda12-plugin", "nvidia-cudnn-cu12"}


def driver(name="H100", cuda=13020, capability=(9, 0), status=0):
    """Answers as NVIDIA's driver library does."""

    def put(reference, value):
        reference._obj.value = value
        return 0

    return SimpleNamespace(
        cuInit=lambda flags: status,
        cuDeviceGet=put,
        cuDeviceGetName=lambda buffer, length, device: setattr(buffer, "value", name.encode()),
        cuDriverGetVersion=lambda version: put(version, cuda),
        cuDeviceGetAttribute=lambda value, attribute, device: put(value, capability[attribute - 75]),
    )


V100 = driver("V100", capability=(7, 0))


@pytest.fixture
def machine(monkeypatch):
    """Pretends to be a machine with this driver and these packages, and returns its environment."""

    def pretend(library, packages, system="linux", backend="gpu", **environment):
        def load(name):
            if library is None:
                raise OSError(name)
            return library

        monkeypatch.setattr(ctypes, "CDLL", load)
        monkeypatch.setattr(os, "environ", environment)
        monkeypatch.setattr(devices, "sys", SimpleNamespace(platform=system, stderr=sys.stderr, modules={}))
        monkeypatch.setattr(devices, "_installed", lambda package: package in packages)
        monkeypatch.setattr(devices, "_keep_freed_memory", lambda: None)
        monkeypatch.setattr(jax, "default_backend", lambda: backend)
        return environment

    return pretend


@pytest.mark.parametrize(
    ("library", "packages", "words"),
    [
        (None, CUDA13, "no NVIDIA driver"),
        (driver(status=100), CUDA13, "no card .CUDA error 100.*CUDA_VISIBLE_DEVICES"),
        (driver(cuda=12080), CUDA13, "H100 stops at CUDA 12.*to 580 or later, or install the `cuda12` extra"),
        (driver("V100", 11080, (7, 0)), CUDA12, "V100 stops at CUDA 11; update it to 525"),
        (V100, CUDA13, "CUDA 13 has dropped the V100; install the `cuda12` extra"),
        (driver("K80", 11040, (3, 7)), CUDA12, "K80 is older than any"),
        (V100, CUDA12 | {"nvidia-cudnn-cu13"}, "PyTorch.*overwritten.*`cuda12` extra in a new environment"),
    ],
)
def test_an_unusable_cuda_extra_stops_training_and_moves_the_rest_to_the_cpu(machine, capsys, library, packages, words):
    environment = machine(library, packages)
    with pytest.raises(UserError, match=f"{words}.*JAX_PLATFORMS=cpu"):
        devices.set_up(training=True)
    devices.set_up()
    assert environment["JAX_PLATFORMS"] == "cpu"
    assert re.fullmatch(f"Running on the CPU: .*{words}.*\n", capsys.readouterr().err)

    machine(library, packages, JAX_PLATFORMS="cpu")
    devices.set_up(training=True)
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("library", "system", "words"),
    [(driver(), "linux", "H100.*--extra cuda "), (V100, "linux", "--extra cuda12 "), (driver(), "win32", "H100.*WSL")],
)
def test_training_names_a_card_that_it_leaves_idle(machine, capsys, library, system, words):
    machine(library, set(), system)
    devices.set_up()
    assert not capsys.readouterr().err
    machine(library, set(), system)
    devices.set_up(training=True)
    assert re.search(words, capsys.readouterr().err)


@pytest.mark.parametrize(("library", "packages"), [(None, set()), (driver(), CUDA13), (V100, CUDA12)])
def test_a_sound_machine_is_left_to_jax_and_only_training_preallocates(machine, capsys, library, packages):
    environment = machine(library, packages)
    devices.set_up(training=True)
    assert set(environment) == {"JAX_COMPILATION_CACHE_DIR", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"}
    devices.set_up()
    assert environment["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"
    assert "JAX_PLATFORMS" not in environment and not capsys.readouterr().err


def test_training_stops_if_jax_falls_back_to_the_cpu(machine):
    machine(driver(), CUDA13, backend="cpu")
    with pytest.raises(UserError, match="could not start CUDA"):
        devices.set_up(training=True)


def test_the_users_settings_stand(machine):
    settings = {"XLA_PYTHON_CLIENT_PREALLOCATE": "true", "JAX_COMPILATION_CACHE_DIR": "mine"}
    settings["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "5"
    environment = machine(driver(), CUDA13, **settings)
    devices.set_up()
    assert environment == settings
    assert devices.compiler_options("gpu") == {}
    assert devices.compiler_options("gpu", True) == {"xla_gpu_deterministic_ops": True}


def test_the_users_xla_flags_overrule_our_options(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "")
    monkeypatch.delenv("XLA_FLAGS")
    assert "xla_cpu_scheduler_type" in devices.compiler_options("cpu")
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_scheduler_type=CPU_SCHEDULER_TYPE_DEFAULT")
    assert "xla_cpu_scheduler_type" not in devices.compiler_options("cpu")


def test_setting_up_does_not_import_jax():
    program = "import sys; from sp_batik_jax import devices; devices.set_up(); sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_an_option_that_a_later_jax_has_dropped_is_left_out(monkeypatch):
    monkeypatch.setattr(devices, "_TRIED_JAX", (0,))
    options = {"xla_cpu_prefer_vector_width": 512}
    assert devices._usable(options | {"xla_cpu_long_gone": True}) == options


def test_a_damaged_cache_entry_is_named_once_and_made_again(tmp_path):
    program = "from sp_batik_jax import devices; devices.set_up(); import jax; jax.jit(lambda x: x + 1)(1)"
    cache = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}

    def said():
        return subprocess.run([sys.executable, "-c", program], env=os.environ | cache, capture_output=True).stderr

    assert said() == b""
    for entry in tmp_path.glob("*-cache"):
        entry.write_bytes(entry.read_bytes()[:50])
    assert (said().count(bytes(tmp_path)), said()) == (1, b"")
