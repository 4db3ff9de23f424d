"""Our step and the twin's, side by side from the same weights, with their results under the same names."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, cast

import flax.linen as nn
import jax
import numpy as np
import optax
import torch
from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict
from torch import Tensor

from sp_batik_jax import config as configs
from sp_batik_jax import devices
from sp_batik_jax.data import sources
from sp_batik_jax.interop import convert, names
from sp_batik_jax.interop.twin.networks import small_size
from sp_batik_jax.interop.twin.step import Trainer, moved
from sp_batik_jax.networks.spectral import Tree
from sp_batik_jax.training import draws, objective, recipe, state, step

Pair = tuple[np.ndarray, np.ndarray]  # ours, the twin's
# By our name for a block, such as "G up_8": a pair for each of its parameters.
Blocks = dict[str, list[Pair]]


def lively(template: state.Player, random: np.random.Generator) -> tuple[Tree, Tree]:
    """Random (parameters, u vectors) under which every layer has an effect.

    A new network would hide faults: its noise weights and biases are zero, and its attention is almost uniform.
    """
    vectors, params = flatten_dict(template.singulars), {}
    for path, like in flatten_dict(template.params).items():
        x = random.standard_normal(like.shape, np.float32)
        if path[-1] == "kernel":
            params[path] = x * (0.02 if path in vectors else like.shape[-2] ** -0.5)
        else:
            params[path] = 0.1 * x + (path[-1] == "scale")
    starts = {path: random.standard_normal(each.u.shape, np.float32) for path, each in vectors.items()}
    return unflatten_dict(params), unflatten_dict(starts)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().numpy().copy()


def _precise(function: Callable) -> Callable:
    """A GPU would otherwise round the inputs of float32 products to 10 bits."""

    def call(*arguments: Any) -> Any:
        with jax.default_matmul_precision("highest"):
            return function(*arguments)

    return call


def _is_block(module: nn.Module, method: str) -> bool:
    return len(module.path) == 1 and method == "__call__"


class _Network:
    """One of the twin's networks, and how its names line up with ours."""

    def __init__(self, label: str, module: torch.nn.Module, params: Tree, vectors: Tree, small: int) -> None:
        self.label, self.module = label, module
        self.names = names.release_names(params, vectors, small)
        self.renamed = functools.partial(names.to_state_dict, vectors=vectors, small_size=small)
        self.vectors = {path: self.names[path].replace("_orig", "_u") for path in flatten_dict(vectors)}
        entries = {name: value for name, value in module.state_dict().items() if name.endswith("weight_v")}
        entries |= {self.vectors[path]: u for path, u in flatten_dict(vectors).items()}
        convert.load(module, entries | self.renamed(params))
        self.parameters = dict(module.named_parameters())

    def counterpart(self, block: str) -> torch.nn.Module:
        """The module whose output is that of one of our blocks."""
        if norm := self.names.get((block, "norm", "scale")):  # it ends in the activation after its BN
            parent, index, _ = norm.rsplit(".", 2)
            return self.module.get_submodule(f"{parent}.{int(index) + 1}")
        if kernel := self.names.get((block, "kernel")):
            return self.module.get_submodule(kernel.rpartition(".")[0])
        inside = next(name for path, name in self.names.items() if path[0] == block)
        return self.module.get_submodule(inside.partition(".")[0])

    def paired(self, ours: Tree, theirs: list[Tensor]) -> Blocks:
        """A tree like our parameters beside a list like the twin's."""
        mine, twins = self.renamed(ours), dict(zip(self.parameters, theirs, strict=True))
        blocks: Blocks = {}
        for path, name in self.names.items():
            blocks.setdefault(f"{self.label} {path[0]}", []).append((mine[name], _array(twins[name])))
        return blocks


