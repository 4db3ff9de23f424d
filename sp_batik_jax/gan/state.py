"""The parts of a GAN, and the one pytree that a step turns into the next."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct
from flax.core import FrozenDict
from jax.typing import DTypeLike
from jaxtyping import Array

from sp_batik_jax.gan import spectral
from sp_batik_jax.gan.generator import Generator
from sp_batik_jax.gan.losses import Critic, Images, Logits, Scalar
from sp_batik_jax.gan.randomness import Number, Random
from sp_batik_jax.gan.spe import Spe
from sp_batik_jax.gan.spectral import Tree
from sp_batik_jax.symmetry import IDENTITY, OPERATIONS, Operation


class Scene(NamedTuple):
    """What a further loss term can use."""

    logits: Callable[[Images], Logits]  # of all the critics, side by side
    real: Images  # augmented
    fake: Images  # augmented
    drawn: Images  # the generator's own output
    random: Random


Terms = Mapping[str, Callable[[Scene], Scalar]]


def _fixed(**default: Any) -> Any:
    """A field that is compiled into the step. The others are its arguments, so that frozen weights are not."""
    return struct.field(pytree_node=False, **default)


class Gan(struct.PyTreeNode):
    """The defaults are the paper's."""

    generator: Generator = struct.field(pytree_node=False)
    critics: Mapping[str, Critic]
    spe: Spe | None = None
    floor: float = _fixed(default=0.0)  # the share of the data's contrast below which a tile is pushed back
    g_terms: Terms = _fixed(default=FrozenDict())
    d_terms: Terms = _fixed(default=FrozenDict())
    g_optimiser: optax.GradientTransformation = _fixed(default=optax.adam(2e-4, 0.5, 0.999))
    d_optimiser: optax.GradientTransformation = _fixed(default=optax.adam(2e-4, 0.5, 0.999))
    ema_decay: float = _fixed(default=0.999)
    ema_warmup: bool = _fixed(default=False)
    data_operations: tuple[Operation, ...] = _fixed(default=(IDENTITY, OPERATIONS["h"]))
    diffaug: tuple[str, ...] = _fixed(default=("color", "translation"))
    dtype: DTypeLike = _fixed(default=jnp.float32)

    def __post_init__(self) -> None:
        for name in ("g_terms", "d_terms"):  # fixed fields are hashed
            object.__setattr__(self, name, FrozenDict(getattr(self, name)))


class Player(NamedTuple):
    """One side of the game: the generator, or all the critics."""

    params: Tree
    singulars: Tree  # always from one iteration on exactly these parameters
    optimiser: optax.OptState

    @property
    def weights(self) -> Tree:
        """The parameters as the networks use them, spectrally normalised."""
        return spectral.normalise(self.params, self.singulars)


class State(NamedTuple):
    """Everything that a checkpoint must hold."""

    step: Number
    seed: Number
    g: Player
    d: Player  # each critic's parameters under its name
    ema: Tree


def start(gan: Gan, seed: Number, g: Mapping[str, Tree], d: Mapping[str, Tree]) -> State:
    """The state at step 0, from the "params" and "spectral" collections of G and of the critics."""

    def player(variables: Mapping[str, Tree], optimiser: optax.GradientTransformation) -> Player:
        params, vectors = jax.device_get((variables["params"], variables.get("spectral", {})))
        return Player(params, spectral.iterate(params, vectors), jax.jit(optimiser.init)(params))

    players = player(g, gan.g_optimiser), player(d, gan.d_optimiser)
    return State(jnp.int32(0), jnp.uint32(seed), *players, jax.tree.map(lambda x: x.copy(), players[0].params))


def _variables(gan: Gan, seed: Number) -> tuple[Any, Any]:
    def key(name: str) -> Array:  # on a CPU, the default kind would be a loop to compile for each parameter
        return jax.random.wrap_key_data(jax.random.key_data(Random(seed, 0).key(name)), impl="philox4x32")

    images, g = gan.generator.init_with_output(key("g"), *gan.generator.inputs(Random(seed, 0), 2))
    each = {name: critic.init(key(name), critic.view(Images(*images))) for name, critic in gan.critics.items()}
    return g, {kind: {name: each[name].get(kind, {}) for name in each} for kind in ("params", "spectral")}


# It runs once, so it is not worth optimising.
_compiled_variables = jax.jit(_variables, compiler_options={"xla_backend_optimization_level": 0})


def initial(gan: Gan, seed: Number) -> State:
    """The state at step 0, with weights drawn from the seed."""
    return start(gan, seed, *_compiled_variables(gan, jnp.uint32(seed)))


@jax.jit
def _traceable_initial(gan: Gan) -> State:
    return start(gan, 0, *_variables(gan, 0))


def template(gan: Gan) -> State:
    """The state's shapes and dtypes."""
    return _traceable_initial.eval_shape(gan)
