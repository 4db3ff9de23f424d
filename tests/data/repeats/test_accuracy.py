"""How often `prepare` finds a known repeat and a known centre.

The tests take a quick sample. For the figures in docs/prepare.md, run the whole sets:

    python tests/data/repeats/test_accuracy.py FOLDER_OF_TEST_DATA [tuning | held-out | centres]...
"""

import io
import sys
import zlib
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from sp_batik_jax import images
from sp_batik_jax.data import listing
from sp_batik_jax.data.repeats import lattice, patches


def photographed(path):
    """A repeat tiled, scaled to 100-400 px, cropped anywhere to 1.6-4.5 repeats a side and saved as JPEG."""
    rng = np.random.default_rng(zlib.crc32(path.name.encode()))
    period = float(np.exp(rng.uniform(np.log(100), np.log(400))))
    width, height = np.rint(rng.uniform(1.6, 4.5, 2) * period).astype(int).tolist()
    left, top = 32 + rng.uniform(0, 512, 2)
    box = (left, top, left + width * 512 / period, top + height * 512 / period)
    cloth = np.tile(images.read(path), (int(box[3] + 32) // 512 + 1, int(box[2] + 32) // 512 + 1, 1))
    file = io.BytesIO()
    crop = Image.fromarray(cloth).resize((width, height), Image.Resampling.LANCZOS, box)
    crop.save(file, "JPEG", quality=int(rng.integers(70, 96)))
    return images.read(file.getvalue()), period


def retiled(patch, shape):
    """The patch laid back over the input, by none of the code that cut it."""
    spots = np.indices(shape[:2])[::-1].reshape(2, -1).T + 0.5 - patch.corners[0]
    where = (spots @ np.linalg.inv(patch.corners[1:3] - patch.corners[0]) * len(patch.pixels) - 0.5).T[::-1]
    planes = [ndimage.map_coordinates(patch.pixels[..., c], where, float, 1, "grid-wrap") for c in range(3)]
    return np.stack(planes, axis=1).reshape(shape)


def repeat_fault(path):
    """What is wrong with the patch, or None. Differences are in grey levels, after a blur of 1.5 px."""
    image, period = photographed(path)
    try:
        patch = patches.patch(image, 256)
    except patches.LeftOutError as error:
        return f"left out: {error}"
    share = lattice.area(patches.sides(patch.corners)) / period**2
    difference = ndimage.gaussian_filter(retiled(patch, image.shape) - image, (1.5, 1.5, 0))[2:-2, 2:-2]
    rms, worst = np.sqrt(np.mean(difference**2)), np.abs(difference).mean(axis=2).max()
    if share > 1.02 or rms > 5 or worst > 40:
        return f"{patch.kind} of {share:.2f} known repeats, off by {rms:.1f} RMS and {worst:.0f} at worst"
    return None


def benchmark_tile(path):
    """As the benchmark's make_tiles.py builds it."""
    quadrant = np.asarray(Image.open(path))
    quadrant = np.where(np.tri(128, dtype=bool)[..., None], quadrant, quadrant.swapaxes(0, 1))
    return np.pad(quadrant, ((0, 128), (0, 128), (0, 0)), mode="symmetric")


def centre_fault(path):
    """A tile shifted at random and laid two or three times each way must come back on one of its two p4m centres."""
    rng = np.random.default_rng(zlib.crc32(path.name.encode()))
    shift = rng.integers(256, size=2)
    image = np.tile(np.roll(benchmark_tile(path), shift[::-1], (0, 1)), (*rng.integers(2, 4, 2), 1))
    try:
        patch = patches.patch(image, 256)
    except patches.LeftOutError as error:
        return f"left out: {error}"
    repeats = (np.indices((5, 5)).reshape(2, -1).T - 2) @ patch.basis  # a tile may hold a smaller repeat
    offsets = patch.corners.mean(axis=0) - shift + np.r_[repeats, repeats + 128]
    distance = np.hypot(*((offsets + 128) % 256 - 128).T).min()
    return None if distance <= 1 else f"{patch.kind}, {patch.group}, {distance:.1f} px from a centre"


def cases(shared, name):
    repeats = sorted((shared / "data/repeats").glob("*.png"))
    quadrants = sorted((shared / "data/tiles/quadrants").glob("*.jpg"))
    return {
        "tuning": (repeat_fault, repeats[::2]),
        "held-out": (repeat_fault, repeats[1::2]),
        "centres": (centre_fault, quadrants),
    }[name]


def faults(check, paths):
    results = zip(paths, listing.in_parallel(check, paths, "Measuring"), strict=True)
    return {path.name: fault for path, fault in results if fault}


def test_known_repeats_are_found(shared):
    check, paths = cases(shared, "tuning")
    assert faults(check, paths[::7]) == {}


def test_shifted_tiles_come_back_centred(shared):
    check, paths = cases(shared, "centres")
    assert faults(check, paths[::50]) == {}


if __name__ == "__main__":
    for name in sys.argv[2:] or ["tuning", "held-out", "centres"]:
        check, paths = cases(Path(sys.argv[1]), name)
        found = faults(check, paths)
        print(f"{name}: {len(paths) - len(found)} of {len(paths)}")
        for file, fault in found.items():
            print(f"  {file}: {fault}")
