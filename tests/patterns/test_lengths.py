import pytest

from sp_batik_jax.errors import UserError
from sp_batik_jax.patterns import lengths


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("110x200cm", (110, 200)),
        ("110 cm × 2 m", (110, 200)),
        ("1,5X.5m", (150, 50)),
        ("44x36in", (111.76, 91.44)),
        ("54inx1yd", (137.16, 91.44)),
        ("30x40", (30, 40)),
        ("A4", (21, 29.7)),
    ],
)
def test_sizes(text, expected):
    assert lengths.size(text) == pytest.approx(expected)


@pytest.mark.parametrize("text", ["", "110", "0x5cm", "-1x5", "1x2x3", "100x100px", "1,500x900mm", "nanxinf", "1e9x1"])
def test_unclear_sizes_are_refused(text):
    with pytest.raises(UserError, match="110x200cm"):
        lengths.size(text)
