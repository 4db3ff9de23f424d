import http.server
import importlib.util
import io
import socket
import threading
import zipfile

import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image

from sp_batik_jax import images
from sp_batik_jax.data import sources
from sp_batik_jax.errors import UserError
from tfds_itb_mbatik import builder

DESIGNS = 11
PATCHES = {
    f"{design}{phase}.png": np.random.default_rng([design, ord(phase)]).integers(0, 256, (32, 32, 3), dtype=np.uint8)
    for design in range(DESIGNS)
    for phase in "ab"
}


def archive(without=""):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as packed:
        packed.writestr("ITB-mBatik/preview.png", images.encode_png(PATCHES["0a.png"]))
        packed.writestr("__MACOSX/ITB-mBatik/._0a.png", b"litter")
        for name, pixels in PATCHES.items():
            png = io.BytesIO()
            Image.fromarray(pixels).convert("RGBA" if name == "1a.png" else "RGB").save(png, "PNG")
            if name != without:
                packed.writestr(f"ITB-mBatik/Some Folder/{name}", png.getvalue())
    return file.getvalue()


@pytest.fixture(autouse=True)
def manual(tmp_path, monkeypatch):
    """A fresh TFDS folder, a set of eleven designs, and no way to any other machine."""
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setenv(builder.URL_VARIABLE, "")
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(builder, "DESIGNS", DESIGNS)
    outside, look_up = [], socket.getaddrinfo

    def only_here(host, *arguments, **options):
        if host != "127.0.0.1":
            outside.append(host)
            raise OSError("tests stay on this machine")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_here)
    yield tmp_path / "tfds/downloads/manual/itb_mbatik"
    assert not outside


@pytest.fixture
def serve(monkeypatch):
    """Points the builder at a local server that gives one answer, or none."""
    answer, done = {}, threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if answer["status"] is None:
                done.wait(10)
                return
            self.send_response(answer["status"])
            self.send_header("Content-Length", str(len(answer["body"]) + answer["missing"]))
            self.end_headers()
            self.wfile.write(answer["body"])

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    monkeypatch.setenv(builder.URL_VARIABLE, f"http://127.0.0.1:{server.server_port}/set")
    yield lambda status, body=b"", missing=0: answer.update(status=status, body=body, missing=missing)
    done.set()
    server.shutdown()
    server.server_close()


def place(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def test_the_download_is_built_once_and_read_in_order(serve):
    serve(200, archive())
    np.testing.assert_array_equal(sources.load("tfds:itb_mbatik", 32).images, list(PATCHES.values()))
    serve(403)
    assert sources.load("tfds:itb_mbatik", 32).names == list(PATCHES)


def test_data_source_gives_images_ids_phases_and_credit(manual):
    place(manual.parent / "any name.zip", archive())
    source = tfds.data_source("itb_mbatik", split="train")
    assert (source[21]["design_id"], source[21]["phase"], source[21]["file_name"]) == (10, 1, b"10b.png")
    np.testing.assert_array_equal(source[2]["image"], PATCHES["1a.png"])
    info = tfds.builder("itb_mbatik").info
    assert info.redistribution_info.license == "CC BY-NC-SA"
    assert "Chrystian and Wahyono" in info.citation


def test_an_unpacked_folder_has_the_fingerprint_of_the_folder_source(manual):
    zipfile.ZipFile(io.BytesIO(archive())).extractall(manual)
    folder = sources.load(str(manual / "ITB-mBatik/Some Folder"), 32)
    assert sources.load("tfds:itb_mbatik", 32).fingerprint == folder.fingerprint


def test_an_incomplete_copy_is_refused(manual):
    place(manual / "set.zip", archive(without="7b.png"))
    with pytest.raises(UserError, match=r"holds 21 images.*lacks 7b.*has 22"):
        sources.load("tfds:itb_mbatik", 32)


def test_a_broken_file_is_named_and_leaves_nothing_prepared(manual):
    zipfile.ZipFile(io.BytesIO(archive(without="7b.png"))).extractall(manual)
    place(manual / "7b.png", b"broken")
    with pytest.raises(UserError, match=r"can't read 7b\.png"):
        sources.load("tfds:itb_mbatik", 32)
    assert not tfds.builder("itb_mbatik").is_prepared()


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((403,), "answered 403"),
        ((200, b"<html>Are you human?"), "other than a zip"),
        ((200, b"PK", 1000), "failed with"),
        ((None,), "Timeout"),
    ],
)
def test_a_failed_download_says_where_to_put_the_data(serve, manual, monkeypatch, answer, cause):
    monkeypatch.setattr(builder, "TIMEOUT_SECONDS", 0.3 if answer == (None,) else 5)
    serve(*answer)
    with pytest.raises(UserError) as refusal:
        sources.load("tfds:itb_mbatik", 32)
    for part in (cause, str(manual), "--config.data.source=synthetic"):
        assert part in str(refusal.value)
    assert "\n" not in str(refusal.value)
    serve(200, archive())
    assert len(sources.load("tfds:itb_mbatik", 32).images) == len(PATCHES)


class Swatches(tfds.core.GeneratorBasedBuilder):
    """Somebody else's set: grey, with another key and no train split."""

    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = tfds.features.FeaturesDict({"photo": tfds.features.Image(shape=(8, 8, 1)), "label": np.int64})
        return tfds.core.DatasetInfo(builder=self, features=features)

    def _split_generators(self, dl_manager):
        return {"dark": self._generate_examples(10), "light": self._generate_examples(200)}

    def _generate_examples(self, grey):
        png = io.BytesIO()
        Image.new("L", (8, 8), grey).save(png, "PNG")
        yield grey, {"photo": png.getvalue(), "label": 0}


def test_any_other_image_set_works():
    assert sources.load("tfds:swatches", 32).images.mean(axis=(1, 2, 3)).tolist() == [10, 200]


def test_an_unknown_set_is_refused():
    with pytest.raises(UserError, match="TFDS has no data set 'itb_batik'"):
        sources.load("tfds:itb_batik", 32)


@pytest.mark.skipif(importlib.util.find_spec("tensorflow") is None, reason="needs the tf extra")
@pytest.mark.parametrize("trained_first", [False, True])
def test_tfds_load_and_training_read_each_others_files(manual, trained_first):
    place(manual / "set.zip", archive())
    if trained_first:
        sources.load("tfds:itb_mbatik", 32)
    examples = list(tfds.as_numpy(tfds.load("itb_mbatik", split="train")))
    np.testing.assert_array_equal([example["image"] for example in examples], list(PATCHES.values()))
    np.testing.assert_array_equal(sources.load("tfds:itb_mbatik", 32).images, list(PATCHES.values()))
