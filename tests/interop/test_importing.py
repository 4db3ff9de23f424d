"""`import-torch` and `export`."""

import argparse
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
import torch

from sp_batik_jax import config as configs
from sp_batik_jax.cli import main
from sp_batik_jax.interop import convert, importing, names
from sp_batik_jax.interop.twin import build, networks, step
from sp_batik_jax.runs import architecture, sampling
from sp_batik_jax.training import fine_tuning, parts

TOY = {"model.size": 32, "model.latent": 16, "model.g_width": 1 / 16, "model.d_width": 1 / 32}


def prefixed(network):
    return torch.nn.DataParallel(network).state_dict()


@pytest.fixture(scope="module")
def release():
    """A live generator, its EMA and a discriminator, as the release would hold them."""
    torch.manual_seed(0)
    live, ema = (networks.Generator(32, 16, 1 / 16).requires_grad_(False) for _ in range(2))
    for parameter in ema.parameters():
        parameter += 0.1 * torch.randn_like(parameter) * (parameter.ndim == 1)
    return live, ema, networks.Discriminator(32, 1 / 32)


@pytest.fixture(scope="module")
def imported(release, tmp_path_factory):
    live, ema, d = release
    folder = tmp_path_factory.mktemp("import")
    optimiser = torch.optim.Adam(d.parameters()).state_dict()
    full = {"g": prefixed(live), "d": prefixed(d), "g_ema": [each.data for each in ema.parameters()]}
    torch.save(full | {"opt_g": optimiser, "opt_d": optimiser}, folder / "all_5000.pth")
    main(["import-torch", str(folder / "all_5000.pth"), f"--out={folder / 'run'}"])
    return folder / "run"


def assert_holds(entries, network):
    for name, parameter in network.named_parameters():
        np.testing.assert_array_equal(entries[name], parameter.detach(), err_msg=name)


def test_a_full_checkpoint_gives_its_ema(imported, release):
    snapshot = sampling.load(imported).snapshot
    assert_holds(names.to_state_dict(snapshot.params, snapshot.singulars), release[1])
    assert sorted(path.name for path in imported.parent.iterdir()) == ["all_5000.pth", "run"]


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("state_of", [prefixed, torch.nn.Module.state_dict])
def test_a_plain_checkpoint_in_each_form(release, tmp_path, zipped, state_of):
    _, g, d = release
    torch.save({"g": state_of(g), "d": state_of(d)}, tmp_path / "5000.pth", _use_new_zipfile_serialization=zipped)
    config, g_entries, d_entries, _ = importing.read(tmp_path / "5000.pth")
    assert TOY.items() <= configs.flatten(config).items()
    assert_holds(g_entries, g)
    assert_holds(d_entries, d)


@pytest.mark.parametrize("size", [256, 512, 1024])
def test_the_size_is_inferred(tmp_path, size):
    torch.save({"g": networks.Generator(size, 8, 1 / 64).half().state_dict()}, tmp_path / "g.pth")
    config, _, d, _ = importing.read(tmp_path / "g.pth")
    assert (config.model.size, config.model.g_width, d) == (size, 1 / 64, None)


def test_fine_tuning_starts_from_both_networks(imported, release, capsys):
    config = configs.load("baseline", TOY | {"discriminator.reconstruction": "pixel", "train.init_from": imported})
    start = fine_tuning.inherit(config, parts.from_config(config), None)
    assert_holds(names.to_state_dict(start.g.params, start.g.singulars), release[1])
    assert_holds(names.to_state_dict(start.d.params["pixel"], start.d.singulars["pixel"], 16), release[2])
    assert "untrained: nothing" in capsys.readouterr().err


def test_the_exported_state_dict_draws_our_pictures(imported, cli, tmp_path):
    cli("export", imported, f"--out={tmp_path / 'g.pth'}")
    ours = sampling.load(imported)
    theirs = build.generator(ours.config).eval()
    theirs.load_state_dict(torch.load(tmp_path / "g.pth", weights_only=True)["g"])
    generator, z = architecture.generator(ours.config), ours.latents([1, 2])
    normal = np.random.default_rng(0).standard_normal((2, generator.noise_size()), np.float32)
    noise = generator.split_noise(jax.numpy.asarray(normal))
    expected, _ = jax.jit(generator.apply)(ours.variables, z, noise)
    found, _ = theirs.double()(convert.tensor(z), convert.noise(noise))
    torch.testing.assert_close(found, convert.channels_first(expected), rtol=0, atol=1e-4)


