"""A toy autoregressive family, which makes noise: a frame a step, each made from the last.

It is the template that `docs/adding-a-model.md` starts from, and it runs tests in milliseconds.
"""

from functools import partial

import numpy as np

from workbench.plugins import (
    AudioChunk,
    BatchLimits,
    Footprint,
    Loadable,
    Model,
    Phase,
    Runner,
    Stream,
    TextRules,
    Voice,
    by_phase,
    choose_seed,
)

SAMPLE_RATE, FRAME_SAMPLES, MAX_CHARS = 8000, 640, 300
LIMITS = {
    Phase.CONDITIONING: BatchLimits(max_requests=8, max_units=2400, max_units_each=MAX_CHARS),
    Phase.GENERATION: BatchLimits(max_requests=32, max_units=32, max_units_each=1),
    Phase.VOCODER: BatchLimits(max_requests=32, max_units=384, max_units_each=12),
}


class ToyStream(Stream):
    def __init__(self, runner, seed):
        self.runner, self.text_rules, self.seed = runner, TextRules("en", MAX_CHARS), seed
        self.codes, self.frames = [], []
        self.last_frame, self.frames_made = 0.0, 0

    @property
    def to_generate(self):
        return 3 * len(self.codes) // 2  # a bound, as a real model's would be

    @property
    def to_vocode(self):
        return len(self.frames)

    @property
    def held_bytes(self):
        return 8 * (len(self.codes) + len(self.frames))

    def next_frame(self):
        """Its noise depends on the seed and the frame's number, so a retry draws the same."""
        noise = np.random.default_rng([self.seed, self.frames_made]).normal()
        return np.sin(self.last_frame + self.codes[-1] + noise)

    def close(self):
        self.codes, self.frames = [], []


class ToyRunner(Runner):
    """Each method computes for the whole batch first, and changes the streams last."""

    def __init__(self, name):
        super().__init__(name, SAMPLE_RATE, FRAME_SAMPLES, 1, LIMITS)

    def condition(self, batch):
        results = [(stream, [*map(ord, reversed(segment.text))]) for stream, segment in batch]
        for stream, codes in results:
            stream.codes = codes

    def generate(self, batch):
        results = [(stream, stream.next_frame()) for stream, _ in batch]
        for stream, frame in results:
            stream.codes.pop()
            stream.frames.append(frame)
            stream.last_frame, stream.frames_made = frame, stream.frames_made + 1

    def vocode(self, batch):
        chunks = [
            AudioChunk(np.float32(stream.frames[:count]).repeat(FRAME_SAMPLES), SAMPLE_RATE)
            for stream, count in batch
        ]
        for stream, count in batch:
            del stream.frames[:count]
        return chunks


class Toy(Model):
    """Noise, not speech."""

    options = frozenset({"seed"})
    default_voice = "plain"
    licence = "none"

    @classmethod
    def estimate(cls, source, placement, voice=""):
        return Footprint(
            weights=by_phase(0, 0, 0),
            unit_bytes=by_phase(0, 0, 0),
            limits=LIMITS,
            frame_s=FRAME_SAMPLES / SAMPLE_RATE,
            segment_chars=MAX_CHARS,
            audio_bytes_per_s=4 * SAMPLE_RATE,
            frame_bytes=8,
        )

    def voices(self):
        return [Voice("plain", "en")]

    def open(self, voice, options, placement):
        estimate, load = partial(self.estimate, ""), lambda placement: ToyRunner(self.name)
        runner = self.runners.runner(Loadable(self.name, placement, estimate, load))
        return ToyStream(runner, choose_seed(options.seed))
