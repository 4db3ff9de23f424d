"""What an image is on the host: uint8 sRGB, shaped (height, width, 3), or with opacity as a fourth channel."""

import hashlib
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import pyvips
import scipy  # its parts load when first used
from jaxtyping import UInt8

T = TypeVar("T")
Picture = UInt8[np.ndarray, "_height _width 3"]
# A picture that has a fourth channel, its opacity, if any of it is transparent.
Artwork = UInt8[np.ndarray, "_height _width _channels"]

# White, so that a program that ignores transparency prints nothing there.
CLEAR = (255, 255, 255, 0)
_FAINT = 25  # grey levels from the ground, within which a colour is lost on it


def interruptible(work: Callable[[], T], stop: Callable[[], None] = lambda: None) -> T:
    """Does work in libvips so that Ctrl-C is not lost. `stop` should make the work end early.

    libvips calls Python to log, and drops what is raised there. Signals reach only the main thread, so that one waits.
    """
    if threading.current_thread() is not threading.main_thread():
        return work()
    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(work).result()
        except BaseException:
            stop()
            raise


def tidied(image: Artwork) -> Artwork:
    """The one form of a picture: no fourth channel if it is opaque, and no hidden colours if it is not."""
    if image.shape[2] == 3 or image[..., 3].min() == 255:
        return np.ascontiguousarray(image[..., :3])
    return np.where(image[..., 3:], image, np.array(CLEAR, np.uint8))


def digest(pixels: Artwork) -> str:
    """Names these pixels, in recipes and the studio's addresses."""
    hashed = hashlib.sha256(repr(pixels.shape).encode())
    hashed.update(np.ascontiguousarray(pixels).data)
    return hashed.hexdigest()[:16]


def on_ground(image: Artwork, grey: int) -> Picture:
    """The image laid over a plain grey, from 0 for black to 255 for white."""
    if image.shape[2] == 3:
        return image
    view = pyvips.Image.new_from_array(image, interpretation="srgb")
    return interruptible(lambda: view.flatten(background=grey).numpy())


def opaque(image: Artwork) -> Picture:
    """The image on white, unless much of its motif would merge with that: then on black, or failing that on grey."""
    if image.shape[2] == 3:
        return image
    motif = image[..., 3] > image[..., 3].max() // 2
    for grey in (255, 0, 128):
        shown = on_ground(image, grey)
        faint = (shown.min(axis=2) >= max(grey - _FAINT, 0)) & (shown.max(axis=2) <= min(grey + _FAINT, 255))
        # A pale area inside an outline keeps its shape, and a clear corner of a pale design hides nothing.
        merged = motif & scipy.ndimage.binary_propagation(faint & ~motif, mask=faint)
        if min(merged.sum(), (~motif).sum()) <= (motif & ~merged).sum() / 4:
            break
    return shown
