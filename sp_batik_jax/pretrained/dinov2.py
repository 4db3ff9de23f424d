"""DINOv2's small vision transformer (Oquab et al., 2024), trained without labels, at 224 px."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from sp_batik_jax.convolution import conv
from sp_batik_jax.pretrained import layers, weights
from sp_batik_jax.pretrained.weights import State, Weights

SOURCE = weights.Source(
    "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056", "embeddings.cls_token", 0x8C2FBF44
)
_DEPTH, _HEADS, _PATCH, _GRID = 12, 6, 14, 16
Tokens = Float[Array, "n _tokens _channels"]


def _bicubic(old: int, new: int) -> Float[np.ndarray, "new old"]:
    """PyTorch's bicubic weights (a = -0.75; JAX's are -0.5), which repeat the edge and do not antialias."""
    taps = np.arange(-2, old + 2)
    d = np.abs((np.arange(new)[:, None] + 0.5) * old / new - 0.5 - taps)
    shares = np.select([d <= 1, d < 2], [(1.25 * d - 2.25) * d * d + 1, -0.75 * (d - 1) * (d - 2) ** 2])
    return shares @ np.eye(old)[taps.clip(0, old - 1)]


def _embedding(state: State) -> tuple[np.ndarray, ...]:
    """The patch kernel, what is added at each patch, and the class token."""
    positions = state["embeddings.position_embeddings"][0]
    side = math.isqrt(len(positions) - 1)
    shrink = _bicubic(side, _GRID)
    grid = np.einsum("ay,bx,yxc->abc", shrink, shrink, positions[1:].reshape(side, side, -1), optimize=True)
    name = "embeddings.patch_embeddings.projection"
    offsets = grid.astype(np.float32) + state[f"{name}.bias"]
    return weights.kernel(state, name), offsets, state["embeddings.cls_token"] + positions[0]


def load(folder: str = "") -> Weights:
    """From `folder`, or else from the hub."""
    state = weights.read(SOURCE, folder)

    def stacked(name: str) -> np.ndarray:
        return np.stack([state[f"encoder.layer.{index}.{name}"] for index in range(_DEPTH)])

    def dense(name: str, scale: str = "") -> tuple[np.ndarray, ...]:
        gain = stacked(f"{scale}.lambda1") if scale else np.ones((_DEPTH, 1), np.float32)
        return stacked(f"{name}.weight").swapaxes(1, 2) * gain[:, None], stacked(f"{name}.bias") * gain

    return jax.device_put(
        {
            "embedding": _embedding(state),
            "final_norm": (state["layernorm.weight"], state["layernorm.bias"]),
            **{name: (stacked(f"{name}.weight"), stacked(f"{name}.bias")) for name in ("norm1", "norm2")},
            **{name: dense(f"attention.attention.{name}") for name in ("query", "key", "value")},
            "output": dense("attention.output.dense", "layer_scale1"),
            "fc1": dense("mlp.fc1"),
            "fc2": dense("mlp.fc2", "layer_scale2"),
        }
    )


def _norm(x: Tokens, layer: tuple[Array, ...]) -> Tokens:
    return jax.nn.standardize(x, epsilon=1e-6, variance=x.var(axis=-1, keepdims=True)) * layer[0] + layer[1]


def _dense(x: Tokens, layer: tuple[Array, ...]) -> Tokens:
    return x @ layer[0] + layer[1]


def _block(x: Tokens, block: Weights) -> tuple[Tokens, None]:
    y = _norm(x, block["norm1"])
    query, key, value = (_dense(y, block[name]).reshape(*x.shape[:2], _HEADS, -1) for name in ("query", "key", "value"))
    x += _dense(jax.nn.dot_product_attention(query, key, value).reshape(x.shape), block["output"])
    hidden = jax.nn.gelu(_dense(_norm(x, block["norm2"]), block["fc1"]), approximate=False)
    return x + _dense(hidden, block["fc2"]), None


def features(weights: Weights, images: Float[Array, "n 224 224 3"]) -> Float[Array, "n 384"]:
    """The class token after the last norm, for images in [-1, 1]."""
    kernel, offsets, class_token = weights["embedding"]
    patches = (conv(layers.standardise(images), kernel, _PATCH) + offsets).reshape(len(images), _GRID**2, -1)
    x = jnp.concat([class_token.repeat(len(images), axis=0), patches], axis=1)
    blocks = {name: layer for name, layer in weights.items() if name not in ("embedding", "final_norm")}
    x, _ = jax.lax.scan(_block, x, blocks)
    return _norm(x[:, :1], weights["final_norm"])[:, 0]
