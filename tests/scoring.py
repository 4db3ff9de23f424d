"""Stand-ins for the extractors, for tests of everything round them. tests/pretrained tests the real ones."""

import collections
import types

import jax
import pytest

from sp_batik_jax.metrics import extractors


@jax.jit
def thumbnails(batch):
    return jax.image.resize(batch / 255, (len(batch), 8, 8, 3), "linear").reshape(len(batch), -1)


@pytest.fixture(autouse=True)
def toy_extractors(monkeypatch, tmp_path):
    """Counts each extractor's loads, as "load NAME", and the images through it."""
    counts = collections.Counter()

    def toy(name):
        def features(_, batch):
            counts[name] += len(batch)
            return thumbnails(batch)

        return extractors.Extractor(f"toy {name}", lambda _: counts.update([f"load {name}"]) or {}, features)

    monkeypatch.setattr(extractors, "EXTRACTORS", {name: toy(name) for name in extractors.EXTRACTORS})
    own_cache = types.SimpleNamespace(user_cache_path=lambda _: tmp_path / "cache")
    monkeypatch.setattr("sp_batik_jax.metrics.features.platformdirs", own_cache)
    return counts
