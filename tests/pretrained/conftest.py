import numpy as np
import pytest


@pytest.fixture(scope="session")
def error():
    """The distance between our array and a PyTorch tensor, as a share of the tensor's norm."""

    def relative(ours, theirs):
        theirs = theirs.detach().numpy()
        theirs = theirs.transpose(0, 2, 3, 1) if theirs.ndim == 4 else theirs
        assert ours.shape == theirs.shape
        return np.linalg.norm(np.asarray(ours, np.float32) - theirs) / np.linalg.norm(theirs)

    return relative


@pytest.fixture(scope="session")
def pictures():
    """Blocky noise in [-1, 1], as our array and as a PyTorch tensor."""
    import jax.numpy as jnp
    import torch

    def draw(count, height, width, seed=0):
        random = np.random.default_rng(seed)
        coarse = random.normal(size=(count, height // 8 + 1, width // 8 + 1, 3)).repeat(8, 1).repeat(8, 2)
        images = np.tanh(coarse[:, :height, :width] + 0.3 * random.normal(size=(count, height, width, 3)))
        return jnp.asarray(images, jnp.float32), torch.tensor(images.transpose(0, 3, 1, 2), dtype=torch.float32)

    return draw


@pytest.fixture(scope="session")
def imagenet():
    """PyTorch's usual preparation of images in [-1, 1]."""
    from torchvision.transforms.functional import normalize

    return lambda images: normalize((images + 1) / 2, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


@pytest.fixture(scope="session")
def their_vgg():
    import timm
    import torch

    with torch.device("meta"):
        model = timm.create_model("vgg16.tv_in1k")
    model.load_state_dict(timm.models.load_state_dict_from_hf("timm/vgg16.tv_in1k"), assign=True)
    return model.eval().requires_grad_(False)
