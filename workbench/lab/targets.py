"""A target takes a load: an engine in this process, or another server (`Endpoint`)."""

import asyncio
import itertools
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
    nullcontext,
)
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, Self

from workbench.audio.chunk import AudioChunk
from workbench.clock import Clock, clock
from workbench.errors import WorkbenchError
from workbench.lab.frame_types import Frame
from workbench.lab.load import RequestSpec
from workbench.lab.run import SimulatedOn
from workbench.lab.traces.rows import LAB_ID_PREFIX

if TYPE_CHECKING:
    from workbench.engine.engine import Engine
    from workbench.models.catalog import ModelName

_SPEAK_OPTIONS = ("voice", "language", "priority", "tags", "realtime")


@dataclass(frozen=True, slots=True)
class AudioResponse:
    chunks: AsyncIterator[AudioChunk]  # raises WorkbenchError unless the audio comes whole
    serial: int | None = None  # in the engine's records
    language: str | None = None
    id: str = ""


class Target(ABC):
    name: str
    model: str  # for requests that name none
    has_chosen_model = False  # true if the user chose `model`, so that it replaces a trace's
    may_load = False  # true if a first request may have to wait for a download
    is_virtual = False  # true if its runs are on a virtual clock
    is_silent = False  # true if its audio is not meant to have any sound
    clock: Clock = staticmethod(clock)

    @property
    def is_noise(self) -> bool:
        return False

    @property
    def simulated(self) -> SimulatedOn | None:
        return None

    def model_for(self, spec: RequestSpec) -> str:
        return spec.model or self.model

    def for_one_run(self, seed: int) -> AbstractContextManager["Target"]:
        """What a run's requests go to."""
        return nullcontext(self)

    def range_ends(self) -> dict[str, "Target"]:
        """If its figures are estimates, the same target at each end of their range."""
        return {}

    def new_event_loop(self) -> asyncio.AbstractEventLoop:
        """A loop whose timers follow `clock`."""
        return asyncio.new_event_loop()

    @abstractmethod
    def open(
        self, spec: RequestSpec, planned_s: float
    ) -> AbstractAsyncContextManager[AudioResponse]:
        """Send one request. Leaving the block hangs up."""

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """The settings to save with a run. People share runs, so no secret or private folder."""

    def check(self) -> None:  # noqa: B027
        """Raise if the target no longer runs with the settings that `settings` gave."""

    def connected(self) -> AbstractAsyncContextManager[object]:
        return nullcontext()

    def watch(self, origin_s: float) -> Callable[[], Frame] | None:
        """A function that gives the engine's next frame, or None for another server."""
        return None


