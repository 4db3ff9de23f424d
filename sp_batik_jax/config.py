"""Every setting with its default, and loading, overriding and checking configs. docs/configuration.md lists them."""

import difflib
import inspect
import math
import os
import re
import runpy
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from absl import flags
from ml_collections import ConfigDict, config_flags

from sp_batik_jax import files, symmetry
from sp_batik_jax.errors import MAX_SEED, UserError

_PACKAGE = Path(__file__).parent
# A wheel carries configs/ inside the package.
PRESETS = _PACKAGE / "presets" if (_PACKAGE / "presets").is_dir() else _PACKAGE.parent / "configs"
METRICS = ("fid", "kid", "fd_dino", "precision", "recall", "density", "coverage")
AUGMENTATIONS = ("color", "translation", "shift", "cutout")
# What `--config=FILE:small` changes: five minutes on two CPU cores, with no pretrained weights.
_SMALL = {
    "model": {"size": 32, "latent": 64, "g_width": 0.125, "d_width": 0.125},
    "discriminator": {"reconstruction": "pixel", "feature_size": 64, "feature_width": 0.25},
    "train": {"steps": 2000, "learning_rate": 1e-3, "ema_decay": 0.99, "ema_warmup": True},
    "eval": {"metrics": ()},
}
_PATHS = ("data.source", "train.init_from", "pretrained_dir")
_LISTS = ("attention.levels", "train.diffaug", "eval.metrics")
_WANTED = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
# These change neither what is learnt nor what a score means. The data is compared by fingerprint, so it may move.
_INCIDENTAL = {
    *("data.source", "data.synthetic_count", "data.device_limit_mb", "pretrained_dir", "eval.metrics", "eval.patience"),
    *("train.steps", "train.log_every", "train.checkpoint_every", "train.keep_checkpoints", "train.snapshot_every"),
    *("train.deterministic", "train.precision", "train.give_up_after"),
}
# Settings that an earlier release lacked, with the values that say how it trained.
AS_BEFORE = {"spe.floor": 0.0}


def defaults(form: str = "") -> ConfigDict:
    """The paper's baseline, FastGAN at 256 px on ITB-mBatik; or its "small" form."""
    if form not in ("", "small"):
        raise UserError(f"There is no form {form!r} of this config; write :small after its name, or nothing.")
    fields = {
        "seed": 0,
        "data": {
            "source": "tfds:itb_mbatik",
            "synthetic_count": 1216,
            "augment": "mirror",
            "device_limit_mb": 2048,
        },
        "model": {"size": 256, "latent": 256, "g_width": 1.0, "d_width": 1.0, "inks": 0},
        "attention": {
            "kind": "none",
            "levels": (32,),
            "position": "output",
            "heads": 8,
            "key_ratio": 1.0,
            "value_ratio": 1.0,
            "init_std": 0.02,
            "spectral_norm": False,
            "san_kind": "patchwise",
            "san_footprint": 7,
        },
        "symmetry": {"exact": ""},
        "spe": {
            "flips": "",
            "weight": 10.0,
            "floor": 0.7,
            "similarity": "l2",
            "reduction": "mean",
            "output": "big",
            "alternate": "steps",
        },
        "discriminator": {"kind": "pixel", "reconstruction": "lpips", "feature_size": 0, "feature_width": 1.0},
        "train": {
            "steps": 200_000,
            "batch_size": 8,
            "learning_rate": 2e-4,
            "d_rate": 1.0,
            "beta1": 0.5,
            "beta2": 0.999,
            "ema_decay": 0.999,
            "ema_warmup": False,
            "diffaug": ("color", "translation"),
            "precision": "auto",
            "deterministic": False,
            "init_from": "",
            "log_every": 100,
            "checkpoint_every": 1000,
            "keep_checkpoints": 2,
            "snapshot_every": 10_000,
            "give_up_after": 3000,
        },
        "eval": {
            "metrics": ("fid", "precision", "recall", "density", "coverage"),
            "fid_network": "inception",
            "prdc_network": "vgg16",
            "k": 5,
            "samples": 0,
            "seed": 0,
            "patience": 0,
        },
        "pretrained_dir": "",
    }
    config = ConfigDict(fields).lock()
    config.update(ConfigDict(_SMALL if form else {}))
    return config


