"""Fits step costs to the records of runs."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, median

import numpy as np

from workbench.engine.simulated.simulator import COLD_S
from workbench.errors import WorkbenchError
from workbench.lab.frame_types import StepEvent
from workbench.lab.run import Run
from workbench.models.autoregressive.passage import text_length
from workbench.models.footprint import Footprint
from workbench.scheduler.work import Phase
from workbench.simulation.calibration import CalibratedModel, MeasuredCost
from workbench.simulation.costs import StepSize, fit_cost, step_size
from workbench.simulation.description import ModelDescription

_LEAST_STEPS, _SPREAD_PARTS = 3, 16
_VARIED_LENGTHS = 2.5
_TEXT_WAIT = 10  # a gap of this many times the median was a wait for streamed text

_Samples = list[tuple[StepSize, float]]


def fit_model(
    runs: Sequence[Run],
    description: ModelDescription,
    footprint: Footprint,
    graphed: tuple[Phase, ...],
    voice: str,
) -> CalibratedModel:
    """Raises `WorkbenchError` if the runs do not show what some phase costs."""
    samples = _StepSamples(description, footprint, graphed)
    for run in runs:
        samples.add(run)
    phases = [*Phase] if description.text else [Phase.CONDITIONING, Phase.GENERATION]
    too_few = [phase for phase in phases if len(samples.steps[phase]) < _LEAST_STEPS]
    needs_texts = not runs[0].is_history  # in an overload, all of its callers may have left
    if too_few or not samples.gaps or (needs_texts and not samples.texts):
        raise WorkbenchError(
            f"There are too few {too_few[0] if too_few else 'finished'} steps to learn from. "
            "It needs a stretch in which more requests finish."
        )
    pace: dict[str, float] = {}
    if description.text and samples.texts:
        generated, heard = (samples.units[phase] for phase in (Phase.GENERATION, Phase.VOCODER))
        is_trimmed = not footprint.limits[Phase.GENERATION].is_divisible
        pace = _fit_pace(samples.texts, has_segments=not description.passages)
        pace["generated_share"] = round(generated / heard, 3) if is_trimmed else 1
    caveat = " ".join(["Its weights were dummies.", str(runs[0].settings.get("dummy_caveat", ""))])
    return CalibratedModel(
        voice=voice,
        caveat=caveat.strip() if runs[0].is_noise else "",
        description=description.model_copy(update=pace),
        footprint=footprint,
        steps={phase: _fit(samples.steps[phase]) for phase in phases},
        between_steps=_fit(samples.gaps),
        text_s=round(fmean(samples.text_s or [0]), 6),
        request_s=round(
            max(0, sum(median(s or [0]) for s in (samples.opening_s, samples.reading_s))), 6
        ),
        graphed=graphed,
    )


def _fit_pace(texts: _Samples, has_segments: bool) -> dict[str, float]:
    """Only segments of very different lengths show what part of their audio is fixed."""
    sizes, audio_s = [size for size, _ in texts], [seconds for _, seconds in texts]
    lengths, segment_s = [size.units / size.requests for size in sizes], 0.0
    if has_segments and max(lengths) > _VARIED_LENGTHS * min(lengths):
        terms = np.array([size[:2] for size in sizes], float)
        fixed_s, char_s = np.linalg.lstsq(terms, audio_s, rcond=None)[0]
        segment_s = round(float(fixed_s), 3) if fixed_s > 0 and char_s > 0 else 0.0
    spoken_s = sum(audio_s) - segment_s * sum(size.requests for size in sizes)
    chars_per_s = round(sum(size.units for size in sizes) / spoken_s, 3)
    return {"chars_per_s": chars_per_s, "segment_s": segment_s}


def _fit(samples: _Samples) -> MeasuredCost:
    sizes, seconds = [size for size, _ in samples], [max(1e-6, each) for _, each in samples]
    line = fit_cost(sizes, seconds)
    predicted = np.maximum([*map(line.of, sizes)], 1e-6)
    parts = np.array_split(np.sort(seconds / predicted), min(_SPREAD_PARTS, len(samples)))
    factors = np.array([part.mean() for part in parts])
    return MeasuredCost(
        seconds=line,
        spread=tuple((factors / factors.mean()).round(3).tolist()),
        steps=len(samples),
        largest_batch=max(size.requests for size in sizes),
    )


@dataclass
class _StepSamples:
    description: ModelDescription
    footprint: Footprint
    graphed: tuple[Phase, ...]
    steps: dict[Phase, _Samples] = field(default_factory=lambda: defaultdict(list))
    gaps: _Samples = field(default_factory=list)
    text_s: list[float] = field(default_factory=list)
    opening_s: list[float] = field(default_factory=list)  # from arrival to a step, when idle
    reading_s: list[float] = field(default_factory=list)  # from a step to its first reader
    units: Counter[Phase] = field(default_factory=Counter)  # of the requests that finished
    texts: _Samples = field(default_factory=list)  # their segments and characters, and audio

    def add(self, run: Run) -> None:
        if run.load.tokens_per_s and self.description.passages:
            raise WorkbenchError(
                "With streamed text, a run does not show which steps were prefills. "
                "Record one with whole texts."
            )
        streamed = {r.serial for r in run.requests if r.text_s}
        left_out = streamed if self.description.passages else ()
        usable = (r for r in (*run.warm_up, *run.requests) if r.serial not in left_out)
        self._requests = {r.serial: r for r in usable if r.chunks or run.is_history}
        self._context: dict[int, int] = {}  # of each request that has taken a step
        self._generating: set[int] = set()
        self._segments: dict[int | None, list[int]] = defaultdict(list)
        self._heard: set[int] = set()
        self._decoding_whole: set[int] = set()  # steps that give their audio take no time
        self._pausing: set[int] = set()
        self._paused_s: dict[int, float] = defaultdict(float)
        events = [event for frame in run.frames for event in frame["events"]]
        homes = {r[0]: e.get("replica") for e in events if e["kind"] == "step" for r in e["rows"]}
        unfinished: dict[int | None, set[int]] = defaultdict(set)
        last: dict[int | None, StepEvent] = {}
        gaps: _Samples = []
        for event in events:
            if event["kind"] == "arrival":
                unfinished[homes.get(event["serial"])].add(event["serial"])
            elif event["kind"] == "departure":
                unfinished[homes.get(event["serial"])].discard(event["serial"])
            elif event["kind"] == "step":
                before, own = last.get(home := event.get("replica")), unfinished[home]
                gap_s = event["start_s"] - before["end_s"] if before else COLD_S
                was_busy = not own.isdisjoint(self._context)
                if before and was_busy:
                    gaps.append((StepSize(len(before["rows"]), len(own)), gap_s))
                if (step := self._without_pauses(event))["rows"]:
                    self._add_step(step, after_idle=not was_busy and gap_s >= COLD_S)
                last[home] = event
        if (run.load.tokens_per_s or streamed or run.is_history) and gaps:
            most_s = _TEXT_WAIT * median(gap_s for _, gap_s in gaps)
            gaps = [each for each in gaps if each[1] <= most_s]
        self.gaps += gaps
        for request in self._requests.values():
            if request.outcome == "finished" and request.serial in self._context:
                segments = self._segments[request.serial] or [
                    text_length(request.text) if request.text else request.num_chars
                ]
                spoken_s = request.audio_s - self._paused_s[request.serial]
                self.texts.append((StepSize(len(segments), max(1, sum(segments))), spoken_s))

    def _without_pauses(self, step: StepEvent) -> StepEvent:
        """A pause is conditioned as one character, and its audio comes with no generation."""
        if self.footprint.kv:  # there, one unit may be the end of a prompt
            return step
        for serial, units, audio_s, *_ in step["rows"]:
            if step["phase"] == "conditioning" and units == 1:
                self._pausing.add(serial)
            elif step["phase"] != "vocoder":
                self._pausing.discard(serial)
            elif serial in self._pausing:
                self._paused_s[serial] += audio_s
        return {**step, "rows": [row for row in step["rows"] if row[0] not in self._pausing]}

    def _add_step(self, step: StepEvent, after_idle: bool) -> None:
        phase, seconds = Phase(step["phase"]), step["end_s"] - step["start_s"]
        serials = [row[0] for row in step["rows"]]
        is_ours = all(serial in self._requests for serial in serials)
        new = [serial for serial in serials if serial not in self._context]
        self._context |= dict.fromkeys(new, 0)
        if not is_ours:
            return
        if after_idle:
            self.opening_s.append(step["start_s"] - self._requests[serials[0]].planned_s)
        if new and self.description.passages:  # their first step only stores their text
            self.text_s += [seconds / len(new)] * len(new) if new == serials else []
            for serial, planned, *_ in step["rows"]:
                self._context[serial] += 0 if serial in new else planned
            return
        units = [self._units_run(phase, serial, planned) for serial, planned, *_ in step["rows"]]
        context = 0
        if self.footprint.kv and phase is not Phase.VOCODER:
            context = sum(self._context[serial] for serial in serials)
            for serial, count in zip(serials, units, strict=True):
                self._context[serial] += count
        size = step_size(phase, units, context, self.graphed)._replace(after_idle=after_idle)
        if not any(row[0] in self._decoding_whole and row[2] for row in step["rows"]):
            self.steps[phase].append((size, seconds))
        self._add_rows(step, phase)

    def _units_run(self, phase: Phase, serial: int, planned: int) -> int:
        """A passage's first prefill skips the pages that are kept for its voice."""
        if phase is Phase.GENERATION:
            self._generating.add(serial)
        if phase is not Phase.CONDITIONING or not self.description.prompt:
            return planned
        if serial in self._generating or not self._context[serial]:
            self._generating.discard(serial)
            self._context[serial] = shared = self.description.prompt.shared_tokens
            if planned < self.footprint.limits[phase].max_units_each:
                return max(1, planned - shared)
        return planned

    def _add_rows(self, step: StepEvent, phase: Phase) -> None:
        for serial, units, audio_s, *_ in step["rows"]:
            request = self._requests[serial]
            has_output = audio_s or (step["writes"] and phase is Phase.GENERATION)
            if has_output and request.chunks and serial not in self._heard:
                self._heard.add(serial)
                self.reading_s.append(request.chunks[0][0] - step["end_s"])
            if phase is Phase.VOCODER and not (audio_s or request.realtime):
                self._decoding_whole.add(serial)
            elif request.outcome == "finished":
                self.units[phase] += units
            if phase is Phase.CONDITIONING and not self.footprint.kv:
                self._segments[serial].append(units)
