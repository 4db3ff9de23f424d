"""Finding the pattern that a model draws nearest to an image."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float
from PIL import Image, ImageOps
from tqdm import trange

from sp_batik_jax import devices, images
from sp_batik_jax.convolution import average_pool
from sp_batik_jax.errors import UserError, require_range
from sp_batik_jax.patterns import designs, explore, recipes
from sp_batik_jax.patterns.designs import Model
from sp_batik_jax.patterns.tiles import Tile
from sp_batik_jax.pretrained import lpips

DISTANCES = ("lpips", "pixel")
STEPS = 100
CANDIDATES = 64
MAX_STEPS = 100_000
# Patterns are compared this small: it is several times faster, and forgives a motif that is a pixel or two off.
_COMPARED_SIDE = 64
_LEARNING_RATE = 0.2
Tiles = Float[Array, "n _height _width 3"]


@dataclasses.dataclass(frozen=True)
class Projection:
    """The nearest tile found, and how far it is from the image."""

    tile: Tile
    distance: float
    # The best of the seeds tried, from which the search set out.
    seed: int
    seed_distance: float


def _shrunk(drawn: Tiles) -> Tiles:
    return average_pool(drawn.astype(jnp.float32), max(1, drawn.shape[1] // _COMPARED_SIDE))


@jax.jit
def _distance(weights: Any, target: Any, drawn: Tiles) -> Float[Array, ""]:
    """One tile's mean squared error, plus LPIPS if its weights are given."""
    (pixels, features), small = target, _shrunk(drawn)
    error = jnp.square(small - pixels).mean()
    return error if weights is None else error + lpips.distance(weights, lpips.features(weights, small), features)[0]


def _floats(pixels: images.Picture) -> Tiles:
    return jnp.asarray(pixels[None].astype(np.float32) / 127.5 - 1)


def project(
    model: Model,
    image: images.Picture,
    steps: int = STEPS,
    candidates: int = CANDIDATES,
    distance: str = "lpips",
    pretrained_dir: str = "",
) -> Projection:
    """Tries the first `candidates` seeds, then refines the nearest by Adam. It matches the image's central square."""
    if distance not in DISTANCES:
        raise UserError(f"There is no distance {distance!r}; choose {' or '.join(DISTANCES)}.")
    require_range("count of iterations", steps, 0, MAX_STEPS)
    require_range("count of candidates", candidates, 1, explore.MAX_COUNT)
    weights = lpips.load(pretrained_dir) if distance == "lpips" else None
    square = ImageOps.fit(Image.fromarray(image), (model.size, model.size), Image.Resampling.BILINEAR)
    wanted = _shrunk(_floats(np.asarray(square)))
    target = (wanted, None if weights is None else jax.jit(lpips.features)(weights, wanted))

    def score(tile: Tile) -> float:
        return float(
            _distance(weights, target, _floats(images.resize(tile.pixels, model.size, True, tile.cell.is_hexagonal)))
        )

    tried = explore.draw(model, [designs.seed(number) for number in range(candidates)])
    scores = [score(tile) for tile in tried]
    seed = int(np.argmin(scores))
    latent = jnp.asarray(model.latents([seed]))
    # The model has seen no latents much longer than this, and would draw artefacts for them.
    longest = max(float(jnp.linalg.norm(latent)), latent.shape[1] ** 0.5)
    adam = optax.adam(optax.cosine_decay_schedule(_LEARNING_RATE, max(steps, 1)))

    @devices.jit
    def step(variables: Any, weights: Any, target: Any, latent: Array, state: Any) -> tuple[Array, Any, Array]:
        def loss(latent: Array) -> Array:
            return _distance(weights, target, model.draw(variables, latent, jnp.array([seed], jnp.uint32)))

        value, gradient = jax.value_and_grad(loss)(latent)
        update, state = adam.update(gradient, state)
        return optax.projections.projection_l2_ball(latent + update, longest), state, value

    state, visited = adam.init(latent), []
    for _ in trange(steps, unit="step", delay=2, leave=False, disable=None):
        moved, state, value = step(model.variables, weights, target, latent, state)
        visited.append((float(value), latent))
        latent = moved
    best = min(visited, key=lambda visit: visit[0])[1] if visited else latent

    design = designs.point(np.asarray(best)[0], seed)
    (tile,) = explore.draw(model, [design])
    settings = {"steps": steps, "candidates": candidates, "distance": distance}
    tile = dataclasses.replace(tile, recipe=recipes.start(model, "draw", design=design, projected=settings))
    return Projection(tile, score(tile), seed, scores[seed])
