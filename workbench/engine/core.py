"""The engine without its public interface: the loop, the loaded weights and the voices."""

import atexit
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

from workbench.engine.delivery import DeliveryChanger, StreamOpener
from workbench.engine.history.stalls import StallWatcher
from workbench.engine.loaded_models import LoadedModels
from workbench.engine.loop import Loop
from workbench.engine.output import AudioOptions
from workbench.engine.request import Request, Turn
from workbench.engine.snapshot import Snapshot, take_snapshot
from workbench.engine.speech import Speech
from workbench.engine.text_queue import TextQueue
from workbench.models.catalog import DEFAULT_MODEL
from workbench.models.contract import Stream
from workbench.models.llm.runner import loadable
from workbench.models.options import SpeechOptions
from workbench.models.runtime.devices import check_dtype, choose_placement
from workbench.models.runtime.memory import Memory, give_back_memory, read_memory
from workbench.planning.profiles import Profile
from workbench.planning.settings import Settings
from workbench.scheduler.chunks import ChunkRamp
from workbench.scheduler.policy import Policy
from workbench.scheduler.records import StepRecord
from workbench.scheduler.scheduler import MAX_REQUESTS
from workbench.scheduler.work import Phase, RunnerSpec
from workbench.text.segmenter import Segmenter
from workbench.text.segments import Delivery
from workbench.voicebank.baker import Baker
from workbench.voicebank.bank import VoiceBank

_WARM_UP_FRAMES, _WARM_UP_BATCH = 6, 32
# Digits are read in any language. Two lengths show the scheduler how a step's cost grows.
_WARM_UP_TEXT = "1 2 3 4 5 6 7 8. 9."

_loops: weakref.WeakSet[Loop] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """torch aborts the process if the interpreter shuts down under a running step."""
    for loop in list(_loops):
        loop.close()


def _unload(models: LoadedModels) -> None:
    """Requests that have ended still refer to their runners, and a notebook keeps them for good."""
    for loaded in list(models.loaded.values()):
        if not models.is_busy(loaded):
            loaded.runner.unload()
    models.clear()
    give_back_memory()


def open_bank(settings: Settings) -> VoiceBank:
    bank = VoiceBank(
        DEFAULT_MODEL if settings.model is None else settings.model,
        voices_dir=settings.voices_dir,
        load_format=settings.load_format,
    )
    if settings.voice is not None:
        bank.baker().model.default_voice = settings.voice
    return bank


class AnswerStream(NamedTuple):
    """A language model's stream, and the lists that it writes to."""

    stream: Stream
    pieces: list[str]
    tokens: list[int]


