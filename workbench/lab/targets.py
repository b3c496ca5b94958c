"""A target takes a load: an engine in this process, or another server (`Endpoint`)."""

import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from workbench.audio.chunk import AudioChunk
from workbench.clock import clock
from workbench.errors import WorkbenchError
from workbench.lab.frame_types import Frame
from workbench.lab.load import RequestSpec

if TYPE_CHECKING:
    from workbench.engine.engine import Engine
    from workbench.models.catalog import ModelName


@dataclass(frozen=True, slots=True)
class AudioResponse:
    chunks: AsyncIterator[AudioChunk]  # raises WorkbenchError unless the audio comes whole
    serial: int | None = None  # in the engine's records
    language: str | None = None


class Target(ABC):
    name: str
    may_load = False  # true if a first request may have to wait for a download

    @property
    def is_noise(self) -> bool:
        return False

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
        self.name = PurePath(self.model).name

    @property
    def is_noise(self) -> bool:
        return self.engine.bank.baker(self.model).name in self.engine.bank.models.dummies

    @asynccontextmanager
    async def open(self, spec: RequestSpec, planned_s: float) -> AsyncIterator[AudioResponse]:
        from workbench.engine.aio import speaking

        def written() -> Iterator[str]:
            for after_s, token in spec.tokens():
                time.sleep(max(0.0, planned_s + after_s - clock()))
                yield token

        async def whole() -> AsyncIterator[AudioChunk]:
            async for chunk in speech:
                yield chunk
            if speech.finish_reason == "aborted":
                raise WorkbenchError("The request was aborted.")
            if speech.finish_reason == "length" and not self.is_noise:
                raise WorkbenchError("The model ran on past its text, and was cut off.")

        text = written() if spec.tokens_per_s else spec.text
        options = {"voice": spec.voice, "language": spec.language, "seed": spec.seed}
        if "seed" not in self.engine.bank.baker(self.model).model.options:
            del options["seed"]
        async with speaking(self.engine, text, model=self.model, **options) as speech:
            yield AudioResponse(whole(), speech.serial, speech.language)

    def settings(self) -> dict[str, Any]:
        caveat = self.engine.bank.baker(self.model).model.dummy_caveat
        replicas = len(self.engine.snapshot().replicas)
        return self.profile(without=("voices_dir", "language_model")) | {
            **({"dummy_caveat": caveat} if caveat else {}),
            **({"replicas": replicas} if replicas else {}),
            "policy": self.engine.policy,
            "device": self.engine.device,
            "dtype": self.engine.dtype,
        }

    def check(self) -> None:
        if problem := self.engine.policy_error:
            raise WorkbenchError(problem)

    def profile(self, without: tuple[str, ...] = ()) -> dict[str, Any]:
        from workbench.planning.exports import profile_keys

        now: dict[str, Any] = {"model": self.model, "policy": self.engine.policy}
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
    if not given.is_threaded:
        raise WorkbenchError("The lab needs an engine that runs by itself. Leave threaded=True.")
    return EngineTarget(given, given.bank.baker(model).name)
