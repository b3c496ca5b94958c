"""`Engine`: it checks what callers ask for, and passes it to the engine's core."""

import logging
import weakref
from collections.abc import AsyncIterable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Self

from workbench.defaults import DEFAULT_LANGUAGE_MODEL
from workbench.engine.answer import Answer
from workbench.engine.arguments import (
    check_count,
    check_id,
    check_model_options,
    check_options,
    check_stops,
)
from workbench.engine.cores import open_core
from workbench.engine.history.recorder import Recorder
from workbench.engine.output import AudioOptions
from workbench.engine.request_table import AbortResult
from workbench.engine.snapshot import Snapshot
from workbench.engine.speech import Speech
from workbench.engine.text_input import TextInput
from workbench.errors import FaultError, QueueFullError, WorkbenchError
from workbench.files import as_name
from workbench.labels import check_priority, check_tags
from workbench.models.catalog import ModelName
from workbench.models.contract import Voice
from workbench.models.options import SpeechOptions
from workbench.planning.profiles import Profile, choose_profile
from workbench.planning.settings import Settings
from workbench.scheduler.policies import POLICIES, find_policy
from workbench.scheduler.policy import Policy
from workbench.scheduler.records import Record, StepRecord, renumbered
from workbench.simulation.calibration import Calibration
from workbench.simulation.device import SimulatedDevice, find_simulated
from workbench.text.segmenter import check_length
from workbench.voicebank.bank import PathName

if TYPE_CHECKING:
    from workbench.engine.cores import Core
    from workbench.lab.history.times import When
    from workbench.lab.results import HistoryResult
    from workbench.notebook.widget import View

_log = logging.getLogger(__name__)


