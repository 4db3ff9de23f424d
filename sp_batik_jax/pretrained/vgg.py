"""VGG-16 (Simonyan and Zisserman, 2015) with torchvision's ImageNet weights."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from sp_batik_jax.pretrained import layers, weights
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
    return {name: layers.frozen(weights.kernel(state, name), state[f"{name}.bias"]) for name in names}


def load(folder: str = "") -> Weights:
    """The convolutions and the two dense layers, from `folder` or else the hub."""
    state = weights.read(SOURCE, folder, ("pre_logits.",))
    dense = {
        name: (state[f"pre_logits.{name}.weight"].reshape(4096, -1), state[f"pre_logits.{name}.bias"])
        for name in ("fc1", "fc2")
    }
    return load_convolutions(folder) | jax.device_put(dense)


def _halve(x: Maps) -> Maps:
    n, height, width, channels = x.shape
    even = x[:, : height // 2 * 2, : width // 2 * 2]
    rows = jnp.maximum(*jnp.unstack(even.reshape(n, height // 2, 2, width // 2, 2, channels), axis=2))
    return jnp.maximum(*jnp.unstack(rows, axis=3))


def stages(weights: Weights, images: Float[Array, "n h w 3"]) -> list[Maps]:
    """relu1_2, 2_2, 3_3, 4_3 and 5_3 of images in [-1, 1], in their dtype."""
    x = layers.standardise(images)
    outputs: list[Maps] = []
    for stage in STAGES:
        x = _halve(x) if outputs else x
        for index in stage:
            x = jax.nn.relu(layers.biased_conv(x, weights[f"features.{index}"], padding=1))
        outputs.append(x)
    return outputs


def head(weights: Weights, last_stage: Float[Array, "n 14 14 512"]) -> Float[Array, "n 4096"]:
    """fc2 after its ReLU, from the last stage of 224 px images."""
    # Channels go first here, so that the 411 MB matrix is used as stored.
    x = _halve(last_stage).transpose(0, 3, 1, 2).reshape(len(last_stage), -1)
    for matrix, bias in (weights["fc1"], weights["fc2"]):
        x = jax.nn.relu(x @ matrix.astype(x.dtype).T + bias.astype(x.dtype))
    return x