_CHOICES: dict[str, Sequence[Any]] = {
    "data.augment": ("none", "mirror", "group"),
    "model.size": (32, 64, 128, 256, 512, 1024),
    "attention.kind": ("none", "efficient", "san"),
    "attention.position": ("output", "main_path"),
    "attention.san_kind": ("patchwise", "pairwise"),
    "attention.san_footprint": (3, 5, 7, 9, 11),
    "model.inks": (0, *range(2, 13)),
    "symmetry.exact": ("", *symmetry.GROUPS),
    "spe.similarity": ("l2", "l1", "lpips"),
    "spe.reduction": ("norm", "mean", "sum"),
    "spe.output": ("big", "small", "both"),
    "spe.alternate": ("steps", "random"),
    "discriminator.kind": ("pixel", "projected", "both", "light"),
    "discriminator.reconstruction": ("lpips", "pixel", "none"),
    "discriminator.feature_size": (0, 32, 64, 128, 256),
    "train.diffaug": AUGMENTATIONS,
    "train.precision": ("auto", "bfloat16", "float32"),
    "eval.metrics": METRICS,
    "eval.fid_network": ("inception", "inception2015"),
    "eval.prdc_network": ("vgg16", "inception", "inception2015", "dinov2"),
}
# Inclusive. A number not listed here may be anything from zero up.
_RANGES: dict[str, tuple[float, float]] = {
    "seed": (0, MAX_SEED),
    "data.synthetic_count": (1, 100_000),
    "model.latent": (1, 4096),
    "model.g_width": (1 / 128, 4),
    "model.d_width": (1 / 128, 4),
    "attention.heads": (1, 256),
    "attention.key_ratio": (1 / 64, 8),
    "attention.value_ratio": (1 / 64, 8),
    "spe.floor": (0, 1),
    "discriminator.feature_width": (1 / 64, 4),
    "train.steps": (1, 10**9),
    "train.batch_size": (2, 4096),
    "train.beta1": (0, 0.9999),
    "train.beta2": (0, 0.999999),
    "train.ema_decay": (0, 0.999999),
    "train.log_every": (1, 100_000),
    "train.checkpoint_every": (1, 10**9),
    "train.keep_checkpoints": (1, 10**6),
    "eval.k": (1, 100),
    "eval.samples": (0, 1_000_000),
    "eval.seed": (0, MAX_SEED),
}


def flatten(fields: ConfigDict | Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Values by dotted name, with lists as tuples so that a config read from JSON compares equal."""
    flat: dict[str, Any] = {}
    for key, value in fields.items():
        if isinstance(value, ConfigDict | Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = tuple(value) if isinstance(value, list) else value
    return flat


def complete(fields: ConfigDict | Mapping[str, Any]) -> ConfigDict:
    """The defaults with these fields laid over them, and with any that a user has added."""
    known, tree = flatten(defaults()), dict[str, Any]()
    for name, value in (known | flatten(fields)).items():
        *groups, field = name.split(".")
        node = tree
        for group in groups:
            node = node.setdefault(group, {})
        node[field] = _tidied(name, value, known.get(name, value))
    return ConfigDict(tree).lock()


def stored(fields: Mapping[str, Any]) -> ConfigDict:
    """The config that something was trained with, from the fields that were recorded then."""
    return complete(AS_BEFORE | flatten(fields))


def _tidied(name: str, value: Any, default: Any) -> Any:
    if name in _PATHS:
        return str(files.expanded(value)) if os.fspath(value).startswith("~") else os.fspath(value)
    if name in _LISTS:  # config_flags takes an unquoted a,b for one word
        words = re.findall(r"[^\s,'\"()\[\]]+", str(value))
        return tuple(int(word) if word.isdecimal() else word for word in words)
    if type(value) is int and isinstance(default, float):
        return float(value)
    if type(value) is not type(default):
        raise UserError(f"config.{name} must be {_WANTED[type(default)]}, not {value!r}.")
    return value


def parse_overrides(arguments: Sequence[str], config: ConfigDict | None = None) -> dict[str, Any]:
    """The fields that `--config.FIELD=VALUE` arguments set, typed like those of `config` or the defaults."""
    config = complete(config or {})
    known, parser = flatten(config), flags.FlagValues()
    for name in re.findall(r"^--config\.([^=\n]*)", "\n".join(arguments), re.MULTILINE):
        if name not in known:
            near = difflib.get_close_matches(name, known, n=1)
            hint = f"did you mean config.{near[0]}?" if near else "docs/configuration.md lists them."
            raise UserError(f"There is no setting config.{name}; {hint}")
    try:
        config_flags.DEFINE_config_dict("config", config, flag_values=parser, sys_argv=["", *arguments])
        _, *unread = parser(["", *arguments], known_only=True)
    except flags.Error as error:
        raise UserError(f"Can't read a setting ({' '.join(str(error).split())}); correct it.") from None
    if unread:
        raise UserError(f"Can't read the argument {unread[0]!r}; settings are written --config.FIELD=VALUE.")
    values = config_flags.get_override_values(parser["config"])
    return {name: _tidied(name, value, known[name]) for name, value in values.items()}


def override(config: ConfigDict, values: Mapping[str, Any]) -> ConfigDict:
    """A copy of the config with dotted fields replaced. A value may be written as on the command line."""
    parsed = parse_overrides([f"--config.{name}={value}" for name, value in values.items()], config)
    return complete(flatten(config) | parsed)


def split_form(source: str | Path) -> tuple[Path, str]:
    """The file and the form of FILE:FORM. config_flags would split at the first colon, which on Windows is C:'s."""
    found = re.fullmatch(r"(..+):([^:/\\]*)", str(source))
    return (files.expanded(found[1]), found[2]) if found else (files.expanded(source), "")


def read(source: str | Path) -> ConfigDict:
    """The config of a file with `get_config()`, or of a built-in name such as "eattn32" or "eattn32:small"."""
    path, form = split_form(source)
    if not path.is_file() and path.parent in (Path(), Path("configs")):
        path = PRESETS / f"{path.stem}.py"
    if not path.is_file():
        built_in = ", ".join(sorted(preset.stem for preset in PRESETS.glob("*.py")))
        raise UserError(f"There is no config {str(source)!r}; give a file, or one of {built_in}.")
    try:
        get_config = runpy.run_path(str(path))["get_config"]
        if form and not inspect.signature(get_config).parameters:
            raise UserError(f"{path.name} has only one form; leave out :{form}.")
        fields = flatten(get_config(form) if form else get_config())
    except UserError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())}"
        raise UserError(f"Can't get a config from get_config() in {path} ({cause}); correct the file.") from error
    known = flatten(defaults())
    for added in fields.keys() - known.keys():
        if near := difflib.get_close_matches(added, known, n=1, cutoff=0.9):
            raise UserError(f"{path} adds config.{added}; did you mean config.{near[0]}? If not, rename it.")
    return complete(fields)


