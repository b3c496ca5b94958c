"""Jobs for a worker. It imports them by name, so they are not in a test file."""

import os
import signal
import time

from workbench.check.report import Listening, Parity, Speed


def introduce():
    print("This is no reply.", flush=True)
    yield os.getpid(), os.environ["HF_HUB_OFFLINE"]


def divide(by):
    yield "before"
    yield 1 / by


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)
    yield


def hang(*_):
    time.sleep(600)
    yield


def refer(family, _folder):
    yield from die() if family == "piper" else [[]]


def agree(family, _folder, _device, dtype, _reference):
    yield Parity(family=family, dtype=dtype).ended("passed")


def crash_after_speed(*_):
    yield Listening().ended("skipped", "No model was named.")
    yield Speed(model="any").ended("passed")
    raise RuntimeError("CUDA error: an illegal memory access")
