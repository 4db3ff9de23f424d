"""What stands round a film's design: crosses to register it by, marks to trim at, and its label."""

import itertools
from collections.abc import Iterator

import numpy as np
from jaxtyping import Bool

from sp_batik_jax.inks import palettes
from sp_batik_jax.printing import lettering
from sp_batik_jax.printing.pieces import Piece

# In centimetres: the margin; the distance from the design to a mark's middle; its arm and its line; the label's type.
MARGIN = 1.5
_OUT = 0.55
_ARM = 0.35
_LINE = 0.04
_TYPE = 0.3


def margin(piece: Piece) -> int:
    """In the file's pixels."""
    return round(MARGIN * piece.settings.per_cm) if piece.settings.marks else 0


def stamps(piece: Piece, ink: int, scale: float) -> Iterator[tuple[Bool[np.ndarray, "_ _"], int, int]]:
    """Each black shape, with the place of its top left corner, measured from the design's."""
    if not piece.settings.marks:
        return
    plan, per_cm = piece.plan, piece.settings.per_cm * scale
    width, height, bleed = (round(length * scale) for length in (plan.width, plan.height, plan.bleed))
    arm, out, half = max(1, round(_ARM * per_cm)), max(1, round(_OUT * per_cm)), max(0.5, _LINE * per_cm / 2)
    y, x = np.abs(np.mgrid[-arm:arm, -arm:arm] + 0.5)
    cross = (x <= half) | (y <= half) | (np.abs(np.hypot(x, y) - 0.6 * arm) <= half)
    for left, top in ((width // 2, -out), (width // 2, height + out), (-out, height // 2), (width + out, height // 2)):
        yield cross, left - arm, top - arm
    if bleed:
        for left, top in itertools.product((bleed, width - bleed), (-out, height + out)):
            yield x <= half, left - arm, top - arm
        for left, top in itertools.product((-out, width + out), (bleed, height - bleed)):
            yield y <= half, left - arm, top - arm
    about = [f"{ink + 1} of {len(piece.inks)}", palettes.hexes(piece.inks)[ink], plan.trimmed, piece.settings.name]
    label = lettering.cover(" · ".join(filter(None, about)), _TYPE * per_cm, width + 2 * out)
    yield label > 100, -out, height + out + arm + round(_LINE * 3 * per_cm)
