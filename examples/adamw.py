"""Your own optimisers: AdamW with a schedule, and a higher rate for D.

python examples/adamw.py [--config.FIELD=VALUE ...]
"""

import sys

import optax

import sp_batik_jax
from sp_batik_jax import config
from sp_batik_jax.training import loop

BRIEF = {"data.source": "synthetic", "discriminator.reconstruction": "none", "train.steps": 200}
settings = config.load("spe_hv:small", BRIEF | config.parse_overrides(sys.argv[1:]))


def adamw(peak: float) -> optax.GradientTransformation:
    schedule = optax.warmup_cosine_decay_schedule(
        peak / 10, peak, warmup_steps=20, decay_steps=200, end_value=peak / 10
    )
    # With inject_hyperparams, each checkpoint also holds the current rate.
    return optax.inject_hyperparams(optax.adamw)(schedule, b1=0.5, weight_decay=0.01)


run = loop.train(settings, "runs/adamw", g_optimiser=adamw(1e-3), d_optimiser=adamw(2e-3))
tiles = sp_batik_jax.load(run.path).generate(range(16))
print(f"Drew {len(tiles)} tiles.")
