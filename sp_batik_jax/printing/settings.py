"""The one description of a piece of cloth, which print files, films, SVGs, PDFs and previews all follow."""

import dataclasses

from sp_batik_jax.errors import UserError, require_range
from sp_batik_jax.printing import lengths
from sp_batik_jax.symmetry import units

TILE_SIZE = "10cm"
DPI = 300
MAX_DPI = 4800
SMALLEST = "0.5mm"
_MOST_CM = {"bleed": 10.0, "trap": 0.1, "smallest": 1.0}


@dataclasses.dataclass(frozen=True)
class Print:
    """Lengths are as people write them, and `dataclasses.asdict` gives JSON. `repeat --help` explains each field."""

    size: str = ""  # width and height, without the bleed; four tiles each way if left out
    layout: str = "block"
    dpi: int = DPI
    tile_size: str = TILE_SIZE
    angle: float | int = 0  # in degrees, anticlockwise
    one: bool = False  # exactly one period, in place of a size
    centre: bool = False
    border_width: str = ""  # the tile size if left out
    bleed: str = ""
    ground: str = ""  # the cloth's colour
    trap: str = ""
    smallest: str = ""  # if left out, SMALLEST for films and PDFs
    marks: bool = True  # on films, with their label
    name: str = ""  # for that label, and a PDF's title; the file's name if left out

    def __post_init__(self) -> None:
        if self.layout not in units.LAYOUTS:
            raise UserError(f"There is no layout {self.layout!r}; choose one of {', '.join(units.LAYOUTS)}.")
        require_range("dpi", self.dpi, 1, MAX_DPI)
        require_range("angle", self.angle, -360, 360)
        for what, most in _MOST_CM.items():
            if lengths.allowance(getattr(self, what)) > most:
                raise UserError(f"--{what} can't be {getattr(self, what)}; give {10 * most:g}mm or less.")
        if self.one and (self.size or lengths.allowance(self.bleed)):
            raise UserError("One repeat has a size of its own and no bleed; leave out --one, or --size and --bleed.")

    @property
    def per_cm(self) -> float:
        """Pixels in a centimetre."""
        return self.dpi / lengths.CM_PER_INCH
