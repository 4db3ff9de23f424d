import jax
import jax.numpy as jnp
import numpy as np
import pytest

from sp_batik_jax.convolution import conv
from sp_batik_jax.pretrained import winograd


@pytest.mark.parametrize("shape", [(2, 8, 12), (1, 14, 5), (1, 1, 3)])
def test_it_equals_the_plain_convolution(shape):
    random = np.random.default_rng(0)
    x, kernel = jnp.asarray(random.random((*shape, 5), np.float32)), random.standard_normal((3, 3, 5, 7), np.float32)
    ours = jax.jit(winograd.conv)(x, winograd.transform(kernel))
    np.testing.assert_allclose(ours, conv(x, jnp.asarray(kernel), padding=1), atol=1e-4)
