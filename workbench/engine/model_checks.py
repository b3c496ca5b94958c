"""The six rules of `docs/architecture.md`, as checks that run on any model."""

import gc
import random
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count, pairwise
from typing import Any

import numpy as np

from workbench.audio.chunk import Samples
from workbench.engine import fault_injection
from workbench.engine.engine import Engine
from workbench.engine.fault_injection import PHASES, Batch, drive
from workbench.engine.speech import Speech
from workbench.errors import RuleError, WorkbenchError, one_line
from workbench.models.catalog import ModelName
from workbench.scheduler.policies import DEFAULT_POLICY, POLICIES
from workbench.scheduler.work import MAX_UNREAD_S, Phase

TEXT = "The harbour was quiet that morning, and the boats lay still. By noon the wind had turned."
SAME_DB = 70
_CLICK = 1e-3  # a click is too short to move the ratio, so single samples are compared too
_MAX_STEPS = 50_000
_FAULTY_FRAMES = 23
METHODS = dict(zip(Phase, ("condition", "generate", "vocode"), strict=True))


def _expect(condition: object, problem: str) -> None:
    if not condition:
        raise RuleError(problem)


def _expect_same(reference: Samples, other: Samples, when: str) -> None:
    lengths = f"{len(other):,} samples in place of {len(reference):,}"
    _expect(len(reference) == len(other), f"{when}, it gave {lengths}")
    error = reference.astype(np.float64) - other
    signal, noise = np.sum(reference.astype(np.float64) ** 2), np.sum(error**2)
    worst = np.abs(error).max()
    is_same = noise <= signal * 10 ** (-SAME_DB / 10) and worst < _CLICK
    _expect(is_same, f"{when}, its audio differed, by up to {worst:.2g} in a sample")


