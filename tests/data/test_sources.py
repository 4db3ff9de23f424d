import os
import shutil
import sys
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sp_batik_jax import images
from sp_batik_jax.data import listing, sources
from sp_batik_jax.errors import UserError

NAMES = ["2.PNG", "10.png", "Deep/er/kawung é <i>&.TiF", "extra/x y.WebP"]


def noise(seed, shape=(32, 32)):
    return np.random.default_rng(seed).integers(0, 256, (*shape, 3), dtype=np.uint8)


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "my tiles"
    for seed, name in enumerate(NAMES):
        path = root / unicodedata.normalize("NFD", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(noise(seed)).save(path, lossless=True)
    for litter in ("__MACOSX/2.png", "._2.png", ".git/a.png", "Thumbs.db", "notes.txt", "contact-sheet-0.png"):
        (root / litter).parent.mkdir(exist_ok=True)
        (root / litter).write_bytes(b"litter")
    return root


def test_a_folder_is_read_in_natural_order_without_litter(folder):
    (folder / "Deep/loop").symlink_to(folder)
    data = sources.load(str(folder), 32)
    assert data.names == NAMES
    np.testing.assert_array_equal(data.images, [noise(seed) for seed in range(4)])


def test_a_zip_and_a_zip_in_a_zip_equal_their_folder(folder, tmp_path):
    inner = shutil.make_archive(str(tmp_path / "inner"), "zip", folder)
    with zipfile.ZipFile(tmp_path / "outer.ZIP", "w") as outer:
        outer.write(inner, "upload/inner.zip")
    loaded = [sources.load(str(source), 32) for source in (folder, inner, tmp_path / "outer.ZIP")]
    assert len({data.fingerprint for data in loaded}) == 1
    assert loaded[1].names == NAMES


def test_the_fingerprint_sees_one_pixel(folder):
    before = sources.load(str(folder), 32).fingerprint
    changed = noise(1)
    changed[5, 5, 0] ^= 1
    (folder / "10.png").write_bytes(images.encode_png(changed))
    assert sources.load(str(folder), 32).fingerprint != before


def test_every_unusable_file_is_named_in_one_line(folder):
    (folder / "empty.png").touch()
    (folder / "new\nline.jpg").write_text("<html>")
    (folder / "gone.png").symlink_to(folder / "nowhere")
    (folder / "wide.png").write_bytes(images.encode_png(noise(0, (32, 48))))
    with pytest.raises(UserError) as refusal:
        sources.load(str(folder), 32)
    assert "\n" not in str(refusal.value)
    for part in ("empty.png", "new_line.jpg", "gone.png", "wide.png (48×32)", f"prepare '{folder}'"):
        assert part in str(refusal.value)


def test_a_damaged_or_oversized_zip_member_is_named(tmp_path, monkeypatch):
    path = tmp_path / "set.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("damaged.png", images.encode_png(noise(0)))
        archive.writestr("bomb.png", bytes(10**6), zipfile.ZIP_DEFLATED)
    content = bytearray(path.read_bytes())
    content[500] ^= 1
    path.write_bytes(content)
    monkeypatch.setattr(listing, "MAX_MEMBER_BYTES", 10**5)
    with pytest.raises(UserError, match=r"bomb.png \(it unpacks to over.*damaged.png \(its part of the zip"):
        sources.load(str(path), 32)


@pytest.mark.parametrize(
    ("file", "source", "message"),
    [
        ("a.txt", ".", "no images"),
        ("IMG_1.HEIC", ".", "only 1 .heic"),
        ("a.txt", "missing", "There is no"),
        ("set.zip", "set.zip", "not an image or a whole zip"),
    ],
)
def test_a_source_without_images_says_why(tmp_path, file, source, message):
    (tmp_path / file).write_text("text")
    with pytest.raises(UserError, match=message):
        sources.load(str(tmp_path / source), 32)


def test_no_file_but_notes_and_litter_is_skipped_in_silence(folder, tmp_path, capsys):
    sources.load(folder, 32)
    assert not capsys.readouterr().err
    for name in ("b.pdf", "a.PDF", "Deep/c.pdf", "design.psd", "logo.cdr", "scan", "LICENSE"):
        (folder / name).touch()
    for source in (folder, shutil.make_archive(str(tmp_path / "set"), "zip", folder)):
        assert sources.load(source, 32).names == NAMES
        assert capsys.readouterr().err.startswith(
            "Ignoring 1 with no suffix (scan), 1 .cdr (logo.cdr), 3 .pdf (a.PDF, b.pdf and 1 more), 1 .psd (design.psd)"
        )


def test_one_file_is_judged_by_what_it_holds(tmp_path):
    (tmp_path / "scan").write_bytes(images.encode_png(noise(0)))
    np.testing.assert_array_equal(sources.load(tmp_path / "scan", 32).images, [noise(0)])
    Image.fromarray(noise(0)).save(tmp_path / "page.pdf")
    with pytest.raises(UserError, match=r"page\.pdf: it is a PDF"):
        sources.load(tmp_path / "page.pdf", 32)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_one_image_with_a_name_that_is_not_utf8(tmp_path):
    Path(os.fsdecode(bytes(tmp_path) + b"/caf\xe9.png")).write_bytes(images.encode_png(noise(0)))
    data = sources.load(str(tmp_path), 64)
    assert (data.names, data.images.shape) == (["caf_.png"], (1, 64, 64, 3))


def test_a_set_too_large_for_memory_is_mapped_from_disk(folder, monkeypatch):
    expected = sources.load(str(folder), 32)
    monkeypatch.setattr(sources, "MEMORY_LIMIT_BYTES", 1000)
    mapped = sources.load(str(folder), 32)
    assert isinstance(mapped.images, np.memmap)
    assert mapped.fingerprint == expected.fingerprint
    np.testing.assert_array_equal(mapped.images, expected.images)


def test_workers_never_run_far_ahead():
    started = []
    for result in listing.in_parallel(lambda item: started.append(item) or item, range(500), "Counting"):
        assert len(started) <= result + 4 * listing.WORKERS + 1
    assert sorted(started) == list(range(500))
