"""What the workers in test_waves.py run. Their processes import it by name."""

import functools
import os
import time


def stamps(began):
    ready = time.time()

    def measure():
        start = time.time()
        time.sleep(0.05)
        return {"ready": ready, "start": start, "end": time.time(), "colour": os.environ.get("TEST_COLOUR")}

    return measure


def raises(error, began):
    raise error


def dies(began):
    return functools.partial(os._exit, 1)


def hangs(began):
    time.sleep(600)
