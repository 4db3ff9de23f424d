"""A trained generator, ready to draw. A seed's picture depends on nothing but the seed."""

import functools
import hashlib
import operator
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Float, Integer, UInt8

from sp_batik_jax import config as configs
from sp_batik_jax import devices, files, symmetry
from sp_batik_jax.errors import MAX_SEED, UserError
from sp_batik_jax.gan.generator import Generator
from sp_batik_jax.gan.spectral import Tree
from sp_batik_jax.inks.flat import Flat
from sp_batik_jax.runs import architecture, model_file, retention
from sp_batik_jax.runs.folder import Run

Latents = Float[Array | np.ndarray, "n latent"]
Seeds = Integer[Array | np.ndarray, " n"]
Numbers = Iterable[int | np.integer]
Tiles = UInt8[np.ndarray, "_n size size 3"]
# The name of the model that comes with the package. A file or folder of that name comes first.
STARTER = Path("starter")


def quantise(images: Float[Array | np.ndarray, "*shape"]) -> UInt8[Array | np.ndarray, "*shape"]:
    """From [-1, 1] to 8 bits."""
    return ((images + 1) * 127.5).round().clip(0, 255).astype(np.uint8)


def _draw(generator: Generator, variables: Tree, latents: Latents, noise_seeds: Seeds) -> Float[Array, "n s s 3"]:
    normal = jax.vmap(lambda seed: jax.random.normal(jax.random.key(seed), (generator.noise_size(),)))(noise_seeds)
    windows, _ = generator.apply(variables, jnp.asarray(latents), generator.split_noise(normal))
    return generator.unfold(windows)


@functools.partial(devices.jit, static=(0,))
def _render(generator: Generator, variables: Tree, latents: Latents, noise_seeds: Seeds) -> UInt8[Array, "n s s 3"]:
    return jnp.asarray(quantise(_draw(generator, variables, latents, noise_seeds)))


@functools.partial(devices.jit, static=(0,))
def _fields(generator: Generator, variables: Tree, latents: Latents) -> Any:
    fields, palettes = generator.apply(variables, jnp.asarray(latents), method="fields")
    return fields, quantise(jnp.asarray(palettes))


def _checked(seeds: Numbers) -> Seeds:
    numbers = list(seeds)
    if not all(isinstance(seed, int | np.integer) and 0 <= seed <= MAX_SEED for seed in numbers):
        raise UserError(f"Seeds are whole numbers from 0 to {MAX_SEED}; give a list of those.")
    return np.array(numbers, np.uint32)


