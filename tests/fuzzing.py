import os

from hypothesis import settings


def examples(count):
    """FUZZ_SCALE=100 makes each fuzz test try a hundred times as many."""
    return settings(max_examples=count * int(os.environ.get("FUZZ_SCALE", "1")))
