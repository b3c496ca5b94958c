"""Where loaded weights are kept. An engine has one that holds them to its memory budget."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from workbench.cancellation import KeyedLock
from workbench.models.footprint import Footprint
from workbench.models.own_thread import in_own_thread

if TYPE_CHECKING:
    from workbench.models.contract import Placement, Runner

RunnerT = TypeVar("RunnerT", bound="Runner[Any]")


@dataclass(frozen=True, slots=True)
class Loadable(Generic[RunnerT]):
    """How to get one runner: `estimate` says if it can fit, then `download` and `load` run."""

    model: str
    placement: "Placement"
    estimate: Callable[["Placement"], Footprint]
    load: Callable[["Placement"], RunnerT]
    network: str = ""  # in a model that has several
    # Fetches every file that `load` reads. It runs first, and blocks no other load.
    download: Callable[[], object] = lambda: None


class RunnerCache:
    """A model asks for its runner each time that it needs it, and keeps no reference."""

    def __init__(self) -> None:
        self._runners: dict[tuple[str, str], Any] = {}
        self._loading = KeyedLock()

    def runner(self, wanted: Loadable[RunnerT]) -> RunnerT:
        key = wanted.model, wanted.network
        with self._loading.holding(key):
            if key not in self._runners:
                wanted.download()
                self._runners[key] = in_own_thread(lambda: wanted.load(wanted.placement))
            runner: RunnerT = self._runners[key]
        return runner

    def clear(self) -> None:
        self._runners.clear()
