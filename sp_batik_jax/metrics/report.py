"""Scores as text that explains itself."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple


class Metric(NamedTuple):
    label: str
    digits: int
    lower_is_better: bool
    meaning: str

    def show(self, value: float) -> str:
        return f"{value:.{self.digits}f}"


# In the paper's order where it has one.
METRICS = {
    "fid": Metric("FID", 2, True, "Fréchet distance of samples from reals; fewer images make it higher"),
    "kid": Metric("KID", 5, True, "kernel distance; unbiased, so it can fall just below 0"),
    "fd_dino": Metric("FD-DINOv2", 2, True, "Fréchet distance on features learnt without ImageNet's labels"),
    "precision": Metric("precision", 3, False, "quality: share of samples that lie among the reals"),
    "density": Metric("density", 3, False, "quality, less swayed by outliers; about 1 for real images"),
    "recall": Metric("recall", 3, False, "variety: share of reals that lie among the samples"),
    "coverage": Metric("coverage", 3, False, "variety: share of reals with a sample close by"),
}
_FLIPS = {"h": "left-right", "v": "top-bottom", "n": "falling diagonal", "p": "rising diagonal"}


def _aligned(rows: Sequence[Sequence[str]], numeric: range) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = [">" if index in numeric else "<" for index in range(len(widths))]
    return ["  ".join(map("{:{}{}}".format, row, sides, widths)).rstrip() for row in rows]


def _measures(scores: Mapping[str, Any]) -> Iterator[tuple[str, str, str, str]]:
    """Each line's name, value, which way is better, and meaning."""
    for name, metric in METRICS.items():
        if name in scores:
            yield (
                metric.label,
                metric.show(scores[name]),
                "lower" if metric.lower_is_better else "higher",
                metric.meaning,
            )
    for flip, axis in _FLIPS.items():
        meaning = f"grey levels changed by the {axis} flip (reals: {scores['real_symmetry_error'][flip]:.2f})"
        yield f"symmetry {flip}", f"{scores['symmetry_error'][flip]:.2f}", "as reals", meaning
    meaning = f"grey levels of extra jump where tiles meet (reals: {scores['real_seam_error']:.2f})"
    yield "seam", f"{scores['seam_error']:.2f}", "lower", meaning
    if check := scores.get("memorisation"):
        meaning = f"median distance to the nearest real, over that of {check['held_out']:,} held-out images"
        yield "novelty", f"{check['ratio']:.3f}", "1 or more", meaning
        meaning = "share of samples nearer a real than 95% of held-out images are"
        yield "too close", f"{check['close_share']:.3f}", "to 0.05", meaning


def extractor_lines(scores: Mapping[str, Any]) -> list[str]:
    users: dict[str, list[str]] = {}
    for name, description in scores["extractors"].items():
        users.setdefault(description, []).append(METRICS[name].label if name in METRICS else "the copy check")
    return [f"{', '.join(names)}: {description}." for description, names in users.items()]


def conditions(scores: Mapping[str, Any]) -> str:
    seed = "" if scores["seed"] is None else f" (seed {scores['seed']})"
    mirror = f", mirrored afterwards to {scores['mirror']}," if scores["mirror"] else ""
    return (
        f"{scores['samples']:,} samples{seed}{mirror} against {scores['reals']:,} real images, "
        f"at {scores['size']} px, with k = {scores['k']}."
    )


def text(results: Sequence[Mapping[str, Any]]) -> str:
    """One set of scores with a line for each measure, or several with a line for each step and a key."""
    last = results[-1]
    if len(results) == 1:
        lines = [f"Step {last['step']:,}.", ""] if "step" in last else []
        lines += _aligned([("measure", "value", "better", "meaning"), *_measures(last)], range(1, 2))
        for pair in last.get("copies", [])[:1]:
            lines += [
                "",
                f"The closest pair is {pair['sample']} and real {pair['real']}; --copies=FILE.png shows more.",
            ]
    else:
        header = ["step", *(name for name, *_ in _measures(last))]
        steps = [[f"{scores['step']:,}", *(value for _, value, *_ in _measures(scores))] for scores in results]
        key = [("measure", "better", "meaning"), *((name, *rest) for name, _, *rest in _measures(last))]
        lines = [*_aligned([header, *steps], range(len(header))), "", *_aligned(key, range(0))]
    caution = "Compare only scores with the same extractor and the same numbers of images."
    return "\n".join([*lines, "", conditions(last), *extractor_lines(last), caution])