class Engine:
    """A speech engine. It is loaded and warm when the constructor returns.

    `model` is a catalog name, a hub id, a file, a folder, a profile, or a `Model` class such as
    `from_function` gives. `profile` is a name, a file or a dict, and the other arguments override
    it. `policy` is a name or a function.

    With `threaded=False` nothing runs until `step` is called or a `Speech` is read. It runs in
    this process, unless it has `replicas` on Ray. Every method may be called from any thread.

    On a `device` such as "sim:H100" it loads no weights, its times and memory are predicted, and
    its audio is silence. `simulated` then describes that device, and is otherwise None.
    """

    def __init__(
        self,
        model: ModelName | None = None,
        *,
        profile: PathName | Mapping[str, object] | Profile | None = None,
        device: str | Calibration | SimulatedDevice | None = None,
        dtype: str | None = None,
        policy: str | Policy | None = None,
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
        own_policy = None if policy is None else find_policy(policy)
        simulated = find_simulated(device)
        chosen = choose_profile(
            model,
            profile,
            device=simulated.device if simulated else device,
            dtype=dtype,
            policy=own_policy[0] if own_policy else None,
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
        policy_name, function = own_policy or find_policy(given.policy)
        self.language_model = as_name(
            given.language_model or DEFAULT_LANGUAGE_MODEL, "language_model"
        )
        self._own_policies = {policy_name: function}  # an unlisted name lasts while it is held
        self.simulated = simulated or find_simulated(given.device)
        self._core = open_core(chosen, self.simulated, replicas, ray_address, threaded)
        self.is_threaded = threaded
        self.replication: dict[str, Any] = {"replicas": replicas, "ray_address": ray_address}
        self._table, self.bank = self._core.table, self._core.bank
        self.clock = self._table.clock  # of its records, in seconds
        self.entries = self.bank.models.entries
        self.model = self.bank.baker().name
        self._view: View | None = None
        is_virtual = bool(self.simulated) and not threaded
        self.recorder = Recorder(self._table, self.snapshot, self._describe_setup, is_virtual)
        weakref.finalize(self, self._core.close_soon).atexit = False
        try:
            self._core.set_policy(policy_name, function)
        except WorkbenchError:  # it could not be sent to the replicas
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Abort every request, stop the loop and unload the weights."""
        self._core.close()

    @property
    def is_running(self) -> bool:
        return self._table.is_running

    @property
    def failure(self) -> str | None:
        """Why the engine stopped, if nobody closed it."""
        return self._table.failure

    @property
    def device(self) -> str:
        return self._core.placement.device

    @property
    def dtype(self) -> str:
        return self._core.placement.dtype

    @property
    def policy(self) -> str:
        """The name of the policy. Set it to a name or a function, to switch at the next step."""
        return self._core.policy

    @policy.setter
    def policy(self, given: str | Policy) -> None:
        name, function = find_policy(given)
        self._core.set_policy(name, function)
        self._own_policies[name] = function

    @property
    def policies(self) -> list[str]:
        """The names of the registered policies, and of the functions that it has been given."""
        return list(dict.fromkeys([*POLICIES, *self._own_policies.copy()]))

    @property
    def policy_error(self) -> str | None:
        """Why a user's policy was replaced by `deadline`. Setting `policy` clears it."""
        return self._core.policy_error

    @property
    def memory(self) -> int:
        """The budget in bytes, of each replica if there are any. Set it as in the constructor."""
        return self._core.budget_bytes

    @memory.setter
    def memory(self, budget: str | float | None) -> None:
        self._core.set_budget(budget)
        self.settings = self.settings.model_copy(update={"memory": budget})

    def retune(self, settings: Settings) -> None:
        """Apply the policy, chunk sizes and batch limits of `settings`, with no reload."""
        self.policy = settings.policy
        self._core.retune(settings)
        self.settings = settings

    def speak(
        self,
        text: str | Iterable[str] | AsyncIterable[str],
        *,
        model: ModelName | None = None,
        voice: object = None,
        language: str | None = None,
        speed: float | None = None,
        volume: float = 1.0,
        level: bool = True,
        sample_rate: int | None = None,
        seed: int | None = None,
        realtime: bool = True,
        priority: int = 0,
        tags: Mapping[str, str] | None = None,
        request_id: str | None = None,
        normalize: bool = True,
        skip_code: bool = False,
        pronunciations: Mapping[str, str] | None = None,
        instructions: str | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        repetition_penalty: float | None = None,
        max_frames: int | None = None,
        **family_options: object,
    ) -> Speech:
        """Start speaking, and return at once. Only a voice's first use waits, to load or bake it.

        `voice` is a name, a blend, `seed:N` or a raw embedding.
        `volume` multiplies the voice's loudness, which is the model's own with `level=False`.
        `realtime=False` is for work that nobody is listening to, which yields to listeners.
        A higher `priority` starts first. `tags` are labels, for policies and for `history`.
        `normalize=False` leaves numbers, abbreviations and markup as they were typed.
        `family_options` are those that the model's family declares for itself. It raises
        `WorkbenchError` for an option that the model lacks, and `QueueFullError` if it is full.
        """
        submitted_s = self.clock()
        if not isinstance(text, Iterable | AsyncIterable) or isinstance(text, bytes | Mapping):
            raise WorkbenchError(
                f"The text is of type {type(text).__name__}. Give a str, or an iterable of str."
            )
        if isinstance(text, str):
            check_length(len(text))
        request_id = check_id(request_id)
        priority, tags = check_priority(priority), check_tags(tags)
        common = {
            "language": language,
            "speed": speed,
            "seed": seed,
            "instructions": instructions,
            "temperature": temperature,
            "top_k": top_k,
            "top_p": top_p,
            "repetition_penalty": repetition_penalty,
            "max_frames": max_frames,
        }
        audio = {"sample_rate": sample_rate, "volume": volume, "level": level}
        whole, name = text if isinstance(text, str) else None, self.model
        labels: dict[str, Any] = {"priority": priority, "tags": tags}
        try:
            self._core.check_can_add(request_id)  # before any download
            name = (baker := self.bank.baker(model)).name
            request = self._core.speak(
                request_id,
                submitted_s,
                name,
                check_model_options(name, baker.model, common | family_options),
                text=whole,
                voice=baker.model.default_voice if voice is None else voice,
                realtime=realtime,
                audio=check_options(AudioOptions, audio),
                normalize=normalize,
                skip_code=skip_code,
                pronunciations=pronunciations,
                **labels,
            )
        except (QueueFullError, FaultError) as error:
            labels |= {"model": model if isinstance(model, str) else name, "at_s": submitted_s}
            self.recorder.refused(request_id, chars=len(whole or ""), error=error, **labels)
            raise
        self.recorder.attach(request)
        self.recorder.describe(request.serial, text=whole or "", voice=voice, **labels)
        if isinstance(text, Answer):
            text.stop_with(request)
        source = text if isinstance(text, str) else TextInput(request, text)
        simulated = self.simulated.label if self.simulated else ""
        is_noise = name in self.bank.models.dummies
        return Speech(self, request, source, is_noise, simulated, speed or 1, bool(sample_rate))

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
        submitted_s, request_id = self.clock(), check_id(request_id)
        sampling = {
            "temperature": temperature,
            "top_k": top_k,
            "top_p": top_p,
            "repetition_penalty": repetition_penalty,
            "seed": seed,
        }
        self._core.check_can_add(request_id)
        request = self._core.ask(
            request_id,
            submitted_s,
            self.language_model if model is None else as_name(model, "The model"),
            check_options(SpeechOptions, sampling),
            question=question,
            system=system,
            history=history,
            max_tokens=check_count(max_tokens, "max_tokens"),
            stops=check_stops(stop),
        )
        self.recorder.attach(request, speaks=False)
        return Answer(self, request)

    def abort(self, request_id: str) -> AbortResult:
        """End a request in any phase, and drop its unread audio."""
        return self._table.abort(request_id)

    def step(self) -> StepRecord | None:
        """Run one step in the calling thread. None means that nothing is ready."""
        self._table.check_not_failed()
        return self._core.step()

    def snapshot(self) -> Snapshot:
        """The queue depths, batch sizes and memory at this moment."""
        return self._core.snapshot()

    def history(self, since: "When" = None, until: "When" = None) -> "HistoryResult":
        """Its recent requests and steps, as a `Result` that can explain each request's waits.

        A time is a `datetime`, seconds since 1970, a clock time ("14:03"), or an age ("10m").
        """
        from workbench.lab.history.query import History

        return History.of(self).result(since, until)

    def _describe_setup(self) -> dict[str, Any]:
        from workbench.lab.history.setup import describe_setup

        return describe_setup(self)

    def view(self) -> "View":
        """The live graphs and a player, for a notebook. It is the same one until that is closed."""
        from workbench.notebook.widget import View

        if not self.is_running:
            raise WorkbenchError("The engine is closed. Create a new one.")
        if self._view is None or self._view.comm is None:
            self._view = View(self)
        return self._view

    @property
    def core(self) -> "Core":
        """For the lab, which calibrates a real core and moves a simulated one's clock."""
        return self._core

    def has_made(self, speech: Speech) -> bool:
        return speech.runs_on(self._table)

    def records(self, cursor: int = 0) -> tuple[list[Record], int]:
        """What has happened since `cursor`, and the cursor for the next call."""
        with self._table.lock:
            return self._table.journal.since(cursor)

    def listening(
        self, listener: Callable[[Record], None], on_close: Callable[[], None] = lambda: None
    ) -> AbstractContextManager[None]:
        """Each new record goes to `listener`, in the loop's thread, so it must be quick."""
        return self._table.listening(listener, on_close)

    def adopt(self, records: Iterable[Record], serial: int | None = None) -> int:
        """Take in the records of one request that runs in another process, and give its serial."""
        with self._table.lock:
            serial = serial or self._table.journal.next_serial()
            for record in records:
                self._table.journal.append(renumbered(record, serial))
            return serial

    def voices(self, model: ModelName | None = None) -> list[Voice]:
        """List a model's voices: saved, curated and built-in."""
        return self.bank.list(model)