class EngineCore:
    """It is loaded and warm when the constructor returns. Its caller has checked all arguments."""

    def __init__(self, profile: Profile, threaded: bool) -> None:
        given = profile.settings
        self.placement = choose_placement(given.device, given.dtype, given.backend)
        check_dtype(self.placement)
        loop = Loop(given.max_requests or MAX_REQUESTS, self.placement.device)
        models = LoadedModels(loop, profile, self.placement.device)
        self._assemble(given, loop, models, open_bank(given))
        self.bank.models.attach(self.placement, self.loaded_models)

        _loops.add(self.loop)
        unload = partial(_unload, self.loaded_models)  # the bank may outlive the engine
        weakref.finalize(self.bank, self.loop.when_stopped, unload).atexit = False
        if threaded:
            self.loop.start()
        try:
            self._warm_up()
        except BaseException:
            self.close()
            raise
        if threaded:
            StallWatcher(self.table)

    def _assemble(self, given: Settings, loop: Loop, models: LoadedModels, bank: VoiceBank) -> None:
        self.loop, self.loaded_models, self.bank = loop, models, bank
        self.table, self.scheduler = loop.table, loop.scheduler
        bank.models.loading = self.table.loading
        self.scheduler.ramp = ChunkRamp(given.chunks.first_s, given.chunks.growth)

    def _warm_up(self) -> None:
        baker = self.bank.baker()
        model = baker.model
        most = _WARM_UP_FRAMES if "max_frames" in model.options else None
        options, voice = model.options_type(max_frames=most), model.default_voice

        def speak(count: int, realtime: bool) -> RunnerSpec:
            given = baker.name, options, _WARM_UP_TEXT, voice
            with self.table.lock if count > 1 else nullcontext():  # so that they start together
                requests = [
                    self.speak(f"warm-up-{n}", self.table.clock(), *given, realtime=realtime)
                    for n in range(count)
                ]
            for speech in [Speech(self, r, _WARM_UP_TEXT, is_noise=False) for r in requests]:
                speech.result()
            return requests[0].spec

        spec = speak(1, realtime=True)
        self.loaded_models.mark_default()
        batch = min(spec.limits[Phase.GENERATION].max_requests, self.scheduler.max_requests)
        if not self.placement.is_cpu and batch > 1:
            # A GPU's first steps set up its libraries, and only later ones show that up.
            speak(1, realtime=True)
            if spec.is_autoregressive:  # a few frames show what a full batch costs
                speak(min(batch, _WARM_UP_BATCH), realtime=False)
        with self.table.lock:
            self.scheduler.forget_history()

    def speak(
        self,
        request_id: str,
        submitted_s: float,
        model: str,
        options: SpeechOptions,
        text: str | None,
        voice: object,
        *,
        realtime: bool = True,
        normalize: bool = True,
        pronunciations: Mapping[str, str] | None = None,
        skip_code: bool = False,
        audio: AudioOptions | None = None,
        find_voice: Callable[[str], object] | None = None,
        priority: int = 0,
        tags: Mapping[str, str] | None = None,
        serial: int = 0,
    ) -> Request:
        """With no `text`, the caller pushes it in pieces. With no `serial`, it takes the next.

        `find_voice` stands in for this core's bank when the text names a voice.
        """
        baker = self.bank.baker(model)
        opener = StreamOpener(
            baker.model,
            partial(self._open, baker),
            find_voice or baker.check_named,
            voice,
            options,
            is_whole_text=text is not None,
            realtime=realtime,
        )
        with self.loaded_models.pinning():
            turn = opener.open(Delivery())
            try:
                rules = turn.stream.text_rules
                queue = TextQueue(Segmenter(rules, normalize, pronunciations, skip_code))
                if text is not None:
                    queue.push(text, last=True)
                request = Request(self.table, request_id, serial, realtime, submitted_s)
                request.priority, request.tags = priority, tags or {}
                has_threads = self._stepper() is None
                request.change_delivery = DeliveryChanger(opener, self.loaded_models, has_threads)
                return self._add(request, turn, queue, audio or AudioOptions())
            except BaseException:
                turn.stream.close()
                raise

    def _open(self, baker: Baker, voice: object, options: SpeechOptions) -> Stream:
        return baker.model.open(baker.load(voice), options, self.placement)

    def ask(
        self,
        request_id: str,
        submitted_s: float,
        model: str,
        options: SpeechOptions,
        *,
        question: str,
        system: str | None,
        history: Sequence[Mapping[str, str]],
        max_tokens: int,
        stops: list[str],
        serial: int = 0,
    ) -> Request:
        with self.loaded_models.pinning():
            answer = self._open_answer(model, options, question, system, history, max_tokens, stops)
            request = Request(self.table, request_id, serial, True, submitted_s)
            self._add(request, Turn(answer.stream), TextQueue.ended(), AudioOptions())
        request.pieces, request.tokens = answer.pieces, answer.tokens
        return request

    def _open_answer(
        self,
        model: str,
        options: SpeechOptions,
        question: str,
        system: str | None,
        history: Sequence[Mapping[str, str]],
        max_tokens: int,
        stops: list[str],
    ) -> AnswerStream:
        llm = self.loaded_models.runner(loadable(model, self.placement))
        stream = llm.open(llm.chat.encode(question, system, history), options, max_tokens, stops)
        return AnswerStream(stream, stream.text.pieces, stream.tokens)

    def _add(self, request: Request, turn: Turn, text: TextQueue, audio: AudioOptions) -> Request:
        with self.table.lock:  # so that the budget cannot fall between the check and the rest
            self.loaded_models.check_request(turn, text)
            self.check_can_add(request.id)
            request.serial = request.serial or self.table.journal.next_serial()
            request.wait_until = self._stepper() or request.wait_until
            request.schedule(self.scheduler, turn, text, audio)
            return request

    def _stepper(self) -> Callable[[Callable[[], object]], None] | None:
        """In an engine with no thread, whoever waits for a request steps it with this."""
        return None if self.loop.thread else self.loop.run_until

    def check_can_add(self, request_id: str) -> None:
        self.table.check_can_add(request_id)
        self.scheduler.check_not_full()

    def step(self) -> StepRecord | None:
        return self.loop.step()

    @property
    def policy(self) -> str:
        return self.scheduler.policy

    @property
    def policy_error(self) -> str | None:
        return self.scheduler.policy_error

    def set_policy(self, name: str, function: Policy) -> None:
        with self.table.lock:
            self.scheduler.set_policy(name, function)

    @property
    def budget_bytes(self) -> int:
        return self.loaded_models.split.budget.total_bytes

    def set_budget(self, budget: str | float | None) -> None:
        self.loaded_models.set_budget(budget)

    def retune(self, settings: Settings) -> None:
        """Take their chunk sizes and batch limits."""
        self.loaded_models.retune(settings)
        self.scheduler.ramp = ChunkRamp(settings.chunks.first_s, settings.chunks.growth)

    def _read_memory(self) -> Memory:
        return read_memory(self.placement.device)

    def snapshot(self) -> Snapshot:
        memory, models, bank = self._read_memory(), self.loaded_models, self.bank
        with self.table.lock:
            voices = bank.loaded_bytes
            now_s = self.table.clock()
            return take_snapshot(self.scheduler, models, bank.models.entries, memory, voices, now_s)

    def close(self) -> None:
        self.loop.close()
        _unload(self.loaded_models)
        self.bank.unload()

    def close_soon(self) -> None:
        self.loop.close_soon()
