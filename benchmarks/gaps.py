"""How long the silence is at each kind of boundary in a text.

python -m benchmarks.gaps [--models piper kokoro]
"""

import argparse
from collections.abc import Sequence
from statistics import fmean

import numpy as np

import workbench
from benchmarks.kokoro_files import kokoro_voices
from workbench.audio.chunk import AudioChunk

# Each has a first part and a second, which starts with a verb. The gap between them is measured.
PARTS = [
    ("Who is there", "asked the man"),
    ("Are we alone", "wondered Mary"),
    ("Is it time to go", "said the driver"),
    ("Can you hear me", "yelled the girl"),
    ("Where are we now", "murmured the boy"),
    ("Is that all", "said my brother"),
]
FORMS = {
    "No mark": "{0} {1}.",
    "Brackets": "{0} ({1}) again.",
    "Comma": "{0}, {1}.",
    "Quoted question": '"{0}?" {1}.',
    "Sentence": "{0}? {2}.",
    "List item": "- {0}?\n- {2}.",
    "Paragraph": "{0}?\n\n{2}.",
    "Heading": "# {0}?\n{2}.",
    "Scene break": "{0}?\n\n* * *\n\n{2}.",
}
_FRAME_S, _QUIET_DB, _NEAR_S = 0.01, -35, 0.1


def silence_s(clip: AudioChunk, num_words_before: int) -> float:
    """The longest quiet stretch that lies by the boundary after that many words."""
    size = round(_FRAME_S * clip.sample_rate)
    frames = clip.samples[: len(clip.samples) // size * size].reshape(-1, size)
    levels = np.sqrt(np.square(frames).mean(axis=1))
    is_quiet = levels < levels.max() * 10 ** (_QUIET_DB / 20)
    edges_s = np.flatnonzero(np.diff(np.r_[0, is_quiet, 0])) * size / clip.sample_rate
    before, after = clip.words[num_words_before - 1 : num_words_before + 1]
    return max(
        (
            float(end_s - start_s)
            for start_s, end_s in edges_s.reshape(-1, 2)
            if end_s > before.end_s - _NEAR_S and start_s < after.start_s + _NEAR_S
        ),
        default=0.0,
    )


def mean_gap_s(
    engine: workbench.Engine, form: str, parts: Sequence[tuple[str, str]] = PARTS
) -> float:
    """A short sentence goes first, since a request's first clause is cut off to be heard sooner."""
    gaps_s = []
    for first, second in parts:
        text = "So.\n" + form.format(first, second, second[0].upper() + second[1:])
        gaps_s.append(silence_s(engine.speak(text, seed=0).result(), 1 + len(first.split())))
    return fmean(gaps_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["piper", "kokoro"])
    print(f"| Model | {' | '.join(FORMS)} |\n|---{'|---' * len(FORMS)}|")
    for model in parser.parse_args().models:
        folder = kokoro_voices() if model == "kokoro" else None
        with workbench.Engine(model, voices_dir=folder) as engine:
            gaps = " | ".join(f"{mean_gap_s(engine, form):.2f}" for form in FORMS.values())
        print(f"| {model} | {gaps} |", flush=True)


if __name__ == "__main__":
    main()
