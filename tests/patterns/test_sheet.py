import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from sp_batik_jax import images
from sp_batik_jax.cli import main
from sp_batik_jax.inks import palettes

NAMES = ["<b>(a) & \\b", "蜡染 ꦧꦠꦶꦏ꧀"]


@pytest.fixture
def folder(ink_tile, tmp_path):
    for name in [*NAMES, "contact-sheet-x"]:
        ink_tile("p4m").save(tmp_path / f"tiles/{name.replace(chr(92), '')}.png")
    return tmp_path / "tiles"


@pytest.mark.skipif(not shutil.which("gs"), reason="needs Ghostscript")
def test_a_pdf_names_each_design_its_scale_and_its_inks(cli, folder, tmp_path):
    out = tmp_path / "a.pdf"
    cli("sheet", folder, "--palette=delft", "--palette=sogan", "--paper=A5", "--columns=3", f"--out={out}")
    command = ["gs", "-q", "-sDEVICE=txtwrite", "-o", "-", out]
    text = subprocess.run(command, capture_output=True, check=True).stdout.decode(errors="replace")
    assert text.count("<b>(a) & b") == text.count("delft") == 2 and "contact" not in text
    assert text.count("10 cm block repeat, shown at 1:8") == 4 and text.count("#14286b") == 2


def test_pngs_are_pages_of_the_paper_that_show_every_ink(cli, folder, tmp_path):
    printed = cli("sheet", folder, "--palette=rose", "--paper=14x14cm", f"--out={tmp_path / 'a.png'}")
    assert printed.count("Wrote") == 2
    with Image.open(tmp_path / "a-2.png") as page:
        assert page.size == (1102, 1102) and page.info["dpi"] == pytest.approx((200, 200), abs=0.1)
    foot = images.read(tmp_path / "a-2.png")[-190:]
    assert all((foot == ink).all(axis=2).sum() > 400 for ink in palettes.parse("rose"))
    assert not np.array_equal(foot, images.read(tmp_path / "a.png")[-190:])


@pytest.mark.parametrize(("argument", "message"), [("--paper=A0", "--paper=A4"), ("--columns=9", "1 to 4")])
def test_refusals(cli, folder, tmp_path, argument, message):
    with pytest.raises(SystemExit, match=message):
        cli("sheet", folder, argument, f"--out={tmp_path / 'a.pdf'}")


def test_old_pages_go_and_files_that_are_left_out_are_named(tile_file, tmp_path, capsys):
    (tmp_path / "logo.psd").write_bytes(b"8BPS")
    command = ["sheet", str(tmp_path), f"--out={tmp_path / 'a.png'}", "--paper=14x14cm", "--overwrite"]
    main([*command, "--palette=ink", "--palette=rose"])
    assert (tmp_path / "a-2.png").exists() and "Ignoring 1 .psd (logo.psd)" in capsys.readouterr().err
    main(command)
    assert sorted(path.name for path in tmp_path.glob("a*")) == ["a.png"]
