import pytest

from sp_batik_jax.errors import UserError
from sp_batik_jax.printing import lengths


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
        ("A5", (14.8, 21)),
        ("Letter", (21.59, 27.94)),
        ('44"x36"', (111.76, 91.44)),
        ("44” x 3'", (111.76, 91.44)),
        ("54 inches by 2 yards", (137.16, 182.88)),
        ("110*200cm", (110, 200)),
        ("1 100 x 2 000 millimetres", (110, 200)),
        ("1.100x2.000 metres", (110, 200)),
        ("1.1x20m", (110, 2000)),
        ('44" x 36', (111.76, 91.44)),
        ("500mm x 400", (50, 40)),
        ("600x600cm", (600, 600)),
        ("110mx2m", (11_000, 200)),
    ],
)
def test_sizes(text, expected):
    assert lengths.size(text) == pytest.approx(expected)


@pytest.mark.parametrize(
    "text", ["", "110", "0x5cm", "-1x5", "1x2x3", "100x100px", "1,500x900mm", "nanxinf", "1e9x1", "1 5x9cm", "2 yards"]
)
def test_unclear_sizes_are_refused(text):
    with pytest.raises(UserError, match="110x200cm"):
        lengths.size(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2 yards", 182.88),
        ('1.125"', 2.8575),
        ("0.125cm", 0.125),
        ("8", 8),
        ("1,5 m", 150),
        ('36"', 91.44),
        ("900mm", 90),
        ("1/8in", 0.3175),
        ('1 1/2"', 3.81),
    ],
)
def test_lengths(text, expected):
    assert lengths.length(text) == pytest.approx(expected)


@pytest.mark.parametrize("text", ["90x90", "90 90", "1,500 m", "1/0in", "900"])
def test_unclear_lengths_are_refused(text):
    with pytest.raises(UserError):
        lengths.length(text)


def test_sizes_are_echoed_in_their_own_unit_and_recorded_so_that_old_recipes_keep_their_meaning():
    sizes = ('44" x 36', "500mm x 400", "letter", "A4", "1.5x2m")
    echoes = ["44×36 in", "500×400 mm", "8.5×11 in", "21×29.7 cm", "1.5×2 m"]
    assert [lengths.written(size, *lengths.size(size)) for size in sizes] == echoes
    assert all(lengths.size(lengths.Recorded(lengths.spelt_out(size))) == lengths.size(size) for size in sizes)
    assert lengths.size(lengths.Recorded("500mm x 40")) == (50, 40)


def test_an_allowance_may_be_nothing_but_needs_its_unit():
    assert [lengths.allowance(text) for text in ("", "0", "0.0 mm", "0,5mm")] == [0, 0, 0, 0.05]
    with pytest.raises(UserError, match=r"as in 0\.5mm"):
        lengths.allowance("0.5")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1.100x2.000mm", "Write 1100"),
        ("110cmx2.000cm", "Write 2000"),
        ("110x2m", "really 110 m"),
        ("2m x 110", "really 110 m"),
        ("44x2yd", "own unit"),
        ("1.1x200cm", "own unit"),
        ("1100x2000", "own unit"),
    ],
)
def test_sizes_with_two_readings_are_refused(text, message):
    with pytest.raises(UserError, match=message):
        lengths.size(text)
