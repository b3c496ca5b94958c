"""Where an engine's requests run: in this process, or on replicas."""

from abc import ABC, abstractmethod
from typing import Any

from workbench.engine.job import Job
from workbench.engine.orders import AnswerOrder, SpeechOrder
from workbench.engine.roster import Roster
from workbench.engine.snapshot import Snapshot
from workbench.models.catalog import DEFAULT_MODEL
from workbench.models.contract import Placement
from workbench.planning.settings import Settings
from workbench.scheduler.records import StepRecord
from workbench.voicebank.bank import VoiceBank


class Executor(ABC):
    roster: Roster[Any]
    bank: VoiceBank
    placement: Placement

    @property
    @abstractmethod
    def policy(self) -> str: ...

    @property
    @abstractmethod
    def budget_bytes(self) -> int: ...

    @abstractmethod
    def set_policy(self, name: str) -> None: ...

    @abstractmethod
    def set_budget(self, budget: str | float | None) -> None: ...

    @abstractmethod
    def retune(self, settings: Settings) -> None: ...

    @abstractmethod
    def speak(self, order: SpeechOrder) -> Job: ...

    @abstractmethod
    def ask(self, order: AnswerOrder) -> Job: ...

    @abstractmethod
    def step(self) -> StepRecord | None: ...

    @abstractmethod
    def snapshot(self) -> Snapshot: ...

    @abstractmethod
    def close(self) -> None: ...


def open_bank(settings: Settings) -> VoiceBank:
    bank = VoiceBank(
        DEFAULT_MODEL if settings.model is None else settings.model,
        voices_dir=settings.voices_dir,
        load_format=settings.load_format,
    )
    if settings.voice is not None:
        bank.baker().model.default_voice = settings.voice
    return bank
