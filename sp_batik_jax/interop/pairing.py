"""Our step and the twin's, each taken in float64 from the same start, with their results under the same names."""

import functools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax
import torch
from flax.traverse_util import flatten_dict, path_aware_map
from jaxtyping import UInt8
from ml_collections import ConfigDict

from sp_batik_jax import config as configs
from sp_batik_jax.data import sources
from sp_batik_jax.gan import augment, state, step
from sp_batik_jax.gan.generator import small_size
from sp_batik_jax.gan.randomness import Random
from sp_batik_jax.gan.spectral import Tree
from sp_batik_jax.interop import convert, names
from sp_batik_jax.interop.twin.draws import Augmentation, Draws
from sp_batik_jax.interop.twin.step import Trainer, moved
from sp_batik_jax.pretrained import lpips
from sp_batik_jax.training import parts

Readings = dict[tuple[str, str], np.ndarray]  # by section and name, such as ("gradient", "G up_8")
Entries = Mapping[str, Any]  # arrays or tensors under the names of a state dict
_G_LOSSES = ("adversarial", "spe", "floor", "g")
_RAISED = 3  # `lively` weights draw louder tiles than the reals, on which the floor as it is would have no effect


class _WideRandom(Random):
    """Two programs may round a float32 normal differently, and the twin's draws come from outside our step."""

    def normal(self, name: str, shape: tuple[int, ...]) -> jax.Array:
        return jax.random.normal(self.key(name), shape, float)


