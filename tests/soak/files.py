"""What the server finds when it starts: a hub of its own, and a cache with a damaged kernel."""

import os
import subprocess
import sys

from tests.fake_hub import PIPER
from tests.soak.plan import SHORT
from workbench.models.catalog import CATALOG
from workbench.models.families.piper.voices import indexed_voices
from workbench.models.kernels import native, toolchain
from workbench.models.loading import hub

STALLED, DOWNLOADED = "en_US-stalled-medium", "en_US-downloaded-medium"


def publish_models(fake):
    """The real files, and two more voices. One's download never ends."""
    real = {s.voice: indexed_voices()[s.voice].files() for s in SHORT if s.model == "piper"}
    for name, files in (real | dict.fromkeys((STALLED, DOWNLOADED), real[SHORT[0].voice])).items():
        fake.publish_voice(PIPER, name, *files)
    fake.stalled.add(f"{STALLED}.onnx")
    kokoro, names = CATALOG["kokoro"].hub_id, ("tokenizer.json", "onnx/model.onnx")
    fake.publish(kokoro, {name: hub.fetch(kokoro, name) for name in names})


def load_cached_kernel():
    """Pass over the installed libraries, as a tree that was never installed does."""
    toolchain.PREBUILT /= "missing"
    native.library()


def truncate_kernel(cache):
    """Build it in `cache`, and cut it short. Give its path and the size that is left."""
    script = "from tests.soak.files import load_cached_kernel as load; load()"
    environment = os.environ | {"XDG_CACHE_HOME": str(cache)}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    if not (path := next(cache.rglob("*.so"), None)):
        raise RuntimeError("the soak needs Linux, and ziglang or gcc to build the kernels")
    os.truncate(path, size := path.stat().st_size // 2)
    return path, size
