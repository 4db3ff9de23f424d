"""What the workers in test_waves.py run. Their processes import it by name."""

import os
import time


def stamps():
    yield {"ready": time.time()}
    start = time.time()
    time.sleep(0.05)
    yield {"start": start, "end": time.time(), "colour": os.environ.get("TEST_COLOUR")}


def raises(error):
    raise error


def dies():
    yield {}
    os._exit(1)


def hangs():
    time.sleep(600)
