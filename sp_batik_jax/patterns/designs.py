"""Designs: JSON-able names for points in a model's latent space, from which a tile can always be drawn again."""

import base64
import json
import math
import zlib
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float, Float32

from sp_batik_jax.errors import MAX_SEED, UserError, require_range

if TYPE_CHECKING:
    from sp_batik_jax.runs.sampling import Model
else:  # printing a user's own tile never imports JAX
    Model = Any

Design = dict[str, Any]
Latent = Float32[np.ndarray, "latent"]

MAX_TRUNCATION = 2
STRENGTH = 0.3
# Blends of blends double in length, so past this many characters a design is stored as its latent.
_MAX_LENGTH = 2000


def seed(number: int, truncation: float | int = 1.0) -> Design:
    """A seed's tile. Truncation below 1 gives more typical tiles with less variety."""
    require_range("seed", number, 0, MAX_SEED)
    require_range("truncation", truncation, 0, MAX_TRUNCATION)
    return {"seed": int(number), "truncation": float(truncation)}


def variation(design: Design, number: int, strength: float | int = STRENGTH) -> Design:
    """The `number`th neighbour of a design: the same at strength 0, unrelated at 1."""
    require_range("variation", number, 0, MAX_SEED)
    require_range("strength", strength, 0, 1)
    return {"vary": design, "number": int(number), "strength": float(strength)}


def blend(start: Design, end: Design, amount: float | int) -> Design:
    """The design part of the way from one to another: `start` at 0, and `end` at 1."""
    require_range("blend", amount, 0, 1)
    return {"blend": [start, end], "amount": float(amount)}


def point(latent: Latent, noise_seed: int) -> Design:
    """A design that is written out as its latent."""
    return {"latent": base64.b64encode(latent.astype("<f4").tobytes()).decode(), "noise_seed": noise_seed}


def of(start: Design | int) -> Design:
    """Lets a seed's number stand for its design."""
    return start if isinstance(start, dict) else seed(start)


def mix(latents: Float32[np.ndarray, "n latent"], weights: Float[np.ndarray, "n"]) -> Latent:
    """A weighted sum, stretched back to its parts' length: shorter latents would draw blander tiles."""
    wide = latents.astype(np.float64)
    length = np.average(np.linalg.norm(wide, axis=1), weights=weights**2)
    mixed = weights @ wide
    return (mixed * (length / max(np.linalg.norm(mixed), 1e-30))).astype(np.float32)


def _turn(start: Latent, end: Latent, amount: float) -> Latent:
    """Random latents are close to perpendicular, so a quarter turn leads from one to another at an even speed."""
    angle = amount * math.pi / 2
    return mix(np.stack([start, end]), np.array([math.cos(angle), math.sin(angle)]))


def _checksum(design: Design) -> int:
    return zlib.crc32(json.dumps(design, sort_keys=True).encode())


def locate(model: Model, design: Design) -> tuple[Latent, int]:
    """The latent and the noise seed that draw a design."""
    match design:
        case {"seed": int(number), "truncation": float(truncation)}:
            return np.asarray(model.latents([number]))[0] * np.float32(truncation), number
        case {"vary": dict(parent), "number": int(number), "strength": float(strength)}:
            latent, noise_seed = locate(model, parent)
            # RandomState's stream is frozen, and the parent is in the key so that varying twice takes a new direction.
            away = np.random.RandomState([_checksum(parent), number]).standard_normal(len(latent))
            away *= np.linalg.norm(latent) / np.linalg.norm(away)
            return _turn(latent, away.astype(np.float32), strength), noise_seed
        case {"blend": [dict(first), dict(second)], "amount": float(amount)}:
            start, end = locate(model, first), locate(model, second)
            return _turn(start[0], end[0], amount), (start if amount <= 0.5 else end)[1]
        case {"latent": str(encoded), "noise_seed": int(noise_seed)}:
            latent = np.frombuffer(base64.b64decode(encoded), "<f4").astype(np.float32)
            if latent.shape == model.latents([0]).shape[1:]:
                return latent, noise_seed
    raise UserError("That design is damaged or is for another kind of model; start from a seed.")


def compact(model: Model, design: Design) -> Design:
    """The design, or the same point written out if its history has grown long."""
    return design if len(json.dumps(design)) <= _MAX_LENGTH else point(*locate(model, design))


def name(design: Design) -> str:
    """A short name for files, such as seed0007-vary003."""
    text = unnamed = f"tile-{_checksum(design):08x}"
    match design:
        case {"seed": int(number)}:
            text = f"seed{number:04d}"
        case {"vary": dict(parent), "number": int(number)}:
            text = f"{name(parent)}-vary{number:03d}"
        case {"blend": [dict(start), dict(end)], "amount": float(amount)}:
            text = f"{name(start)}-{name(end)}-blend{round(amount * 1000):04d}"
    return text if len(text) <= 60 else unnamed
