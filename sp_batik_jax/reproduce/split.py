"""Holding designs out of training, so that memorising can be told from learning."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array, csgraph

from sp_batik_jax import files, images
from sp_batik_jax.data import listing
from sp_batik_jax.data.sources import Dataset
from sp_batik_jax.errors import UserError
from sp_batik_jax.prepare import advice, duplicates

# 12a.png, 12b.png and 12b-kawung.png are phases of design 12, and rosea.png and roseb.png of rose.
_PHASE = re.compile(r"(?<=\d)[ab](?=-[^/]*$)|[ab]$", re.IGNORECASE)


def _design_name(name: str) -> str:
    return _PHASE.sub("", re.sub(r"\.\w+$", "", name))


def _signature(image: np.ndarray) -> duplicates.Signature:
    return duplicates.signature(advice.thumbnail(np.asarray(image)))


def designs(dataset: Dataset) -> np.ndarray:
    """A number for each image, shared by those that differ only in phase, going by their names or by their pixels."""
    count = len(dataset.names)
    seen, first, links = duplicates.Seen(count, any_phase=True), dict[str, int](), []
    for index, (name, image) in enumerate(zip(dataset.names, dataset.images, strict=True)):
        original = seen.original_of(str(index), _signature(image))
        links += [(index, first.setdefault(_design_name(name), index)), (index, int(original or index))]
    graph = coo_array((np.ones(len(links)), np.transpose(links)), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1]


def held_out(dataset: Dataset, share: float) -> np.ndarray:
    """Whether each image is held out: always the same designs for the same images."""
    labels = designs(dataset)
    total = labels.max() + 1
    count = max(1, round(share * total))
    if count >= total:
        raise UserError(f"Holding out {count} of {total} designs leaves none to train on; lower --held-out.")
    # RandomState's stream is frozen across NumPy's versions.
    return np.isin(labels, np.random.RandomState(0).permutation(total)[:count])


def folders(out: Path, dataset: Dataset, share: float) -> tuple[Path, Path]:
    """Where the training images and the held-out ones go."""
    parent = out / "data" / f"{dataset.fingerprint[:8]}-{share:g}"
    return parent / "train", parent / "held-out"


def write(dataset: Dataset, held: np.ndarray, destinations: Sequence[Path]) -> None:
    """Writes whichever files are not there yet. Their numbers keep the set's order."""

    def save(index: int) -> None:
        stem = re.sub(r"[^\w-]", "_", Path(dataset.names[index]).stem, flags=re.ASCII)[:80]
        path = destinations[int(held[index])] / f"{index:06}-{stem}.png"
        if not path.exists():
            files.write(path, images.encode_png(np.asarray(dataset.images[index]), dataset.cell.png_text()))

    list(listing.in_parallel(save, range(len(held)), "Splitting"))
