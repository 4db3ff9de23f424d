"""What depends on the hardware: starting a process on it, precision, compiler options and sharding.

JAX is imported where it is used, so that `set_up` costs nothing to a command that turns out not to need it.
"""

import contextlib
import ctypes
import functools
import gc
import importlib.metadata
import importlib.util
import os
import platform
import re
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import platformdirs

from sp_batik_jax.errors import UserError

T = TypeVar("T")
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_TRIED_JAX = (0, 12, 1)  # the newest that is known to take all of our compiler options
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # as numbered in cuda.h


class _Extra(NamedTuple):
    """One of our extras: its CUDA, and the oldest driver and compute capability that this CUDA supports."""

    name: str
    cuda: int
    driver: int
    capability: float


class _Card(NamedTuple):
    name: str
    cuda: int  # the newest that its driver runs
    capability: float


_EXTRAS = (_Extra("cuda", 13, 580, 7.5), _Extra("cuda12", 12, 525, 5.2))


def _card() -> _Card | str:
    """The first visible NVIDIA card, or why there is none. Asks the driver: without one, JAX's plugin segfaults."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return "there is no NVIDIA driver; install one (in Docker, pass --gpus=all)"
    device, version, major, minor = (ctypes.c_int() for _ in range(4))
    if status := driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), 0):
        return f"the NVIDIA driver offers no card (CUDA error {status}); check `nvidia-smi` and CUDA_VISIBLE_DEVICES"
    name = ctypes.create_string_buffer(256)
    driver.cuDeviceGetName(name, len(name), device)
    driver.cuDriverGetVersion(ctypes.byref(version))
    driver.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device)
    driver.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, device)
    return _Card(name.value.decode(), version.value // 1000, major.value + minor.value / 10)


def _installed(package: str) -> bool:
    return any(importlib.metadata.distributions(name=package))


def _obstacle(card: _Card, installed: list[_Extra]) -> str:
    """What keeps JAX off the card and how to put it right; "" if nothing does."""
    able = [extra for extra in _EXTRAS if card.capability >= extra.capability]
    fitting = [extra for extra in able if card.cuda >= extra.cuda]
    if not able:
        return f"the {card.name} is older than any card that JAX supports; use a newer one"
    if sys.platform == "win32":
        return f"JAX can't use the {card.name} on native Windows; run this under WSL 2"
    if not fitting:
        return f"the driver of the {card.name} stops at CUDA {card.cuda}; update it to {able[0].driver} or later"
    install = f"install the `{fitting[0].name}` extra"
    if not installed:
        return f"JAX has no CUDA support here for the {card.name}; {install} (uv run --extra {fitting[0].name} ...)"
    if len(installed) > 1 or (_installed("nvidia-cudnn-cu12") and _installed("nvidia-cudnn-cu13")):
        return (
            "the libraries of CUDA 12 and of CUDA 13 (which PyTorch brings) have overwritten each other; "
            f"{install} in a new environment"
        )
    if (extra := installed[0]) not in able:
        return f"CUDA {extra.cuda} has dropped the {card.name}; {install} instead, in a new environment"
    if extra not in fitting:
        return (
            f"the driver of the {card.name} stops at CUDA {card.cuda}, and the `{extra.name}` extra needs "
            f"{extra.cuda}; update the driver to {extra.driver} or later, or {install} in a new environment"
        )
    return ""


def _configure(name: str, value: str | float) -> None:
    """Sets one of JAX's options, here and for the processes that this one starts."""
    os.environ[name.upper()] = str(value)
    if "jax" in sys.modules:  # it reads the environment only as it is imported
        sys.modules["jax"].config.update(name, value)


def _choose_platform(training: bool) -> None:
    """Whoever installed a CUDA extra means to train on a GPU, and is stopped. Anything else can go on without one."""
    installed = [extra for extra in _EXTRAS if _installed(f"jax-cuda{extra.cuda}-plugin")]
    card = _card()
    if isinstance(card, str) and not installed:
        return
    if obstacle := card if isinstance(card, str) else _obstacle(card, installed):
        if training and installed:
            raise UserError(f"Can't train on a GPU: {obstacle}. To train on the CPU, set JAX_PLATFORMS=cpu.")
        if training or installed:
            print(f"Running on the CPU: {obstacle}. JAX_PLATFORMS=cpu silences this.", file=sys.stderr)
        _configure("jax_platforms", "cpu")
    elif training:
        import jax

        if jax.default_backend() != "gpu":  # a plugin that fails to load is only logged
            raise UserError(
                "Can't train on a GPU: JAX could not start CUDA, for the reason above; unset LD_LIBRARY_PATH if it "
                "holds another CUDA, or reinstall in a new environment. To train on the CPU, set JAX_PLATFORMS=cpu."
            )


def expects_gpu() -> bool:
    """Without starting JAX."""
    return os.environ.get("JAX_PLATFORMS") != "cpu" and importlib.util.find_spec("jax_plugins") is not None


def _on_glibc_heap() -> bool:
    return not expects_gpu() and platform.libc_ver()[0] == "glibc"


