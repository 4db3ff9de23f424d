"""Image sets from TensorFlow Datasets, read without TensorFlow."""

import contextlib
import functools
import io
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds

import tfds_itb_mbatik  # noqa: F401 (registers itb_mbatik)
from sp_batik_jax.data.listing import Entry
from sp_batik_jax.errors import UserError

_FORMAT = "parquet" if sys.platform == "win32" else "array_record"  # which has no Windows build
_LENGTH, _CHECKSUM = 8, 4  # bytes
_INSTEAD = "or run without it: --config.data.source=synthetic"


def _is_news(record: logging.LogRecord) -> bool:
    """TFDS warns that a set has no description whenever it is not prepared yet."""
    return "has no dataset_info.json" not in record.getMessage()


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """TFDS prints on standard output, where ours may be JSON, and draws its bars in log files too."""
    logger = logging.getLogger("absl")
    logger.addFilter(_is_news)
    tfds.display_progress_bar(sys.stderr.isatty())
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logger.removeFilter(_is_news)
        tfds.enable_progress_bar()


def _prepared(name: str) -> Any:
    try:
        with _quietly():
            builder = tfds.builder(name)
            if not builder.is_prepared():
                options = tfds.download.DownloadConfig(try_download_gcs=False)
                builder.download_and_prepare(file_format=_FORMAT, download_config=options)
    except UserError:
        raise
    except tfds.core.DatasetNotFoundError as error:
        raise UserError(f"TFDS has no data set {name!r}; check the name in its catalogue, {_INSTEAD}") from error
    except Exception as error:  # each builder fails in its own way
        advice = "install that module (TensorFlow is the `tf` extra)" if isinstance(error, ImportError) else "try again"
        raise UserError(f"TFDS can't prepare {name} ({_cause(error)}); {advice}, {_INSTEAD}") from error
    return builder


@contextlib.contextmanager
def _reading(builder: Any) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each file format fails in its own way
        raise UserError(
            f"Can't read the prepared copy of {builder.name} ({_cause(error)}); "
            f"if it is damaged, delete {builder.data_dir} and it will be prepared again."
        ) from error


def _tfrecords(path: str) -> Iterator[Callable[[], bytes]]:
    """TFDS reads these only with TensorFlow. Each record is its length, a checksum, its bytes and their checksum."""

    from tensorboardX.record_writer import masked_crc32c  # here, since it imports torch where that is installed

    def read(start: int, length: int) -> bytes:
        with Path(path).open("rb") as file:
            file.seek(start)
            record, checksum = file.read(length), int.from_bytes(file.read(_CHECKSUM), "little")
        if checksum != masked_crc32c(record):
            raise ValueError("a record's checksum is wrong")
        return record

    with Path(path).open("rb") as file:
        while header := file.read(_LENGTH + _CHECKSUM):
            length = int.from_bytes(header[:_LENGTH], "little")
            yield functools.partial(read, file.tell(), length)
            file.seek(length + _CHECKSUM, os.SEEK_CUR)


def _records(builder: Any, split: str) -> list[Callable[[], bytes]]:
    """A reader for each serialised example. `data_source` can't open sets that TensorFlow prepared."""
    if builder.info.file_format == tfds.core.FileFormat.TFRECORD:
        return [read for path in builder.info.splits[split].filepaths for read in _tfrecords(str(path))]
    source = builder.as_data_source(split, deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES)
    lock = threading.Lock()

    def read(index: int) -> bytes:
        with lock:
            return bytes(source[index])

    return [functools.partial(read, index) for index in range(len(source))]


def entries(name: str) -> list[Entry]:
    """The images of a set's `train` split, or of all its splits if it has none. Prepares the set on first use."""
    builder = _prepared(name)
    features = builder.info.features
    keys = [key for key, feature in features.items() if isinstance(feature, tfds.features.Image)]
    if not keys:
        raise UserError(f"tfds:{name} has no images, only {', '.join(features)}; choose an image set.")
    key = "image" if "image" in keys else keys[0]
    undecoded = {image: tfds.decode.SkipDecoding() for image in keys}

    def field(read: Callable[[], bytes], name: str) -> bytes:
        with _reading(builder):
            return bytes(features.deserialize_example_np(read(), decoders=undecoded)[name])

    splits = ["train"] if "train" in builder.info.splits else list(builder.info.splits)
    named = builder.name == "itb_mbatik"  # whose file names say which design an image shows
    found = []
    for split in splits:
        with _reading(builder):
            records, promised = _records(builder, split), builder.info.splits[split].num_examples
            if len(records) != promised:
                raise EOFError(f"{split} holds {len(records):,} of its {promised:,} examples")
        for index, read in enumerate(records):
            label = field(read, "file_name").decode() if named else f"{split}-{index}"
            found.append(Entry(label, functools.partial(field, read, key)))
    return found
