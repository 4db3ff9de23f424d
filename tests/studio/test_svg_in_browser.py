import io

import numpy as np
import pytest
from PIL import Image

from sp_batik_jax.patterns import tiles, vector

WIDTHS = (83.7, 151.3, 333.33, 517.9)
FRAME = (20, 30, 90)
# The same picture as sixteen shapes side by side, which is known to show hairlines.
ABUTTING = "<svg viewBox='0 0 4 4'>{}</svg>".format(
    "".join(f"<rect x='{x}' y='{y}' width='1' height='1' fill='rgb{FRAME}'/>" for x in range(4) for y in range(4))
)


def worst_hairline(page, svg, zoom):
    """The largest departure from the frame's colour, in grey levels, on the pixels round every inner join."""
    worst = 0
    for width in WIDTHS:
        style = f"<style>body {{margin: 0; background: #f0f}} svg {{width: {width}px; height: {width}px}}</style>"
        page.set_content(style + svg)
        shot = np.array(Image.open(io.BytesIO(page.screenshot())).convert("RGB")).astype(int)
        side = width * zoom
        lines = [round(side * join / 4) + offset for join in (1, 2, 3) for offset in (-1, 0)]
        inner = slice(1, int(side) - 2)
        worst = max(worst, np.abs(shot[lines, inner] - FRAME).max(), np.abs(shot[inner, lines] - FRAME).max())
    return worst


@pytest.mark.parametrize(("zoom", "layout"), [(1.1, "block"), (1.75, "mirror")])
def test_no_hairline_shows_between_tiles_at_awkward_zooms(browser, zoom, layout):
    # The frame is not the ground, so a gap would show either the ground or the page.
    framed = np.full((40, 40, 3), FRAME, np.uint8)
    framed[5:-5, 5:-5] = 240
    page = browser.new_page(viewport={"width": 520, "height": 520}, device_scale_factor=zoom)
    assert worst_hairline(page, vector.svg(tiles.from_pixels(framed), layout), zoom) == 0
    assert worst_hairline(page, ABUTTING, zoom) > 20
    page.close()
