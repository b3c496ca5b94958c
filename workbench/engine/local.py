"""Runs requests in this process: a loop, and the weights that it has loaded."""

import atexit
import weakref
from functools import partial

from workbench.clock import clock
from workbench.engine.executor import Executor, open_bank
from workbench.engine.feed import TextFeed
from workbench.engine.loaded_models import LoadedModels
from workbench.engine.local_job import LocalJob
from workbench.engine.loop import Loop
from workbench.engine.orders import AnswerOrder, Order, SpeechOrder
from workbench.engine.snapshot import Snapshot, take_snapshot
from workbench.engine.speech import Speech
from workbench.models.contract import SpeechOptions, Stream
from workbench.models.llm.runner import loadable
from workbench.models.runtime.devices import choose_placement
from workbench.models.runtime.memory import give_back_memory, read_memory
from workbench.planning.profiles import Profile
from workbench.planning.settings import Settings
from workbench.scheduler.chunks import Ramp
from workbench.scheduler.records import StepRecord
from workbench.scheduler.scheduler import MAX_REQUESTS, Scheduler
from workbench.text.segmenter import Segmenter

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


def _unload(loaded_models: LoadedModels) -> None:
    """Requests that have ended still refer to their runners, and a notebook keeps them for good."""
    for resident in list(loaded_models.loaded.values()):
        if not loaded_models.is_busy(resident):
            resident.runner.unload()
    loaded_models.clear()
    give_back_memory()


class LocalExecutor(Executor):
    """It is loaded and warm when the constructor returns."""

    def __init__(self, profile: Profile, threaded: bool) -> None:
        given = profile.settings
        self.roster = self.loop = Loop(Scheduler(given.policy, given.max_requests or MAX_REQUESTS))
        self.loop.scheduler.ramp = Ramp(given.chunks.first_s, given.chunks.growth)
        self.placement = choose_placement(given.device, given.dtype, given.backend)
        self.loaded_models = LoadedModels(self.loop, profile, self.placement.device)
        self.bank = open_bank(given)
        self.bank.models.attach(self.placement, self.loaded_models)

        _loops.add(self.loop)
        unload = partial(
            _unload, self.loaded_models
        )  # the bank may outlive the engine, and needs them
        weakref.finalize(self.bank, self.loop.when_stopped, unload).atexit = False
        if threaded:
            self.loop.start()
        try:
            self._warm_up()
        except BaseException:
            self.close()
            raise

    def _warm_up(self) -> None:
        baker = self.bank.baker()
        most = _WARM_UP_FRAMES if "max_frames" in baker.model.options else None
        order = SpeechOrder(
            id="warm-up",
            submitted_s=clock(),
            model=baker.name,
            options=SpeechOptions(max_frames=most),
            text=_WARM_UP_TEXT,
            voice=baker.model.default_voice,
        )
        Speech(self, self.speak(order), _WARM_UP_TEXT, is_noise=False).result()
        with self.loop.lock:
            self.loop.scheduler.forget_history()

    def close(self) -> None:
        self.loop.close()
        self.loop.join()
        _unload(self.loaded_models)
        self.bank.unload()

    @property
    def policy(self) -> str:
        return self.loop.scheduler.policy

    @property
    def budget_bytes(self) -> int:
        return self.loaded_models.split.budget.total_bytes

    def set_policy(self, name: str) -> None:
        self.loop.scheduler.set_policy(name)

    def set_budget(self, budget: str | float | None) -> None:
        self.loaded_models.set_budget(budget)

    def retune(self, settings: Settings) -> None:
        self.loaded_models.retune(settings)
        self.loop.scheduler.ramp = Ramp(settings.chunks.first_s, settings.chunks.growth)
        self.set_policy(settings.policy)

    def speak(self, order: SpeechOrder) -> LocalJob:
        baker = self.bank.baker(order.model)
        with self.loaded_models.pinning():
            stream = baker.model.open(baker.load(order.voice), order.options, self.placement)
            try:
                feed = TextFeed(Segmenter(stream.text_rules, order.normalize, order.pronunciations))
                if order.text is not None:
                    stream.expect_whole_text()
                    feed.push(order.text, last=True)
                return self._submit(order, stream, feed)
            except BaseException:
                stream.close()
                raise

    def ask(self, order: AnswerOrder) -> LocalJob:
        with self.loaded_models.pinning():
            writer = self.loaded_models.runner(loadable(order.model, self.placement))
            prompt = writer.chat.encode(order.question, order.system, order.history)
            stream = writer.open(prompt, order.options, order.max_tokens, order.stops)
            job = self._submit(order, stream, TextFeed.ended())
        job.pieces, job.tokens = stream.text.pieces, stream.tokens
        return job

    def _submit(self, order: Order, stream: Stream, feed: TextFeed) -> LocalJob:
        footprint, speed = stream.runner.footprint, order.options.speed or 1.0
        longest = None if footprint.kv else feed.longest_segment_chars  # a pool joins segments
        worst_bytes = footprint.worst_bytes(speed, longest)
        with self.loop.lock:  # so that the budget cannot fall between the two
            self.loaded_models.check_request(stream, worst_bytes)
            return self.loop.submit(order, stream, feed, speed, worst_bytes)

    def step(self) -> StepRecord | None:
        return self.loop.step()

    def snapshot(self) -> Snapshot:
        memory, bank = read_memory(self.placement.device), self.bank
        with self.loop.lock:
            return take_snapshot(
                self.loop.scheduler,
                self.loaded_models,
                bank.models.entries,
                memory,
                bank.loaded_bytes,
            )
