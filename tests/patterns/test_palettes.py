import pytest

from sp_batik_jax.errors import UserError
from sp_batik_jax.patterns import palettes


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("255,255,255 120,100,200", "#ffffff #7864c8"),
        ("255, 255, 255; 0, 9, 80", "#ffffff #000950"),
        ("rgb(128, 100, 200),navy,(1,2,3)", "#8064c8 #000080 #010203"),
        ("navy blue,ivory", "#000080 #fffff0"),
        ("Dark Red, light-blue fed", "#8b0000 #add8e6 #ffeedd"),
        ("red white blue", "#ff0000 #ffffff #0000ff"),
        ("000,333,#128,123456", "#000000 #333333 #112288 #123456"),
        ("beige,deeppink", "#f5f5dc #ff1493"),
    ],
)
def test_clear_palettes_are_read(text, expected):
    assert palettes.hexes(palettes.parse(text)) == expected.split()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("128,100,200", "not 1"),
        ("255,255,255,120,100,200", "may be hex"),
        ("navy,128,100,200", "may be hex"),
        ("128 100 200", "may be hex"),
        ("300,100,200 0,0,0", "may be hex"),
        ("blue green,ivory", "'blue green' is no"),
        ("orange red ivory", "is no"),
        ("c8553d80,navy", "is no"),
    ],
)
def test_palettes_with_two_readings_are_refused(text, message):
    with pytest.raises(UserError, match=message):
        palettes.parse(text)
