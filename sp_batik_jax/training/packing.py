"""The state between steps, with its hundreds of small arrays end to end, so that one launch updates them all."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

_SMALL = 4096


def _is_small(leaf: Any) -> bool:
    return leaf.size <= _SMALL and leaf.dtype == np.float32


class Packed(struct.PyTreeNode):
    """Of NumPy or JAX arrays."""

    small: Any
    others: list[Any]
    structure: Any = struct.field(pytree_node=False)
    shapes: tuple[tuple[int, ...] | None, ...] = struct.field(pytree_node=False)  # of each leaf that is small

    @classmethod
    def of(cls, tree: Any) -> "Packed":
        """Packs any tree of arrays."""
        leaves, structure = jax.tree.flatten(tree)
        small = [leaf.ravel() for leaf in leaves if _is_small(leaf)]
        shapes = tuple(leaf.shape if _is_small(leaf) else None for leaf in leaves)
        joined = (jnp if isinstance(small[0], jax.Array) else np).concat(small)
        return cls(joined, [leaf for leaf in leaves if not _is_small(leaf)], structure, shapes)

    def tree(self) -> Any:
        """The tree that was packed."""
        leaves, others, end = [], iter(self.others), 0
        for shape in self.shapes:
            start, end = end, end + (0 if shape is None else math.prod(shape))
            leaves.append(next(others) if shape is None else self.small[start:end].reshape(shape))
        return self.structure.unflatten(leaves)
