"""VGG-16 (Simonyan and Zisserman, 2015) with torchvision's ImageNet weights."""

import jax
from jaxtyping import Array, Float

from sp_batik_jax.pretrained import layers, weights, winograd
from sp_batik_jax.pretrained.layers import Maps
from sp_batik_jax.pretrained.weights import Weights

SOURCE = weights.Source(
    "timm/vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f", "features.0.weight", 0x9D472E95
)
STAGES = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))
CHANNELS = (64, 128, 256, 512, 512)


def load_convolutions(folder: str = "") -> Weights:
    """The thirteen convolutions: 59 MB of the file's 553."""
    state = weights.read(SOURCE, folder, ("features.",))
    names = [f"features.{index}" for stage in STAGES for index in stage]
    return jax.device_put({name: (weights.kernel(state, name), state[f"{name}.bias"]) for name in names})


def with_winograd(convolutions: Weights) -> Weights:
    """On a CPU, adds kernels that halve the time. Under 128 channels the transforms would cost what they save."""
    if jax.default_backend() != "cpu":
        return convolutions
    return convolutions | {
        f"{name}.winograd": (jax.device_put(winograd.transform(jax.device_get(kernel))), bias)
        for name, (kernel, bias) in convolutions.items()
        if kernel.shape[2] >= 128
    }


def load(folder: str = "") -> Weights:
    state = weights.read(SOURCE, folder, ("pre_logits.",))
    dense = {
        name: (state[f"pre_logits.{name}.weight"].reshape(4096, -1), state[f"pre_logits.{name}.bias"])
        for name in ("fc1", "fc2")
    }
    return with_winograd(load_convolutions(folder)) | jax.device_put(dense)


def _halve(x: Maps) -> Maps:
    n, height, width, channels = x.shape
    even = x[:, : height // 2 * 2, : width // 2 * 2]
    return even.reshape(n, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))


def _convolve(weights: Weights, name: str, x: Maps) -> Maps:
    # On few pixels, reading the four times larger kernel costs more than it saves.
    if f"{name}.winograd" in weights and x.dtype == "float32" and x.size >= 128 * x.shape[-1]:
        transformed, bias = weights[f"{name}.winograd"]
        return winograd.conv(x, transformed) + bias
    return layers.biased_conv(x, weights[name], padding=1)


def stages(weights: Weights, images: Float[Array, "n h w 3"]) -> list[Maps]:
    """relu1_2, 2_2, 3_3, 4_3 and 5_3 of images in [-1, 1], in their dtype."""
    x = layers.standardise(images)
    outputs: list[Maps] = []
    for stage in STAGES:
        x = _halve(x) if outputs else x
        for index in stage:
            x = jax.nn.relu(_convolve(weights, f"features.{index}", x))
        outputs.append(x)
    return outputs


def head(weights: Weights, last_stage: Float[Array, "n 14 14 512"]) -> Float[Array, "n 4096"]:
    """fc2 after its ReLU, from the last stage of 224 px images."""
    # Channels go first here, so that the 411 MB matrix is used as stored.
    x = _halve(last_stage).transpose(0, 3, 1, 2).reshape(len(last_stage), -1)
    for matrix, bias in (weights["fc1"], weights["fc2"]):
        x = jax.nn.relu(x @ matrix.astype(x.dtype).T + bias.astype(x.dtype))
    return x