class EngineTarget(Target):
    """Imports the engine lazily, so that measuring another server needs no torch."""

    may_load = True

    def __init__(self, engine: "Engine", model: str | None = None) -> None:
        self.engine, self.model = engine, model or engine.model
        self.has_chosen_model = model is not None
        self.name, self.clock = PurePath(self.model).name, engine.clock
        self.is_silent = self.is_silent or bool(engine.simulated)
        self.is_virtual = bool(engine.simulated)
        self._has_virtual_clock = bool(engine.simulated) and not engine.is_threaded
        self._numbers, self._host = itertools.count(1), asyncio.Lock()

    @property
    def chosen_model(self) -> str | None:
        return self.model if self.has_chosen_model else None

    @property
    def is_noise(self) -> bool:
        return self.engine.bank.baker(self.model).name in self.engine.bank.models.dummies

    @property
    def simulated(self) -> SimulatedOn | None:
        if not (device := self.engine.simulated):
            return None
        return SimulatedOn(basis=device.basis, device=device.name, switches=device.switches)

    @contextmanager
    def for_one_run(self, seed: int) -> Iterator[Target]:
        """A simulated run has a new engine, so that it depends on its seed alone."""
        if self.engine.simulated:
            with (own := self._virtual(seed=seed)).engine:
                yield own
        else:
            yield self

    def range_ends(self) -> dict[str, Target]:
        has_range = self.engine.simulated and self.engine.simulated.has_range
        return {end: self._virtual(outlook=end) for end in ("hopeful", "cautious") if has_range}

    def _virtual(self, **changes: Any) -> Self:
        from workbench.lab.simulated import virtual_engine

        assert self.engine.simulated
        device = replace(self.engine.simulated, **changes)
        return type(self)(virtual_engine(self.engine, device), self.chosen_model)

    def new_event_loop(self) -> asyncio.AbstractEventLoop:
        from workbench.lab.simulated import event_loop

        return event_loop(self.engine) if self._has_virtual_clock else super().new_event_loop()

    async def _wait_for_host(self, model: str) -> None:
        """Take the time that a simulated host needs for a request, outside its steps."""
        from workbench.lab.simulated import host_s

        if self._has_virtual_clock:
            ready_s = self.clock() + host_s(self.engine, model)
            async with self._host:  # timers that are due together fire in no set order
                await asyncio.sleep(ready_s - self.clock())

    @asynccontextmanager
    async def open(self, spec: RequestSpec, planned_s: float) -> AsyncIterator[AudioResponse]:
        from workbench.engine.aio import speaking

        def written() -> Iterator[str]:
            for after_s, token in spec.tokens():
                time.sleep(max(0.0, planned_s + after_s - self.clock()))
                yield token

        async def written_in_virtual_time() -> AsyncIterator[str]:
            for after_s, token in spec.tokens():
                await asyncio.sleep(planned_s + after_s - self.clock())
                yield token

        async def whole() -> AsyncIterator[AudioChunk]:
            async for chunk in speech:
                yield chunk
            if speech.finish_reason == "aborted":
                raise WorkbenchError("The request was aborted.")
            if (
                speech.finish_reason == "length"
                and baker.name not in self.engine.bank.models.dummies
            ):
                raise WorkbenchError("The model ran on past its text, and was cut off.")

        baker = self.engine.bank.baker(self.model_for(spec))
        await self._wait_for_host(baker.name)
        write = written_in_virtual_time if self._has_virtual_clock else written
        text = write() if spec.is_streamed else spec.text
        options = {name: getattr(spec, name) for name in _SPEAK_OPTIONS}
        options |= {"seed": spec.seed} if "seed" in baker.model.options else {}
        if self._has_virtual_clock:  # a random id would make two runs of one seed differ
            options["request_id"] = f"request-{next(self._numbers)}"
        else:
            options["request_id"] = LAB_ID_PREFIX + secrets.token_hex(8)
        async with speaking(self.engine, text, model=baker.name, **options) as speech:
            yield AudioResponse(whole(), speech.serial, speech.language, speech.id)

    def _dummy_caveat(self) -> str:
        from workbench.engine.simulated.devices import SimulatedDevices

        if isinstance(core := self.engine.core, SimulatedDevices):
            return core.model(self.model).caveat
        return self.engine.bank.baker(self.model).model.dummy_caveat

    def settings(self) -> dict[str, Any]:
        caveat, device = self._dummy_caveat(), self.engine.simulated
        replicas = len(self.engine.snapshot().replicas)
        return self.profile(without=("voices_dir", "language_model")) | {
            **({"dummy_caveat": caveat} if caveat else {}),
            **({"replicas": replicas} if replicas else {}),
            "policy": self.engine.policy,
            "device": device.public_name if device else self.engine.device,
            "dtype": self.engine.dtype,
        }

    def check(self) -> None:
        if problem := self.engine.policy_error:
            raise WorkbenchError(problem)

    def profile(self, without: tuple[str, ...] = ()) -> dict[str, Any]:
        from workbench.planning.exports import profile_keys

        now: dict[str, Any] = {"model": self.model, "policy": self.engine.policy}
        if device := self.engine.simulated:  # a profile is for the real thing
            now["device"] = "cuda" if device.is_gpu else "cpu"
        if self.model != self.engine.model:
            now["voice"] = None
        return profile_keys(self.engine.settings, now, without)

    def watch(self, origin_s: float) -> Callable[[], Frame]:
        from workbench.lab.frames import FrameMaker

        return FrameMaker(self.engine, origin_s)


def as_target(given: "Engine | Target", model: "ModelName | None" = None) -> Target:
    if isinstance(given, Target):
        if model is not None:
            raise WorkbenchError("An Endpoint names its own model. Give the model to it.")
        return given
    from workbench.engine.engine import Engine

    if not isinstance(given, Engine):
        raise WorkbenchError(f"Cannot measure {repr(given)[:60]}. Give an Engine or an Endpoint.")
    if not (given.is_threaded or given.simulated):
        raise WorkbenchError("The lab needs an engine that runs by itself. Leave threaded=True.")
    return EngineTarget(given, None if model is None else given.bank.baker(model).name)
