"""ResNet-18 (He et al., 2016) with timm's A1 weights: the frozen half of the projected discriminator."""

import jax
from jaxtyping import Array, Float

from sp_batik_jax.convolution import average_pool
from sp_batik_jax.pretrained import layers, weights
from sp_batik_jax.pretrained.layers import Maps
from sp_batik_jax.pretrained.weights import Weights

SOURCE = weights.Source("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf", "conv1.weight", 0xEAEF2B87)
CHANNELS = (64, 128, 256, 512)
LIGHT_CHANNELS = CHANNELS[:3]


def load(folder: str = "") -> Weights:
    """From `folder`, or else from the hub, with each batch norm folded into its convolution."""
    state = weights.read(SOURCE, folder, ("conv1.", "bn1.", "layer"))
    names = [name.removesuffix(".weight") for name, tensor in state.items() if tensor.ndim == 4]
    norms = [name.replace("conv", "bn").replace("downsample.0", "downsample.1") for name in names]
    return {a: layers.frozen(*weights.folded(state, a, b, 1e-5)) for a, b in zip(names, norms, strict=True)}


def _block(weights: Weights, name: str, x: Maps) -> Maps:
    shortcut = weights.get(f"{name}.downsample.0")
    y = jax.nn.relu(layers.biased_conv(x, weights[f"{name}.conv1"], 2 if shortcut else 1, 1))
    y = layers.biased_conv(y, weights[f"{name}.conv2"], padding=1)
    return jax.nn.relu(y + (layers.biased_conv(x, shortcut, 2) if shortcut else x))


def _stem(weights: Weights, images: Maps) -> Maps:
    return jax.nn.relu(layers.biased_conv(layers.standardise(images), weights["conv1"], 2, 3))


def _stages(weights: Weights, x: Maps, count: int) -> list[Maps]:
    outputs = []
    for stage in range(1, count + 1):
        x = _block(weights, f"layer{stage}.1", _block(weights, f"layer{stage}.0", x))
        outputs.append(x)
    return outputs


def features(weights: Weights, images: Float[Array, "n h w 3"]) -> list[Maps]:
    """The four stages' outputs, at 1/4 to 1/32 of the size of images in [-1, 1], in their dtype."""
    return _stages(weights, layers.max_pool(_stem(weights, images), 2, 1), 4)


def light_features(weights: Weights, images: Float[Array, "n h w 3"]) -> list[Maps]:
    """The first three stages, pooled by a mean, whose gradient is far cheaper, scaled to about the maximum's size."""
    return _stages(weights, 1.4 * average_pool(_stem(weights, images), 2), len(LIGHT_CHANNELS))
