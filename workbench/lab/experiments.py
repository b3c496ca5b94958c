"""The page's experiments: two setups of a simulated card, under the same crowd."""

from dataclasses import dataclass, field
from typing import Any

from workbench.lab.frame_types import Frame
from workbench.lab.scoring import percentiles
from workbench.scheduler.playback import SMOOTH_UNDERRUN_S

SCORED_S = 15.0


@dataclass(frozen=True, slots=True)
class Setup:
    label: str
    profile: dict[str, Any] = field(default_factory=dict)
    switches: tuple[str, ...] = ()  # of the simulated device


@dataclass(frozen=True, slots=True)
class Experiment:
    title: str
    watch: str
    card: str
    model: str
    listeners: int
    setups: tuple[Setup, Setup]  # the worse, then the better


def _generation(**keys: float) -> dict[str, Any]:
    return {"stages": {"generation": {"engine": keys}}}


EXPERIMENTS = {
    "batching": Experiment(
        "Batching",
        "Watch Batch size and the grey lanes. One request at a time cannot keep up with the "
        "crowd. A batch reads the weights once for all of its requests.",
        "H100",
        "qwen3-tts-1.7b",
        100,
        (
            Setup("No batching", {"policy": "fcfs"}),
            Setup("Continuous batching", _generation(max_running_requests=128)),
        ),
    ),
    "first-chunk": Experiment(
        "First chunk",
        "Watch first audio, and press Speak. Nothing plays until the first chunk is whole, so "
        "each frame in it adds a step to the wait.",
        "L40S",
        "xtts-v2",  # Qwen3-TTS's chunks have at most 12 frames
        8,
        (
            Setup("25 frames", {"chunks": {"first_s": 1.15}}),
            Setup("From 1 frame"),
        ),
    ),
    "graphs": Experiment(
        "CUDA graphs",
        "Watch first audio and the length of the purple bars. Without graphs the host launches "
        "every kernel of every step, and the GPU waits for it.",
        "H100",
        "qwen3-tts-1.7b",
        100,
        (Setup("Graphs off", switches=("no-graphs",)), Setup("Graphs on")),
    ),
    "voice": Experiment(
        "Baked voice",
        "Watch first audio and the amber steps. A raw voice's prompt is prefilled for every "
        "request. A baked voice's is already in the KV pool.",
        "A100",
        "voxtral-tts",
        20,
        (Setup("Raw voices", switches=("raw-voices",)), Setup("A baked voice")),
    ),
    "pool": Experiment(
        "KV pool",
        "Watch GPU memory and Batch size. A pool that takes nearly all of the 24 GB leaves the "
        "vocoder room for one request at a time. With any more, the engine refuses to start.",
        "RTX 4090",
        "voxtral-tts",
        24,
        (
            Setup("mem_fraction_static 0.89", _generation(mem_fraction_static=0.89)),
            Setup("mem_fraction_static 0.70", _generation(mem_fraction_static=0.70)),
        ),
    ),
}


class Scorecard:
    """The figures of a setup's first `SCORED_S` seconds, from its frames."""

    def __init__(self) -> None:
        self._started_s: float | None = None
        self._waiting: dict[int, float] = {}  # when each request that has no audio arrived
        self._waits_s: list[float] = []
        self._underrun_s: dict[int, float] = {}  # of each request that has audio
        self._batches = {"generation": 0, "vocoder": 0}
        self.figures: dict[str, Any] = {"share_done": 0.0}

    def add(self, frame: Frame) -> None:
        if self.figures["share_done"] == 1:
            return
        now_s = frame["now_s"]
        self._started_s = now_s if self._started_s is None else self._started_s
        for event in frame["events"]:
            if event["kind"] == "arrival":
                self._waiting[event["serial"]] = event["at_s"]
            elif event["kind"] == "departure":
                self._waiting.pop(event["serial"], None)
            elif event["kind"] == "step" and event["phase"] == "vocoder":
                for serial, _, audio_s, underrun_s, _ in event["rows"]:
                    if audio_s:
                        self._add_chunk(serial, event["end_s"], underrun_s)
        for phase, most in self._batches.items():
            self._batches[phase] = max(most, frame["batch"][phase] or 0)
        dry_s = dict(frame.get("dry", []))
        gaps_s = [total + dry_s.get(serial, 0) for serial, total in self._underrun_s.items()]
        self.figures = {
            "share_done": min(1.0, (now_s - self._started_s) / SCORED_S),
            # A request that is still waiting counts with its wait so far.
            "first_audio_s": percentiles(
                [*self._waits_s, *(now_s - at_s for at_s in self._waiting.values())]
            ),
            "heard": len(gaps_s),
            "smooth": sum(gap_s <= SMOOTH_UNDERRUN_S for gap_s in gaps_s),
            "batches": dict(self._batches),
        }

    def _add_chunk(self, serial: int, at_s: float, underrun_s: float) -> None:
        if serial in self._waiting:
            self._waits_s.append(at_s - self._waiting.pop(serial))
        self._underrun_s[serial] = self._underrun_s.get(serial, 0) + underrun_s
