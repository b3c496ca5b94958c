"""What any install must do. A clean venv runs this as a script, in an empty folder.

Its arguments are the README, and the folder of Kokoro's voices. It reaches every dependency
that the page does not, so that a version which does not work fails here.
"""

import gc
import importlib
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import av
import numpy as np

import workbench
from workbench.models.kernels import native, toolchain
from workbench.models.kernels.winograd import WinogradConv

readme, voices_dir = sys.argv[1:]


def assert_audible(name):
    with av.open(name) as file:
        samples = np.concatenate([frame.to_ndarray()[0] for frame in file.decode(audio=0)])
        assert len(samples) > file.streams.audio[0].rate / 2, name
    full_scale = np.iinfo(samples.dtype).max if samples.dtype.kind == "i" else 1
    assert 0.1 < np.abs(samples / full_scale).max() < 1.5, name


def command(*arguments):
    program = Path(sys.executable).with_name("workbench")
    return subprocess.check_output([program, *arguments], text=True)


assert Path(workbench.__file__).is_relative_to(sys.prefix)
for module in pkgutil.walk_packages(workbench.__path__, "workbench."):
    lacks_triton = ".fused." in module.name and not importlib.util.find_spec("triton")
    if not (module.name.endswith("__main__") or lacks_triton):  # a CPU build of torch has none
        importlib.import_module(module.name)

exec(re.search(r"```python\n(.*?)```", Path(readme).read_text("utf-8"), re.DOTALL)[1])
assert_audible("out.mp3")
assert_audible("answer.mp3")

with workbench.Engine("piper", voices_dir=voices_dir) as engine:
    has_kernel = bool(native.supported())
    assert any(type(thing) is WinogradConv for thing in gc.get_objects()) == has_kernel
    assert not has_kernel or Path(native.library()._name).parent == toolchain.PREBUILT
    assert "Paris" in engine.ask("What is the capital of France?", temperature=0).result()
    for suffix in ("wav", "flac", "ogg", "opus", "m4a", "aac"):
        engine.speak("It is 21 degrees.").save(f"piper.{suffix}")
        assert_audible(f"piper.{suffix}")
    engine.view().close()
    result = workbench.bench(engine, workbench.Load(requests=2))
    assert len(result.to_dataframe()) == 2
    assert result.plot().data
    result.save("report.html")
    if importlib.util.find_spec("transformers"):
        from workbench.lab.transcription import SAMPLE_RATE, Whisper

        heard = engine.speak("Good morning.", seed=1).result()
        times = np.arange(0, len(heard.samples), heard.sample_rate / SAMPLE_RATE)
        samples = np.interp(times, np.arange(len(heard.samples)), heard.samples)
        assert "morning" in Whisper().transcribe(samples.astype(np.float32))

with workbench.Engine("kokoro", voices_dir=voices_dir) as engine:
    engine.speak("Good morning.").save("kokoro.wav")
    assert_audible("kokoro.wav")

Path("old.txt").write_text("Un café coûte très cher à Noël, même en été.", "cp1252")
assert "café" in command("say", "--dry-run", "--file", "old.txt")
assert "GiB" in command("plan", "qwen3-tts", "--memory", "24GiB")
assert "--port" in command("--help")
