"""A cloth as a PDF at true size. Each ink is a spot colour, its shapes stored once and placed for every repeat."""

import io
import unicodedata

import numpy as np
from PIL import Image
from reportlab.lib.colors import CMYKColorSep
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase import pdfdoc, pdfmetrics, ttfonts
from reportlab.pdfgen.canvas import FILL_NON_ZERO, Canvas

from sp_batik_jax.errors import UserError
from sp_batik_jax.inks import palettes, tracing
from sp_batik_jax.printing import geometry, lengths, lettering, outlines
from sp_batik_jax.printing.cloth import Cloth

POINTS_PER_INCH = 72
FONT = ttfonts.TTFont("DejaVuSans", lettering.FONT)
pdfmetrics.registerFont(FONT)
_MAX_POINTS = 14_400  # the longest page that Acrobat opens
_OVERLAP = 0.005  # centimetres of each part over the next, so that no hairline shows between them
_LETTERED = 96  # pixels to the em


def canvas(size: tuple[float, float], title: str, xmp: bytes = b"") -> Canvas:
    """An empty document with pages of so many points, which the same drawing always turns into the same bytes."""
    document = Canvas(io.BytesIO(), size, invariant=True, pageCompression=True, initialFontName=FONT.fontName)
    document.setTitle(lettering.plain(title))
    document.setCreator("sp-batik-jax")
    document.setAuthor("")
    document.setSubject("")
    if xmp:
        kind = pdfdoc.PDFDictionary({"Type": pdfdoc.PDFName("Metadata"), "Subtype": pdfdoc.PDFName("XML")})
        document.setCatalogEntry("Metadata", pdfdoc.PDFStream(kind, xmp, filters=[]))
    return document


def label(document: Canvas, text: str, left: float, bottom: float, size: float, widest: float) -> None:
    """A line of text that can be searched and copied, made smaller if it would not fit.

    ReportLab sets letters one by one from left to right. Any other script is shown as Pango draws it.
    """
    text = lettering.plain(text)
    simple = all(
        ord(each) in FONT.face.charToGlyph and unicodedata.bidirectional(each) not in ("R", "AL", "NSM")
        for each in text
    )
    if not simple:
        cover = lettering.cover(text, _LETTERED, _LETTERED * widest / size)
        picture = ImageReader(Image.fromarray(255 - cover))
        document.drawImage(picture, left, bottom, *(side * size / _LETTERED for side in cover.shape[::-1]))
    line = document.beginText(left, bottom + size / 4)
    line.setFont(FONT.fontName, min(size, widest / max(FONT.stringWidth(text, 1), 1)))
    line.setTextRenderMode(0 if simple else 3)  # 3 is unseen
    line.textOut(text)
    document.saveState()
    document.addLiteral(f"/Span <</ActualText <feff{text.encode('utf-16-be').hex()}>>> BDC")
    document.drawText(line)
    document.addLiteral("EMC")
    document.restoreState()


def _spots(document: Canvas, inks: palettes.Inks) -> list[CMYKColorSep]:
    """Named as the films are. ReportLab would show each as CMYK, so its colour space is put in first, with RGB."""
    spots = []
    for number, (ink, text) in enumerate(zip(inks, palettes.hexes(inks), strict=True), 1):
        name, ends = f"ink-{number}-{text[1:]}", {"C0": [1, 1, 1], "C1": (ink / 255).tolist(), "Domain": [0, 1]}
        tint = pdfdoc.PDFDictionary({"FunctionType": 2, "N": 1} | {key: pdfdoc.PDFArray(ends[key]) for key in ends})
        space = pdfdoc.PDFArray([*map(pdfdoc.PDFName, ("Separation", name, "DeviceRGB")), tint])
        document._doc.Reference(space, name)
        spots.append(CMYKColorSep(0, 0, 0, 1, spotName=name))
    return spots


def _operators(curves: tracing.Curves) -> str:
    numbers = (curves.controls.reshape(-1, 8) / 10).tolist()
    lines = (
        (f"{x:g} {y:g} m " if new else "") + "{:g} {:g} {:g} {:g} {:g} {:g} c".format(*curve)
        for new, (x, y, *curve) in zip(curves.starts, numbers, strict=True)
    )
    return "\n".join([*lines, "f"])


def _grown(outline: geometry.Outline, by: float) -> geometry.Outline:
    """A convex outline with each side moved outward."""
    normals = (np.roll(outline, -1, axis=0) - outline)[:, ::-1] * (1, -1)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    normals *= np.sign(normals[0] @ (outline[0] - outline.mean(axis=0)))
    before = np.roll(normals, 1, axis=0)
    return outline + by * (normals + before) / (1 + (normals * before).sum(axis=1, keepdims=True))


def _draw(
    document: Canvas, part: geometry.Part, unit: outlines.Shapes, spots: list[CMYKColorSep], overlap: float
) -> None:
    outline = document.beginPath()
    first, *others = _grown(part.outline, overlap)
    outline.moveTo(*first)
    for point in others:
        outline.lineTo(*point)
    outline.close()
    document.saveState()
    document.clipPath(outline, stroke=0, fillMode=FILL_NON_ZERO)
    if unit.under is not None:
        document.setFillColor(spots[unit.under])
        document.drawPath(outline, stroke=0, fill=1)
    steps, origin = unit.placing(part)
    document.addLiteral(" ".join(f"{number:.9f}" for number in (*steps.T.ravel(), *origin)) + " cm")
    repeats = list(unit.repeats(part))
    for ink in unit.layers:  # a whole ink at a time, so that neighbours overlap only in the same one
        document.setFillColor(spots[ink])
        for x, y in repeats:
            document.addLiteral(f"q 1 0 0 1 {x} {y} cm")
            document.doForm(f"{part.role}{ink}")
            document.addLiteral("Q")
    document.restoreState()


def encode(cloth: Cloth, xmp: bytes) -> bytes:
    """Like the films, it leaves the ground unprinted. `xmp` is its metadata."""
    plan, points = cloth.exact_plan, POINTS_PER_INCH / cloth.settings.dpi
    width, height, bleed = (length * points for length in (plan.width, plan.height, plan.bleed))
    if max(width, height) > _MAX_POINTS:
        raise UserError("A PDF's page can't be over 508 cm long; lower the size, or write one repeat with --one.")
    document = canvas((width, height), cloth.settings.name, xmp)
    document.setTrimBox((bleed, bleed, width - bleed, height - bleed))
    document.setBleedBox((0, 0, width, height))
    spots, units = _spots(document, cloth.inks), outlines.of(cloth)
    for role, unit in units.items():
        for ink, layer in unit.layers.items():
            document.beginForm(f"{role}{ink}", *[-2 * unit.margin] * 2, *(side + 2 * unit.margin for side in unit.unit))
            document.addLiteral("\n".join(map(_operators, layer)))
            document.endForm()
    document.addLiteral(f"{points:.9f} 0 0 {-points:.9f} 0 {height:.6f} cm")
    # A trap lasts only if the darker ink prints over it. Otherwise each ink knocks out what runs under it.
    trapped = bool(lengths.allowance(cloth.settings.trap))
    document.setFillOverprint(trapped)
    document._doc.info.trapped = str(trapped)  # or a printer's software may trap it again
    for part in plan.parts:
        _draw(document, part, units[part.role], spots, _OVERLAP * cloth.settings.per_cm)
    document.showPage()
    return document.getpdfdata()
