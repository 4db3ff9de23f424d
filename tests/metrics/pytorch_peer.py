"""Not a test: the work of `evaluate REAL_DIR FAKE_DIR` in PyTorch, channels-last, for docs/results.md's figures.

With two folders it prints their scores. With none it prints each extractor's CPU seconds an image, in both libraries.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from prdc import compute_prdc
from torch_fidelity import metric_fid, metric_kid
from torchvision.transforms.functional import normalize
from transformers import Dinov2Model


def resized(batch, side, mode):
    return torch.nn.functional.interpolate(batch / 127.5 - 1, side, mode=mode, antialias=True).clamp(-1, 1)


def imagenet(images):
    return normalize((images + 1) / 2, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def networks():
    inception, vgg = (
        timm.create_model(name, pretrained=True, num_classes=0).eval().to(memory_format=torch.channels_last)
        for name in ("inception_v3.tv_in1k", "vgg16.tv_in1k")
    )
    dinov2 = Dinov2Model.from_pretrained("facebook/dinov2-small").eval()
    return {
        "inception": lambda batch: inception(resized(batch, 299, "bilinear")),
        "vgg16": lambda batch: vgg(imagenet(resized(batch, 224, "bilinear"))),
        "dinov2": lambda batch: dinov2(imagenet(resized(batch, 224, "bicubic"))).pooler_output,
    }


def frechet(pair):
    statistics = map(metric_fid.fid_features_to_statistics, pair)
    return metric_fid.fid_statistics_to_metric(*statistics, verbose=False)[metric_fid.KEY_METRIC_FID]


def scores(folders):
    sets = [np.stack([Image.open(path).convert("RGB") for path in Path(each).glob("*.png")]) for each in folders]
    batches = [torch.from_numpy(images).permute(0, 3, 1, 2).split(8) for images in sets]
    found = {name: [torch.cat([*map(network, each)]) for each in batches] for name, network in networks().items()}
    size = min(map(len, sets))
    kid = metric_kid.kid_features_to_metric(*found["inception"], kid_subset_size=size, kid_subsets=1, verbose=False)
    distances = {"fid": frechet(found["inception"]), "fd_dino": frechet(found["dinov2"])}
    neighbours = compute_prdc(*(features.numpy() for features in found["vgg16"]), nearest_k=5)
    return distances | {"kid": kid[metric_kid.KEY_METRIC_KID_MEAN]} | neighbours


def rates():
    import jax.numpy as jnp

    from sp_batik_jax.metrics import extractors

    def seconds(network, batch):
        np.asarray(network(batch))
        began = time.process_time()
        np.asarray(network(batch))
        return round((time.process_time() - began) / len(batch), 3)

    images = np.random.default_rng(0).integers(0, 256, (8, 256, 256, 3), np.uint8)
    ours, theirs = jnp.asarray(images), torch.from_numpy(images).permute(0, 3, 1, 2)
    return {
        name: {"jax": seconds(extractors.load(name), ours), "pytorch": seconds(network, theirs)}
        for name, network in networks().items()
    }


if __name__ == "__main__":
    with torch.inference_mode():
        print(json.dumps(scores(sys.argv[1:]) if sys.argv[1:] else rates(), indent=2))
