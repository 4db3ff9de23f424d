import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from PIL import Image

from sp_batik_jax import files
from sp_batik_jax.cli import COMMANDS, options
from sp_batik_jax.errors import UserError


def test_help_imports_nothing_heavy():
    script = f"""
import contextlib, sys
from sp_batik_jax.cli import main
for arguments in {[["--help"], *([name, "--help"] for name in COMMANDS)]}:
    with contextlib.suppress(SystemExit):
        main(arguments)
assert not {{"jax", "numpy", "torch", "tensorflow_datasets", "pyvips"}} & set(sys.modules)
"""
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert shown.count("usage:") == 1 + len(COMMANDS)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trian"], "no command 'trian'"),
        (["--config=eattn32", "--config.trian.steps=1"], "did you mean config.train.steps"),
        (["--config=eattn32", "--steps=1"], "--config.FIELD=VALUE"),
        (["generate", "run", "--bogus"], "--bogus"),
    ],
)
def test_mistakes_get_one_line(spawn, arguments, message):
    process = spawn(*arguments)
    _, said = process.communicate()
    assert (process.returncode, said.count("\n")) == (1, 1)
    assert message in said


def test_seed_lists():
    assert options.seeds("0-2, 7") == [0, 1, 2, 7]
    for text in ("", "-1", "3-1", "1-2-3", "a", "4294967296", "0-100000"):
        with pytest.raises(UserError):
            options.seeds(text)


def test_files_are_written_all_or_none(tmp_path):
    a, b = tmp_path / "a", tmp_path / "b"
    files.write_new({a: b"1"})
    files.write_new({a: b"1"})
    with pytest.raises(UserError, match="already exists"):
        files.write_new({b: b"2", a: b"2"})
    with pytest.raises(KeyboardInterrupt), files.atomic(a) as scratch:
        scratch.write_bytes(b"half")
        raise KeyboardInterrupt
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a": b"1"}


def test_what_a_killed_writer_left_goes_with_the_next_write_and_a_live_ones_stays(tmp_path):
    script = "import sys, pathlib; from sp_batik_jax import files\n"
    script += "with files.atomic(pathlib.Path(sys.argv[1], 'a')) as path: path.touch(); print(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    live, killed = (subprocess.Popen([sys.executable, "-uc", script, tmp_path], **pipes) for _ in range(2))
    assert live.stdout.readline() and killed.stdout.readline()
    killed.kill()
    killed.communicate()
    files.write(tmp_path / "b", "")
    assert len(list(tmp_path.iterdir())) == 2
    live.communicate(b"\n")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]


def test_a_closed_terminal_leaves_no_partial_file(spawn, tmp_path):
    Image.new("RGB", (2, 2)).save(tile := tmp_path / "tile.png")
    process = spawn("repeat", tile, "--size=4mx4m", f"--out={tmp_path / 'out' / 'a.png'}", preexec_fn=hear_hang_ups)
    while not list(tmp_path.glob("out/.*")):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)
    process.send_signal(signal.SIGHUP)
    assert process.wait(60) == 128 + signal.SIGHUP and not list((tmp_path / "out").iterdir())


def hear_hang_ups():
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def test_a_reader_that_has_seen_enough_gets_no_complaint(spawn):
    reading, writing = os.pipe()
    os.close(reading)
    process = spawn("inspect", Path(__file__).parent / "formats/prepared-1/tiles", stdout=writing)
    os.close(writing)
    assert (process.communicate()[1], process.returncode) == ("", 141)
