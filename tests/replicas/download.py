"""Fetches what these tests need, since they run with no network."""

import workbench
from benchmarks.kokoro_files import kokoro_voices

if __name__ == "__main__":
    with workbench.Engine("piper", device="cpu", voices_dir=kokoro_voices()) as engine:
        engine.speak("Ready.", model="kokoro").result()
        engine.ask("Ready?", max_tokens=1).result()
