"""What depends on the hardware: precision, compiler options, the compilation cache and sharding."""

import ctypes
import importlib.util
import platform
from typing import Any

import jax
import numpy as np
import platformdirs
from jax.sharding import Mesh, NamedSharding, PartitionSpec

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def best_precision() -> str:
    """bfloat16 on NVIDIA cards that compute in it (Ampere and later), float32 on everything else."""
    device = jax.devices()[0]
    native = "cuda" in device.client.platform_version and float(device.compute_capability) >= 8
    return "bfloat16" if native else "float32"


def _keep_freed_memory() -> None:
    """XLA's CPU backend frees its gigabytes of scratch after each call, and faulting them back in doubles a step."""
    on_cpu = jax.config.values["jax_platforms"] == "cpu" or importlib.util.find_spec("jax_plugins") is None
    if on_cpu and platform.libc_ver()[0] == "glibc":
        for setting, value in ((_M_TRIM_THRESHOLD, -1), (_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(setting, value)


def set_up() -> None:
    """Tunes the allocator and turns on the compilation cache. Call it before JAX first computes."""
    _keep_freed_memory()
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(platformdirs.user_cache_path("sp-batik-jax") / "xla"))


def compiler_options(deterministic: bool) -> dict[str, Any]:
    """Options for the step's compilation alone; the user's XLA_FLAGS are left as they are."""
    if jax.default_backend() != "gpu":
        return {}
    return {
        # Without CONVOLUTION each one cuts the CUDA graph in two. The "+CONVOLUTION" form works only in XLA_FLAGS.
        "xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,DYNAMIC_SLICE_FUSION,CONVOLUTION",
        "xla_gpu_deterministic_ops": deterministic,
    }


def shardings(batch_size: int) -> tuple[NamedSharding, NamedSharding]:
    """(whole on each device, split along the batch), over as many devices as divide the batch evenly."""
    available = jax.devices()
    count = max(n for n in range(1, len(available) + 1) if batch_size % n == 0)
    mesh = Mesh(np.array(available[:count]), ("batch",))
    return NamedSharding(mesh, PartitionSpec()), NamedSharding(mesh, PartitionSpec("batch"))
