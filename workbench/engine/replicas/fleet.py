"""The front's requests: which replica takes each, and what becomes of it if that one dies."""

import queue
import threading
from contextlib import suppress
from dataclasses import replace
from itertools import count

from workbench.cancellation import WorkCancelled
from workbench.clock import clock
from workbench.engine.failures import as_failure
from workbench.engine.orders import AnswerOrder, SpeechOrder
from workbench.engine.replicas.cluster import ReplicaLostError
from workbench.engine.replicas.link import Link
from workbench.engine.replicas.messages import News, Opened
from workbench.engine.replicas.remote_job import RemoteJob
from workbench.engine.roster import Roster
from workbench.errors import FaultError, QueueFullError, WorkbenchError
from workbench.scheduler.records import (
    Arrival,
    Departure,
    FinishReason,
    Journal,
    MemoryWait,
    Record,
    StepRecord,
)
from workbench.voicebank.baker import PackedVoice, VoiceNotCachedError

_MOST_MOVES = 2  # the request itself may be what kills them
_RESTART_WAIT_S = 120.0


class Fleet(Roster[RemoteJob]):
    """Arrivals and departures are recorded here, once each, however often a request moves."""

    def __init__(self, policy: str) -> None:
        super().__init__()
        self.policy = policy
        self.links: dict[int, Link] = {}  # of the replicas that are up
        self._journal, self._serials = Journal(), count(1)
        self.closed: queue.SimpleQueue[None] = queue.SimpleQueue()

    @property
    def journal(self) -> Journal:
        return self._journal

    def next_serial(self) -> int:
        return next(self._serials)

    def close_soon(self) -> None:
        self._closed = True
        self.closed.put(None)

    def wake_links(self) -> None:
        for link in self.links.copy().values():
            link.outbox.put(None)

    def least_loaded(self, model: str, without: frozenset[Link] = frozenset()) -> Link | None:
        """Among equals, one that has the model loaded, and then each in turn."""

        def load(link: Link) -> tuple[int, bool, int]:
            state = link.snapshot.models.get(model)
            return len(link.jobs), not (state and state.mode), link.last_serial

        with self.lock:
            return min(set(self.links.values()) - without, key=load, default=None)

    def submit(self, order: SpeechOrder | AnswerOrder) -> RemoteJob:
        with self.lock:
            self.check_room(order.id)
            job = RemoteJob(self, replace(order, serial=self.next_serial()))
            self.enrol(job)
        try:
            self._place(job)
        except BaseException as error:
            with self.lock:
                if job.has_arrived or not isinstance(error, WorkbenchError):
                    job.end(error if isinstance(error, WorkbenchError) else None)
                elif not job.finish_reason:  # refused, so it leaves no trace
                    self.strike(job)
            raise
        return job

    def _place(self, job: RemoteJob) -> None:
        full: dict[Link, QueueFullError] = {}
        while link := self._assign(job, full):
            try:
                opened = self._open(job, link)
            except WorkbenchError as error:
                with self.lock:
                    link.jobs.discard(job)
                    job.start_again()
                    if isinstance(error, QueueFullError):
                        full[link] = error
                    elif isinstance(error, ReplicaLostError):
                        self._remove(link)
                        self._count_move(job, link, str(error))
                    else:
                        raise
                continue
            with self.lock:
                job.sample_rate, job.language = opened.sample_rate, opened.language
                if not job.finish_reason:
                    self._arrive(job)
                if self.links.get(link.index) is link or job.finish_reason:
                    job.is_open = True
                    if job.has_more_to_tell:
                        job.tell_replica()
                    return
                job.start_again()
                self._count_move(job, link, "its process ended")
        raise FaultError(f"The request {job.id!r} was aborted before it began.")

    def _assign(self, job: RemoteJob, full: dict[Link, QueueFullError]) -> Link | None:
        """A new request is refused at once if no replica is up. One that has moved waits."""
        with self.lock:
            if job.moves:
                self.lock.wait_for(lambda: self.links or job.finish_reason, _RESTART_WAIT_S)
            if job.finish_reason:
                return None
            link = job.link = self.least_loaded(job.order.model, frozenset(full))
            if link is None:
                raise next(iter(full.values()), None) or none_is_up()
            link.jobs.add(job)
            link.last_serial = job.serial
            return link

    def _open(self, job: RemoteJob, link: Link) -> Opened:
        def call(order: SpeechOrder | AnswerOrder) -> Opened:
            try:
                opened: Opened = link.actor.call("open", order, clock() - order.submitted_s)
            except WorkCancelled:
                link.outbox.put(job.serial)
                raise
            return opened

        if isinstance(order := job.order, SpeechOrder) and isinstance(order.voice, PackedVoice):
            with suppress(VoiceNotCachedError):
                return call(replace(order, voice=PackedVoice(order.voice.digest)))
        return call(order)

    def _count_move(self, job: RemoteJob, link: Link, cause: str) -> None:
        lost = f"Replica {link.index + 1} was lost ({cause})"
        if job.has_output:
            raise FaultError(f"{lost}, so this request is cut short. Send it again.")
        if job.moves == _MOST_MOVES:
            raise FaultError(f"{lost}, as were two others that had this request. See their logs.")
        job.moves += 1

    def add(self, link: Link) -> None:
        with self.lock:
            self.links[link.index] = link
            link.outbox.put(None)  # it is told the policy, or that the engine has closed
            self.lock.notify_all()

    def _remove(self, link: Link) -> None:
        if self.links.get(link.index) is link:
            del self.links[link.index]
        link.give_up()

    def lose(self, link: Link, cause: str) -> None:
        """A job that is not yet open is left to the thread that is opening it."""
        with self.lock:
            self._remove(link)
            for job in sorted((job for job in link.jobs if job.is_open), key=lambda j: j.serial):
                job.start_again()
                if job.waits_for_memory:
                    self._record(MemoryWait(job.serial, clock(), False), link, 0.0)
                try:
                    self._count_move(job, link, cause)
                except FaultError as error:
                    job.end(error)
                else:
                    threading.Thread(None, self._move, "workbench-move", [job], daemon=True).start()
            link.jobs.clear()

    def _move(self, job: RemoteJob) -> None:
        try:
            self._place(job)
        except Exception as error:
            job.end(as_failure(error, "its move to another replica"))

    def take_news(self, link: Link, news: News, lag_s: float) -> None:
        with self.lock:
            link.snapshot = news.snapshot or link.snapshot
            for record in news.records:
                self._record(record, link, lag_s)
            for update in news.updates:
                if (job := self.by_serial.get(update.serial)) and job.link is link:
                    self._arrive(job)
                    job.apply(update)
                elif not update.finish_reason:  # Ctrl-C may have come while it was being opened
                    link.outbox.put(update.serial)

    def _record(self, record: Record, link: Link, lag_s: float) -> None:
        if isinstance(record, StepRecord):
            rows = tuple(replace(row, dry_at_s=row.dry_at_s + lag_s) for row in record.rows)
            start_s, end_s = record.start_s + lag_s, record.end_s + lag_s
            step = replace(record, start_s=start_s, end_s=end_s, rows=rows, replica=link.index)
            self.journal.append(step)
        elif job := self.by_serial.get(record.serial):
            self._arrive(job)
            if isinstance(record, MemoryWait):
                job.waits_for_memory = record.is_waiting
                self.journal.append(replace(record, at_s=record.at_s + lag_s))

    def _arrive(self, job: RemoteJob) -> None:
        if not job.has_arrived:
            job.has_arrived, order = True, job.order
            self.journal.append(Arrival(job.serial, order.submitted_s, order.model, order.realtime))

    def _release(self, job: RemoteJob, reason: FinishReason) -> None:
        job.ended_s = clock()
        if job.link:
            job.link.jobs.discard(job)
        job.tell_replica()
        if job.has_arrived:
            self.journal.append(Departure(job.serial, job.ended_s, reason))
        self.lock.notify_all()  # it may be waiting for a replica


def none_is_up() -> FaultError:
    return FaultError("No replica is up. They are restarting, so try again shortly.")
