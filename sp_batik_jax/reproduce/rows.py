"""The rows of a table: a config, its own overrides, and perhaps a group to mirror its samples to afterwards."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from sp_batik_jax import config as configs
from sp_batik_jax import symmetry
from sp_batik_jax.errors import UserError

_ATTENTION = ("san8", "san16", "eattn8", "eattn16", "eattn32")
SETS = {
    "table1": ("Table 1", ("baseline", "spe_hv", "spe_np", "spe_hvnp", "spe_hv_np")),
    "table2": ("Table 2", ("spe_hv", *_ATTENTION)),
    "figure4": ("Figure 4", [row for name in _ATTENTION for row in (name, f"{name}_no_spe: {name} spe.flips=")]),
    "comparison": ("Exact symmetry", ("eattn32", "eattn32_mirrored: eattn32 mirror=p4m", "exact")),
}
PAPER = "table1,table2,figure4"
OTHERS = "Rows"
# Scores are comparable only between rows that agree on these.
_SHARED = ("data.source", "data.synthetic_count", "model.size", "pretrained_dir")
_SHARED_EVAL = ("eval.fid_network", "eval.prdc_network", "eval.k", "eval.samples", "eval.seed")
# Names go into folder names, Markdown, CSV and plots, and these characters are plain text in them all.
_NOT_PLAIN = re.compile(r"^[\W_]+|[^\w .,=+-]")


class Row(NamedTuple):
    name: str
    config: ConfigDict
    mirror: str = ""


def plain(name: str) -> str:
    return _NOT_PLAIN.sub("", name)


def _row(source: str, own: Mapping[str, str], shared: Mapping[str, Any], name: str = "") -> Row:
    name = name or " ".join([Path(source).stem, *(f"{field}={value}" for field, value in own.items())])
    overrides = {**shared, **own}
    if "seed" in overrides:
        raise UserError("reproduce sets each run's seed itself; choose them with --seeds, as in --seeds=0-4.")
    if mirror := overrides.pop("mirror", ""):
        symmetry.group(mirror)
    metrics = configs.load(source, overrides | {"eval.patience": 0}).eval.metrics
    # The best checkpoint is chosen by FID.
    config = configs.load(source, overrides | {"eval.metrics": metrics if "fid" in metrics else ("fid", *metrics)})
    return Row(plain(name) or "row", config, mirror)


def parse(text: str, shared: Mapping[str, Any]) -> Row:
    """Reads `[NAME:] CONFIG [FIELD=VALUE ...] [mirror=GROUP]`. The row's own settings win over the shared ones."""
    named = re.fullmatch(r"(?:([^:=]+):\s)?(.*)", text, re.DOTALL)
    assert named
    try:
        source, *settings = shlex.split(named[2])
        own = dict(word.removeprefix("--").removeprefix("config.").split("=", 1) for word in settings)
    except ValueError:
        raise UserError(f"Can't read the row {text!r}; write it as 'NAME: CONFIG FIELD=VALUE ...'.") from None
    return _row(source, own, shared, (named[1] or "").strip())


def _require_comparable(rows: Sequence[Row]) -> None:
    by_name: dict[str, Row] = {}
    first = configs.flatten(rows[0].config)
    for row in rows:
        namesake, fields = by_name.setdefault(row.name, row), configs.flatten(row.config)
        if (configs.flatten(namesake.config), namesake.mirror) != (fields, row.mirror):
            raise UserError(f"Two different rows are called {row.name}; name one with --row='NAME: CONFIG ...'.")
        for field in (*_SHARED, *_SHARED_EVAL):
            if fields[field] != first[field]:
                raise UserError(
                    f"Rows {rows[0].name} and {row.name} differ in config.{field} ({first[field]!r} and "
                    f"{fields[field]!r}), so their scores could not be compared; set it for all with --config.{field}=."
                )


def distinct(tables: Mapping[str, Sequence[Row]]) -> list[Row]:
    return list({row.name: row for rows in tables.values() for row in rows}.values())


def tables(listed: str, written: Sequence[str], shared: Mapping[str, Any]) -> dict[str, list[Row]]:
    """The rows under each title, from a list of sets, config names and files, and from rows written in full."""
    found: dict[str, list[Row]] = {}
    others = []
    for word in filter(None, map(str.strip, listed.split(","))):
        if word in SETS:
            title, texts = SETS[word]
            found[title] = [parse(text, shared) for text in texts]
        else:
            others.append(_row(word, {}, shared))
    others += [parse(text, shared) for text in written]
    every = [row for rows in (*found.values(), others) for row in rows]
    if not every:
        raise UserError(f"There are no rows; give --rows with configs or out of {', '.join(SETS)}.")
    _require_comparable(every)
    return found | ({OTHERS: distinct({OTHERS: others})} if others else {})
