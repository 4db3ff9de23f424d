"""Symmetric pattern enforcement, the paper's loss: SPE = (1/|R|) Σ over T in R of Sim(G(z), T·G(z))."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from sp_batik_jax.gan.losses import Distance, PixelDistance, Scalar
from sp_batik_jax.gan.randomness import Random
from sp_batik_jax.symmetry import Operation

Tiles = Float[Array, "n _height _width 3"]


def spe(tiles: Tiles, flips: Sequence[Operation], similarity: Distance) -> Scalar:
    """The equation above, averaged over the batch."""
    flipped = jnp.stack([flip(tiles) for flip in flips])
    return jax.vmap(similarity, in_axes=(None, 0))(tiles, flipped).mean()


class Spe(struct.PyTreeNode):
    """SPE with everything that the paper leaves open. Several `sets` of flips take turns, as in its [hv,np]."""

    sets: tuple[tuple[Operation, ...], ...] = struct.field(pytree_node=False)
    weight: Any = 10.0  # λ; an argument of the step, so changing it compiles nothing
    similarity: Distance = PixelDistance()
    output: str = struct.field(pytree_node=False, default="big")  # or "small" or "both"
    at_random: bool = struct.field(pytree_node=False, default=False)

    def turn(self, random: Random) -> Array:
        """Which of the `sets` this step enforces."""
        return random.choice("spe", len(self.sets)) if self.at_random else jnp.asarray(random.step % len(self.sets))

    def outputs(self, big: Tiles, small: Tiles) -> list[Tiles]:
        """Those that SPE sees."""
        return {"big": [big], "small": [small], "both": [big, small]}[self.output]

    def __call__(self, big: Tiles, small: Tiles, random: Random) -> Scalar:
        """Before its weight."""
        outputs = self.outputs(big, small)
        # A branch would make a GPU wait for the host; the sets are cheap enough to compute them all.
        by_set = jnp.array([[spe(tiles, flips, self.similarity) for tiles in outputs] for flips in self.sets])
        return by_set.sum(1)[self.turn(random)]
