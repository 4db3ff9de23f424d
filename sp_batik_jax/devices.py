"""What depends on the hardware: precision, compiler options, the compilation cache and sharding."""

from typing import Any

import jax
import numpy as np
import platformdirs
from jax.sharding import Mesh, NamedSharding, PartitionSpec


def best_precision() -> str:
    """bfloat16 on cards that compute in it (Ampere and later), float32 on everything else."""
    device = jax.devices()[0]
    native = (
        device.platform == "gpu" and "cuda" in device.client.platform_version and float(device.compute_capability) >= 8
    )
    return "bfloat16" if native else "float32"


def use_compilation_cache() -> None:
    """Keeps compiled programs between processes, unless the user has chosen a cache of their own."""
    if jax.config.jax_compilation_cache_dir is None:
        jax.config.update("jax_compilation_cache_dir", str(platformdirs.user_cache_path("sp-batik-jax") / "xla"))


def compiler_options(deterministic: bool) -> dict[str, Any]:
    """Options for the step's compilation alone; the user's XLA_FLAGS are left as they are."""
    if jax.default_backend() != "gpu":
        return {}
    return {
        # Without this, each convolution breaks the step's CUDA graph in two.
        "xla_gpu_enable_command_buffer": "+CONVOLUTION",
        "xla_gpu_deterministic_ops": deterministic,
    }


def shardings(batch_size: int) -> tuple[NamedSharding, NamedSharding]:
    """(whole on each device, split along the batch), over as many devices as divide the batch evenly."""
    count = max(n for n in range(1, jax.device_count() + 1) if batch_size % n == 0)
    mesh = Mesh(np.array(jax.devices()[:count]), ("batch",))
    return NamedSharding(mesh, PartitionSpec()), NamedSharding(mesh, PartitionSpec("batch"))
