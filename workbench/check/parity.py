"""Compares a small model of a family on a device with torch's plain kernels on the CPU.

One sampled code that rounding changes would change all that follow. So after each step, a request
notes its own results and goes on with the reference's. Every step is then compared on the same
history, and the vocoder on the same codes, in bfloat16 too.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.check.machine import latest_runner, read_kernels
from workbench.check.report import Agreement, Parity
from workbench.check.small_models import LANGUAGE_MODEL, ONNX_FAMILIES, WRITERS, stronger_dummies
from workbench.engine.answer import Answer
from workbench.engine.engine import Engine
from workbench.engine.speech import Speech
from workbench.models.contract import Stream
from workbench.models.decoder.runner import DecoderRunner
from workbench.models.function.model import from_function

# Their lengths differ, and three do not fill a graph's batch, so that padding is checked too.
_TEXTS = (
    "By noon the wind had turned, and every sail in the harbour was out.",
    "The boats lay still all morning.",
    "Someone will need to sign for it at the door.",
)
_FRAMES = 20  # more than a page of the KV pool
# These make for few graphs, and for several chunks.
_POOL = {"stages": {"generation": {"engine": {"max_running_requests": 4}}}}
_PROFILE = {**_POOL, "chunks": {"max_s": 0.32}}
_USED_RESULTS = {"chattts": 2}  # the next is a text token, which a CPU makes only if it is wanted
LEAST_DB = {"float32": 60.0, "bfloat16": 20.0}
_MOST_TIES = 1  # steps whose codes may differ in float32, since a near tie can go either way
_LEAST_SAME_CODES = 0.7  # in bfloat16
_EXACT_DB = 200.0
Step = tuple[NDArray[Any], ...]  # one request's row of each of the heads' results


@dataclass(frozen=True, slots=True)
class Output:
    """All that one request made."""

    samples: NDArray[np.float32]  # empty for the language model
    steps: list[Step]  # empty if the model is not autoregressive


class _Session:
    """A small model in an engine, whose steps are recorded."""

    def __init__(self, family: str, folder: Path, device: str, dtype: str) -> None:
        self._writes, self._used = family == LANGUAGE_MODEL, _USED_RESULTS.get(family)
        self._has_two_decodes = family == "kokoro"  # for listeners, and for work with none
        options: dict[str, Any] = {"device": device, "dtype": dtype, "threaded": False}
        if self._writes:  # an engine needs a speech model too
            silence = from_function(lambda text: np.zeros(160, np.float32), sample_rate=16_000)
            profile = {"models": {str(folder): _POOL}}
            self.engine = Engine(silence, language_model=folder, profile=profile, **options)
            self.engine.ask("?", max_tokens=1).result()
        elif family in ONNX_FAMILIES:
            self.engine = Engine(folder, **options)
        else:
            with stronger_dummies():
                self.engine = Engine(folder, load_format="dummy", profile=_PROFILE, **options)
        self.engine.policy = "round-robin"  # so that requests share the steps of every phase
        self.runner = latest_runner(self.engine)
        self._steps: dict[Stream, list[Step]] = defaultdict(list)
        self._followed: dict[Stream, list[Step]] = {}
        self.largest_batch = 0
        if isinstance(self.runner, DecoderRunner):
            self._run_step = self.runner.run_step
            vars(self.runner)["run_step"] = self._record

    def _record(self, streams: Sequence[Stream]) -> list[Step]:
        rows = self._run_step(streams)
        for n, stream in enumerate(streams):
            made, followed = self._steps[stream], self._followed.get(stream, [])
            made.append(rows[n][: self._used])
            if len(made) <= len(followed):
                rows[n] = *followed[len(made) - 1], *rows[n][len(made[-1]) :]
        return rows

    def _start(self, number: int) -> Speech | Answer:
        text = _TEXTS[number]
        if self._writes:
            return self.engine.ask(text, max_tokens=_FRAMES, temperature=1, top_k=20, seed=number)
        frames = _FRAMES if isinstance(self.runner, DecoderRunner) else None
        realtime = self._has_two_decodes and number > 0
        return self.engine.speak(
            text, seed=number, max_frames=frames, realtime=realtime, level=False
        )

    def run(self, numbers: Sequence[int], reference: Sequence[Output] = ()) -> list[Output]:
        """Run those texts at once."""
        started = [*map(self._start, numbers)]
        streams = [each._request.stream for each in started]
        if reference:
            self._followed = {s: reference[n].steps for s, n in zip(streams, numbers, strict=True)}
        for step in iter(self.engine.step, None):
            self.largest_batch = max(self.largest_batch, len(step.rows))
        results = [each.result() for each in started]
        return [
            Output(np.empty(0, np.float32) if isinstance(r, str) else r.samples, self._steps[s])
            for r, s in zip(results, streams, strict=True)
        ]

    def run_alone(self, reference: Sequence[Output] = ()) -> list[Output]:
        return [self.run([number], reference)[0] for number in range(len(_TEXTS))]


def make_reference(family: str, folder: Path) -> Iterator[list[Output]]:
    """Write the small model into a new folder, and run each text alone on the CPU."""
    folder.mkdir()
    WRITERS[family](folder)
    session = _Session(family, folder, "cpu", "float32")
    with session.engine:
        yield session.run_alone()


def compare_family(
    family: str, folder: Path, device: str, dtype: str, reference: list[Output]
) -> Iterator[Parity]:
    session = _Session(family, folder, device, dtype)
    with session.engine:
        alone, alone_problem = compare(reference, session.run_alone(reference), dtype)
        batch = session.run(range(len(_TEXTS)), reference)
        batched, batch_problem = compare(reference, batch, dtype)
        kernels = read_kernels(session.runner, device)
    if session.largest_batch < 2:
        batch_problem = "no two requests shared a step"
    problems = {"Alone": alone_problem, "In a batch": batch_problem}
    reason = " ".join(f"{when}, {problem}." for when, problem in problems.items() if problem)
    yield Parity(
        family=family,
        dtype=dtype,
        status="failed" if reason else "passed",
        reason=reason,
        alone=alone,
        batched=batched,
        kernels=kernels,
    )


def compare(
    reference: Sequence[Output], outputs: Sequence[Output], dtype: str
) -> tuple[Agreement | None, str]:
    """Give the agreement, and what is wrong with it, if anything."""
    audio, states, same, ties = list[float](), list[float](), list[bool](), 0
    for wanted, found in zip(reference, outputs, strict=True):
        for name in ("steps", "samples"):
            if (count := len(getattr(found, name))) != (right := len(getattr(wanted, name))):
                return None, f"a request had {count:,} {name} in place of {right:,}"
        audio += [_ratio_db(wanted.samples, found.samples)] if len(wanted.samples) else []
        differs = np.zeros(len(wanted.steps), bool)
        for ours, theirs in zip(_columns(wanted), _columns(found), strict=True):
            if ours.dtype.kind == "f":
                states.append(_ratio_db(ours, theirs))
            else:
                same += (ours == theirs).ravel().tolist()
                differs |= (ours != theirs).any(1)
        ties += int(differs.sum())
    share = sum(same) / len(same) if same else None
    agreement = Agreement(
        audio_db=min(audio, default=None), states_db=min(states, default=None), same_codes=share
    )
    problems = [
        f"the error in its {name} was {min(ratios):.0f} dB down, and must be {LEAST_DB[dtype]:.0f}"
        for name, ratios in {"audio": audio, "hidden states": states}.items()
        if ratios and min(ratios) < LEAST_DB[dtype]
    ]
    if share is not None and (
        ties > _MOST_TIES if dtype == "float32" else share < _LEAST_SAME_CODES
    ):
        problems.append(f"{ties} steps gave other codes")
    return agreement, ", and ".join(problems)


def _columns(output: Output) -> list[NDArray[Any]]:
    """Each of the heads' results, with a row for each step."""
    return [np.stack([*map(np.ravel, rows)]) for rows in zip(*output.steps, strict=True)]


def _ratio_db(wanted: NDArray[Any], found: NDArray[Any]) -> float:
    """The signal over the error. Random weights give a large constant, which is no signal."""
    wanted = wanted.astype(np.float64)
    signal, error = np.square(wanted - wanted.mean(0)).sum(), np.square(wanted - found).sum()
    if not (signal > 0 and np.isfinite(error)):
        return -_EXACT_DB
    return min(_EXACT_DB, round(float(10 * np.log10(signal / max(error, 1e-300))), 1))
