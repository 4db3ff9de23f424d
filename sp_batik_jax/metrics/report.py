"""Scores as text that explains itself."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple


class Measure(NamedTuple):
    """How a score is shown and explained."""

    label: str
    digits: int
    better: str
    meaning: str  # a template, to be filled from the scores

    def show(self, value: float) -> str:
        """With as many digits as mean anything."""
        return f"{value:.{self.digits}f}"


_FLIPS = {
    "h": "the left-right flip",
    "v": "the top-bottom flip",
    "n": "the falling diagonal flip",
    "p": "the rising diagonal flip",
    "t60": "a sixth of a turn",
    "t120": "a third of a turn",
    "m0": "a mirror along the lattice",
    "m90": "a mirror across the lattice",
}
# In the paper's order where it has one.
MEASURES = {
    "fid": Measure("FID", 2, "lower", "Fréchet distance of samples from reals; fewer images make it higher"),
    "kid": Measure("KID", 5, "lower", "kernel distance; unbiased, so it can fall just below 0"),
    "fd_dino": Measure("FD-DINOv2", 2, "lower", "Fréchet distance on features learnt without ImageNet's labels"),
    "precision": Measure("precision", 3, "higher", "quality: share of samples that lie among the reals"),
    "density": Measure("density", 3, "higher", "quality, less swayed by outliers; about 1 for real images"),
    "recall": Measure("recall", 3, "higher", "variety: share of reals that lie among the samples"),
    "coverage": Measure("coverage", 3, "higher", "variety: share of reals with a sample close by"),
    "symmetry_error": Measure("symmetry", 2, "as reals", "grey levels changed by a flip, as a mean over all four"),
    "seam_error": Measure(
        "seam", 2, "lower", "grey levels of extra jump where tiles meet (reals: {real_seam_error:.2f})"
    ),
    "novelty": Measure(
        "novelty", 3, "1 or more", "median distance to a real, over that of {memorisation[held_out]:,} held-out images"
    ),
    "too_close": Measure("too close", 3, "to 0.05", "share of samples nearer a real than 95% of held-out images are"),
}


def figures(scores: Mapping[str, Any]) -> dict[str, float]:
    """One number for each measure that the scores hold."""
    found = {**scores, "symmetry_error": sum(scores["symmetry_error"].values()) / len(scores["symmetry_error"])}
    if check := scores.get("memorisation"):
        found |= {"novelty": check["ratio"], "too_close": check["close_share"]}
    return {name: found[name] for name in MEASURES if name in found}


def _aligned(rows: Sequence[Sequence[str]], numeric: range) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = [">" if index in numeric else "<" for index in range(len(widths))]
    return ["  ".join(map("{:{}{}}".format, row, sides, widths)).rstrip() for row in rows]


def _measures(scores: Mapping[str, Any]) -> Iterator[tuple[str, str, str, str]]:
    """Each line's name, value, which way is better, and meaning."""
    for name, value in figures(scores).items():
        each = MEASURES[name]
        if name != "symmetry_error":
            yield each.label, each.show(value), each.better, each.meaning.format(**scores)
            continue
        for flip in scores[name]:
            real = scores["real_symmetry_error"].get(flip)
            meaning = f"grey levels changed by {_FLIPS[flip]}" + ("" if real is None else f" (reals: {real:.2f})")
            yield f"symmetry {flip}", each.show(scores[name][flip]), each.better, meaning


def extractor_lines(scores: Mapping[str, Any]) -> list[str]:
    """A sentence for each network, naming the scores that rest on it."""
    users: dict[str, list[str]] = {}
    for name, description in scores["extractors"].items():
        users.setdefault(description, []).append(MEASURES[name].label if name in MEASURES else "the copy check")
    return [f"{', '.join(names)}: {description}." for description, names in users.items()]


def conditions(scores: Mapping[str, Any]) -> str:
    """A sentence on what was compared with what."""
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
