import functools
import importlib
import multiprocessing
import os
import time
from pathlib import Path

import pytest

from sp_batik_jax.benchmark.waves import Job, in_waves
from sp_batik_jax.errors import UserError


@pytest.fixture
def jobs(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    return importlib.import_module("toy_jobs")


def test_a_wave_measures_one_at_a_time_once_all_are_ready(jobs):
    launched = time.time()
    a, b = in_waves([[Job("a", jobs.stamps, {"TEST_COLOUR": "soga"}), Job("b", jobs.stamps)]]).values()
    assert max(a["ready"], b["ready"]) <= a["start"] < a["end"] <= b["start"]
    assert a["start_s"] == pytest.approx(a["ready"] - launched, abs=0.5)
    assert (a["colour"], b["colour"], os.environ.get("TEST_COLOUR")) == ("soga", None, None)


def test_a_failure_is_named_and_spares_the_others(jobs):
    refuses, breaks = (
        functools.partial(jobs.raises, error) for error in (UserError("No weights."), ValueError("a\nb"))
    )
    results = in_waves(
        [[Job("refuses", refuses), Job("breaks", breaks), Job("dies", jobs.dies), Job("works", jobs.stamps)]]
    )
    assert results["refuses"] == {"failed": "No weights."}
    assert results["breaks"] == {"failed": "ValueError: a b"}
    assert "died" in results["dies"]["failed"]
    assert "end" in results["works"]


def test_the_deadline_ends_everything(jobs):
    results = in_waves([[Job("hangs", jobs.hangs)], [Job("later", jobs.stamps)]], deadline=time.monotonic() + 0.5)
    assert results == {"hangs": {"failed": "out of time"}, "later": {"failed": "out of time"}}
    assert not multiprocessing.active_children()
