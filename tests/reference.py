"""The weights and inputs behind the reference outputs, all in PyTorch's layout."""

import json
import zlib

import numpy as np


def draw(name, shape):
    return np.random.RandomState(zlib.crc32(f"public/{name}".encode())).standard_normal(shape)


def entry(network, key, shape, is_norm):
    x = draw(f"{network}/{key}", shape)
    if key.endswith("weight_orig"):
        return 0.02 * x
    if key.endswith(("weight_u", "weight_v")):
        return x / np.linalg.norm(x)
    return 1 + 0.1 * x if is_norm and key.endswith(".weight") else 0.1 * x


def state_dict(shared, network, size=None):
    """The entries of "g" or "d" at a size, or of "eattn", without BN's running statistics."""
    shapes = json.loads((shared / "reference" / "fastgan.shapes.json").read_text())
    shapes = shapes[str(size)][network] if size else shapes[network]
    return {
        key: entry(network, key, shape, key.rpartition(".")[0] + ".running_mean" in shapes).astype(np.float32)
        for key, shape in shapes.items()
        if "running_" not in key and "num_batches" not in key
    }


def batch_size(size):
    return 4 if size == 256 else 2


def latents(size):
    return draw("z", (batch_size(size), 256)).astype(np.float32)


def noise(size, layer, level):
    return draw(f"noise/{layer}", (batch_size(size), 1, level, level)).astype(np.float32)


def real(size):
    coarse = draw("real/coarse", (batch_size(size), 3, 16, 16)).repeat(size // 16, 2).repeat(size // 16, 3)
    return np.tanh(coarse + 0.3 * draw("real/fine", (batch_size(size), 3, size, size))).astype(np.float32)


def thin(images):
    stride = images.shape[-1] // 32
    return images[:, :, 1::stride, 2::stride]


def relative_error(actual, expected):
    return np.linalg.norm(np.asarray(actual, np.float64) - expected) / np.linalg.norm(expected)


def assert_gradients_match(gradients, outputs, network):
    """`gradients` holds arrays by state-dict name."""
    names, norms, dots = (outputs[f"grad/{network}/{key}"] for key in ("names", "norm", "dot"))
    ours = [np.asarray(gradients[name], np.float64) for name in names]
    # A noise gain's gradient is one sum, which may nearly cancel. Its layer's BN scale, named next, gives its size.
    scales = np.where([each.size == 1 for each in ours], np.maximum(norms, np.roll(norms, -1)), norms)
    norm_errors = np.abs([np.linalg.norm(each) for each in ours] - norms) / scales
    probed = [np.vdot(each, draw(f"probe/{name}", each.shape)) for name, each in zip(names, ours, strict=True)]
    assert np.median(norm_errors) < 1e-3
    assert norm_errors.max() < 2e-2, names[norm_errors.argmax()]
    assert (np.abs(probed - dots) / scales).max() < 5e-2
