import http.server
import importlib.util
import io
import logging
import socket
import threading
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow_datasets as tfds
from huggingface_hub import constants, file_download
from PIL import Image
from tensorboardX.record_writer import RecordWriter

from sp_batik_jax import images
from sp_batik_jax.data import sources
from sp_batik_jax.data import tfds as reader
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
    """Points the builder at a local server that gives these answers in turn, then the last for ever.

    An answer is a status or None for silence, a body, and the share of it to send before `stall` or hanging up.
    """
    answers, asked, done = [], [], threading.Event()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 0.3)
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 1000)
    monkeypatch.setattr(file_download, "time", SimpleNamespace(sleep=lambda seconds: None))

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.headers)
            self.answer(*(answers.pop(0) if len(answers) > 1 else answers[0]))

        def answer(self, status, body=b"", share=1, stall=False):
            if status:
                start = int(self.headers["Range"][6:-1]) if status == 206 else 0
                self.send_response(status)
                self.send_header("Content-Length", str(len(body) - start))
                if status == 206:
                    self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
                self.end_headers()
                self.wfile.write(body[start : int(share * len(body))])
            if stall or not status:
                done.wait(10)

    def give(*given):
        answers[:] = given
        return asked

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    monkeypatch.setenv(builder.URL_VARIABLE, f"http://127.0.0.1:{server.server_port}/set")
    yield give
    done.set()
    server.shutdown()
    server.server_close()


def place(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def test_the_download_is_built_once_and_read_in_order(serve):
    serve((200, archive()))
    np.testing.assert_array_equal(sources.load("tfds:itb_mbatik", 32).images, list(PATCHES.values()))
    serve((403,))
    assert sources.load("tfds:itb_mbatik", 32).names == list(PATCHES)


@pytest.mark.parametrize("again", [206, 200], ids=["resumed", "started again"])
def test_the_download_outlasts_silence_a_stall_and_a_hang_up(serve, manual, again):
    whole = archive()
    asked = serve((None,), (200, whole, 0.3, True), (again, whole, 0.6), (again, whole))
    assert sources.load("tfds:itb_mbatik", 32).names == list(PATCHES)
    assert (manual / "itb_mbatik.zip").read_bytes() == whole
    assert [request["Range"] for request in asked[2:4]] == [
        f"bytes={int(s * len(whole) / 1000)}000-" for s in (0.3, 0.6)
    ]
    assert {request["User-Agent"] for request in asked} == {builder.USER_AGENT}
    assert not any("Authorization" in request for request in asked)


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
        ((200, b"PK..", 0.5), "failed with"),
        ((None,), "Timeout"),
    ],
)
def test_a_failed_download_says_where_to_put_the_data(serve, manual, answer, cause):
    serve(answer)
    with pytest.raises(UserError) as refusal:
        sources.load("tfds:itb_mbatik", 32)
    for part in (cause, str(manual), "--config.data.source=synthetic"):
        assert part in str(refusal.value)
    assert "\n" not in str(refusal.value)
    serve((200, archive()))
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


class Greys(Swatches):
    """Enough examples for several of the Parquet writer's batches."""

    def _split_generators(self, dl_manager):
        return {"train": (example for grey in range(250) for example in self._generate_examples(grey))}


def test_parquet_which_windows_uses_keeps_every_example(monkeypatch):
    monkeypatch.setattr(reader, "_FORMAT", "parquet")
    assert sorted(sources.load("tfds:greys", 8).images[:, 0, 0, 0]) == list(range(250))


def test_a_copy_that_tensorflow_prepared_is_read_without_it(monkeypatch, tmp_path):
    def write_examples(path, iterator):
        writer = RecordWriter(str(path))  # TensorBoard's event files are TFRecords too
        for _, example in iterator:
            writer.write(example)
        writer.close()

    monkeypatch.setattr(tfds.core.file_adapters.TfRecordFileAdapter, "write_examples", staticmethod(write_examples))
    tfds.builder("greys").download_and_prepare(
        file_format="tfrecord", download_config=tfds.download.DownloadConfig(try_download_gcs=False, num_shards=2)
    )
    assert sorted(sources.load("tfds:greys", 8).images[:, 0, 0, 0]) == list(range(250))
    shard = next(tmp_path.rglob("greys-train.tfrecord-00001*"))
    shard.write_bytes(shard.read_bytes()[:-9])
    with pytest.raises(UserError, match="prepared copy of greys"):
        sources.load("tfds:greys", 8)


def test_the_callers_progress_bars_and_logging_are_left_as_they_were(capsys):
    filters = list(logging.getLogger("absl").filters)
    sources.load("tfds:swatches", 8)
    assert capsys.readouterr() == ("", "")
    list(tfds.core.utils.tqdm(range(2), "Mine"))
    assert "Mine" in capsys.readouterr().err
    assert logging.getLogger("absl").filters == filters


def test_a_copy_that_lost_examples_is_refused(monkeypatch):
    monkeypatch.setattr(reader, "_FORMAT", "parquet")
    monkeypatch.setattr(tfds.core.file_adapters, "_batched", lambda examples, size: [list(examples)[:size]])
    with pytest.raises(UserError, match=r"holds 100 of its 250 examples.*delete .*greys"):
        sources.load("tfds:greys", 8)


def test_a_shard_that_is_cut_short_is_refused(tmp_path):
    sources.load("tfds:swatches", 8)
    shard = next(tmp_path.rglob("swatches-light.*"))
    shard.write_bytes(shard.read_bytes()[:100])
    with pytest.raises(UserError, match=r"prepared copy of swatches.*delete .*swatches"):
        sources.load("tfds:swatches", 8)


def test_a_builder_that_needs_tensorflow_names_the_extra(monkeypatch):
    monkeypatch.setattr(Swatches, "_split_generators", lambda self, dl_manager: importlib.import_module("no_such_tf"))
    with pytest.raises(UserError, match=r"no_such_tf.*the `tf` extra"):
        sources.load("tfds:swatches", 8)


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
