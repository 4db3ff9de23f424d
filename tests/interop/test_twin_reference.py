"""The twin against every array that FastGAN's release produced."""

import json

import numpy as np
import pytest
import torch

from sp_batik_jax import config as configs
from sp_batik_jax.interop import convert
from sp_batik_jax.interop.twin import attention, networks, step
from sp_batik_jax.pretrained import lpips
from tests import reference

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def outputs(shared):
    return np.load(shared / "reference" / "fastgan.npz")


def assert_close(actual, expected, tolerance=1e-4):
    assert reference.relative_error(actual.detach().numpy(), expected) < tolerance


def inputs(size, generator):
    noise = {name: torch.tensor(reference.noise(size, name, level)) for name, level in generator.noise_sizes.items()}
    return torch.tensor(reference.latents(size)), noise, torch.tensor(reference.real(size))


def loaded(shared, size):
    trainer = step.Trainer(
        configs.load(
            "baseline", {"model.size": size, "train.diffaug": "", "train.batch_size": reference.batch_size(size)}
        )
    )
    for name in "gd":
        convert.load(getattr(trainer, name), reference.state_dict(shared, name, size))
    trainer.start()
    return trainer


@pytest.mark.parametrize(
    ("size", "counts"),
    [(256, (29_127_846, 11_526_160)), (512, (29_174_392, 11_526_496)), (1024, (29_176_512, 11_528_192))],
)
def test_names_shapes_order_and_counts_are_the_releases(shared, size, counts):
    listed = json.loads((shared / "reference" / "fastgan.shapes.json").read_text())[str(size)]
    with torch.device("meta"):
        g, d = networks.Generator(size), networks.Discriminator(size)
    for network, shapes, count in zip((g, d), (listed["g"], listed["d"]), counts, strict=True):
        assert [(name, list(value.shape)) for name, value in network.state_dict().items()] == list(shapes.items())
        assert sum(parameter.numel() for parameter in network.parameters()) == count


@pytest.mark.parametrize("size", [256, 512, 1024])
@torch.no_grad()
def test_images_logits_and_reconstructions(shared, outputs, size):
    trainer = loaded(shared, size)
    z, noise, real = inputs(size, trainer.g)
    for name, image in zip(("big", "small"), trainer.g(z, noise), strict=True):
        assert_close(reference.thin(image), outputs[f"{size}/g/{name}"])
    logits, maps = trainer.d(*trainer.augment_reals(real, trainer.draw()))
    assert_close(logits[:, 0], outputs[f"{size}/d/logits_big"])
    assert_close(logits[:, 1], outputs[f"{size}/d/logits_small"])
    for name, image in zip(("big", "small", "part"), trainer.d.reconstruct(maps, torch.tensor([1])), strict=True):
        assert_close(reference.thin(image), outputs[f"{size}/d/rec_{name}"])


def test_losses_and_gradients(shared, outputs, monkeypatch):
    trainer = loaded(shared, 256)
    convert.load_lpips(trainer.lpips, lpips.load())
    z, noise, real = inputs(256, trainer.g)
    margin = torch.full((4, 2, 5, 5), 0.9)
    drawn = trainer.draw()._replace(z=z, noise=noise, real_margin=margin, fake_margin=margin, quarter=torch.tensor([1]))
    # The reference has no update between the two halves of the step.
    monkeypatch.setattr(trainer.d_optimiser, "step", lambda: None)
    monkeypatch.setattr(trainer, "iterate_d", lambda: None)
    errors, measure = [], trainer.reconstruction_errors
    monkeypatch.setattr(trainer, "reconstruction_errors", lambda *images: errors.extend(measure(*images)) or errors)

    losses = trainer.step(real, drawn)

    for name in ("hinge_real", "hinge_fake", "g"):
        assert_close(losses[name], outputs[f"loss/{name}"])
    assert_close(torch.stack(errors), outputs["loss/lpips"])
    for name in "gd":
        gradients = {key: parameter.grad.numpy() for key, parameter in getattr(trainer, name).named_parameters()}
        reference.assert_gradients_match(gradients, outputs, name)


def test_efficient_attention(shared, outputs):
    block = attention.EfficientAttention(16, 8, 12, heads=2)
    convert.load(block, reference.state_dict(shared, "eattn"))
    x = torch.tensor(4 * reference.draw("eattn/x", (2, 16, 6, 6)), dtype=torch.float32)
    assert_close(block(x), outputs["eattn/out"], 1e-5)
