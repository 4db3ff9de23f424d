import json

import jax.numpy as jnp
import numpy as np
import pytest

from sp_batik_jax import config as configs
from sp_batik_jax import symmetry
from sp_batik_jax.data import sources
from sp_batik_jax.errors import UserError
from sp_batik_jax.metrics import copies, features, pixels, samples
from sp_batik_jax.metrics.evaluation import Evaluator


@pytest.fixture(scope="module")
def designs():
    return sources.load("synthetic", 32, 96).images[::2]


def settings(**fields):
    return configs.override(configs.defaults(), {f"eval.{name}": value for name, value in fields.items()}).eval


def stack(images):
    return samples.of_images(images, [str(index) for index in range(len(images))])


def test_only_the_needed_extractors_load_and_each_runs_once(designs, toy_extractors):
    evaluator = Evaluator(designs[:16], settings(metrics="fid,kid,recall", prdc_network="inception"))
    scores = evaluator.assess(stack(designs[16:24])).scores
    assert toy_extractors == {"load inception": 1, "inception": 16 + 8}
    assert [name for name in configs.METRICS if name in scores] == ["fid", "kid", "recall"]
    assert (scores["samples"], scores["reals"], scores["extractors"]["recall"]) == (8, 16, "toy inception")
    assert json.loads(json.dumps(scores)) == scores


def test_real_features_are_cached_by_pixels_and_survive_damage(designs, toy_extractors, tmp_path):
    def images_run(reals):
        before = toy_extractors["inception"]
        fid = Evaluator(reals, settings(metrics="fid")).assess(stack(designs[16:24])).scores["fid"]
        return toy_extractors["inception"] - before - 8, fid

    count, fid = images_run(designs[:16])
    assert (count, images_run(designs[:16].copy())) == (16, (0, fid))
    (entry,) = (tmp_path / "cache" / "features").iterdir()
    damaged = bytearray(entry.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    entry.write_bytes(damaged)
    assert images_run(designs[:16]) == (16, fid)
    touched = designs[:16].copy()
    touched[5, 0, 0, 0] ^= 1
    assert images_run(touched)[0] == 16


@pytest.mark.parametrize("sizes", [[19], [3, 3, 13], [8, 8, 3], [1, 2]])
def test_any_batches_give_the_same_rows_in_one_shape(designs, sizes):
    count, shapes = sum(sizes), set()

    def corner(batch):
        shapes.add(batch.shape)
        return batch[:, 3, 5]

    batches = map(jnp.asarray, np.split(designs[:count], np.cumsum(sizes)[:-1]))
    np.testing.assert_array_equal(features.extract({"": corner}, batches, count, "")[""], designs[:count, 3, 5])
    assert len(shapes) == 1


def test_symmetry_and_seam_errors_by_hand():
    ramp = np.broadcast_to(np.arange(0, 40, 10, dtype=np.uint8)[:, None], (1, 4, 4, 3))  # brighter to the right
    errors = pixels.summary(np.asarray(pixels.errors(jnp.asarray(ramp))))
    assert errors == {"symmetry_error": {"h": 20, "v": 0, "n": 12.5, "p": 12.5}, "seam_error": 30 - 10}
    assert pixels.summary(np.asarray(pixels.errors(jnp.asarray(ramp.swapaxes(1, 2)))))["seam_error"] == 20


def test_mirroring_afterwards_scores_the_mirrored_pixels(designs):
    rough = np.random.default_rng(0).integers(0, 256, (8, 32, 32, 3), np.uint8)
    evaluator = Evaluator(designs[:16], settings())
    control = evaluator.assess(stack(rough).mirrored("p4m")).scores
    assert control == evaluator.assess(stack(symmetry.copy_exact(rough, "p4m"))).scores | {"mirror": "p4m"}
    assert not any(control["symmetry_error"].values())
    assert control["fid"] != evaluator.assess(stack(rough)).scores["fid"]


def test_copying_is_caught_and_new_designs_pass(designs):
    training, held_out, new = designs[:16], designs[16:32], designs[32:]
    evaluator = Evaluator(training, settings(), held_out=np.concat([held_out, training[:3]]))
    honest = evaluator.assess(stack(new)).scores["memorisation"]
    assert 0.7 < honest["ratio"] < 1.4 and honest["close_share"] <= 0.2 and honest["held_out"] == 16
    copied = evaluator.assess(stack(training[::-1] ^ 1)).scores["memorisation"]
    assert copied["ratio"] < 0.1 and copied["close_share"] == 1

    some = stack(np.concat([new[:12], training[4:8]]))
    scores, nearest = evaluator.assess(some)
    assert scores["memorisation"]["close_share"] >= 0.25
    assert nearest.pairs(some, "abcdefghijklmnop", 1) == [{"sample": "12", "real": "e", "distance": 0}]
    sheet = copies.sheet(some, training, nearest, 1)
    np.testing.assert_array_equal(sheet[13:45, 13:45], training[4])
    np.testing.assert_array_equal(sheet[13:45, 46:78], training[4])


def test_impossible_requests_are_refused_before_any_weights_load(designs, toy_extractors):
    with pytest.raises(UserError, match="more than k = 5 real images, and there are 5"):
        Evaluator(designs[:5], settings())
    with pytest.raises(UserError, match="at least two"):
        Evaluator(designs[:1], settings(metrics="fid"))
    with pytest.raises(UserError, match="also a training image"):
        Evaluator(designs[:16], settings(), held_out=designs[:4])
    assert not toy_extractors