def lively(like: state.Player, random: np.random.Generator) -> tuple[Tree, Tree]:
    """Random parameters and spectral vectors under which every layer has an effect.

    A new network would hide faults: its noise weights and biases are zero, and its attention is almost uniform.
    """

    def draw(path: tuple, leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        x = random.standard_normal(leaf.shape)
        return x / math.prod(leaf.shape[1:]) ** 0.5 if path[-1] == "kernel" else 0.1 * x + (path[-1] == "scale")

    params = dict(path_aware_map(draw, like.params))
    return params, jax.tree.map(lambda leaf: random.standard_normal(leaf.shape), like.singulars)


class _Network:
    """The starting values of G or D, and how its names line up with the twin's."""

    def __init__(self, label: str, params: Tree, vectors: Tree, small: int) -> None:
        self.label, self.names = label, names.release_names(params, vectors, small)
        self.entries = functools.partial(names.to_state_dict, vectors=vectors, small_size=small)
        self.start = self.entries(params)
        self.blocks = list(dict.fromkeys(path[0] for path in self.names))

    def counterpart(self, block: str) -> str:
        """The twin's module whose output is that of one of our blocks."""
        if norm := self.names.get((block, "norm", "scale")):  # it ends in the activation after its BN
            parent, index, _ = norm.rsplit(".", 2)
            return f"{parent}.{int(index) + 1}"
        if kernel := self.names.get((block, "kernel")):
            return kernel.rpartition(".")[0]
        return next(name for path, name in self.names.items() if path[0] == block).partition(".")[0]

    def joined(self, entries: Entries, block: str = "") -> np.ndarray:
        """As one vector, so that a parameter whose value nearly cancels is judged against the others' scale."""
        return np.concat(
            [np.asarray(entries[name]).ravel() for path, name in self.names.items() if block in ("", path[0])]
        )

    def readings(self, gradients: Entries, mu: Entries, nu: Entries, now: Entries, order: Iterable[str]) -> Readings:
        vectors = [np.asarray(now[name]) for name in self.start if name.endswith(("weight_u", "weight_v"))]
        return {("gradient", f"{self.label} {block}"): self.joined(gradients, block) for block in order} | {
            ("update", f"{self.label} Adam first moments"): self.joined(mu),
            ("update", f"{self.label} Adam second moments"): self.joined(nu),
            ("update", f"{self.label} weights"): self.joined(now) - self.joined(self.start),
            ("update", f"{self.label} spectral vectors"): np.concat(vectors),
        }


def _is_block(module: nn.Module, method: str) -> bool:
    return len(module.path) == 1 and method == "__call__"


def _layers(gan: state.Gan, now: state.State, tiles: step.Tiles, random: Random) -> dict[str, Any]:
    """The output of each block of G, of DiffAug, and of each block of D on the reals."""
    g, critic = now.g.weights, gan.critics["pixel"]
    real, fake = step.reals(gan, tiles, random).augmented, step.fakes(gan, g, len(tiles), random).augmented
    calls: dict[str, tuple] = {
        "G": (gan.generator, g, *gan.generator.inputs(random, len(tiles))),
        "D": (critic.network, now.d.weights["pixel"], *real, random.choice("quarter", 4) if critic.distance else None),
    }
    found = {"DiffAug fake": fake._asdict(), "DiffAug real": real._asdict()}
    for label, (network, weights, *inputs) in calls.items():
        _, captured = network.apply({"params": weights}, *inputs, capture_intermediates=_is_block)
        found[label] = {block: each["__call__"][0] for block, each in captured["intermediates"].items()}
    return flatten_dict(found, sep=" ")


class Pairing:
    """`ours` and `theirs` yield the layers' outputs, then each step's results in the order they are computed."""

    @jax.enable_x64()
    def __init__(self, config: ConfigDict) -> None:
        self._layers, self._update = jax.jit(_layers), jax.jit(step.update)
        config = configs.override(config, {"spe.floor": _RAISED * config.spe.floor})
        self.config, self.count = config, config.train.batch_size
        self.lpips = lpips.load(config.pretrained_dir) if parts.needs_lpips(config) else None
        self.gan = parts.from_config(configs.override(config, {"train.precision": "float64"}), self.lpips)
        self.images = sources.load("synthetic", config.model.size, 2 * self.count).images
        like, random = state.template(self.gan), np.random.default_rng(config.seed)
        g, d, (ema, _) = (lively(player, random) for player in (like.g, like.d, like.g))
        self.g = _Network("G", *g, small_size(config.model.size))
        self.d = _Network("D", d[0]["pixel"], d[1]["pixel"], small_size(config.model.size))
        variables = ({"params": params, "spectral": vectors} for params, vectors in (g, d))
        # With an int32 step, the EMA's warm-up would be worked out in float32.
        self.start = state.start(self.gan, config.seed, *variables)._replace(ema=ema, step=jax.numpy.int64(0))

    def _inputs(self, number: int) -> tuple[UInt8[np.ndarray, "n s s 3"], Random]:
        return np.roll(self.images, -self.count * number, axis=0)[: self.count], _WideRandom(self.start.seed, number)

    def _step_readings(self, losses: Entries, d: Readings, g: Readings, ema: Entries) -> Readings:
        of_d, of_g = (
            {("loss", name): np.asarray(loss) for name, loss in losses.items() if (name in _G_LOSSES) == wanted}
            for wanted in (False, True)
        )
        movement = self.g.joined(ema) - self.g.joined(self.g.entries(self.start.ema))
        return of_d | d | of_g | g | {("update", "EMA weights"): movement}

    def ours(self, steps: int) -> Iterator[Readings]:
        """What the JAX code computes, to set beside `theirs`."""

        def read(network: _Network, gradients: Tree, player: state.Player) -> Readings:
            trees = gradients, *(optax.tree.get(player.optimiser, name) for name in ("mu", "nu")), *player[:2]
            gradients, mu, nu, params, vectors = (tree.get("pixel", tree) for tree in trees)
            named, now = network.entries, network.entries(params, vectors=vectors)
            return network.readings(named(gradients), named(mu), named(nu), now, network.blocks)

        now = self.start
        with jax.enable_x64():  # without SPE, so that configs which differ only in it share a program
            layers = self._layers(self.gan.replace(spe=None), now, *jax.device_put(self._inputs(0)))
        yield {("layer", name): np.asarray(output).transpose(0, 3, 1, 2) for name, output in layers.items()}
        for number in range(steps):
            with jax.enable_x64():
                now, outcome = self._update(self.gan, now, *jax.device_put(self._inputs(number)))
            d, g = read(self.d, outcome.d_gradients, now.d), read(self.g, outcome.g_gradients, now.g)
            yield self._step_readings(outcome.losses, d, g, self.g.entries(now.ema))

    def twin(self) -> Trainer:
        """A new twin, at our start."""
        twin = Trainer(self.config).double()
        convert.load(twin.g, self.g.start)
        convert.load(twin.d, self.d.start)
        if self.lpips:
            convert.load_lpips(twin.lpips, self.lpips)
        twin.start()
        ema = self.g.entries(self.start.ema)
        twin.ema = [convert.tensor(ema[name]) for name, _ in twin.g.named_parameters()]
        return twin

    @jax.enable_x64()
    def _twin_inputs(self, twin: Trainer, number: int) -> tuple[torch.Tensor, Draws]:
        """Our step's reals and draws. Unless SPE's sets take turns at random, the twin works out whose turn it is."""
        (tiles, random), gan, size = self._inputs(number), self.gan, self.config.model.size
        chosen = random.choice("operation", len(gan.data_operations), (self.count,)).tolist()
        reals = map(moved, convert.channels_first(tiles / 127.5 - 1).split(1), [gan.data_operations[i] for i in chosen])
        z, noise = gan.generator.inputs(random, self.count)
        real, big, small = (
            Augmentation(*map(convert.tensor, augment.draw(random, name, (self.count, side, side))))
            for name, side in (("real", size), ("big", size), ("small", small_size(size)))
        )
        margins = 0.8 + 0.2 * convert.tensor(random.uniform("margin", (2 * self.count, 50))).view(-1, 2, 2, 5, 5)
        quarter = convert.tensor(random.choice("quarter", 4)).view(1)
        turn = convert.tensor(gan.spe.turn(random)).view(1) if gan.spe and gan.spe.at_random else twin.draw().spe_set
        drawn = Draws(
            convert.tensor(z), convert.noise(noise), real, big, small, margins[:, 0], margins[:, 1], quarter, turn
        )
        return torch.cat(list(reals)), drawn

    @torch.no_grad()
    def _twin_layers(self, twin: Trainer) -> Readings:
        (reals, drawn), found = self._twin_inputs(twin, 0), {}

        def record(name: str, *hook_arguments: Any) -> None:
            found["layer", name] = hook_arguments[-1].numpy()

        hooks = [
            module.get_submodule(network.counterpart(block)).register_forward_hook(
                functools.partial(record, f"{network.label} {block}")
            )
            for network, module in ((self.g, twin.g), (self.d, twin.d))
            for block in network.blocks
        ]
        (_, fake), real = twin.generate(drawn), twin.augment_reals(reals, drawn)
        for name, image in zip(("fake big", "fake small", "real big", "real small"), (*fake, *real), strict=True):
            record(f"DiffAug {name}", image)
        _, maps = twin.d(*real)
        if twin.reconstruction != "none":
            twin.d.reconstruct(maps, drawn.quarter)
        for hook in hooks:
            hook.remove()
        return found

    def theirs(self, twin: Trainer, steps: int) -> Iterator[Readings]:
        """What the twin computes: its layers' outputs, and then each step's results."""

        def read(network: _Network, module: torch.nn.Module, adam: torch.optim.Adam) -> Readings:
            own = {name: {"grad": each.grad, **adam.state[each]} for name, each in module.named_parameters()}
            gradients, mu, nu = ({name: own[name][key] for name in own} for key in ("grad", "exp_avg", "exp_avg_sq"))
            backwards = [name[2:] for _, name in reversed(layers) if name.startswith(f"{network.label} ")]
            return network.readings(gradients, mu, nu, module.state_dict(), backwards)

        yield (layers := self._twin_layers(twin))
        for number in range(steps):
            losses = twin.step(*self._twin_inputs(twin, number))
            d, g = read(self.d, twin.d, twin.d_optimiser), read(self.g, twin.g, twin.g_optimiser)
            yield self._step_readings(losses, d, g, dict(zip(dict(twin.g.named_parameters()), twin.ema, strict=True)))
