"""Run first by every Python that a test starts, Ray's and MLflow's among them.

Most live for seconds, and would spend a fifth of them scanning imported modules for cycles, last of all on exit.
"""

import atexit
import gc
import os

import drawing_once

gc.set_threshold(10_000, 10, 100)
atexit.register(gc.freeze)
os.fsync = lambda _: None  # no test cuts the power, and a small study would wait for the disk dozens of times
drawing_once.install()
