"""The TFDS builder. It needs neither TensorFlow nor Beam."""

import contextlib
import itertools
import os
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from huggingface_hub.file_download import http_get
from tensorflow_datasets.core import file_adapters

from sp_batik_jax import files, images
from sp_batik_jax.data import listing
from sp_batik_jax.errors import UserError

HOMEPAGE = "https://data.mendeley.com/datasets/7hzr5539ws"
ARCHIVE_URL = "https://data.mendeley.com/public-api/zip/7hzr5539ws/download/1"
URL_VARIABLE = "ITB_MBATIK_URL"  # a mirror's address, or empty for no download
USER_AGENT = "sp-batik-jax (TFDS builder for ITB-mBatik)"
DESIGNS = 608
PHASES = ("a", "b")

_CITATION = f"""@misc{{itb_mbatik,
  author = {{Chrystian and Wahyono}},
  title = {{{{ITB-mBatik}}}},
  year = {{2023}},
  howpublished = {{Mendeley Data}},
  note = {{The data set of the SP-BatikGAN paper}},
  url = {{{HOMEPAGE}}}
}}"""
_PATCH_NAME = re.compile(r"(?<!\d)(\d{1,9})[ _-]?([ab])$")

Patches = dict[tuple[int, str], listing.Entry]


def _batched(examples: Iterable[Any], size: int) -> Iterator[list[Any]]:
    rest = iter(examples)
    while batch := list(itertools.islice(rest, size)):
        yield batch


# TFDS 4.9.10's own skips ever more examples between batches, so its Parquet writer keeps 400 of 1,216.
file_adapters._batched = _batched


def _patches(found: list[listing.Entry], place: Path) -> Patches:
    """The set by design and phase, if these files hold all of it."""
    matches = ((_PATCH_NAME.search(PurePosixPath(entry.name).stem.lower()), entry) for entry in found)
    named = [((int(match[1]), match[2]), entry) for match, entry in matches if match]
    patches = dict(named)
    lacking = sorted({(design, phase) for design, _ in patches for phase in PHASES} - {*patches})
    if lacking or not len(named) == len(patches) == DESIGNS * len(PHASES):
        detail = f" (it lacks {listing.listed((f'{d}{phase}' for d, phase in lacking), 5)})" if lacking else ""
        raise UserError(
            f"{place} holds {len(named):,} images named like 0a.png and 0b.png{detail}, "
            f"where ITB-mBatik has {DESIGNS * len(PHASES):,}, two for each of {DESIGNS} designs"
        )
    return patches


def _download(path: Path) -> None:
    """Hugging Face's downloader resumes a stalled transfer. TFDS's has no time limit, so it would seem to hang."""
    url = os.environ.get(URL_VARIABLE, ARCHIVE_URL)
    if not url:
        raise UserError(f"{URL_VARIABLE} is empty, which turns the download off")
    with files.atomic(path) as scratch:
        with scratch.open("wb") as file:
            try:
                http_get(url, file, headers={"User-Agent": USER_AGENT}, displayed_filename=path.name)
            except Exception as error:  # whose types depend on that library's HTTP client
                status = getattr(getattr(error, "response", None), "status_code", None)
                cause = f"answered {status}" if status else f"failed with {type(error).__name__}: {error}"
                raise UserError(f"the download from {url} {' '.join(cause.split())[:200].rstrip('.')}") from error
        if not zipfile.is_zipfile(scratch):
            raise UserError(f"{url} sent something other than a zip")


@contextlib.contextmanager
def _locate(manual: Path) -> Iterator[Patches]:
    """The first complete copy put under `manual` by hand, or else a download, which is kept there."""
    own = manual / "itb_mbatik"
    root = own if own.is_dir() and any(own.iterdir()) else manual
    archives = [path for path in sorted(root.rglob("*.[zZ][iI][pP]")) if not path.name.startswith(".")]
    faults = []
    with contextlib.ExitStack() as opened:
        for place in [*archives, root] if root.is_dir() else []:
            try:
                patches = _patches(opened.enter_context(listing.find(place)), place)
                break
            except UserError as error:
                faults.append(str(error).partition(";")[0])
        else:
            archive = own / "itb_mbatik.zip"
            try:
                if root == own and any(not path.name.startswith(".") for path in own.iterdir()):
                    raise UserError(faults[0])
                _download(archive)
                patches = _patches(opened.enter_context(listing.find(archive)), archive)
            except UserError as error:
                cause = "; ".join(dict.fromkeys([*faults[:1], str(error).partition(";")[0]]))
                raise UserError(
                    f"Can't get ITB-mBatik: {cause}. Download it from {HOMEPAGE} and put the zip or its unpacked "
                    f"folder in {own}, or run without it: --config.data.source=synthetic"
                ) from error
        yield patches


def _as_png(entry: listing.Entry) -> bytes | None:
    """The file itself if it is a plain 8-bit RGB PNG, else a conversion to one; None if it is broken."""
    try:
        file = entry.fetch()
        content = file.read_bytes() if isinstance(file, Path) else file
        pixels = images.read(content)
    except images.UnreadableError:
        return None
    return content if content.startswith(b"\x89PNG") and content[24:26] == b"\x08\x02" else images.encode_png(pixels)


class ItbMbatik(tfds.core.GeneratorBasedBuilder):
    """1,216 symmetric batik patches: 608 designs in two phases."""

    VERSION = tfds.core.Version("1.0.0")
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"If the download fails, put the zip from {HOMEPAGE} in manual_dir/itb_mbatik."

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            "image": tfds.features.Image(shape=(None, None, 3), encoding_format="png"),
            "design_id": np.int32,
            "phase": tfds.features.ClassLabel(names=PHASES),
            "file_name": tfds.features.Text(),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            description="Symmetric patches of 608 digital batik designs, each cut at two phases of its repeat.",
            features=tfds.features.FeaturesDict(features),
            homepage=HOMEPAGE,
            citation=_CITATION,
            license="CC BY-NC-SA",
            disable_shuffling=True,  # the order of the unpacked folder, so that both have one fingerprint
        )

    def _as_dataset(self, split: str, decoders: Any = None, **options: Any) -> Any:
        """Lets `tfds.load` read a copy that training prepared for `tfds.data_source`, which it otherwise refuses."""
        if self.info.file_format == tfds.core.FileFormat.TFRECORD:
            return super()._as_dataset(split, decoders, **options)
        import tensorflow as tf

        source = self.as_data_source(split, deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES)
        records = tf.data.Dataset.from_generator(
            lambda: map(bytes, source), output_signature=tf.TensorSpec((), tf.string)
        )
        return records.map(lambda record: self.info.features.deserialize_example(record, decoders=decoders))

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
        try:
            manual = dl_manager.manual_dir
        except AssertionError:  # how TFDS says that it is empty
            manual = dl_manager.download_dir / "manual"
        return {"train": self._generate_examples(Path(manual))}

    def _generate_examples(self, manual: Path) -> Iterator[tuple[int, dict[str, Any]]]:
        with _locate(manual) as patches:
            keys = sorted(patches)
            contents = listing.in_parallel(_as_png, [patches[key] for key in keys], "Checking")
            broken = []
            for index, ((design, phase), png) in enumerate(zip(keys, contents, strict=True)):
                if png is None:
                    broken.append(patches[design, phase].name)
                    continue
                yield index, {"image": png, "design_id": design, "phase": phase, "file_name": f"{design}{phase}.png"}
        if broken:
            raise UserError(f"In {manual}, can't read {listing.listed(broken, 500)}; download ITB-mBatik again.")
