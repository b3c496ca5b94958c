"""The engine's public face: it checks what callers ask for, and hands it to the loop."""

import atexit
import logging
import weakref
from collections.abc import AsyncIterable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, Self

from workbench.defaults import DEFAULT_LANGUAGE_MODEL
from workbench.engine.answer import Answer
from workbench.engine.cells import follow_cells
from workbench.engine.checks import check_id, check_options, check_stops
from workbench.engine.feed import TextFeed
from workbench.engine.job import Job
from workbench.engine.loop import AbortResult, Loop, clock
from workbench.engine.pump import Pump
from workbench.engine.residents import Residents
from workbench.engine.snapshot import Snapshot, take_snapshot
from workbench.engine.speech import Speech
from workbench.errors import WorkbenchError
from workbench.files import as_name
from workbench.models.catalog import DEFAULT_MODEL
from workbench.models.contract import Stream, Voice
from workbench.models.devices import choose_placement
from workbench.models.memory import give_back_memory, read_memory
from workbench.models.writer.runner import loadable
from workbench.planning.profiles import choose_profile
from workbench.planning.settings import Settings
from workbench.scheduler.chunks import Ramp
from workbench.scheduler.records import Record, StepRecord, renumbered
from workbench.scheduler.scheduler import MAX_REQUESTS, Scheduler
from workbench.text.segmenter import Segmenter, check_length
from workbench.voicebank.bank import PathName, VoiceBank

if TYPE_CHECKING:
    from workbench.ui.widget import View

_log = logging.getLogger(__name__)
_WARM_UP_FRAMES = 6
# Digits are read in any language. Two lengths show the scheduler how a step's cost grows.
_WARM_UP_TEXT = "1 2 3 4 5 6 7 8. 9."

_loops: weakref.WeakSet[Loop] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """torch aborts the process if the interpreter shuts down under a running step."""
    for loop in list(_loops):
        loop.close()
        loop.join()


def _unload(residents: Residents) -> None:
    """Requests that have ended still refer to their runners, and a notebook keeps them for good."""
    for resident in list(residents.loaded.values()):
        if not residents.is_busy(resident):
            resident.runner.unload()
    residents.clear()
    give_back_memory()


