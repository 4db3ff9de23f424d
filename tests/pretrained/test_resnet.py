import jax
import jax.numpy as jnp
import timm

from sp_batik_jax.pretrained import resnet


def test_stages_and_gradient_equal_timms_at_an_odd_size(pictures, imagenet, error):
    ours, theirs = pictures(2, 45, 64)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, features_only=True, out_indices=(1, 2, 3, 4))
    expected = model.eval()(imagenet(theirs.requires_grad_()))
    sum(x.square().mean() for x in expected).backward()

    def energy(images, weights):
        stages = resnet.features(weights, images)
        return sum(jnp.square(x).mean() for x in stages), stages

    weights = resnet.load()
    gradient, stages = jax.jit(jax.grad(energy, has_aux=True))(ours, weights)
    assert max(error(a, b) for a, b in zip(stages, expected, strict=True)) < 1e-4
    assert error(gradient, theirs.grad) < 1e-3
    narrow = jax.eval_shape(resnet.features, weights, ours.astype(jnp.bfloat16))
    assert [(x.shape[-1], x.dtype) for x in narrow] == [(channels, jnp.bfloat16) for channels in resnet.CHANNELS]
