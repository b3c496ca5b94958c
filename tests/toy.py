"""A toy autoregressive family: a frame a step, each made from the last, with an unknown end.

It holds the contract to what codec language models need, and runs engine tests in milliseconds.
"""

from functools import partial

import numpy as np

from workbench.audio.chunk import AudioChunk
from workbench.models.catalog import Entry
from workbench.models.contract import Model, Runner, Stream, Voice, VoiceData
from workbench.models.footprint import Footprint, by_phase
from workbench.models.runner_cache import Loadable
from workbench.scheduler.work import BatchLimits, Phase
from workbench.text.segments import TextRules

ENTRY = Entry("toy", "Noise, not speech", "toy/toy", "none", "nothing", "tests.toy:Toy")
SAMPLE_RATE, FRAME_SAMPLES = 8000, 640
LIMITS = dict(
    zip(
        Phase,
        [BatchLimits(8, 2400, 300), BatchLimits(32, 32, 1), BatchLimits(32, 384, 12)],
        strict=True,
    )
)


class ToyStream(Stream):
    def __init__(self, runner, seed):
        self.runner, self.text_rules = runner, TextRules("en", 300)
        self.noise = np.random.default_rng(seed)
        self.codes, self.frames, self.state = [], [], 0.0
        runner.open_streams += 1

    @property
    def to_generate(self):
        return 3 * len(self.codes) // 2  # a bound, as a real model's would be

    @property
    def to_vocode(self):
        return len(self.frames)

    @property
    def held_bytes(self):
        return 8 * (len(self.codes) + len(self.frames))

    def close(self):
        self.codes, self.frames = [], []
        self.runner.open_streams -= 1


class ToyRunner(Runner):
    def __init__(self, name):
        super().__init__(name, SAMPLE_RATE, FRAME_SAMPLES, 1, LIMITS)
        self.open_streams = 0

    def weights(self):
        return {}

    def dummy_stream(self):
        return ToyStream(self, 0)

    def condition(self, batch):
        for stream, segment in batch:
            stream.codes = [ord(char) for char in reversed(segment.text)]

    def generate(self, batch):
        for stream, _ in batch:
            stream.state = np.sin(stream.state + stream.codes.pop() + stream.noise.normal())
            stream.frames.append(stream.state)

    def vocode(self, batch):
        chunks = []
        for stream, count in batch:
            frames, stream.frames = stream.frames[:count], stream.frames[count:]
            chunks.append(AudioChunk(np.float32(frames).repeat(FRAME_SAMPLES), SAMPLE_RATE))
        return chunks


class Toy(Model):
    options = frozenset({"seed"})
    default_voice = "plain"

    def __init__(self, name, source, voices_dir):
        self._name = name

    @classmethod
    def claims(cls, source):
        return False

    @classmethod
    def estimate(cls, source, placement, voice=""):
        nothing = by_phase(0, 0, 0)
        return Footprint(nothing, nothing, LIMITS, 0.08, 300, 4 * SAMPLE_RATE, frame_bytes=8)

    def voices(self):
        return [Voice("plain", "en")]

    def has_voice(self, name):
        return name == "plain"

    def read_voice(self, name):
        return VoiceData({}, "en")

    def check_language(self, voice_language, asked):
        return voice_language

    def load_voice(self, baked, placement):
        return baked

    def open(self, voice, options, placement):
        sizes, load = partial(self.estimate, ""), lambda _: ToyRunner(self._name)
        return ToyStream(
            self.runners.runner(Loadable(self._name, placement, sizes, load)), options.seed
        )
