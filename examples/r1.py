"""Your own loss term: the R1 penalty (Mescheder et al., 2018) on D's gradient at the real images.

python examples/r1.py [--config.FIELD=VALUE ...]
"""

import sys

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

import sp_batik_jax
from sp_batik_jax import config
from sp_batik_jax.gan.state import Scene
from sp_batik_jax.training import loop

GAMMA = 0.1
BRIEF = {"data.source": "synthetic", "discriminator.reconstruction": "none", "train.steps": 200}
settings = config.load("spe_hv:small", BRIEF | config.parse_overrides(sys.argv[1:]))


def r1(scene: Scene) -> Float[Array, ""]:
    """γ/2 · E‖∇D(x)‖², over both sizes of image. TensorBoard shows it as loss/r1."""
    big, small = jax.grad(lambda images: scene.logits(images).mean(1).sum())(scene.real)
    return GAMMA / 2 * (jnp.square(big.astype(float)).sum() + jnp.square(small.astype(float)).sum()) / len(big)


run = loop.train(settings, "runs/r1", d_terms={"r1": r1})
tiles = sp_batik_jax.load(run.path).generate(range(16))
print(f"Drew {len(tiles)} tiles.")
