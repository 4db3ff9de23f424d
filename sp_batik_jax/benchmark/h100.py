"""The step as XLA compiles it for an H100 that is not there. It needs the `cuda` extra, but no card or driver."""

import jax
import numpy as np
from jax.experimental import topologies
from ml_collections import ConfigDict

from sp_batik_jax import config as configs
from sp_batik_jax import convolution
from sp_batik_jax.benchmark import traffic
from sp_batik_jax.benchmark.waves import Result
from sp_batik_jax.errors import UserError
from sp_batik_jax.gan import state
from sp_batik_jax.pretrained import lpips
from sp_batik_jax.training import parts, stepper

# The H100 SXM5's published specification, as XLA's GpuTargetConfigProto.
_CARD = """
platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3"
runtime_version { major: 13 } dnn_version_info { major: 9 minor: 10 }
gpu_device_info {
  cuda_compute_capability { major: 9 feature_extension: ACCELERATED_FEATURES }
  core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  device_memory_size: 84978434048 memory_bandwidth: 3352320000000 l2_cache_size: 52428800
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  registers_per_block_limit: 65536 registers_per_core_limit: 65536
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448 shared_memory_per_core: 233472
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
}
"""


def compiled(config: ConfigDict) -> jax.stages.Compiled:
    """Call it in a process of its own, before anything is traced."""
    jax.devices()  # finds the plugins
    try:
        card = topologies.get_topology_desc("h100", "cuda", target_config=_CARD, topology="1x1x1")
    except RuntimeError as error:
        raise UserError("Compiling for an H100 needs JAX's CUDA plugin; install the `cuda` extra.") from error
    convolution.compiling_for.set("gpu")
    gan = parts.from_config(configs.override(config, {"train.precision": "bfloat16"}), lpips.random())
    batch = jax.ShapeDtypeStruct((config.train.batch_size, config.model.size, config.model.size, 3), np.uint8)
    step = stepper.jitted(config, streamed=True, among=card.devices)
    return step.lower(jax.eval_shape(lambda gan: gan, gan), state.template(gan), batch).compile()


def figures(config: ConfigDict) -> Result:
    """The launches, traffic and memory of that program."""
    step = compiled(config)
    launches, memory = dict(traffic.kernels(step.as_text() or "")), step.memory_analysis()
    assert memory
    held = {"arguments_mb": memory.argument_size_in_bytes / 1e6, "scratch_mb": memory.temp_size_in_bytes / 1e6}
    return {"kernels": len(launches), "bytes": sum(launches.values()), **held}
