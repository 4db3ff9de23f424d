"""The twin's step as the benchmark runs it: "eager" like FastGAN's release, or "tuned" as far as PyTorch goes."""

import functools
from pathlib import Path

import numpy as np
import torch
from jaxtyping import UInt8
from ml_collections import ConfigDict
from torch import Tensor

from sp_batik_jax.errors import UserError
from sp_batik_jax.interop import convert
from sp_batik_jax.interop.twin.step import Trainer
from sp_batik_jax.pretrained.weights import Weights

# Everything in a step but the optimisers and the EMA, which are already one fused kernel each.
_COMPILED = ("draw", "generate", "d_losses", "adversarial_loss", "spe_loss", "iterate_g", "iterate_d")
_WARM_UP_STEPS = 3
tuned_kernels = functools.partial(torch.backends.cudnn.flags, enabled=True, benchmark=True, allow_tf32=True)


def _batch(images: Tensor, count: int) -> Tensor:
    """Random images of a uint8 NHWC set, half of them mirrored."""
    chosen = images[torch.randint(len(images), (count,), device=images.device)].permute(0, 3, 1, 2)
    mirrored = torch.rand(count, 1, 1, 1, device=images.device) < 0.5
    return torch.where(mirrored, chosen.flip(3), chosen) / 127.5 - 1


def _has_bfloat16(on_gpu: bool) -> bool:
    """In hardware. Emulating it is many times slower than float32."""
    if on_gpu:
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


class Runner:
    """Make and use it inside `tuned_kernels()`. It warms up at once, with the images on the device as ours are."""

    def __init__(
        self, config: ConfigDict, mode: str, images: UInt8[np.ndarray, "n s s 3"], lpips: Weights | None, on_gpu: bool
    ) -> None:
        self.mode, self.on_gpu, tuned, device = mode, on_gpu, mode == "tuned", "cuda" if on_gpu else "cpu"
        if self.on_gpu and not torch.cuda.is_available():
            raise UserError(
                "JAX has a GPU but this PyTorch has none; install a CUDA build, or pass --skip=eager,tuned."
            )
        wanted = config.train.precision
        self.bfloat16 = tuned and (_has_bfloat16(on_gpu) if wanted == "auto" else wanted == "bfloat16")
        self.trainer = trainer = Trainer(config, as_released=not tuned, bfloat16=self.bfloat16)
        if lpips:
            convert.load_lpips(trainer.lpips, lpips)
        self._images, self._batch_size = torch.from_numpy(images).to(device), config.train.batch_size
        self._batch, self._graph = _batch, None
        trainer.to(device, memory_format=torch.channels_last if tuned else torch.preserve_format)  # type: ignore
        trainer.start(**{"fused": True, "capturable": self.on_gpu} if tuned else {})
        if tuned:  # with fullgraph, a graph break is an error and not a silently slower peer
            # In torch 2.11, fusing reductions along different axes fails an assertion on these networks.
            compiled = torch.compile(fullgraph=True, dynamic=False, options={"triton.mix_order_reduction": False})
            self._batch = compiled(_batch)
            for name in _COMPILED:
                setattr(trainer, name, compiled(getattr(trainer, name)))
        if tuned and self.on_gpu:
            self._graph = self._capture()
        else:
            self._warm_up()

    def _launch(self) -> None:
        reals = self._batch(self._images, self._batch_size)
        self.losses = self.trainer.step(reals if self.mode == "tuned" else reals.contiguous(), self.trainer.draw())

    def _warm_up(self) -> None:
        for _ in range(_WARM_UP_STEPS if self.on_gpu else 1):
            self._launch()
        if self.on_gpu:  # cuDNN's trials of algorithms are not the step's memory
            torch.cuda.synchronize()
            torch.cuda.reset_peak_memory_stats()

    def _capture(self) -> torch.cuda.CUDAGraph:
        """The whole step, with its draws. It warms up on the same stream, so nothing is first made in capture."""
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            self._warm_up()
        torch.cuda.current_stream().wait_stream(stream)
        self.trainer.zero_grad()
        with torch.cuda.graph(graph, stream=stream):
            self._launch()
        return graph

    def step(self) -> None:
        """Queues one step, and on a GPU returns without waiting for it."""
        if self._graph:
            self._graph.replay()
        else:
            self._launch()

    def wait(self) -> float:
        """Blocks until the steps so far are done, and returns the last one's losses added up."""
        if self.on_gpu:
            torch.cuda.synchronize()
        return float(self.losses["d"] + self.losses["g"])

    def peak_bytes(self) -> int | None:
        """The most that the GPU has held since warming up; None on a CPU."""
        return torch.cuda.max_memory_allocated() if self.on_gpu else None

    def profile(self, folder: Path, steps: int) -> None:
        """Writes a trace of so many steps."""
        handler = torch.profiler.tensorboard_trace_handler(str(folder), f"torch-{self.mode}")
        with torch.profiler.profile(on_trace_ready=handler):
            for _ in range(steps):
                self.step()
            self.wait()
