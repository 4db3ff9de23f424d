"""Scoring samples against one set of real images: built once, then called at each checkpoint."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from sp_batik_jax.errors import UserError
from sp_batik_jax.metrics import copies, distances, extractors, features, neighbours, pixels, samples
from sp_batik_jax.metrics.features import Stack
from sp_batik_jax.metrics.samples import Samples
from sp_batik_jax.runs.sampling import Model
from sp_batik_jax.symmetry.cell import SQUARE, Cell

VERSION = 2
PRDC = ("precision", "recall", "density", "coverage")


class Assessment(NamedTuple):
    """Scores, and each sample's nearest real image if any network ran."""

    scores: dict[str, Any]
    nearest: copies.Nearest | None


def networks(settings: ConfigDict) -> dict[str, str]:
    """The extractor of each metric that config.eval asks for."""
    every = {"fid": settings.fid_network, "kid": settings.fid_network, "fd_dino": "dinov2"}
    every |= dict.fromkeys(PRDC, settings.prdc_network)
    return {metric: network for metric, network in every.items() if metric in settings.metrics}


def require_enough(settings: ConfigDict, count: int, what: str) -> None:
    """Refuses a count of images that is too few for the metrics asked for."""
    if {*settings.metrics} & {*PRDC} and count <= settings.k:
        raise UserError(
            f"Precision, recall, density and coverage need more than k = {settings.k} {what}, and there are {count}; "
            "give more, lower --config.eval.k, or leave those metrics out."
        )
    if settings.metrics and count < 2:
        raise UserError(f"Scores need at least two {what}; give more, or pass --config.eval.metrics= for none.")


def _unseen(held_out: Stack, reals: Stack) -> Stack:
    seen = set(features.digests(reals))
    fresh = [digest not in seen for digest in features.digests(held_out)]
    if not any(fresh):
        raise UserError("Every held-out image is also a training image; give designs that the model never saw.")
    return held_out if all(fresh) else held_out[fresh]


class Evaluator:
    """Loads only the extractors that the metrics need, and runs each once however many metrics share it.

    Given the reals' `cell`, the networks see reals and samples as each lie on the page. Otherwise they see the arrays.
    """

    def __init__(
        self,
        reals: Stack,
        settings: ConfigDict,
        pretrained_dir: str = "",
        held_out: Stack | None = None,
        cell: Cell | None = None,
    ) -> None:
        self._on_page, self.cell = cell is not None, cell or SQUARE
        self.reals, self.k, self.seed = reals, settings.k, settings.seed
        self.count = settings.samples or len(reals)
        self._settings, self._networks = settings, networks(settings)
        require_enough(self._settings, len(reals), "real images")
        require_enough(self._settings, self.count, "samples")
        self._held_out = None if held_out is None else _unseen(held_out, reals)
        used = list(dict.fromkeys(self._networks.values()))
        if held_out is not None and not used:
            raise UserError("The memorisation check needs a network's features; ask for at least one metric.")
        # Copies are sought with DINOv2 where it runs anyway, and else with the last network that does.
        self._copy_network = "dinov2" if "dinov2" in used else next(reversed(used), "")
        self._extractors = {name: extractors.load(name, pretrained_dir) for name in used}

    @functools.cached_property
    def _real_features(self) -> dict[str, np.ndarray]:
        return features.cached(self._extractors, self.reals, "Real features", self.cell) if self._extractors else {}

    @functools.cached_property
    def _real_gaussians(self) -> dict[str, distances.Gaussian]:
        asked = [metric for metric in ("fid", "fd_dino") if metric in self._networks]
        return {metric: distances.fit(self._real_features[self._networks[metric]]) for metric in asked}

    @functools.cached_property
    def _real_errors(self) -> dict[str, Any]:
        errors = functools.partial(pixels.errors, cell=self.cell)
        rows = features.extract({"": errors}, features.chunks(self.reals), len(self.reals), "Real tiles")
        return {f"real_{name}": value for name, value in pixels.summary(rows[""], self.cell).items()}

    @functools.cached_property
    def _held_out_distances(self) -> np.ndarray | None:
        if self._held_out is None:
            return None
        name = self._copy_network
        found = features.cached({name: self._extractors[name]}, self._held_out, "Held-out features", self.cell)
        return neighbours.nearest(found[name], self._real_features[name])[0]

    def _metrics(self, fakes: Mapping[str, np.ndarray]) -> dict[str, float]:
        both = {metric: (self._real_features[name], fakes[name]) for metric, name in self._networks.items()}
        values = {
            metric: distances.frechet(gaussian, distances.fit(both[metric][1]))
            for metric, gaussian in self._real_gaussians.items()
        }
        if "kid" in both:
            values["kid"] = distances.kernel(*both["kid"])
        if asked := [metric for metric in PRDC if metric in both]:
            values |= neighbours.prdc(*both[asked[0]], self.k)
        return {metric: values[metric] for metric in self._networks}

    def _measure(self, drawn: Samples) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        count = len(drawn.names)
        require_enough(self._settings, count, "samples")
        functions = self._extractors | {"pixels": functools.partial(pixels.errors, cell=drawn.cell)}
        rows = features.extract(
            functions, drawn.draw(range(count)), count, "Scoring", drawn.cell if self._on_page else SQUARE
        )
        provenance = {
            "version": VERSION,
            "samples": count,
            "reals": len(self.reals),
            "size": self.reals.shape[1],
            "seed": drawn.seed,
            "k": self.k,
            "mirror": drawn.mirror,
            "extractors": {metric: extractors.EXTRACTORS[name].description for metric, name in self._networks.items()},
        }
        return self._metrics(rows) | pixels.summary(rows["pixels"], drawn.cell) | provenance, rows

    def samples(self, model: Model) -> Samples:
        """Those that `score` draws from the model."""
        return samples.of_model(model, self.count, self.seed)

    def score(self, model: Model) -> dict[str, Any]:
        """The metrics of a model, its symmetry and seam errors, and how they were got."""
        return self._measure(self.samples(model))[0]

    def assess(self, drawn: Samples) -> Assessment:
        """As `score`, with the real images' own errors to compare with, and the checks for copying."""
        scores, rows = self._measure(drawn)
        scores |= self._real_errors
        if not (name := self._copy_network):
            return Assessment(scores, None)
        nearest = copies.Nearest(*neighbours.nearest(rows[name], self._real_features[name]))
        scores["extractors"]["copies"] = extractors.EXTRACTORS[name].description
        if self._held_out_distances is not None:
            scores["memorisation"] = copies.memorisation(nearest.distances, self._held_out_distances)
        return Assessment(scores, nearest)
