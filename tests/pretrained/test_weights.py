import os
import pickle

import huggingface_hub
import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from sp_batik_jax.errors import UserError
from sp_batik_jax.pretrained import legacy_torch, resnet, weights


@pytest.fixture
def place(tmp_path):
    path = tmp_path / resnet.SOURCE.repo / weights.FILE
    path.parent.mkdir(parents=True)
    return path


@pytest.fixture
def no_network(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "empty"))


def test_a_named_folder_needs_no_hub(place, tmp_path, request):
    expected = weights.read(resnet.SOURCE, prefixes=("conv1",))
    place.symlink_to(weights.locate(resnet.SOURCE))
    request.getfixturevalue("no_network")
    np.testing.assert_equal(weights.read(resnet.SOURCE, str(tmp_path), ("conv1",)), expected)


def test_no_network_is_one_line_saying_what_to_do(no_network, capfd):
    with pytest.raises(UserError, match=r"^Can't download timm/resnet18\.a1_in1k .*pretrained_dir=DIR\.$"):
        resnet.load()
    assert capfd.readouterr().err == ""


def test_missing_damaged_and_random_weights_are_refused(place, tmp_path):
    with pytest.raises(UserError, match="is missing; fetch it with"):
        resnet.load(str(tmp_path))
    place.write_bytes(weights.locate(resnet.SOURCE).read_bytes()[:100_000])
    with pytest.raises(UserError, match="damaged"):
        resnet.load(str(tmp_path))
    save_file({"conv1.weight": np.random.default_rng(0).normal(size=(64, 3, 7, 7)).astype(np.float32)}, place)
    with pytest.raises(UserError, match="other weights"):
        resnet.load(str(tmp_path))


def test_old_pytorch_files_are_read_with_their_views(tmp_path):
    shared = torch.arange(24.0).reshape(4, 6)
    state = {"whole": shared, "view": shared.T[1:, 2:], "count": torch.tensor(7), "wide": shared.double()}
    torch.save(state, tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    np.testing.assert_equal(legacy_torch.read(tmp_path / "old.pth"), {k: v.numpy() for k, v in state.items()})


def test_old_pytorch_files_can_name_nothing_else(tmp_path):
    (tmp_path / "other.pth").write_bytes(pickle.dumps(os.getcwd))
    with pytest.raises(pickle.UnpicklingError, match="no place in a state dict"):
        legacy_torch.read(tmp_path / "other.pth")