def load(source: str | Path, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """`read`, with overrides, and checked."""
    return validate(override(read(source), overrides or {}))


def learning_fields(config: ConfigDict) -> dict[str, Any]:
    """The settings that change what is learnt or what a score means. Those of a part that is off count as defaults."""
    idle = {"spe.": not (config.spe.flips and config.spe.weight), "attention.": config.attention.kind == "none"}
    unused = {name: value for name, value in flatten(defaults()).items() if idle.get(name[: name.find(".") + 1])}
    return {name: value for name, value in (flatten(config) | unused).items() if name not in _INCIDENTAL}


def enforced_group(config: ConfigDict) -> symmetry.Group:
    """All the symmetry that a run's tiles should have, by construction or through SPE."""
    sets = symmetry.parse_sets(config.spe.flips) if config.spe.weight else []
    return symmetry.closure(symmetry.group(config.symmetry.exact or "p1").union(*sets))


def network_size(config: ConfigDict) -> int:
    """The longer side of what the networks draw and see: half the tile's, when mirrors cut both axes."""
    return config.model.size >> all(symmetry.mirrored_axes(config.symmetry.exact or "p1"))


def drawn_size(config: ConfigDict) -> int:
    """The side that tiles are shown and scored at. An ink tile has none of its own, and its edges need pixels."""
    return max(config.model.size, 256) if config.model.inks else config.model.size


def _field_faults(config: ConfigDict) -> Iterator[str]:
    given = flatten(config)
    for name in flatten(defaults()):
        value = given[name]
        low, high = _RANGES.get(name, (0, math.inf))
        for item in value if isinstance(value, tuple) else [value]:
            if name in _CHOICES and item not in _CHOICES[name]:
                yield f"config.{name} can't be {item!r}; choose from {', '.join(map(repr, _CHOICES[name]))}."
            elif isinstance(item, int | float) and not (math.isfinite(item) and low <= item <= high):
                yield f"config.{name} can't be {item}; give a number from {low:,} to {high:,}."


def _combination_faults(config: ConfigDict) -> Iterator[str]:
    size = network_size(config)
    levels = [level for level in (8, 16, 32, 64, 128, 256, 512, 1024) if level <= size]
    if config.attention.kind != "none" and not (config.attention.levels and set(config.attention.levels) <= {*levels}):
        yield f"config.attention.levels must be among this generator's levels, {', '.join(map(str, levels))}."
    if config.model.inks and (not config.symmetry.exact or config.attention.kind != "none"):
        yield "config.model.inks needs a group in config.symmetry.exact (p1 for none), and config.attention.kind=none."
    try:
        symmetry.require_one_kind(
            symmetry.group(config.symmetry.exact or "p1").union(*symmetry.parse_sets(config.spe.flips))
        )
    except UserError as error:
        yield f"config.spe.flips: {error}"
    if config.eval.patience and "fid" not in config.eval.metrics:
        yield "config.eval.patience stops on FID; add fid to config.eval.metrics."
    if config.eval.metrics and 0 < config.eval.samples <= config.eval.k:
        yield "config.eval.samples must be more than config.eval.k, or 0 for as many as there are real images."
    if not config.data.source:
        yield "config.data.source is empty; give a folder, a zip, tfds:NAME or synthetic."


def validate(config: ConfigDict) -> ConfigDict:
    """Returns the config, or refuses its first impossible setting."""
    for faults in (_field_faults, _combination_faults):
        for fault in faults(config):
            raise UserError(fault)
    return config
