"""Physical lengths as people write them."""

import re

from sp_batik_jax.errors import UserError

CM_PER_INCH = 2.54
_UNITS = {"mm": 0.1, "cm": 1.0, "m": 100.0, "in": CM_PER_INCH, "ft": 12 * CM_PER_INCH, "yd": 36 * CM_PER_INCH}
_SPELLINGS = {
    "mm": "millimet(re|er)s?",
    "cm": "centimet(re|er)s?",
    "m": "met(re|er)s?",
    "in": "inch(es)?|[\"”″]|''",
    "ft": "foot|feet|['’′]",
    "yd": "yards?|yds",
    "x": "[×*]|by",
}
_A_SIDES = (118.9, 84.1, 59.4, 42.0, 29.7, 21.0, 14.8, 10.5)
_PAPER = {f"a{number}": (_A_SIDES[number + 1], _A_SIDES[number]) for number in range(7)}
_AMERICAN = {"letter": (21.59, 27.94), "legal": (21.59, 35.56), "tabloid": (27.94, 43.18)}
_PAPER |= _AMERICAN
_LENGTH = re.compile(rf"(\d{{1,9}}(?: \d{{3}})?(?:\.\d+|,\d\d?)?|\.\d+)\s*({'|'.join(_UNITS)})?")
_FRACTION = re.compile(r"(?<![\d.,/])(?:(\d{1,4})[ -])?(\d\d?)/(2|4|8|16|32|64)(?= *(?:in|yd))")
# The mark in 1,100 or 1.100 may be for thousands or for decimals. In metres or inches, a point can only be the latter.
_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
# A side with no unit of its own was probably meant in another if it is wider than any loom and far the longer side,
# or a sliver.
_WIDEST_CM = 500
_FAR_LONGER = 4
_SLIVER = 1 / 50


class Recorded(str):
    """A length from a recipe. It has made its file, so it is never in doubt."""


def _parts(text: str) -> list[tuple[str, str]]:
    """Each number of "110x200cm" or "110cm x 2m", and its unit if it has one; none if any is unreadable."""
    plain = text.lower()
    for short, spellings in _SPELLINGS.items():
        plain = re.sub(spellings, short, plain)
    plain = _FRACTION.sub(lambda found: f"{int(found[1] or 0) + int(found[2]) / int(found[3]):f}", plain)
    parts = [_LENGTH.fullmatch(part.strip()) for part in plain.split("x")]
    return [(part[1], part[2] or "") for part in parts if part] if all(parts) else []


def _shared_unit(text: str) -> str:
    """That of a bare number. Recipes from before a first unit was shared have it only if it comes last."""
    units = [unit for _, unit in _parts(text)]
    return next(filter(None, units[-1:] if isinstance(text, Recorded) else units), "cm")


def _centimetres(text: str) -> list[float]:
    found, shared = _parts(text), _shared_unit(text)
    values = [float(number.replace(",", ".").replace(" ", "")) * _UNITS[unit or shared] for number, unit in found]
    if not all(values):
        return []
    if isinstance(text, Recorded):
        return values
    for (number, unit), value in zip(found, values, strict=True):
        if (unit or shared) in ("mm", "cm") and _THOUSANDS.fullmatch(number):
            raise UserError(f"Is {number} in {text!r} thousands? Write {number.replace('.', '')}, or fewer decimals.")
        too_long = value > _WIDEST_CM and (value > _FAR_LONGER * min(values) or not any(unit for _, unit in found))
        if not unit and (too_long or value < _SLIVER * max(values)):
            raise UserError(
                f"Is the {number} in {text!r} really {number} {shared}? Give it its own unit, as in 110cmx2m."
            )
    return values


def spelt_out(text: str) -> str:
    """The size for a recipe, which every release reads alike."""
    parts = _parts(text)
    return f"{text.strip()}{_shared_unit(text)}" if parts and not parts[-1][1] and _shared_unit(text) != "cm" else text


def written(like: str, *centimetres: float) -> str:
    """Lengths in the unit that the user wrote `like` in, to about a millimetre or better: "44×36 in"."""
    unit = "in" if like.strip().lower() in _AMERICAN else _shared_unit(like)
    digits = {"mm": 1, "cm": 2, "in": 2}.get(unit, 3) - (len(centimetres) > 1 and unit in ("mm", "cm"))
    return "×".join(f"{round(each / _UNITS[unit], digits):g}" for each in centimetres) + f" {unit}"


def length(text: str) -> float:
    """Centimetres in "8cm", "3.5 inches" or "8"."""
    values = _centimetres(text)
    if len(values) != 1:
        raise UserError(f"Can't read the length {text!r}; write one above zero in {', '.join(_UNITS)}, as in 8cm.")
    return values[0]


def allowance(text: str) -> float:
    """Centimetres in a small length such as "0.2mm", which may be zero or left empty. It needs its unit."""
    if re.fullmatch(r"\s*([0.,]+\s*[a-z\"]*)?\s*", text.lower()):
        return 0.0
    if re.fullmatch(r"[\d\s.,]+", text):
        raise UserError(f"Is {text!r} in millimetres? Give its unit, as in {text.strip()}mm.")
    return length(text)


def size(text: str) -> tuple[float, float]:
    """Width and height in centimetres, of "110x200cm" or a paper size."""
    values = _PAPER.get(text.strip().lower()) or _centimetres(text)
    if len(values) != 2:
        raise UserError(f"Can't read the size {text!r}; write width x height in {', '.join(_UNITS)}, as in 110x200cm.")
    return values[0], values[1]
