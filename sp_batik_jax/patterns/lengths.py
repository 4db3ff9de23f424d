"""Physical lengths as people write them."""

import re

from sp_batik_jax.errors import UserError

CM_PER_INCH = 2.54
_UNITS = {"mm": 0.1, "cm": 1.0, "m": 100.0, "in": CM_PER_INCH, "ft": 12 * CM_PER_INCH, "yd": 36 * CM_PER_INCH}
# A comma before three digits may mark thousands or decimals, so it is refused.
_LENGTH = re.compile(rf"(\d{{1,9}}(?:\.\d+|,\d\d?)?|\.\d+)({'|'.join(_UNITS)})?")
_PAPER = {"a0": (84.1, 118.9), "a1": (59.4, 84.1), "a2": (42.0, 59.4), "a3": (29.7, 42.0), "a4": (21.0, 29.7)}


def _centimetres(text: str) -> list[float]:
    """Each length of "110x200cm" or "110cm x 2m"; none if any is unreadable. A bare number is in the last unit."""
    parts = [_LENGTH.fullmatch(part) for part in re.split("[x×]", "".join(text.lower().split()))]
    found = [part.groups() for part in parts if part]
    if len(found) < len(parts):
        return []
    values = [float(number.replace(",", ".")) * _UNITS[unit or found[-1][1] or "cm"] for number, unit in found]
    return values if all(values) else []


def length(text: str) -> float:
    """Centimetres in "8cm", "3.5in" or "8"."""
    values = _centimetres(text)
    if len(values) != 1:
        raise UserError(f"Can't read the length {text!r}; write one above zero in {', '.join(_UNITS)}, as in 8cm.")
    return values[0]


def size(text: str) -> tuple[float, float]:
    """Width and height in centimetres, of "110x200cm" or a paper size from A0 to A4."""
    values = _PAPER.get(text.strip().lower()) or _centimetres(text)
    if len(values) != 2:
        raise UserError(f"Can't read the size {text!r}; write width x height in {', '.join(_UNITS)}, as in 110x200cm.")
    return values[0], values[1]
