import functools
import os
import time

import jax
import pytest

from sp_batik_jax import symmetry
from sp_batik_jax.errors import UserError
from sp_batik_jax.reproduce import workers


@pytest.mark.parametrize(
    ("work", "message"),
    [(functools.partial(symmetry.group, "p6"), "no symmetry group"), (functools.partial(os._exit, 9), "unexpectedly")],
)
def test_a_refusal_or_a_death_stops_the_other_workers(work, message, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "count", lambda: 2)
    monkeypatch.setattr(jax, "local_devices", lambda: jax.devices()[:1] * 2)
    endless = workers.Task("endless", functools.partial(time.sleep, 10**6), tmp_path / "endless.txt")
    with pytest.raises(UserError, match=message):
        list(workers.run([endless, workers.Task("failing", work, tmp_path / "failing.txt")]))
