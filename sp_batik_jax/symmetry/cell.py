"""A tile's cell. The tile is an array in lattice coordinates, and only drawing it on a page applies the cell."""

import json
import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from sp_batik_jax.symmetry import OPERATIONS, Group, Operation, is_hexagonal

KEY = "sp-batik-cell"
FORMAT = 1
# Of the area that the two vectors would span at a right angle, and of one's length to the other's.
_THINNEST = 1e-4
# An operation that changes no length on the page by more than this share counts as rigid.
_STRETCH = 0.02


class Cell(NamedTuple):
    """The (x, y) steps on the page, with y downward, that the array's whole width and whole height stand for.

    Lengths are in tile sizes, so `across` is 1 long.
    """

    across: tuple[float, float] = (1.0, 0.0)
    down: tuple[float, float] = (0.0, 1.0)

    @classmethod
    def of(cls, matrix: Float[np.ndarray, "2 2"]) -> "Cell":
        """From two column vectors in any unit."""
        unit = math.hypot(*matrix[:, 0])
        scaled = matrix if abs(unit - 1) < 1e-8 else matrix / unit  # so that a stored cell reads back equal
        (ax, dx), (ay, dy) = (np.round(scaled, 9) + 0.0).tolist()
        return cls((ax, ay), (dx, dy))

    @classmethod
    def upright(cls, height: int, width: int) -> "Cell":
        """That of a file which has none."""
        return cls(down=(0.0, height / width))

    @property
    def matrix(self) -> Float[np.ndarray, "2 2"]:
        """Takes (column / width, row / height) to (x, y)."""
        return np.array(self, float).T

    def allows(self, operation: Operation) -> bool:
        """Whether the operation is a true mirror, turn or shift on the page, which keeps circles round."""
        on_page = self.matrix @ operation.matrix[::-1, ::-1] @ np.linalg.inv(self.matrix)
        return bool(np.linalg.norm(on_page, 2) <= 1 + _STRETCH)

    @property
    def is_hexagonal(self) -> bool:
        """Whether it is `HEXAGONAL`, turned any way."""
        return self.allows(OPERATIONS["t60"])

    def suited(self, group: Group) -> "Cell":
        """The nearest cell, turned the same way, on which every operation of the group is exactly rigid."""
        if self == SQUARE:
            return HEXAGONAL if is_hexagonal(group) else SQUARE
        moved = np.array([self.matrix @ operation.matrix[::-1, ::-1] for operation in sorted(group)])
        lengths = np.mean(moved.mT @ moved, axis=0)
        if np.allclose(lengths, self.matrix.T @ self.matrix, atol=1e-7):
            return self
        shape = np.linalg.cholesky(lengths).T
        left, _, right = np.linalg.svd(self.matrix @ shape.T)
        return Cell.of(left @ right @ shape)

    def turned(self, degrees: float | int) -> "Cell":
        """Anticlockwise, as seen on the page."""
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        return Cell.of(np.array([[cos, sin], [-sin, cos]]) @ self.matrix)

    def text(self) -> str:
        """As the JSON that files carry."""
        return json.dumps({"format": FORMAT, **self._asdict()})

    def png_text(self) -> dict[str, str]:
        """What a square PNG must carry to have this cell."""
        return {} if self == SQUARE else {KEY: self.text()}

    @classmethod
    def parse(cls, text: str) -> "Cell":
        """Raises ValueError for anything but a cell in a format that we know."""
        try:
            stored = json.loads(text)
            matrix, known = np.array([stored["across"], stored["down"]], float).T, stored["format"] <= FORMAT
        except (KeyError, TypeError) as error:
            raise ValueError("not a cell") from error
        if not known or matrix.shape != (2, 2) or not np.isfinite(matrix).all():
            raise ValueError("not a cell")
        if abs(np.linalg.det(matrix)) <= _THINNEST * np.square(matrix).sum():
            raise ValueError("a cell with no area")
        return cls.of(matrix)


SQUARE = Cell()
HEXAGONAL = Cell.of(np.array([[1, -0.5], [0, math.sqrt(0.75)]]))
