"""Whole extractors, from 8-bit pixels to features, against PyTorch libraries."""

import hashlib

import jax.numpy as jnp
import numpy as np
import pytest
import timm
import torch
from torch.nn.functional import interpolate
from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

from sp_batik_jax.errors import UserError
from sp_batik_jax.metrics import extractors
from sp_batik_jax.pretrained import inception

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def tiles(pictures):
    ours = ((pictures(1, 256, 256)[0] + 1) * 127.5).round().astype(jnp.uint8)
    return ours, torch.tensor(np.array(ours)).permute(0, 3, 1, 2)


def resized(tiles, side, mode):
    return interpolate(tiles / 127.5 - 1, side, mode=mode, antialias=True).clamp(-1, 1)


@torch.no_grad()
def test_inception_equals_timms(tiles, error):
    model = timm.create_model("inception_v3.tv_in1k", pretrained=True, num_classes=0).eval()
    assert error(extractors.load("inception")(tiles[0]), model(resized(tiles[1], 299, "bilinear"))) < 1e-4


@torch.no_grad()
def test_vgg_equals_timms(tiles, their_vgg, imagenet, error):
    maps = their_vgg.forward_features(imagenet(resized(tiles[1], 224, "bilinear")))
    assert error(extractors.load("vgg16")(tiles[0]), their_vgg.forward_head(maps, pre_logits=True)) < 1e-4


@torch.no_grad()
def test_dinov2_equals_transformers(tiles, imagenet, error):
    from transformers import Dinov2Model

    model = Dinov2Model.from_pretrained("facebook/dinov2-small").eval()
    expected = model(imagenet(resized(tiles[1], 224, "bicubic"))).pooler_output
    assert error(extractors.load("dinov2")(tiles[0]), expected) < 1e-4


@torch.no_grad()
def test_the_2015_graph_equals_torch_fidelitys_under_shared_random_weights(tiles, error, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:  # it insists on loading weights as it is built
        patch.setattr(torch, "load", lambda *_, **__: {})
        patch.setattr(FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
        model = FeatureExtractorInceptionV3("inception-v3-compat", ["2048"], feature_extractor_weights_path="unused")
    torch.manual_seed(0)
    for module in model.modules():
        if isinstance(module, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(module.weight)
        elif isinstance(module, torch.nn.BatchNorm2d):
            for tensor, centre in (
                (module.weight, 1),
                (module.running_var, 1),
                (module.bias, 0),
                (module.running_mean, 0),
            ):
                tensor.uniform_(centre - 0.1, centre + 0.1)
    path = tmp_path / inception.FILES_2015[1]
    torch.save(model.state_dict(), path, _use_new_zipfile_serialization=False)

    with pytest.raises(UserError, match="not the published file"):
        extractors.load("inception2015", str(tmp_path))
    monkeypatch.setattr(inception, "SHA256_2015", hashlib.sha256(path.read_bytes()).hexdigest())
    assert error(extractors.load("inception2015", str(tmp_path))(tiles[0]), model(tiles[1])[0]) < 1e-5


def test_the_2015_file_is_sought_where_pytorch_keeps_it(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    with pytest.raises(UserError, match=r"hub.checkpoints has no weights-inception-2015"):
        inception.load_2015()