def test_imported_statistics_are_those_of_large_batches(imported, release):
    """The release draws with the batch's statistics, so ours should be what a large batch of its would have."""
    snapshot, theirs, seen = sampling.load(imported).snapshot, release[1], []
    for _ in range(20):
        step.iterate(theirs)
    with theirs.feat_32[7].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        theirs(torch.randn(128, 16), {name: torch.randn(128, 1, n, n) for name, n in theirs.noise_sizes.items()})
    square = seen[0].square().mean((0, 2, 3))
    np.testing.assert_allclose(snapshot.batch_stats["refine_32"]["norm"]["square"], square, rtol=0.1)


def test_the_default_export_stands_in_for_the_run_and_needs_no_torch(imported, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "torch", None)
    cli("export", imported)
    np.testing.assert_array_equal(sampling.load("run.safetensors").generate([7]), sampling.load(imported).generate([7]))
    with pytest.raises(SystemExit, match="torch extra"):
        cli("export", imported, "--out=g.pth")


def test_a_released_export_with_attention_survives_a_new_field_and_the_round_trip(cli, tmp_path, monkeypatch):
    def with_a_new_field(form="", usual=configs.defaults):
        config = usual(form).unlock()
        config.model.depth = 3
        return config.lock()

    monkeypatch.setattr(configs, "defaults", with_a_new_field)
    released = Path(__file__).parent / "released" / "eattn8.pth"  # by the first release's `export`
    assert "--config.attention.heads=2" in cli("import-torch", released, f"--out={tmp_path / 'run'}")
    cli("export", tmp_path / "run", f"--out={tmp_path / 'again.pth'}")
    config, entries, *_ = importing.read(tmp_path / "again.pth")
    assert (config.attention.kind, config.attention.levels, config.model.depth) == ("efficient", (8,), 3)
    original = build.generator(config)
    original.load_state_dict(torch.load(released, weights_only=True)["g"])
    assert_holds(entries, original)


def test_nothing_is_overwritten(imported, cli, tmp_path):
    (tmp_path / "g.safetensors").write_text("mine")
    with pytest.raises(SystemExit, match="already exists"):
        cli("export", imported, f"--out={tmp_path / 'g.safetensors'}")
    with pytest.raises(SystemExit, match="already exists"):
        cli("import-torch", imported.parent / "all_5000.pth", f"--out={tmp_path}")
    with pytest.raises(SystemExit, match=r"ends in \.safetensors"):
        cli("export", imported, f"--out={tmp_path / 'g.onnx'}")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("g.safetensors", "mine")]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda g: g, 'no generator under "g"'),
        (lambda g: {"g": {"weight": torch.ones(1)}}, "no kernel init.init.0"),
        (lambda g: {"g": g | {"to_big.weight_orig": torch.ones(3)}}, r"to_big.weight_orig is shaped \(3,\)"),
        (lambda g: {"g": g | {"extra": torch.ones(3)}}, "unknown entry 'extra'"),
        (lambda g: {"g": {k: v for k, v in g.items() if k != "feat_8.2.weight"}}, "no entry 'feat_8.2.weight'"),
        (lambda g: {"g": g | {"feat_8.2.weight": torch.tensor([np.nan])}}, "not finite"),
        (lambda g: {"g": g, "g_ema": []}, "g_ema"),
        (lambda g: {"g": g, "args": argparse.Namespace()}, "more than tensors"),
    ],
)
@pytest.mark.parametrize("zipped", [True, False])
def test_bad_checkpoints_are_refused(release, cli, tmp_path, spoil, message, zipped):
    torch.save(spoil(release[0].state_dict()), tmp_path / "bad.pth", _use_new_zipfile_serialization=zipped)
    with pytest.raises(SystemExit, match=message):
        cli("import-torch", tmp_path / "bad.pth", f"--out={tmp_path / 'run'}")
    assert not (tmp_path / "run").exists()


def test_a_cut_or_missing_file_is_refused(imported, cli, tmp_path):
    (tmp_path / "cut.pth").write_bytes((imported.parent / "all_5000.pth").read_bytes()[:5000])
    for name, message in (("cut.pth", "damaged"), ("absent.pth", "no file")):
        with pytest.raises(SystemExit, match=message):
            cli("import-torch", tmp_path / name, f"--out={tmp_path / 'run'}")


def test_a_discriminator_that_does_not_fit_is_left_out(release, tmp_path, capsys):
    torch.save({"g": release[0].state_dict(), "d": networks.Discriminator(64, 1 / 32).state_dict()}, tmp_path / "x.pth")
    assert importing.read(tmp_path / "x.pth")[2] is None
    assert "discriminator is left out" in capsys.readouterr().err
