import json
import types

import jax
import pytest

from sp_batik_jax import config as configs
from sp_batik_jax.benchmark import parts, single, suite, traffic
from sp_batik_jax.cli.benchmark import PARTS
from sp_batik_jax.pretrained import lpips
from sp_batik_jax.reproduce import paper
from sp_batik_jax.training import clock

H100 = {"platform": "gpu", "device": "H100", "devices": 1, "cores": 16, "memory_gb": 85, "versions": {}}


@pytest.fixture
def flags(tiny_overrides):
    return ["--seconds=0.05", *(f"--config.{name}={value}" for name, value in tiny_overrides.items())]


@pytest.fixture
def quarter_second(monkeypatch):
    """A clock that makes the call, and says that it took a quarter of a second."""
    monkeypatch.setattr(clock, "seconds_per_call", lambda call, wait, _: (call(), wait(), 0.25)[-1])


def test_the_clock_takes_the_median_round_and_waits_once_in_each(monkeypatch):
    now, waits = [0.0], []
    costs = iter([1.0] + [9.0] * 4 + [2.0] * 4 + [3.0] * 4)
    monkeypatch.setattr(clock.time, "perf_counter", lambda: now[0])
    assert clock.seconds_per_call(lambda: now.insert(0, now[0] + next(costs)), lambda: waits.append(1), 12.0) == 3
    assert len(waits) == 5


@pytest.mark.slow
def test_our_step_is_timed_and_profiled(cli, flags, tmp_path):
    report = json.loads(
        cli("benchmark", "--config=quickstart", "--parts=step", "--json", f"--profile={tmp_path}", *flags)
    )
    assert (report["platform"], report["torch_step_ms"], report["failed"]) == (jax.default_backend(), {}, {})
    # A toy's step, which a slip of a thousand in any unit would put outside these.
    assert 1e7 < report["flops"] < 1e10 and 1e6 < report["bytes"] < 1e9 and 100 < report["peak_memory_mb"] < 100_000
    assert list(tmp_path.rglob("perfetto_trace.json.gz"))


@pytest.mark.parametrize("mode", single.MODES)
def test_the_twin_is_timed_and_profiled(tiny_overrides, tmp_path, mode, quarter_second):
    torch = pytest.importorskip("torch")
    setup = parts.Setup(configs.load("eattn32", tiny_overrides), "cpu", 0.01, profile=tmp_path)
    with torch.compiler.set_stance("force_eager"):  # compiling takes minutes
        assert [*parts.twin_step(mode, setup)][-1]["ms"] == 250
    assert not torch.backends.cudnn.benchmark
    (trace,) = tmp_path.glob(f"torch-{mode}*.json")
    assert ("_fused_adam_" in trace.read_text()) == (mode == "tuned")


def test_sampling_and_the_checkpoint_are_timed(tiny_config, quarter_second, monkeypatch):
    setup = parts.Setup(tiny_config, "cpu", 0.01)
    assert [*parts.sampling(setup)][-1]["images_per_s"] == 4 * 16
    monkeypatch.setattr(parts, "time", types.SimpleNamespace(perf_counter=iter([0, 50, 100, 103.0]).__next__))
    assert [*parts.checkpoint(setup)][-1]["seconds"] == 3  # of the second, which compiles nothing


def test_kernels_are_counted_with_their_operands_and_results():
    program = """%fused (p: f32[9]) -> f32[9] {
  ROOT %inner = f32[9]{0} negate(%p)
}

ENTRY %main (x: bf16[2,8]) -> f32[] {
  %x = bf16[2,8]{1,0} parameter(0), metadata={op_name="x"}
  %view = bf16[16]{0} bitcast(%x)
  %conv = (bf16[4]{0}, u8[0]{0}) custom-call(%view, /*index=1*/%x), custom_call_target="__cudnn$convForward"
  %first = bf16[4]{0} get-tuple-element(%conv), index=0
  ROOT %sum.1 = (f32[], pred[3]{0}) fusion(%first), kind=kInput, calls=%fused
}"""
    assert dict(traffic.kernels(program)) == {"conv": 32 + 32 + 8, "sum.1": 8 + 4 + 3}


