"""Runs one planned step on a model, so that a failure ends only the request that caused it."""

from collections.abc import Sequence

from workbench.audio.chunk import AudioChunk
from workbench.engine.failures import as_failure
from workbench.engine.local_job import LocalJob
from workbench.errors import WorkbenchError
from workbench.models.runtime.memory import give_back_memory, is_out_of_memory
from workbench.scheduler.scheduler import Plan
from workbench.scheduler.work import Phase

_RETRIES = 4

Outcome = AudioChunk | WorkbenchError | None
Batch = list[tuple[LocalJob, int]]  # with the units that each is to do


class Step:
    def __init__(self, plan: Plan, jobs: list[LocalJob]) -> None:
        self.plan, self.jobs = plan, jobs
        self.is_typical = all(job.is_typical for job in jobs)
        self.shrunk_to = 0  # the size of batch that it came down to, if memory ran out

    def run(self) -> dict[LocalJob, Outcome]:
        plan, jobs = self.plan, self.jobs
        is_conditioning = plan.phase is Phase.CONDITIONING
        prompted = [job for job in jobs if is_conditioning and job.stream.to_prefill]
        others = [job for job in jobs if job.needs_model and job not in prompted]
        outcomes = {job: _pause(plan, job) for job in jobs if not job.needs_model}
        for group in filter(None, (prompted, others)):
            batch = [(job, plan.batch[job.request]) for job in group]
            outcomes |= zip(group, self._run_in_parts_if_need_be(batch), strict=True)
        for job in jobs:
            try:
                if is_conditioning and job not in prompted:
                    job.feed.take()
                _top_up(job)
            except Exception as error:
                if not isinstance(outcomes[job], WorkbenchError):
                    outcomes[job] = as_failure(error, "the text front end")
        return outcomes

    def _run_in_parts_if_need_be(self, batch: Batch, retries: int = _RETRIES) -> Sequence[Outcome]:
        """Halves a batch that fails. When one request runs out of memory, it halves its step."""
        phase, (job, units) = self.plan.phase, batch[0]
        try:
            return _run(phase, batch)
        except Exception as error:
            is_short = is_out_of_memory(error)
            if len(batch) == 1 and not (is_short and retries):
                return [as_failure(error, phase)]
        self.is_typical, half = False, len(batch) // 2
        if is_short:  # outside the handler, whose traceback holds the step's tensors
            give_back_memory()
            self.shrunk_to = min(self.shrunk_to or len(batch), half or 1)
        if half:
            parts = batch[:half], batch[half:]
            return [outcome for part in parts for outcome in self._run_in_parts_if_need_be(part)]
        if self.plan.spec.limits[phase].is_divisible:
            units = -(-units // 2)
        return self._run_in_parts_if_need_be([(job, units)], retries - 1)


def _top_up(job: LocalJob) -> None:
    """So that a model which reads text as it generates keeps its place in the batch."""
    stream, feed = job.stream, job.feed
    while (
        stream.wants_text
        and not job.pauses.frames_left
        and feed.segments
        and feed.segments[0].words
    ):
        stream.runner.condition([(stream, feed.segments[0])])
        feed.take()


def _pause(plan: Plan, job: LocalJob) -> Outcome:
    if plan.phase is Phase.CONDITIONING:
        job.pauses.begin(job.feed.segments[0].pause_s)
        return None
    return job.pauses.take(plan.batch[job.request])


def _run(phase: Phase, work: Batch) -> Sequence[Outcome]:
    jobs, batch = [job for job, _ in work], [(job.stream, units) for job, units in work]
    runner = jobs[0].stream.runner
    if phase is Phase.VOCODER:
        chunks = runner.vocode(batch)
        return [job.pauses.delay_words(chunk) for job, chunk in zip(jobs, chunks, strict=True)]
    if phase is Phase.GENERATION:
        runner.generate(batch)
    elif jobs[0].stream.to_prefill:
        runner.prefill(batch)
    else:
        runner.condition([(job.stream, job.feed.segments[0]) for job in jobs])
    return [None] * len(jobs)
