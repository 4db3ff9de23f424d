"""How often `prepare` finds a known repeat and a known centre.

The tests take a quick sample. For the figures in docs/results.md, run the whole sets:

    python tests/prepare/test_accuracy.py FOLDER_OF_TEST_DATA [tuning | held-out | centres | cloth | other]...
"""

import io
import sys
import zlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial.transform import Rotation

from sp_batik_jax import images
from sp_batik_jax.data import listing
from sp_batik_jax.prepare import cutting, lattice, patches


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
    share = lattice.area(cutting.sides(patch.corners)) / period**2
    difference = ndimage.gaussian_filter(retiled(patch, image.shape) - image, (1.5, 1.5, 0))[2:-2, 2:-2]
    rms, worst = np.sqrt(np.mean(difference**2)), np.abs(difference).mean(axis=2).max()
    if share > 1.02 or rms > 5 or worst > 40:
        return f"{patch.kind} of {share:.2f} known repeats, off by {rms:.1f} RMS and {worst:.0f} at worst"
    return None


def on_cloth(tile, seed, cell=((1, 0), (0, 1)), askew=8):
    """A phone's photo of cloth printed with the tile, and the map from its points to the cloth's, in tiles.

    The camera is up to 25° off square, the cloth is draped and unevenly lit, and a green watermark is written on it.
    """
    rng, side = np.random.default_rng(seed), 480
    period, focal = side / rng.uniform(2.8, 6), side * rng.uniform(1, 1.6)
    lean = np.radians(rng.uniform(0, 25)) * np.exp(2j * np.pi * rng.random())
    camera = Rotation.from_rotvec([lean.real, lean.imag, 0]) * Rotation.from_rotvec(
        [0, 0, rng.uniform(-askew, askew)], degrees=True
    )
    waves = rng.normal(size=(2, 6)) * 0.9
    heights, phases, start = rng.normal(size=(6, 2)) * 0.012, rng.uniform(0, 7, 6), rng.random(2)

    def to_cloth(points):
        rays = np.c_[(points - side / 2) / focal, np.ones(len(points))] @ camera.as_matrix()
        middle = camera.as_matrix()[2]
        flat = (rays[:, :2] / rays[:, 2:] - middle[:2] / middle[2]) * middle[2] * focal / period
        return (flat + np.sin(flat @ waves + phases) @ heights) @ np.linalg.inv(cell) + start

    points = np.indices((side, side))[::-1].reshape(2, -1).T + 0.5
    small = np.asarray(
        Image.fromarray(np.tile(tile, (3, 3, 1))).resize(
            (3 * int(1.3 * period * np.abs(cell).max()),) * 2, Image.LANCZOS
        )
    )
    photo = looked_up(small, to_cloth(points) % 1 / 3 + 1 / 3).reshape(side, side, 3)
    offsets = (points / side - 0.5).reshape(side, side, 2)
    photo *= (0.95 - rng.uniform(0, 0.9) * np.sum(offsets**2, axis=2) + offsets @ rng.uniform(-0.2, 0.2, 2))[..., None]
    marked = Image.fromarray((photo + rng.normal(0, 3, photo.shape)).clip(0, 255).astype(np.uint8))
    ImageDraw.Draw(marked).text(rng.uniform(0.3, 0.7, 2) * side, "batik.shop", (0, 255, 0), anchor="mm", font_size=36)
    return images.read(images.encode_jpeg(np.asarray(marked), 80)), to_cloth


def looked_up(tile, places):
    where = (places * tile.shape[1::-1] - 0.5).T[::-1]
    return np.stack([ndimage.map_coordinates(tile[..., c], where, float, 1, "grid-wrap") for c in range(3)], axis=1)


def is_green(picture):
    return picture[..., 1] > picture[..., [0, 2]].max(axis=2) + 70.0


def cloth_fault(path):
    """The patch must show the part of the design that it says it does, join up as the design does, and be unmarked."""
    tile = images.read(path)
    photo, to_cloth = on_cloth(tile, zlib.crc32(path.name.encode()))
    try:
        patch = patches.patch(photo, 128)
    except patches.LeftOutError as error:
        return f"left out: {error}"
    sides = cutting.sides(to_cloth(patch.corners))
    places = cutting.spots((64, 64)).reshape(-1, 2) @ sides + to_cloth(patch.corners.mean(axis=0)[None])
    blurred = ndimage.gaussian_filter(images.resize(tile, 128, wrap=True).astype(float), (1.5, 1.5, 0), mode="wrap")

    def likeness(first, second):
        """At the best shift."""
        spectra = [np.fft.fft2((each - each.mean(axis=0)).reshape(64, 64, 3), axes=(0, 1)) for each in (first, second)]
        cross = np.fft.ifft2((spectra[0] * spectra[1].conj()).sum(axis=2)).real * 64**2
        return cross.max() / np.prod([np.linalg.norm(each) for each in spectra])

    shown = ndimage.gaussian_filter(images.resize(patch.pixels, 64).astype(float), (0.8, 0.8, 0), mode="wrap").reshape(
        -1, 3
    )
    worst = min(likeness(shown, looked_up(blurred, places + shift)) for shift in (0, *sides, *-sides))
    if worst < 0.8 or is_green(patch.pixels).sum() > 4:
        return f"bad cut: {patch.kind}, {worst:.2f} like the design, {is_green(patch.pixels).sum()} marked pixels"
    return None


def other_fault(path):
    """A design's motifs, scattered so that nothing repeats, and photographed in the same way, must be left out."""
    rng, design = (
        np.random.default_rng(zlib.crc32(path.name.encode())),
        Image.open(path).convert("RGBA").resize((160, 160)),
    )
    scattered = Image.new("RGB", (1024, 1024), "white")
    for _ in range(200):
        motif = design.rotate(rng.uniform(0, 360), Image.BILINEAR, True)
        scattered.paste(motif, tuple(rng.integers(-200, 1024, 2).tolist()), motif)
    try:
        patch = patches.patch(on_cloth(np.asarray(scattered), rng, np.eye(2) * 8)[0], 128)
    except patches.LeftOutError:
        return None
    return f"{patch.kind} at {patch.confidence:.0%}"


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
        "cloth-tuning": (cloth_fault, repeats[::2]),
        "cloth": (cloth_fault, repeats[1::2]),
        "other": (other_fault, repeats[1::4]),
        "centres": (centre_fault, quadrants),
    }[name]


def faults(check, paths):
    results = zip(paths, listing.in_parallel(check, paths, "Measuring"), strict=True)
    return {path.name: fault for path, fault in results if fault}


def test_known_repeats_are_found(shared):
    check, paths = cases(shared, "tuning")
    assert faults(check, paths[::7]) == {}


def test_photographed_cloth_is_cut_well(shared):
    check, paths = cases(shared, "cloth-tuning")
    assert faults(check, paths[::40]) == {}


def test_shifted_tiles_come_back_centred(shared):
    check, paths = cases(shared, "centres")
    assert faults(check, paths[::50]) == {}


if __name__ == "__main__":
    for name in sys.argv[2:] or ["tuning", "held-out", "centres", "cloth", "other"]:
        check, paths = cases(Path(sys.argv[1]), name)
        found = faults(check, paths)
        print(f"{name}: {len(paths) - len(found)} of {len(paths)}")
        for file, fault in found.items():
            print(f"  {file}: {fault}")