def release_freed_memory() -> None:
    """Now and then, since the heap that `set_up` asks for would otherwise only grow."""
    if _on_glibc_heap():
        ctypes.CDLL(None).malloc_trim(0)


def _keep_freed_memory() -> None:
    """XLA's CPU backend frees its gigabytes of scratch after each call, and faulting them back in doubles a step."""
    if _on_glibc_heap():
        for setting, value in ((_M_TRIM_THRESHOLD, -1), (_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(setting, value)


def ending_signals() -> list[signal.Signals]:
    """SIGTERM, and the SIGHUP of a closed terminal unless `nohup` has turned that off."""
    hang_ups = [each for each in signal.Signals if each.name == "SIGHUP" and signal.getsignal(each) != signal.SIG_IGN]
    return [signal.SIGTERM, *hang_ups]


def _mending_the_cache(show: Callable[..., None], message: Warning | str, *place: Any) -> None:
    """Shows a warning. JAX would give one about a damaged cache entry for ever, since it never replaces an entry."""
    if not (damaged := re.match(r"Error reading persistent compilation cache entry for '([\w.-]+)'", str(message))):
        return show(message, *place)
    folder = Path(sys.modules["jax"].config.jax_compilation_cache_dir)
    with contextlib.suppress(OSError):
        for entry in folder.glob(f"{damaged[1]}-*"):
            entry.unlink()
    print(f"A compiled program in the cache {folder} is damaged, so it is compiled again.", file=sys.stderr)


def set_up(training: bool = False) -> None:
    """Every process-wide setting, for the command line and its workers to make before JAX first computes.

    What the user has set in the environment is left as it is.
    """
    if not training:  # JAX would claim three quarters of a card that a run may be training on
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        _configure("jax_compilation_cache_dir", str(platformdirs.user_cache_path("sp-batik-jax") / "xla"))
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:  # JAX's is longer than a generator takes
        _configure("jax_persistent_cache_min_compile_time_secs", 0.1)
    if {"", "cuda", "gpu"} & set(os.environ.get("JAX_PLATFORMS", "").split(",")):
        _choose_platform(training)
    _keep_freed_memory()
    warnings.showwarning = functools.partial(_mending_the_cache, warnings.showwarning)
    gc.set_threshold(100_000)  # importing and tracing make millions of objects, and hardly any garbage


def best_precision() -> str:
    """bfloat16 on NVIDIA cards that compute in it (Ampere and later), float32 on everything else."""
    import jax

    device = jax.devices()[0]
    native = "cuda" in device.client.platform_version and float(device.compute_capability) >= 8
    return "bfloat16" if native else "float32"


@functools.cache
def _is_known(name: str, value: Any) -> bool:
    """A later XLA may have dropped an option, and would refuse to compile anything with it."""
    import jax

    try:
        jax.jit(lambda: 0).lower().compile({name: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True


def _usable(options: dict[str, Any]) -> dict[str, Any]:
    """Those that the user has not set in XLA_FLAGS, and that this JAX has."""
    import jax

    ours = {name: value for name, value in options.items() if name not in os.environ.get("XLA_FLAGS", "")}
    return {name: value for name, value in ours.items() if jax.__version_info__ <= _TRIED_JAX or _is_known(name, value)}


def compiler_options(platform: str, deterministic: bool = False, small: bool = False) -> dict[str, Any]:
    """For the programs that matter. Everything else, CUDA graphs included, is up to XLA and XLA_FLAGS."""
    import jax

    if platform != "cpu":
        return {"xla_gpu_deterministic_ops": True} if deterministic and platform == "gpu" else {}
    # That pass would drop the barriers of `convolution.plain.once` before they had their effect.
    options: dict[str, Any] = {"xla_disable_hlo_passes": "cse_barrier_expander"}
    if not small:  # a third less scratch, for a little time
        options["xla_cpu_scheduler_type"] = "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"
    # Each of these shortens compiling. The older code generator left with JAX 0.10.
    options["xla_backend_optimization_level"] = 1
    if jax.__version_info__ < (0, 11):
        options["xla_cpu_use_fusion_emitters"] = False
    return _usable(options)


def jit(function: Callable[..., T], static: tuple[int, ...] = ()) -> Callable[..., T]:
    """`jax.jit` with `compiler_options`, which are chosen at the first call. No other `jit` may call the result."""
    import jax

    @functools.cache
    def jitted() -> Callable[..., T]:
        options = compiler_options(jax.default_backend(), small=True)
        return jax.jit(function, static_argnums=static, compiler_options=options)

    return functools.wraps(function)(lambda *arguments: jitted()(*arguments))


def shardings(batch_size: int, among: Sequence[Any] = ()) -> tuple[Any, Any]:
    """NamedShardings (whole on each device, split along the batch), over as many devices as divide the batch evenly."""
    import jax
    from jax.sharding import Mesh, NamedSharding, PartitionSpec

    available = among or jax.devices()
    count = max(n for n in range(1, len(available) + 1) if batch_size % n == 0)
    mesh = Mesh(available[:count], ("batch",))
    return NamedSharding(mesh, PartitionSpec()), NamedSharding(mesh, PartitionSpec("batch"))
