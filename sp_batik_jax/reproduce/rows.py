"""The rows of a table: a config, its own overrides, and perhaps a group to mirror its samples to afterwards."""

import itertools
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from sp_batik_jax import config as configs
from sp_batik_jax import symmetry
from sp_batik_jax.errors import UserError

_ATTENTION = ("san8", "san16", "eattn8", "eattn16", "eattn32")
SETS: dict[str, tuple[str, Sequence[str]]] = {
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
_OUTER_COMMA = re.compile(r",(?![^\[(]*[\])])")


class Row(NamedTuple):
    """One line of a table. `mirror` is a group to copy onto its samples, or ""."""

    name: str
    config: ConfigDict
    mirror: str = ""


def plain(name: str) -> str:
    """A name without any character that could be taken for markup."""
    return _NOT_PLAIN.sub("", name)


def _row(source: str, own: Mapping[str, str], shared: Mapping[str, Any], name: str) -> Row:
    overrides = {**shared, **own}
    if "seed" in overrides:
        raise UserError("reproduce sets each run's seed itself; choose them with --seeds, as in --seeds=0-4.")
    if mirror := overrides.pop("mirror", ""):
        symmetry.group(mirror)
    config = configs.override(configs.read(source), overrides)
    if "fid" not in config.eval.metrics:  # the best checkpoint is chosen by it
        config.eval.metrics = ("fid", *config.eval.metrics)
    return Row(plain(name) or "row", configs.validate(config), mirror)


def sweep(texts: Sequence[str]) -> list[dict[str, str]]:
    """Every combination of each `FIELD=V1,V2,...`. A value with commas of its own goes in brackets."""
    values: dict[str, list[str]] = {}
    for text in texts:
        field, equals, listed = text.removeprefix("config.").partition("=")
        if not equals or field in values:
            raise UserError(f"Can't sweep {text!r}; name each field once, as in --sweep=spe.weight=1,10,100.")
        values[field] = [value.strip() for value in _OUTER_COMMA.split(listed)]
    return [dict(zip(values, each, strict=True)) for each in itertools.product(*values.values())]


def parse(text: str, shared: Mapping[str, Any], swept: Mapping[str, str] | None = None, form: str = "") -> Row:
    """Reads `[NAME:] CONFIG[:FORM] [FIELD=VALUE ...] [mirror=GROUP]`. What the row says wins over the other three."""
    named = re.fullmatch(r"(?:([^:=]+):\s)?(.*)", text, re.DOTALL)
    assert named
    try:
        source, *settings = shlex.split(named[2])
        own = dict(word.removeprefix("--").removeprefix("config.").split("=", 1) for word in settings)
    except ValueError:
        raise UserError(f"Can't read the row {text!r}; write it as 'NAME: CONFIG FIELD=VALUE ...'.") from None
    path, own_form = configs.split_form(source)
    added = {field: value for field, value in (swept or {}).items() if field not in own}
    words = [named[1].strip()] if named[1] else [path.stem, own_form, *map("=".join, own.items())]
    name = " ".join(filter(None, [*words, *map("=".join, added.items())]))
    return _row(f"{source}:{form}" if form and not own_form else source, own | added, shared, name)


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
        if configs.drawn_size(row.config) != configs.drawn_size(rows[0].config):
            raise UserError(
                f"Of rows {rows[0].name} and {row.name}, only one draws inks, which are scored at 256 px, so their "
                "scores could not be compared; run them apart, or with --config.model.size=256."
            )


def distinct(tables: Mapping[str, Sequence[Row]]) -> list[Row]:
    """Each row once, though several tables may show it."""
    return list({row.name: row for rows in tables.values() for row in rows}.values())


def tables(
    listed: str, written: Sequence[str], shared: Mapping[str, Any], sweeps: Sequence[str] = (), form: str = ""
) -> dict[str, list[Row]]:
    """The rows under each title, from a list of sets, config names and files, and from rows written in full."""
    words, variants = [*filter(None, map(str.strip, listed.split(",")))], sweep(sweeps)
    texts = dict(SETS[word] for word in words if word in SETS)
    texts[OTHERS] = [*(shlex.quote(word) for word in words if word not in SETS), *written]
    found = {
        title: [parse(text, shared, swept, form) for text in each for swept in variants]
        for title, each in texts.items()
        if each
    }
    if not found:
        raise UserError(f"There are no rows; give --rows with configs or out of {', '.join(SETS)}.")
    _require_comparable([row for each in found.values() for row in each])
    return {title: distinct({title: each}) for title, each in found.items()}