class Model:
    """`draw(variables, latents, noise_seeds)` is the pure, differentiable form of `render`; inks come out soft."""

    def __init__(
        self, snapshot: model_file.Snapshot, path: Path | None = None, generator: Generator | None = None
    ) -> None:
        self.snapshot, self.path = snapshot, path
        self.config, self.step = snapshot.config, snapshot.step
        self.size = configs.drawn_size(self.config)
        self.inks: int = self.config.model.inks  # 0 for a model that draws pixels
        self.group: str = self.config.symmetry.exact
        self.cell = snapshot.cell.suited(configs.enforced_group(self.config))  # how its tiles lie on the page
        self.generator = generator or architecture.generator(self.config)
        self.draw = functools.partial(_draw, self.generator)
        # Every call has this batch size, because kernels for different sizes round differently.
        at_256_px, most = (4, 16) if jax.default_backend() == "cpu" else (32, 64)
        self._batch_size = max(1, min(most, at_256_px * 256**2 // self.config.model.size**2))

    @functools.cached_property
    def variables(self) -> Tree:
        """The weights as `generator.apply` takes them: spectrally normalised, with their BN statistics."""
        params, singulars = map(flatten_dict, jax.device_get((self.snapshot.params, self.snapshot.singulars)))
        params |= {path: params[path] / each.sigma for path, each in singulars.items()}  # in NumPy, with no compiling
        return jax.device_put({"params": unflatten_dict(params), "batch_stats": self.snapshot.batch_stats})

    @functools.cached_property
    def fingerprint(self) -> str:
        """Names these weights: the same for a run's snapshot and for its export."""
        digest = hashlib.sha256()
        for _, tensor in sorted(model_file.tensors(self.snapshot).items()):
            digest.update(tensor.data)
        return digest.hexdigest()[:16]

    def latents(self, seeds: Numbers) -> Float[np.ndarray, "n latent"]:
        """Each seed's z."""
        # RandomState's stream is frozen, so a seed keeps its latent across NumPy versions.
        numbers, random = _checked(seeds), np.random.RandomState()
        latents = np.empty((len(numbers), self.config.model.latent), np.float32)
        for row, seed in zip(latents, numbers, strict=True):
            random.seed(seed)
            row[:] = random.standard_normal(len(row))
        return latents

    def _in_batches(self, function: Callable[..., Any], latents: Latents, *others: Seeds) -> Iterator[Any]:
        for start in range(0, len(latents), self._batch_size):
            count = min(self._batch_size, len(latents) - start)
            rows = start + np.arange(self._batch_size) % count
            drawn = function(self.generator, self.variables, latents[rows], *(each[rows] for each in others))
            yield drawn if count == self._batch_size else jax.tree.map(operator.itemgetter(slice(count)), drawn)

    def _flats(self, latents: Latents) -> Iterator[list[Flat]]:
        for batch in self._in_batches(_fields, np.asarray(latents, np.float32)):
            fields, palettes = jax.device_get(batch)
            yield [*map(Flat, symmetry.unfold(fields, self.group), palettes)]

    def flats(self, latents: Latents) -> list[Flat]:
        """An ink model's tiles as fields and palettes, which can be drawn at any size."""
        return [each for batch in self._flats(latents) for each in batch]

    def _batches(self, latents: Latents, noise_seeds: Seeds) -> Iterator[UInt8[Array | np.ndarray, "_n size size 3"]]:
        """Wherever they were drawn: inks on the host, and pixels on the device."""
        if self.inks:
            return (np.stack([each.pixels(self.size) for each in batch]) for batch in self._flats(latents))
        return self._in_batches(_render, latents, noise_seeds)

    def batches(self, seeds: Numbers) -> Iterator[UInt8[Array, "_n size size 3"]]:
        """The seeds' tiles a batch at a time, left on the device."""
        numbers = _checked(seeds)
        return map(jax.device_put, self._batches(self.latents(numbers), numbers))

    def render(self, latents: Latents, noise_seeds: Numbers) -> Tiles:
        """One tile for each latent, with the noise of the seed beside it."""
        seeds = _checked(np.asarray(noise_seeds) if isinstance(noise_seeds, jax.Array) else noise_seeds)
        batches = map(np.asarray, self._batches(np.asarray(latents, np.float32), seeds))
        return np.concatenate([np.empty((0, self.size, self.size, 3), np.uint8), *batches])

    def generate(self, seeds: Numbers, truncation: float | int = 1.0) -> Tiles:
        """One tile for each seed. Truncation below 1 trades variety for more typical tiles."""
        numbers = _checked(seeds)
        return self.render(self.latents(numbers) * np.float32(truncation), numbers)


def load(
    path: str | Path, step: int | str | None = None, generator: architecture.Kind | None = None, keep: bool = True
) -> Model:
    """With `keep`, training never deletes this generator, since what it draws can be remade only from it."""
    path = files.expanded(path)
    source = Path(__file__).with_name("starter.safetensors") if path == STARTER and not path.exists() else path
    if not source.exists():
        raise UserError(f"There is no {path}; give a run folder, an exported model or `starter`.")
    if source.is_file() and step is not None:
        raise UserError(f"{path} holds a single generator; leave out --step.")
    choose = retention.choose_and_keep if keep else Run.generator_path
    snapshot = model_file.read(source if source.is_file() else choose(Run(path), step))
    network = architecture.generator(snapshot.config, generator)
    if architecture.own_class(network) != snapshot.own_class:
        argument = f", generator={snapshot.own_class}" if snapshot.own_class else ""
        raise UserError(
            f"{path} was trained with {snapshot.own_class or 'the built-in generator'}; open it in Python, with "
            f"sp_batik_jax.load(path{argument})."
        )
    return Model(snapshot, path, network)
