"""SAN against a pixel-by-pixel loop."""

import itertools

import jax
import numpy as np
import pytest

from sp_batik_jax.gan.attention import SelfAttention


def norm_relu(x, p):
    axes = tuple(range(x.ndim - 1))
    return np.maximum((x - x.mean(axes)) / np.sqrt(x.var(axes) + 1e-5) * p["scale"] + p["bias"], 0)


def linear(x, p):
    return x @ p["kernel"][:, 0, 0].T + p.get("bias", 0)


def looped_san(x, p, pairwise):
    n, height, width, channels = x.shape
    groups = channels // 32
    pixels = list(itertools.product(range(n), range(height), range(width)))

    def reflect(i, side):
        return abs(i) if i < side else 2 * side - 2 - i

    def around(i, j):
        return [(reflect(i + a, height), reflect(j + b, width)) for a in range(-3, 4) for b in range(-3, 4)]

    def place(i, j):
        return linear(np.array([2 * j / (width - 1) - 1, 2 * i / (height - 1) - 1]), p["position"])

    y = norm_relu(x, p["input_norm"])
    phi, psi, beta = (linear(y, p[name]) for name in ("phi", "psi", "beta"))
    relations = []
    for b, i, j in pixels:
        if pairwise:
            relations.append([[*phi[b, i, j] - psi[b, *at], *place(i, j) - place(*at)] for at in around(i, j)])
        else:
            relations.append([*phi[b, i, j], *(psi[b, *at, c] for c in range(channels // 16) for at in around(i, j))])
    hidden = linear(norm_relu(np.array(relations), p["relation_norm"]), p["hidden"])
    weights = linear(norm_relu(hidden, p["hidden_norm"]), p["weights"])
    if pairwise:
        weights = (np.exp(weights) / np.exp(weights).sum(1, keepdims=True)).swapaxes(1, 2)
    mixed = np.zeros_like(beta)
    for (b, i, j), weight in zip(pixels, weights.reshape(-1, groups, 49), strict=True):
        for c in range(channels // 4):
            mixed[b, i, j, c] = sum(weight[c % groups, k] * beta[b, *at, c] for k, at in enumerate(around(i, j)))
    return x + linear(norm_relu(mixed, p["output_norm"]), p["output"])


@pytest.mark.parametrize("pairwise", [False, True])
def test_san(pairwise):
    random = np.random.default_rng(0)
    x = random.standard_normal((2, 5, 6, 64), np.float32)
    block = SelfAttention(pairwise)
    shapes = jax.eval_shape(block.init, jax.random.key(0), x)["params"]
    params = jax.tree.map(lambda like: 0.4 * random.standard_normal(like.shape, np.float32), shapes)
    expected = looped_san(x.astype(np.float64), params, pairwise)
    np.testing.assert_allclose(jax.jit(block.apply)({"params": params}, x), expected, atol=2e-4)
