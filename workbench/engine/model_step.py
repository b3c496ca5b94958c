"""Runs one planned step on a model, so that a failure ends only the request that caused it."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from workbench.audio.chunk import AudioChunk
from workbench.engine.failures import as_failure
from workbench.engine.request import Request
from workbench.errors import FaultError, WorkbenchError
from workbench.models.runtime.memory import give_back_memory, is_out_of_memory
from workbench.scheduler.scheduler import StepPlan
from workbench.scheduler.work import Phase

_RETRIES = 4

_Output = AudioChunk | WorkbenchError | None
_Batch = list[tuple[Request, int]]  # with the units that each is to do


class ModelStep:
    def __init__(
        self, plan: StepPlan[Request], start_s: float, check_gpu: Callable[[Exception], None]
    ) -> None:
        """`check_gpu` stops the engine and raises, if an error has left the GPU unusable."""
        self.plan, self.start_s, self._check_gpu = plan, start_s, check_gpu
        self.outputs: dict[Request, _Output] = {}  # empty until the step has run to its end
        self.is_typical = False  # whether its time says anything of what steps cost
        self.pauses: list[Request] = []  # for which the model did nothing
        self.shrunk_to = 0  # the size of batch that it came down to, if memory ran out

    def run(self) -> None:
        try:
            self.outputs = self._run()
        except Exception as error:  # the GPU has failed, or a stream's property raised
            failure = as_failure(error, self.plan.phase)
            self.outputs = {request: type(failure)(str(failure)) for request in self.plan.batch}

    def start_next(self) -> None:
        """Have the runner start the same batch's next frame, if all its streams go on."""
        streams = [request.stream for request in self.plan.batch]
        with suppress(Exception):  # the next step then starts afresh, and meets the error itself
            if self.is_typical and all(stream.to_generate for stream in streams):
                streams[0].runner.start_next(streams)

    def _run(self) -> dict[Request, _Output]:
        batch, is_conditioning = self.plan.batch, self.plan.phase is Phase.CONDITIONING
        if is_conditioning:
            prefills = [r for r in batch if r.stream.to_prefill]
            pauses = [r for r in batch if r not in prefills and not r.text.segments[0].words]
        else:
            prefills, pauses = [], [r for r in batch if r.output.frames_left]
        others = [r for r in batch if r not in prefills and r not in pauses]
        only_notes_text = is_conditioning and any(r.stream.wants_text for r in others)
        self.pauses, self.is_typical = pauses, bool(prefills or others) and not only_notes_text
        outputs = {request: self._pause(request) for request in pauses}
        for group in filter(None, (prefills, others)):
            results = self._run_in_parts([(request, batch[request]) for request in group])
            outputs |= zip(group, results, strict=True)
        if any(r.stream.whole_decode_bytes and _has_audio(outputs[r]) for r in others):
            self.is_typical = False  # earlier steps made that audio
        for request in batch:
            try:
                if is_conditioning and request not in prefills:
                    request.text.take()
                elif request not in pauses and isinstance(made := outputs[request], AudioChunk):
                    outputs[request] = request.output.convert(made)
                _pass_on_text(request)
            except Exception as error:
                self._check_gpu(error)
                if not isinstance(outputs[request], WorkbenchError):
                    outputs[request] = as_failure(error, "the text front end")
        return outputs

    def _pause(self, request: Request) -> _Output:
        if self.plan.phase is Phase.CONDITIONING:
            request.act_on(request.text.segments[0])
            return None
        return request.output.take(self.plan.batch[request])

    def _run_in_parts(self, batch: _Batch, retries: int = _RETRIES) -> Sequence[_Output]:
        """Halve a batch that fails. When one request runs out of memory, halve its units."""
        phase, (request, units) = self.plan.phase, batch[0]
        try:
            return _call_runner(phase, batch)
        except Exception as error:
            self._check_gpu(error)
            lacks_memory = is_out_of_memory(error)
            if len(batch) == 1 and not (lacks_memory and retries):
                return [as_failure(error, phase)]
        self.is_typical, half = False, len(batch) // 2
        if lacks_memory:  # outside the handler, whose traceback holds the step's tensors
            give_back_memory()
            self.shrunk_to = min(self.shrunk_to or len(batch), half or 1)
        if half:
            return [*self._run_in_parts(batch[:half]), *self._run_in_parts(batch[half:])]
        if self.plan.spec.limits[phase].is_divisible:
            units = -(-units // 2)
        return self._run_in_parts([(request, units)], retries - 1)


def _has_audio(output: _Output) -> bool:
    return isinstance(output, AudioChunk) and len(output.samples) > 0


def _pass_on_text(request: Request) -> None:
    """A model that reads text as it generates gets it now, and so keeps its place in the batch."""
    stream, text = request.stream, request.text
    while (
        text.segments
        and text.segments[0].words
        and not request.output.frames_left
        and stream.wants_text
    ):
        stream.runner.condition([(stream, text.segments[0])])
        text.take()


def _call_runner(phase: Phase, work: _Batch) -> Sequence[_Output]:
    requests, batch = [r for r, _ in work], [(r.stream, units) for r, units in work]
    runner = requests[0].stream.runner
    if phase is Phase.VOCODER:
        chunks: object = runner.vocode(batch)
        if not (isinstance(chunks, Sequence) and len(chunks) == len(batch)):
            chunks = [None] * len(batch)
        return [_checked(chunk, request) for request, chunk in zip(requests, chunks, strict=True)]
    if phase is Phase.GENERATION:
        runner.generate(batch)
    elif requests[0].stream.to_prefill:
        runner.prefill(batch)
    else:
        runner.condition([(r.stream, r.text.segments[0]) for r in requests])
    return [None] * len(requests)


def _checked(chunk: object, request: Request) -> _Output:
    """A bad chunk is not raised: the batch would be run again, and its frames are gone."""
    if (
        isinstance(chunk, AudioChunk)
        and isinstance(chunk.samples, np.ndarray)
        and chunk.samples.ndim == 1
        and chunk.samples.dtype == np.float32
        and chunk.sample_rate == request.stream.runner.sample_rate
    ):
        return chunk
    return FaultError(
        "The request failed in vocoder: `vocode` must give a list of AudioChunks, one for each "
        "stream, of mono float32 at the runner's sample rate."
    )
