import copy

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from sp_batik_jax import config as configs
from sp_batik_jax import symmetry
from sp_batik_jax.errors import UserError
from sp_batik_jax.interop.twin import layers, networks, step

TOY = {"model.size": 32, "model.g_width": 1 / 16, "model.d_width": 1 / 32, "train.batch_size": 2}


def trainer(name="eattn32", fields=None, **options):
    torch.manual_seed(0)
    return step.Trainer(configs.load(name, TOY | (fields or {})), **options)


@pytest.mark.parametrize(
    ("flip", "expected"), [("h", [2, 1, 4, 3]), ("v", [3, 4, 1, 2]), ("n", [1, 3, 2, 4]), ("p", [4, 2, 3, 1])]
)
def test_flips(flip, expected):
    image = torch.tensor([[[[1.0, 2], [3, 4]]]])
    assert step.moved(image, symmetry.OPERATIONS[flip]).flatten().tolist() == expected


@pytest.mark.parametrize(
    ("fields", "turn", "expected"),
    [
        ({}, 0, (1 + 4) / 2),
        ({}, 1, (0.5 + 4.5) / 2),
        ({"spe.similarity": "l1"}, 1, (0.5 + 1.5) / 2),
        ({"spe.reduction": "sum"}, 0, (4 + 16) / 2),
        ({"spe.reduction": "norm"}, 0, (2 + 4) / 2),
        ({"spe.reduction": "norm", "spe.similarity": "l1"}, 0, (4 + 8) / 2),
        ({"spe.output": "small"}, 0, 4 * 2.5),
        ({"spe.output": "both"}, 0, 5 * 2.5),
    ],
)
def test_spe_by_hand(fields, turn, expected):
    image = torch.tensor([[[[1.0, 2], [3, 4]]]])
    twin = trainer("spe_hv_np", {"discriminator.reconstruction": "none", "spe.reduction": "mean"} | fields)
    assert twin.spe_loss((image, 2 * image), torch.tensor([turn])).item() == expected


def test_quarters_are_in_reading_order():
    image = torch.arange(4.0).view(1, 1, 2, 2)
    assert [networks.quarter_of(image, torch.tensor([n])).item() for n in range(4)] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("ours", "plain"),
    [
        (layers.Conv(3, 5, 3, 1, 1), torch.nn.Conv2d(3, 5, 3, 1, 1, bias=False)),
        (layers.TransposedConv(3, 5, 4), torch.nn.ConvTranspose2d(3, 5, 4, bias=False)),
    ],
)
def test_iterating_per_call_is_pytorchs_own_spectral_norm(ours, plain):
    theirs = torch.nn.utils.spectral_norm(plain)
    theirs.load_state_dict(ours.state_dict())
    ours.iterates_per_call = True
    side = 1 if isinstance(ours, layers.TransposedConv) else 4
    x = torch.randn(2, 3, side, side, generator=torch.Generator().manual_seed(0))
    for layer in (ours, theirs):
        (layer(x).square().sum() + layer(-x).exp().sum()).backward()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    torch.testing.assert_close(ours.weight_orig.grad, theirs.weight_orig.grad, rtol=1e-4, atol=1e-3)


def test_batching_changes_no_result():
    batched, released = trainer().double(), trainer(as_released=True).double()
    batched.start()
    released.load_state_dict(batched.state_dict())
    released.start()
    for layer in released.modules():  # leave only the batching to differ
        layer.iterates_per_call = False
    released.iterate_d = lambda: step.iterate(released.d)
    drawn = batched.draw()
    drawn, reals = drawn._replace(z=drawn.z.double()), torch.rand(2, 3, 32, 32).double()
    torch.testing.assert_close(batched.step(reals, drawn), released.step(reals, drawn))
    for network in "gd":
        gradients = [[each.grad for each in getattr(twin, network).parameters()] for twin in (batched, released)]
        torch.testing.assert_close(*gradients)


def test_the_tuned_step_could_be_captured_in_a_cuda_graph():
    """Nothing in it may read a tensor's value on the host, make a tensor from host data, or replace a weight."""
    called = set()

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            called.add(function.overloadpacket.__name__)
            return function(*args, **(kwargs or {}))

    fields = {"spe.flips": "[hv,np]", "train.diffaug": "color,translation,cutout", "train.ema_warmup": True}
    twin = trainer("san8", fields, bfloat16=True).to(memory_format=torch.channels_last)
    twin.start(fused=True)
    reals = torch.rand(2, 3, 32, 32)
    twin.step(reals, twin.draw())
    before = copy.deepcopy(twin.state_dict())
    addresses = [each.data_ptr() for each in (*twin.state_dict().values(), *twin.ema)]
    with Recorder():
        losses = twin.step(reals, twin.draw())
    assert "_fused_adam_" in called
    assert not called & {"_local_scalar_dense", "item", "nonzero", "lift_fresh", "is_nonzero", "masked_select"}
    assert addresses == [each.data_ptr() for each in (*twin.state_dict().values(), *twin.ema)]
    assert all(loss.dtype == torch.float32 and loss.isfinite() for loss in losses.values())
    for name in ("g.to_big.weight_orig", "g.to_big.weight_v", "d.rf_small.weight_orig", "steps"):
        assert not torch.equal(before[name], twin.state_dict()[name])


@pytest.mark.parametrize(
    "setting", ["symmetry.exact=p4m", "attention.san_kind=pairwise", "discriminator.kind=projected"]
)
def test_refuses_what_it_does_not_cover(setting):
    name, value = setting.split("=")
    with pytest.raises(UserError, match=f"config.{name}"):
        trainer("san8", {name: value})
