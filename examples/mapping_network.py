"""Your own generator: a mapping network (Karras et al., 2019) in front of the paper's.

python examples/mapping_network.py [--config.FIELD=VALUE ...]
"""

import sys

import flax.linen as nn

import sp_batik_jax
from sp_batik_jax import config
from sp_batik_jax.gan.generator import Generator, Latents, Noise
from sp_batik_jax.gan.layers import Features
from sp_batik_jax.training import loop

BRIEF = {"data.source": "synthetic", "discriminator.reconstruction": "none", "train.steps": 200}
settings = config.load("spe_hv:small", BRIEF | config.parse_overrides(sys.argv[1:]))


class MappedGenerator(Generator):
    depth: int = 2

    @nn.compact
    def __call__(self, z: Latents, noise: Noise) -> tuple[Features, Features]:
        for layer in range(self.depth):
            z = nn.leaky_relu(nn.Dense(self.latent, dtype=z.dtype, name=f"mapping_{layer}")(z), 0.2)
        return super().__call__(z, noise)


run = loop.train(settings, "runs/mapping_network", generator=MappedGenerator)
# A run stores weights and settings but no code, so drawing needs the class again.
tiles = sp_batik_jax.load(run.path, generator=MappedGenerator).generate(range(16))
print(f"Drew {len(tiles)} tiles.")
