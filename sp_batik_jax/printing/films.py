"""Films: where one ink prints, spread under darker ones, with crosses to register by, trim marks and a label."""

import itertools
from collections.abc import Iterator

import numpy as np
import pyvips
from jaxtyping import Bool

from sp_batik_jax.errors import UserError, require_range
from sp_batik_jax.inks import palettes
from sp_batik_jax.printing import discs, lengths, lettering
from sp_batik_jax.printing.cloth import Cloth
from sp_batik_jax.printing.geometry import Box

# In centimetres: the margin; the distance from the design to a mark's middle; its arm and its line; the label's type.
MARGIN = 1.5
_OUT = 0.55
_ARM = 0.35
_LINE = 0.04
_TYPE = 0.3
_MAX_TRAP_PIXELS = 24


def _margin(cloth: Cloth) -> int:
    """In the file's pixels."""
    return round(MARGIN * cloth.settings.per_cm) if cloth.settings.marks else 0


def _stamps(cloth: Cloth, ink: int, scale: float) -> Iterator[tuple[Bool[np.ndarray, "_height _width"], int, int]]:
    """Each black shape, with the place of its top left corner, measured from the design's."""
    if not cloth.settings.marks:
        return
    plan, per_cm = cloth.plan, cloth.settings.per_cm * scale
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
    about = [f"{ink + 1} of {len(cloth.inks)}", palettes.hexes(cloth.inks)[ink], plan.trimmed, cloth.settings.name]
    label = lettering.cover(" · ".join(filter(None, about)), _TYPE * per_cm, width + 2 * out)
    yield label > 100, -out, height + out + arm + round(_LINE * 3 * per_cm)


def _inked(places: pyvips.Image, ink: int, footprint: discs.Mask | None) -> pyvips.Image:
    """White but where an ink prints: in its own places, and as far as the footprint reaches under darker inks."""
    if footprint is None or not ink:
        return places != ink
    spread = (places == ink).morph(np.where(footprint, 255, 128).tolist(), "dilate")  # 128 means either
    return ~(spread & (places <= ink))


def film(
    cloth: Cloth, places: pyvips.Image, ink: int, view: Box, corner: tuple[int, int], scale: float
) -> pyvips.Image:
    """A view of one film. `places` is as much of the design as is in it, from `corner`."""
    require_range("film's number", ink + 1, 1, len(cloth.inks))
    trap = lengths.allowance(cloth.settings.trap) * cloth.settings.per_cm
    if trap > _MAX_TRAP_PIXELS:
        raise UserError(f"The trap would be {trap:.0f} px, over {_MAX_TRAP_PIXELS}; lower it or the dpi.")
    footprint = discs.trap_disc(trap * scale, np.eye(2)) if trap * scale >= min(trap, 0.5) > 0 else None
    reach = _MAX_TRAP_PIXELS + 1 if cloth.settings.one else 0  # its traps reach round from the other side
    around = places.embed(reach, reach, places.width + 2 * reach, places.height + 2 * reach, extend="repeat")
    design = _inked(around, ink, footprint).crop(reach, reach, places.width, places.height)
    left, top, right, bottom = view
    sheet = design.embed(corner[0] - left, corner[1] - top, right - left, bottom - top, extend="white")
    for stamp, x, y in _stamps(cloth, ink, scale):
        sheet = sheet.insert(pyvips.Image.new_from_array(~stamp * np.uint8(255)), x - left, y - top)
    return sheet


def box(cloth: Cloth) -> Box:
    """A film's edges, in the file's pixels from the design's corner."""
    margin = _margin(cloth)
    return -margin, -margin, int(cloth.plan.width) + margin, int(cloth.plan.height) + margin