class Engine:
    """A speech engine in this process. It is loaded and warm when the constructor returns.

    `model` is a catalog name, a hub id, a file, a folder or a profile. Arguments go before the
    profile's settings. With `threaded=False` nothing runs until `step` is called or a `Speech` is
    read. Every method may be called from any thread.
    """

    def __init__(
        self,
        model: PathName | None = None,
        *,
        profile: PathName | None = None,
        device: str | None = None,
        dtype: str | None = None,
        policy: str | None = None,
        memory: str | float | None = None,
        voices_dir: PathName | None = None,
        voice: str | None = None,
        load_format: str | None = None,
        backend: str | None = None,
        language_model: PathName | None = None,
        max_requests: int | None = None,
        threaded: bool = True,
    ) -> None:
        if max_requests is not None and not (isinstance(max_requests, int) and max_requests > 0):
            raise WorkbenchError(f"max_requests is {max_requests!r}. Give a whole number from 1.")
        if not isinstance(voice, str | None):
            raise WorkbenchError(
                "An engine's voice is a name. Bake the embedding, or give it to `speak`."
            )
        chosen = choose_profile(
            model,
            profile,
            device=device,
            dtype=dtype,
            policy=policy,
            memory=memory,
            voices_dir=voices_dir,
            voice=voice,
            load_format=load_format,
            backend=backend,
            language_model=language_model,
            max_requests=max_requests,
        )
        if chosen.warning:
            _log.warning(chosen.warning)
        given = self.settings = chosen.settings
        self.language_model = as_name(
            given.language_model or DEFAULT_LANGUAGE_MODEL, "language_model"
        )
        self._loop = Loop(Scheduler(given.policy, given.max_requests or MAX_REQUESTS))
        self._loop.scheduler.ramp = Ramp(given.chunks.first_s, given.chunks.growth)
        self._placement = choose_placement(given.device, given.dtype, given.backend)
        self._residents = Residents(self._loop, chosen, self._placement.device)
        self.bank = VoiceBank(
            DEFAULT_MODEL if given.model is None else given.model,
            voices_dir=given.voices_dir,
            load_format=given.load_format,
        )
        self.bank.models.attach(self._placement, self._residents)
        self.entries = self.bank.models.entries
        default = self.bank.baker()
        self.model = default.name
        if given.voice is not None:
            default.model.default_voice = given.voice

        self._view: View | None = None
        follow_cells()
        _loops.add(self._loop)
        weakref.finalize(self, self._loop.close_soon).atexit = False
        unload = partial(
            _unload, self._residents
        )  # the bank may outlive the engine, and needs them
        weakref.finalize(self.bank, self._loop.when_stopped, unload).atexit = False
        if threaded:
            self._loop.start()
        try:
            most = _WARM_UP_FRAMES if "max_frames" in default.model.options else None
            self.speak(_WARM_UP_TEXT, max_frames=most).result()
        except BaseException:
            self.close()
            raise
        with self._loop.lock:
            self._loop.scheduler.forget_history()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Abort every request, stop the loop and let the weights go."""
        self._loop.close()
        self._loop.join()
        _unload(self._residents)
        self.bank.unload()

    @property
    def is_running(self) -> bool:
        return self._loop.is_running

    @property
    def is_threaded(self) -> bool:
        return self._loop.thread is not None

    @property
    def device(self) -> str:
        return self._placement.device

    @property
    def dtype(self) -> str:
        return self._placement.dtype

    @property
    def policy(self) -> str:
        """`deadline`, `round-robin` or `fcfs`. A new one holds from the next step."""
        return self._loop.scheduler.policy

    @policy.setter
    def policy(self, name: str) -> None:
        self._loop.scheduler.set_policy(name)

    @property
    def memory(self) -> int:
        """The budget in bytes. Set it as in the constructor; None gives the whole device."""
        return self._residents.split.budget.total_bytes

    @memory.setter
    def memory(self, budget: str | float | None) -> None:
        self._residents.set_budget(budget)
        self.settings = self.settings.model_copy(update={"memory": budget})

    def retune(self, settings: Settings) -> None:
        """Take their policy, chunks and batch limits, which need nothing to be loaded again."""
        self._residents.retune(settings)
        self._loop.scheduler.ramp = Ramp(settings.chunks.first_s, settings.chunks.growth)
        self.settings, self.policy = settings, settings.policy

    def speak(
        self,
        text: str | Iterable[str] | AsyncIterable[str],
        *,
        model: PathName | None = None,
        voice: object = None,
        language: str | None = None,
        speed: float | None = None,
        seed: int | None = None,
        realtime: bool = True,
        request_id: str | None = None,
        normalize: bool = True,
        pronunciations: Mapping[str, str] | None = None,
        instructions: str | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        repetition_penalty: float | None = None,
        max_frames: int | None = None,
        refine: bool | None = None,
    ) -> Speech:
        """Start speaking, and return at once. Only a voice's first use waits, to load or bake it.

        `voice` is a name, a blend, `seed:N` or a raw embedding.
        `realtime=False` is for work that nobody is listening to, which yields to listeners.
        `normalize=False` leaves numbers, abbreviations and markup as they were typed.
        `refine=True` lets a model that can do so rewrite the text first, with pauses and fillers.
        """
        submitted_s = clock()
        if not isinstance(text, Iterable | AsyncIterable) or isinstance(text, bytes | Mapping):
            raise WorkbenchError(
                f"The text is of type {type(text).__name__}. Give a str, or an iterable of str."
            )
        if isinstance(text, str):
            check_length(len(text))
        options = check_options(
            language=language,
            speed=speed,
            seed=seed,
            instructions=instructions,
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            repetition_penalty=repetition_penalty,
            max_frames=max_frames,
            refine=refine,
        )
        request_id = check_id(request_id)
        self._loop.check_room(request_id)  # before any download
        baker = self.bank.baker(model)
        found = baker.model
        if refused := sorted(options.model_dump(exclude_none=True).keys() - found.options):
            raise WorkbenchError(
                f"The model {baker.name} has no {' or '.join(refused)}. Leave it out."
            )

        with self._residents.pinning():
            loaded = baker.load(found.default_voice if voice is None else voice)
            stream = found.open(loaded, options, self._placement)
            try:
                feed = TextFeed(Segmenter(stream.text_rules, normalize, pronunciations))
                if isinstance(text, str):
                    stream.expect_whole_text()
                    feed.push(text, last=True)
                job = self._submit(
                    request_id, stream, feed, options.speed or 1.0, realtime, submitted_s
                )
            except BaseException:
                stream.close()
                raise
        if isinstance(text, Answer):
            text.stop_with(self._loop, job)
        source = text if isinstance(text, str) else Pump(self._loop, job, text)
        return Speech(self, self._loop, job, source, baker.name in self.bank.models.dummies)

    def ask(
        self,
        question: str,
        *,
        system: str | None = None,
        history: Sequence[Mapping[str, str]] = (),
        model: PathName | None = None,
        max_tokens: int = 256,
        stop: str | Sequence[str] = (),
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        repetition_penalty: float | None = None,
        seed: int | None = None,
        request_id: str | None = None,
    ) -> Answer:
        """Start a language model's answer, which `speak` takes as it is written.

        It returns at once, except to load the model on its first use.
        """
        submitted_s = clock()
        options = check_options(
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            repetition_penalty=repetition_penalty,
            seed=seed,
        )
        if not isinstance(max_tokens, int) or max_tokens < 1:
            raise WorkbenchError(f"max_tokens is {max_tokens!r}. Give a whole number from 1.")
        stops, request_id = check_stops(stop), check_id(request_id)
        self._loop.check_room(request_id)
        source = self.language_model if model is None else as_name(model, "The model")
        with self._residents.pinning():
            writer = self._residents.runner(loadable(source, self._placement))
            stream = writer.open(
                writer.chat.encode(question, system, history), options, max_tokens, stops
            )
            job = self._submit(request_id, stream, TextFeed.ended(), 1.0, True, submitted_s)
        return Answer(self, self._loop, job, stream)

    def _submit(
        self,
        request_id: str,
        stream: Stream,
        feed: TextFeed,
        speed: float,
        realtime: bool,
        submitted_s: float,
    ) -> Job:
        footprint = stream.runner.footprint  # a model with a pool joins its segments
        worst_bytes = footprint.worst_bytes(
            speed, None if footprint.kv else feed.longest_segment_chars
        )
        with self._loop.lock:  # so that the budget cannot fall between the two
            self._residents.check_request(stream, worst_bytes)
            return self._loop.submit(
                request_id,
                stream,
                feed,
                speed=speed,
                realtime=realtime,
                submitted_s=submitted_s,
                worst_bytes=worst_bytes,
            )

    def abort(self, request_id: str) -> AbortResult:
        """End a request in any phase, and drop its unread audio."""
        return self._loop.abort(request_id)

    def step(self) -> StepRecord | None:
        """Run one step in the calling thread. None means that nothing is ready."""
        return self._loop.step()

    def snapshot(self) -> Snapshot:
        memory = read_memory(self.device)
        with self._loop.lock:
            voices_bytes = self.bank.loaded_bytes
            return take_snapshot(
                self._loop.scheduler, self._residents, self.entries, memory, voices_bytes
            )

    def view(self) -> "View":
        """The live graphs and a player, for a notebook. It is the same one until that is closed."""
        from workbench.ui.widget import View

        if not self.is_running:
            raise WorkbenchError("The engine is closed. Create a new one.")
        if self._view is None or self._view.comm is None:
            self._view = View(self)
        return self._view

    def has_made(self, speech: Speech) -> bool:
        return speech.runs_on(self._loop)

    def records(self, cursor: int = 0) -> tuple[list[Record], int]:
        """What has happened since `cursor`, and the cursor for the next call."""
        with self._loop.lock:
            return self._loop.scheduler.journal.since(cursor)

    def listening(
        self, listener: Callable[[Record], None], on_close: Callable[[], None] = lambda: None
    ) -> AbstractContextManager[None]:
        """Each new record goes to `listener`, which holds up the loop and so must be quick."""
        return self._loop.listening(listener, on_close)

    def adopt(self, records: Iterable[Record], serial: int | None = None) -> int:
        """Take in the records of one request that runs in another process, and give its serial."""
        with self._loop.lock:
            serial = serial or next(self._loop.scheduler.serials)
            for record in records:
                self._loop.scheduler.journal.append(renumbered(record, serial))
            return serial

    def voices(self, model: str | None = None) -> list[Voice]:
        return self.bank.list(model)
