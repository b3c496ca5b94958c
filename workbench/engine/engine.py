"""The engine's public face: it checks what callers ask for, and hands it to an executor."""

import logging
import weakref
from collections.abc import AsyncIterable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Self

from workbench.clock import clock
from workbench.defaults import DEFAULT_LANGUAGE_MODEL
from workbench.engine.answer import Answer
from workbench.engine.checks import check_count, check_id, check_options, check_stops
from workbench.engine.executor import Executor
from workbench.engine.local import LocalExecutor
from workbench.engine.orders import AnswerOrder, SpeechOrder
from workbench.engine.pump import Pump
from workbench.engine.roster import AbortResult
from workbench.engine.snapshot import Snapshot
from workbench.engine.speech import Speech
from workbench.errors import WorkbenchError
from workbench.files import as_name
from workbench.models.contract import Voice
from workbench.planning.profiles import choose_profile
from workbench.planning.settings import Settings
from workbench.scheduler.records import Record, StepRecord, renumbered
from workbench.text.segmenter import check_length
from workbench.voicebank.bank import PathName

if TYPE_CHECKING:
    from workbench.notebook.widget import View

_log = logging.getLogger(__name__)


class Engine:
    """A speech engine. It is loaded and warm when the constructor returns.

    `model` is a catalog name, a hub id, a file, a folder or a profile. Arguments go before the
    profile's settings. With `threaded=False` nothing runs until `step` is called or a `Speech` is
    read. It runs in this process, unless it has `replicas` on Ray. Every method may be called from
    any thread.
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
        replicas: int | None = None,
        ray_address: str | None = None,
    ) -> None:
        if max_requests is not None:
            check_count(max_requests, "max_requests")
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
        self._executor: Executor
        if replicas is None and ray_address is None:
            self._executor = LocalExecutor(chosen, threaded)
        elif threaded:
            from workbench.engine.replicas.executor import RayExecutor

            self._executor = RayExecutor(chosen, replicas, ray_address)
        else:
            raise WorkbenchError("Replicas run by themselves. Leave out threaded=False.")
        self.is_threaded = threaded
        self.replication = {"replicas": replicas, "ray_address": ray_address}
        self._roster, self.bank = self._executor.roster, self._executor.bank
        self.entries = self.bank.models.entries
        self.model = self.bank.baker().name
        self._view: View | None = None
        weakref.finalize(self, self._roster.close_soon).atexit = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Abort every request, stop the loop and let the weights go."""
        self._executor.close()

    @property
    def is_running(self) -> bool:
        return self._roster.is_running

    @property
    def failure(self) -> str | None:
        """Why the engine stopped, if nobody closed it."""
        return self._roster.failure

    @property
    def device(self) -> str:
        return self._executor.placement.device

    @property
    def dtype(self) -> str:
        return self._executor.placement.dtype

    @property
    def policy(self) -> str:
        """`deadline`, `round-robin` or `fcfs`. A new one holds from the next step."""
        return self._executor.policy

    @policy.setter
    def policy(self, name: str) -> None:
        self._executor.set_policy(name)

    @property
    def memory(self) -> int:
        """The budget in bytes, of each replica if there are any. Set it as in the constructor."""
        return self._executor.budget_bytes

    @memory.setter
    def memory(self, budget: str | float | None) -> None:
        self._executor.set_budget(budget)
        self.settings = self.settings.model_copy(update={"memory": budget})

    def retune(self, settings: Settings) -> None:
        """Take their policy, chunks and batch limits, which need nothing to be loaded again."""
        self._executor.retune(settings)
        self.settings = settings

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
        self._roster.check_room(request_id)  # before any download
        baker = self.bank.baker(model)
        if refused := sorted(options.model_dump(exclude_none=True).keys() - baker.model.options):
            raise WorkbenchError(
                f"The model {baker.name} has no {' or '.join(refused)}. Leave it out."
            )
        job = self._executor.speak(
            SpeechOrder(
                id=request_id,
                submitted_s=submitted_s,
                model=baker.name,
                options=options,
                realtime=realtime,
                text=text if isinstance(text, str) else None,
                voice=baker.model.default_voice if voice is None else voice,
                normalize=normalize,
                pronunciations=pronunciations,
            )
        )
        if isinstance(text, Answer):
            text.stop_with(job)
        source = text if isinstance(text, str) else Pump(job, text)
        return Speech(self, job, source, baker.name in self.bank.models.dummies)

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
        order = AnswerOrder(
            id=check_id(request_id),
            submitted_s=submitted_s,
            model=self.language_model if model is None else as_name(model, "The model"),
            options=options,
            question=question,
            system=system,
            history=history,
            max_tokens=check_count(max_tokens, "max_tokens"),
            stops=check_stops(stop),
        )
        self._roster.check_room(order.id)
        return Answer(self, self._executor.ask(order))

    def abort(self, request_id: str) -> AbortResult:
        """End a request in any phase, and drop its unread audio."""
        return self._roster.abort(request_id)

    def step(self) -> StepRecord | None:
        """Run one step in the calling thread. None means that nothing is ready."""
        self._roster.check_not_failed()
        return self._executor.step()

    def snapshot(self) -> Snapshot:
        return self._executor.snapshot()

    def view(self) -> "View":
        """The live graphs and a player, for a notebook. It is the same one until that is closed."""
        from workbench.notebook.widget import View

        if not self.is_running:
            raise WorkbenchError("The engine is closed. Create a new one.")
        if self._view is None or self._view.comm is None:
            self._view = View(self)
        return self._view

    def has_made(self, speech: Speech) -> bool:
        return speech.runs_on(self._roster)

    def records(self, cursor: int = 0) -> tuple[list[Record], int]:
        """What has happened since `cursor`, and the cursor for the next call."""
        with self._roster.lock:
            return self._roster.journal.since(cursor)

    def listening(
        self, listener: Callable[[Record], None], on_close: Callable[[], None] = lambda: None
    ) -> AbstractContextManager[None]:
        """Each new record goes to `listener`, which holds up the loop and so must be quick."""
        return self._roster.listening(listener, on_close)

    def adopt(self, records: Iterable[Record], serial: int | None = None) -> int:
        """Take in the records of one request that runs in another process, and give its serial."""
        with self._roster.lock:
            serial = serial or self._roster.next_serial()
            for record in records:
                self._roster.journal.append(renumbered(record, serial))
            return serial

    def voices(self, model: str | None = None) -> list[Voice]:
        return self.bank.list(model)