@pytest.mark.parametrize(
    ("native", "asked", "used"), [(1, "auto", "bfloat16"), (0, "auto", "float32"), (1, "float32", "float32")]
)
def test_the_tuned_twin_uses_bfloat16_only_where_the_processor_has_it(tiny_overrides, monkeypatch, native, asked, used):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    setup = parts.Setup(configs.load("baseline", tiny_overrides | {"train.precision": asked}), "cpu", 0.001)
    with torch.compiler.set_stance("force_eager"):
        assert [*parts.twin_step("tuned", setup)][-1]["precision"] == used


@pytest.mark.slow
def test_random_weights_are_shaped_like_the_real_ones():
    assert jax.tree.map(jax.typeof, lpips.random()) == jax.tree.map(jax.typeof, lpips.load())


def test_default_parts_suit_the_machine_and_the_config(tiny_config):
    paper = configs.load("eattn32")
    assert single.default_parts(parts.Setup(paper, "gpu"), PARTS) == [part for part in PARTS if part != "h100"]
    assert single.default_parts(parts.Setup(paper, "cpu", random_weights=True), PARTS) == [
        "start",
        "step",
        "eager",
        "sampling",
    ]
    assert single.default_parts(parts.Setup(tiny_config, "cpu"), PARTS) == ["start", "step", "sampling"]


def test_the_suite_covers_every_paper_config_beside_the_twin():
    waves = suite.plan(parts.Setup(configs.load("eattn32"), "gpu"), {"seed": 5}, 16, "cache")
    names = [[job.name for job in wave] for wave in waves]
    assert names[:2] == [["cold"], ["cached"]]
    assert [*map(len, names)] == [1, 1, 16, 15]
    assert {f"{row} {part}" for row in suite.ROWS for part in ("step", "tuned")} <= {*names[2], *names[3]}
    setups = {job.name: job.work.args[-1].config for wave in waves for job in wave}
    assert (setups["1024 px tuned"].model.size, setups["san8 step"].attention.kind, setups["san8 step"].seed) == (
        1024,
        "san",
        5,
    )
    assert setups["deterministic"].train.deterministic != setups["step"].train.deterministic
    assert {name for name, _ in suite.ROWS.values()} == {row.split()[0] for row in paper.SCORES}


def test_the_suite_reports_targets_met_missed_and_unmeasured():
    def ours(ms):
        return {"ms": ms, "peak_mb": 3000, "flops": 1e12, "bytes": 1e10, "precision": "bfloat16"}

    results = {f"{row} {part}": {"failed": "out of time"} for row in suite.ROWS for part in ("step", "tuned")} | {
        "cold": {"start_s": 95.0, "first_step_s": 80.005},
        "cached": {"start_s": 12.0, "first_step_s": 4.005},
        "step": ours(5.0),
        "deterministic": ours(5.5),
        "tuned": {"ms": 11.0, "peak_mb": 2000},
        "eager": {"ms": 35.0, "peak_mb": 5000},
        "evaluation": {"seconds": 0.5, "samples": 1216, "metrics": ["fid"]},
        "san8 step": ours(8.0),
        "san8 tuned": {"ms": 6.0, "peak_mb": 2000},
    }
    report = suite.summarise(parts.Setup(configs.load("eattn32"), "gpu", random_weights=True), H100, results)
    assert report["torch_step_ms"] == {"eager": 35.0, "tuned": 11.0}
    assert report["compile_s"] == pytest.approx({"cold": 80, "cached": 4})
    assert report["deterministic_cost"] == pytest.approx(0.1)
    assert report["rows"]["san8"]["torch_step_ms"] == {"tuned": 6.0}
    met = [target["met"] for target in report["targets"]]
    assert met[:14] == [True, False, True, None, True, True, None, False, True, None, None, None, None, False]
    text = suite.table(json.loads(json.dumps(report)))
    assert all(part in text for part in ("2.20 × ours", "200.000 TFLOP/s", "+10.0%", "MISSED", "are random"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--parts=stpe"], "choose from"),
        (["--seconds=nan"], "--seconds"),
        (["--suite", "--parts=step"], "its own"),
        (["--config=quickstart", "--parts=eager"], "exact symmetry"),
        (["--config.attention.heads=7"], "does not divide"),
    ],
)
def test_refusals(cli, arguments, message):
    with pytest.raises(SystemExit, match=message):
        cli("benchmark", *arguments)
