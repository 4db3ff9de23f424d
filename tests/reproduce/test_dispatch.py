import functools
import multiprocessing
import os
import time

import jax
import pytest

from sp_batik_jax import symmetry
from sp_batik_jax.errors import UserError
from sp_batik_jax.reproduce import dispatch


@pytest.mark.parametrize(
    ("work", "message"),
    [(functools.partial(symmetry.group, "p5"), "no symmetry group"), (functools.partial(os._exit, 9), "unexpectedly")],
)
def test_a_refusal_or_a_death_stops_the_other_workers(work, message, tmp_path, monkeypatch):
    monkeypatch.setattr(dispatch, "count", lambda: 2)
    monkeypatch.setattr(jax, "local_devices", lambda: jax.devices()[:1] * 2)
    with pytest.raises(UserError, match=message):
        list(dispatch.run({"endless": functools.partial(time.sleep, 10**6), "failing": work}, tmp_path))
    assert not multiprocessing.active_children()