class Pairing:
    """Ours runs in float32 on JAX's device. The twin runs in float64 on the CPU, so it adds no error of its own."""

    def __init__(self, config: ConfigDict) -> None:
        self.recipe = recipe.from_config(configs.override(config, {"train.precision": "float32"}))
        self.twin = Trainer(config).double()
        self.frozen = recipe.load_frozen(self.recipe)
        if "lpips" in self.frozen:
            convert.load_lpips(self.twin.lpips, self.frozen["lpips"])
        self.images = sources.load("synthetic", config.model.size, 2 * config.train.batch_size).images

        template, random = state.initial(self.recipe, self.frozen), np.random.default_rng(config.seed)
        g, d, (ema, _) = (lively(each, random) for each in (template.g, template.d, template.g))
        self.g = _Network("G", self.twin.g, *g, small_size(config.model.size))
        self.d = _Network("D", self.twin.d, d[0]["pixel"], d[1]["pixel"], small_size(config.model.size))
        self.twin.start()
        # An EMA that started at G's weights would move by little more than float32's rounding.
        self.twin.ema = [convert.tensor(value) for value in map(self.g.renamed(ema).get, self.g.parameters)]
        self.state = jax.device_put(
            template._replace(g=state.player(self.recipe, *g), d=state.player(self.recipe, *d), ema=ema)
        )

        options = devices.compiler_options(config.train.deterministic)
        self._update = _precise(jax.jit(functools.partial(step.update, self.recipe), compiler_options=options))
        self._layers = _precise(jax.jit(self._our_layers))
        self._draw = jax.jit(functools.partial(draws.for_step, self.recipe))

    def _inputs(self) -> tuple[np.ndarray, draws.Draws, Tensor]:
        """This step's tiles and draws, and the tiles as the twin takes them."""
        count = self.recipe.config.train.batch_size
        tiles = np.roll(self.images, -count * int(self.state.step), axis=0)[:count]
        drawn = self._draw(self.state.seed, self.state.step)
        operations = [self.recipe.data_operations[index] for index in np.asarray(drawn.operation)]
        reals = convert.channels_first(tiles / 127.5 - 1).split(1)
        return tiles, drawn, torch.cat(list(map(moved, reals, operations)))

    def _our_layers(self, now: state.State, frozen: recipe.Frozen, tiles: Any, drawn: draws.Draws) -> dict[str, Any]:
        plan, quarter = self.recipe, drawn.quarter if self.recipe.reconstructs else None
        assert plan.discriminator is not None
        fake, _ = objective.fake_view(plan, frozen, now.g.weights, drawn)
        real = objective.real_view(plan, frozen, tiles, drawn)
        _, g = plan.generator.apply({"params": now.g.weights}, drawn.z, drawn.noise, capture_intermediates=_is_block)
        _, d = plan.discriminator.apply(
            {"params": now.d.weights["pixel"]}, real.big, real.small, quarter, capture_intermediates=_is_block
        )
        return {"G": g["intermediates"], "D": d["intermediates"], "fake": fake[:2], "real": real[:2]}

    @torch.no_grad()
    def layers(self) -> dict[str, Pair]:
        """Each block's output, in the order they run: G, DiffAug, then D on the reals."""
        tiles, drawn, reals = self._inputs()
        ours, theirs = self._layers(self.state, self.frozen, tiles, drawn), convert.draws(drawn)
        pairs: dict[str, Pair] = {}

        def record(name: str, mine: jax.Array, *hook_arguments: Any) -> None:
            pairs[name] = np.asarray(mine), _array(hook_arguments[-1].permute(0, 2, 3, 1))

        with contextlib.ExitStack() as hooks:
            for network in (self.g, self.d):
                for block, captured in ours[network.label].items():
                    hook = functools.partial(record, f"{network.label} {block}", captured["__call__"][0])
                    hooks.enter_context(network.counterpart(block).register_forward_hook(hook))
            _, fake = self.twin.generate(theirs)
            real = self.twin.augment_reals(reals, theirs)
            for kind, images in (("fake", fake), ("real", real)):
                for size, mine, image in zip(("big", "small"), ours[kind], images, strict=True):
                    record(f"DiffAug {kind} {size}", mine, image)
            _, maps = self.twin.d(*real)
            if self.recipe.reconstructs:
                self.twin.d.reconstruct(maps, theirs.quarter)
        return pairs

    def step(self) -> tuple[dict[str, Pair], Blocks]:
        """Takes a step in both, and returns the losses and the gradients.

        Each of the twin's gradients is recorded, then its optimiser is handed ours. Left apart, the two would drift
        whatever the code: Adam's first steps are as large for a gradient that is only rounding as for any other.
        """
        tiles, drawn, reals = self._inputs()
        self.state, outcome = self._update(self.state, self.frozen, tiles, drawn)
        gradients: Blocks = {}

        def exchange(network: _Network, ours: Tree, *_: Any) -> None:
            gradients.update(network.paired(ours, [cast(Tensor, each.grad) for each in network.parameters.values()]))
            for name, value in network.renamed(ours).items():
                network.parameters[name].grad = convert.tensor(value)

        with (
            self.twin.d_optimiser.register_step_pre_hook(
                functools.partial(exchange, self.d, outcome.d_gradients["pixel"])
            ),
            self.twin.g_optimiser.register_step_pre_hook(functools.partial(exchange, self.g, outcome.g_gradients)),
        ):
            losses = self.twin.step(reals, convert.draws(drawn))
        scalars = outcome.verdict.scalars
        return {name: (np.asarray(scalars[f"loss/{name}"]), _array(loss)) for name, loss in losses.items()}, gradients

    def _players(self) -> Iterator[tuple[_Network, torch.optim.Adam, state.Player, Callable[[Tree], Tree]]]:
        yield self.d, self.twin.d_optimiser, self.state.d, lambda tree: tree["pixel"]
        yield self.g, self.twin.g_optimiser, self.state.g, lambda tree: tree

    def weights(self) -> dict[str, Blocks]:
        found = {
            f"{network.label} weights": network.paired(part(player.params), list(network.parameters.values()))
            for network, _, player, part in self._players()
        }
        return found | {"EMA weights": self.g.paired(self.state.ema, self.twin.ema)}

    def bookkeeping(self) -> dict[str, Blocks]:
        """Adam's moments and spectral norm's vectors."""
        found: dict[str, Blocks] = {}
        for network, optimiser, player, part in self._players():
            for title, ours, theirs in (("first", "mu", "exp_avg"), ("second", "nu", "exp_avg_sq")):
                moments = [optimiser.state[each][theirs] for each in network.parameters.values()]
                mine = part(optax.tree.get(player.optimiser, ours))
                found[f"{network.label} Adam {title} moments"] = network.paired(mine, moments)
            found[f"{network.label} spectral vectors"] = {
                ".".join(path): [(np.asarray(each.u), _array(network.module.get_buffer(network.vectors[path])))]
                for path, each in flatten_dict(part(player.singulars)).items()
            }
        return found
