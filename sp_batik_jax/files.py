"""Writing files so that nothing is left half-written or replaced unasked."""

import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from sp_batik_jax.errors import UserError

PARTIAL_PREFIX = ".partial-"


def expanded(path: str | os.PathLike) -> Path:
    """A path as a user gave it. Shells leave the ~ in --out=~/x alone, and a folder named ~ is dangerous to delete."""
    return Path(os.path.expanduser(path))  # noqa: PTH111, which unlike Path's leaves a name such as ~draft.png alone


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a scratch path with the same suffix, which becomes `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex}{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def locked(path: Path, refusal: str = "") -> Iterator[None]:
    """Holds a lock that dies with its process. If another has it, this refuses in those words, or without any waits."""
    import filelock  # here, since it imports asyncio and `--help` imports this module

    try:
        held = filelock.FileLock(path, blocking=not refusal).acquire()
    except filelock.Timeout:
        raise UserError(refusal) from None
    with held:
        yield


def write(path: Path, content: bytes | str) -> None:
    """Writes or replaces a file atomically; text is UTF-8."""
    with atomic(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def refuse_existing(path: Path, overwrite: bool = False) -> None:
    if path.exists() and not overwrite:
        raise UserError(f"{path} already exists; choose another --out, or pass --overwrite.")


def write_new(contents: Mapping[Path, bytes], overwrite: bool = False) -> None:
    """Writes every file, or none if one would replace different content. Repeating a command is therefore harmless."""
    changed = {path: data for path, data in contents.items() if not (path.is_file() and path.read_bytes() == data)}
    for path in changed:
        refuse_existing(path, overwrite)
    for path, data in changed.items():
        write(path, data)