class RuleChecks:
    """Each check raises `RuleError` if its rule is broken. The engine must have no thread."""

    def __init__(self, engine: Engine, text: str = TEXT) -> None:
        self._engine, self._text = engine, " ".join(text.split())
        self._has_seed = "seed" in engine.bank.baker().model.options
        speech = self._speak()
        self._runner = speech._request.stream.runner
        for _ in self._steps(speech):
            pass
        self.alone = speech.result().samples
        _expect(len(self.alone), "it gave no audio")

    def _speak(self, text: Any = None, seed: int = 1, realtime: bool = True) -> Speech:
        chosen = seed if self._has_seed else None
        return self._engine.speak(text or self._text, seed=chosen, realtime=realtime, level=False)

    def _steps(self, speech: Speech) -> Iterator[None]:
        """Run the engine until the speech has ended, and pause after each step."""
        for _ in range(_MAX_STEPS):
            if not (self._engine.step() or next(speech, None)):
                return
            yield
        raise RuleError(f"a request had not ended after {_MAX_STEPS:,} steps")

    def _speak_until(self, phase: Phase) -> Speech:
        speech = self._speak()
        while speech._request.phase is not phase:
            _expect(self._engine.step(), f"a request never came to {phase}")
        return speech

    @contextmanager
    def _replacing(self, phase: Phase, wrapper: Callable[[Any, Batch], Any]) -> Iterator[None]:
        """That phase's method goes through `wrapper`, which is given the real one."""
        name = METHODS[phase]
        setattr(self._runner, name, partial(wrapper, getattr(self._runner, name)))
        try:
            yield
        finally:
            delattr(self._runner, name)

    def _call(self, method: str, batch: Batch) -> Any:
        return getattr(self._runner, method)(batch)

    def run(self, check: Callable[["RuleChecks"], None]) -> None:
        """Run one check, and see that it leaves nothing in the engine."""
        try:
            check(self)
            state = self._engine.snapshot()
            left = state.active or state.reserved_bytes or state.budget.parts["requests"]
            _expect(not left, "requests or their memory were left in the engine")
        finally:
            self._engine.policy = DEFAULT_POLICY
            for request_id in list(self._engine._table.requests):
                self._engine.abort(request_id)

    def same_audio_in_any_batch(self) -> None:
        words = self._text.split()
        for policy in POLICIES.built_in:
            self._engine.policy = policy
            others = [self._speak(" ".join(words[-5:]), seed=2)]
            speech = self._speak()
            for _ in range(3):
                self._engine.step()
            others += [self._speak(" ".join(words[n:][:8]) or None, n + 3, n > 0) for n in range(3)]
            _expect_same(self.alone, speech.result().samples, f"beside others, under {policy}")
            _expect(not any(other._request.error for other in others), "one of the others failed")
            for other in others:
                other.abort()
        pair = [self._speak(seed=2), self._speak()]  # in step, so that every call is shared
        _, audio = drive([speech._request for speech in pair], _FAULTY_FRAMES, self._call)
        _expect_same(self.alone, audio, "as the second of a batch")

    def same_audio_in_chunks_of_any_size(self) -> None:
        for frames, size in ((5, "5 frames"), (23, "23 frames"), (10**6, "the largest size")):
            speech = self._speak()
            [audio] = drive([speech._request], frames, self._call)
            _expect_same(self.alone, audio, f"in chunks of {size}")

    def same_audio_however_the_text_is_cut(self) -> None:
        text = self._text
        cuts = [0, *sorted(random.Random(0).sample(range(len(text)), len(text) // 4)), len(text)]
        for pieces in (list(text), [text[start:end] for start, end in pairwise(cuts)]):
            audio = self._speak(iter(pieces)).result().samples
            _expect_same(self.alone, audio, f"with the text in {len(pieces)} pieces")

    def an_abort_releases_everything(self) -> None:
        def abort_first(method: Any, batch: Batch) -> Any:
            speech.abort()
            return method(batch)

        for phase in Phase:
            speech = self._speak_until(phase)
            stream = speech._request.stream
            is_counted = stream.held_bytes or stream.kv_needed or phase is Phase.CONDITIONING
            _expect(is_counted, f"before {phase}, held_bytes did not count the request's state")
            speech.abort()
            _expect(not stream.held_bytes, f"after an abort before {phase}, held_bytes was not 0")
            speech = self._speak_until(phase)
            with self._replacing(phase, abort_first):
                self._engine.step()
            _expect(speech.finish_reason == "aborted", f"an abort during {phase} was missed")
            held = speech._request.stream.held_bytes
            _expect(not held, f"after an abort during {phase}, held_bytes was not 0")

    def a_failure_ends_one_request(self) -> None:
        def fail_with_bad(method: Any, batch: Batch) -> Any:
            if any(stream is bad._request.stream for stream, _ in batch):
                raise WorkbenchError("check_model made this call fail.")
            return method(batch)

        self._engine.policy = "round-robin"
        for phase in Phase:
            good, bad = self._speak(), self._speak(seed=3)
            with self._replacing(phase, fail_with_bad):
                audio = good.result().samples
                while self._engine.step():
                    pass
            _expect_same(self.alone, audio, f"when another request failed in {phase}")
            _expect(bad.finish_reason == "failed", f"a request that failed in {phase} went on")
            held = bad._request.stream.held_bytes
            _expect(not held, f"after a failure in {phase}, held_bytes was not 0")

    def a_call_that_raises_changes_no_stream(self) -> None:
        counts: dict[tuple[str, int], int] = {}  # of the allocations in each call
        calls = Counter[str]()

        def run_pair(call: fault_injection.Caller) -> list[Samples]:
            calls.clear()
            pair = [self._speak(), self._speak(seed=3)]
            return drive([speech._request for speech in pair], _FAULTY_FRAMES, call)

        def counting(method: str, batch: Batch) -> Any:
            calls[method] += 1
            with fault_injection.Allocations() as allocations:
                result = self._call(method, batch)
            counts[method, calls[method]] = allocations.count
            return result

        def failing(faulty: list[str], method: str, batch: Batch) -> Any:
            calls[method] += 1
            number, call = calls[method], partial(self._call, method)
            is_tried = number <= 3 or number % 16 == 0 or (method, number + 2) not in counts
            if method not in faulty or not is_tried:
                return call(batch)
            return fault_injection.call_with_faults(call, batch, counts.get((method, number), 0))

        def check(faulty: list[str]) -> None:
            when = f"after `{'` or `'.join(faulty)}` had raised midway"
            try:
                results = run_pair(partial(failing, faulty))
            except RuleError as error:
                raise RuleError(f"{when}, {error}") from None
            except Exception as error:
                raise RuleError(f"{when}, the next call raised {error!r}") from error
            for reference, audio in zip(references, results, strict=True):
                _expect_same(reference, audio, when)

        references, limits = run_pair(counting), self._runner.spec.limits
        batched = [method for method in calls if limits[PHASES[method]].max_requests > 1]
        try:
            check(batched)
        except RuleError:
            for method in batched:  # to name the one at fault
                check([method])
            raise

    def a_request_stays_within_its_memory(self) -> None:
        speech = self._speak()
        request, stream, kv = speech._request, speech._request.stream, self._runner.footprint.kv
        _expect(
            stream.kv_most <= (kv.least_tokens if kv else 0),
            "a plain request's kv_most is above the estimate's least_tokens",
        )
        for _ in self._steps(speech):
            _expect(
                request.claimed_bytes <= request.worst_bytes
                and (request.spec.pool or stream.held_bytes <= request.claimed_bytes),
                f"a request held {stream.held_bytes:,} bytes, more than its estimate allows",
            )
            _expect(
                stream.kv_tokens <= request.kv_reserved <= stream.kv_most,
                "a request had more KV tokens than kv_needed, or needed more than kv_most",
            )

    def an_unread_request_stops(self) -> None:
        pulled = count()
        speech = self._speak(f"{self._text} " for _ in pulled)
        until_s = time.monotonic() + 600
        while speech.metrics.audio_s < MAX_UNREAD_S and not speech.finish_reason:
            _expect(time.monotonic() < until_s, "an endless text stopped giving audio")
            if not self._engine.step():
                time.sleep(0.005)  # its text comes from a thread
        _expect(not self._engine.step(), "an unread request went on")
        _expect(speech.metrics.audio_s < MAX_UNREAD_S + 5, "`vocode` gave over 5 s in one chunk")
        stream, most = speech._request.stream, speech._request.worst_bytes
        if kv := stream.runner.footprint.kv:  # its part of the pools is not in `worst_bytes`
            most += stream.kv_most * kv.token_bytes + kv.state_bytes
        held = stream.held_bytes
        _expect(held <= most, f"a long request grew to {held:,} bytes")
        _expect(next(pulled) < 1000 * len(TEXT) / len(self._text), "it read text without bound")
        del speech
        gc.collect()
        self._engine.step()


CHECKS: dict[Callable[[RuleChecks], None], int] = {
    RuleChecks.same_audio_in_any_batch: 1,
    RuleChecks.same_audio_in_chunks_of_any_size: 2,
    RuleChecks.same_audio_however_the_text_is_cut: 3,
    RuleChecks.an_abort_releases_everything: 4,
    RuleChecks.a_failure_ends_one_request: 5,
    RuleChecks.a_call_that_raises_changes_no_stream: 5,
    RuleChecks.a_request_stays_within_its_memory: 6,
    RuleChecks.an_unread_request_stops: 6,
}


def check_rules(
    model: ModelName, rules: Iterable[int], text: str | None, options: dict[str, Any]
) -> list[str]:
    if not (wanted := set(rules)) or not wanted <= set(CHECKS.values()):
        raise WorkbenchError(f"rules is {repr(rules)[:60]}. Give numbers from 1 to 6.")
    passed, broken, cause = [], [], None
    with Engine(model, **{"dtype": "float32", **options, "threaded": False}) as engine:
        checks = RuleChecks(engine, text or TEXT)
        for check, rule in CHECKS.items():
            if rule not in wanted:
                continue
            title = f"Rule {rule}, {check.__name__.replace('_', ' ')}"
            try:
                checks.run(check)
                passed.append(title)
            except Exception as error:
                kind = "" if isinstance(error, RuleError) else f"{type(error).__name__}: "
                broken.append(f"{title}: {kind}{one_line(error)}.")
                cause = cause or error
    if broken:
        raise RuleError("\n".join([f"The model {engine.model} breaks:", *broken])) from cause
    return passed
