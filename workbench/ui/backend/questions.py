"""One page's questions: why a request waited, what would have helped, and what was recorded."""

import asyncio
import json
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from fastapi import WebSocket, WebSocketDisconnect

from workbench.engine.timeline import Summary
from workbench.errors import QueueFullError, WorkbenchError, one_line
from workbench.lab.history.query import History
from workbench.notebook.questions import find_lane
from workbench.ui.backend import messages
from workbench.ui.backend.history_tab import HistoryTab
from workbench.ui.backend.shared_state import SharedPageState
from workbench.ui.backend.simulation import PageSimulation
from workbench.ui.backend.what_if_job import run_what_if
from workbench.ui.owner import owners_only

_T = TypeVar("_T")
_log = logging.getLogger(__name__)
_MAX_OPEN = 8


@dataclass(frozen=True, slots=True)
class _Subject:
    """A request that the page may ask about."""

    history: History
    find: Callable[[], Summary]  # it blocks
    shows_id: bool


class PageQuestions:
    """Each question has a task, so that the page's other messages are still read."""

    def __init__(
        self, shared: SharedPageState, socket: WebSocket, tab: HistoryTab, is_owner: bool
    ) -> None:
        self._shared, self._socket, self._tab, self._is_owner = shared, socket, tab, is_owner
        self._quota = shared.service.quota(socket)
        self._tasks: dict[int, asyncio.Task[None]] = {}

    def start(self, asked: messages.QuestionMessage, simulation: PageSimulation | None) -> None:
        self._tasks = {number: task for number, task in self._tasks.items() if not task.done()}
        if asked.number in self._tasks or len(self._tasks) >= _MAX_OPEN:
            raise QueueFullError(
                f"A page may have {_MAX_OPEN} questions open, each with its own number. "
                "Let one be answered first."
            )
        self._tasks[asked.number] = asyncio.create_task(self._reply(asked, simulation))

    async def cancel(self, number: int) -> None:
        """It returns once a what-if's process has gone, so that another can start."""
        if (task := self._tasks.pop(number, None)) and task.cancel():
            await asyncio.wait([task])

    async def close(self) -> None:
        await asyncio.gather(*map(self.cancel, list(self._tasks)))

    async def _reply(
        self, asked: messages.QuestionMessage, simulation: PageSimulation | None
    ) -> None:
        def encode(**outcome: object) -> str:
            return json.dumps({"type": "answer", "number": asked.number, **outcome})

        try:
            answer = await self._answer(asked, simulation)
            reply = await asyncio.to_thread(encode, answer=answer)
        except WorkbenchError as error:
            reply = encode(error=str(error))
        except Exception as error:
            _log.exception("A question about the history failed")
            cause = one_line(error) if self._is_owner else "its log has the cause"
            reply = encode(error=f"The server could not answer: {cause}.")
        with suppress(WebSocketDisconnect):
            await self._socket.send_text(reply)

    async def _in_thread(self, work: Callable[[], _T]) -> _T:
        return await self._shared.questions.run(work, self._quota, self._is_owner)

    async def _answer(
        self, asked: messages.QuestionMessage, simulation: PageSimulation | None
    ) -> dict[str, Any]:
        if not isinstance(asked, messages.AboutRequest):
            if not (self._is_owner or isinstance(asked, messages.ListOwnRequests)):
                raise owners_only("see the server's history")
            return await self._in_thread(lambda: self._tab.answer(asked))
        subject = self._subject(asked, simulation)
        summary = await self._in_thread(subject.find)
        if asked.type == "what if":
            return await self._what_if(subject.history, summary)
        names_others = self._is_owner or asked.simulation is not None
        explanation = await self._in_thread(lambda: subject.history.explain(summary, names_others))
        return explanation.view() | ({} if subject.shows_id else {"id": ""})

    async def _what_if(self, history: History, summary: Summary) -> dict[str, Any]:
        async def save_window(path: Path) -> None:
            await self._in_thread(lambda: history.around(summary).save(path))

        seconds = self._shared.questions.seconds_of(self._quota)
        try:
            return await run_what_if(self._shared, seconds, save_window, summary.serial)
        except WorkbenchError as error:
            if self._is_owner or not _names_private_model(self._shared, str(error)):
                raise
            raise WorkbenchError("A model of that minute cannot be simulated.") from None

    def _subject(self, asked: messages.AboutRequest, simulation: PageSimulation | None) -> _Subject:
        engine, serial, row = self._shared.engine, asked.serial, asked.row
        if row is not None:
            return _Subject(History.of(engine), lambda: self._tab.listed(row), shows_id=True)
        if serial is None:
            raise WorkbenchError("Name the request, by its lane's serial or its row.")
        may_see_all = self._is_owner or serial in self._tab.own_serials
        if asked.simulation is not None:
            if not simulation or simulation.serial != asked.simulation:
                raise WorkbenchError("That simulation has ended, and its records have gone.")
            engine, may_see_all = simulation.engine, True
        elif not (may_see_all or self._shared.crowd.has_made(serial)):
            raise WorkbenchError(
                "That request is someone else's. You can ask about your own and the crowd's. "
                "Only the server's owner can ask about the rest."
            )
        history = History.of(engine)
        return _Subject(history, lambda: find_lane(history, serial), may_see_all)


def _names_private_model(shared: SharedPageState, message: str) -> bool:
    """Another caller's model may be named by its path."""
    return any(
        name in message for name in shared.engine.entries.keys() - shared.service.models.keys()
    )
