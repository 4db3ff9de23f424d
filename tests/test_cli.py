import subprocess
import sys

import pytest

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
