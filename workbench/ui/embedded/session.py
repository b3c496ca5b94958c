"""One page of another app. It can hear what the app gave its players, and watch the engine.

It cannot choose a text, a voice or a model, or change anything in the engine.
"""

import asyncio
import logging
from collections.abc import AsyncIterable, Awaitable, Callable
from contextlib import suppress
from typing import Annotated, Literal

from fastapi import WebSocket, WebSocketDisconnect
from pydantic import Field, TypeAdapter
from starlette.concurrency import iterate_in_threadpool

from workbench.errors import WorkbenchError
from workbench.scheduler.playback import SMOOTH_UNDERRUN_S
from workbench.server.parsing import parse_json
from workbench.server.sockets import next_message
from workbench.ui.backend import messages
from workbench.ui.backend.history_tab import HistoryTab
from workbench.ui.backend.page_model import PageModel
from workbench.ui.backend.questions import PageQuestions
from workbench.ui.backend.shared_state import SharedPageState
from workbench.ui.backend.utterance import PageUtterance
from workbench.ui.embedded.tickets import Text, tickets

SIGN_IN_CHECK_S = 10.0
_log = logging.getLogger(__name__)


class _Play(PageModel):
    """Replace a player's speech with a ticket's, or with silence."""

    type: Literal["play"]
    player: Annotated[int, Field(ge=0, lt=10_000)]
    utterance: Annotated[int, Field(ge=0, lt=2**32)]
    ticket: str | None = None


class _Watch(PageModel):
    """A view has appeared, which may be the app's first."""

    type: Literal["watch"]


_Message = (
    _Play
    | _Watch
    | messages.Played
    | messages.Identify
    | messages.AboutRequest
    | messages.CancelQuestion
)
_adapter: TypeAdapter[_Message] = TypeAdapter(Annotated[_Message, Field(discriminator="type")])


class ComponentSession:
    def __init__(
        self, shared: SharedPageState, socket: WebSocket, has_view: Callable[[], bool]
    ) -> None:
        self._shared, self._socket, self._has_view = shared, socket, has_view
        self._history = HistoryTab(shared)
        self._questions = PageQuestions(shared, socket, self._history, is_owner=False)
        self._playing: dict[int, tuple[PageUtterance, asyncio.Task[None]]] = {}
        self._watching: asyncio.Task[None] | None = None

    async def serve(self, is_signed_in: Callable[[], Awaitable[bool]]) -> None:
        await self._socket.send_json({"type": "hello", "smooth_underrun_s": SMOOTH_UNDERRUN_S})
        self._watch()  # at once, so that speech which starts as the page loads has its lane
        reader = asyncio.create_task(self._read_messages())
        try:
            while not (await asyncio.wait([reader], timeout=SIGN_IN_CHECK_S))[0]:
                if not await is_signed_in():
                    await self._socket.close()
                    return
                await self._socket.send_json({"type": "alive"})  # a silent socket is given up
            reader.result()
        finally:
            reader.cancel()
            if self._watching:
                self._watching.cancel()
            for player in list(self._playing):
                self._stop(player)
            await self._questions.close()

    async def _read_messages(self) -> None:
        while (raw := await next_message(self._socket)) is not None:
            message = None
            try:
                await self._handle(message := parse_json(_adapter, raw, "message"))
            except WorkbenchError as error:
                reply: dict[str, object] = {"type": "error", "message": str(error)}
                if isinstance(message, _Play):
                    reply["utterance"] = message.utterance
                elif isinstance(message, messages.Question):
                    reply = {"type": "answer", "number": message.number, "error": str(error)}
                await self._socket.send_json(reply)

    async def _handle(self, message: _Message) -> None:
        match message:
            case _Play():
                self._stop(message.player)
                if message.ticket is not None:
                    self._play(message.player, message.utterance, message.ticket)
            case messages.Played():
                for utterance, _ in self._playing.values():
                    utterance.report_played(message)
            case _Watch():
                self._watch()
            case messages.AboutRequest():
                self._questions.start(message, None)
            case messages.CancelQuestion():
                await self._questions.cancel(message.number)

    def _play(self, player: int, number: int, ticket: str) -> None:
        if (speech := tickets.take(ticket)) is None:
            raise WorkbenchError("That speech is no longer waiting. Ask for it again.")
        engine, text = self._shared.engine, speech.text
        # Not validated: these come from the app, and a voice of None is the model's default.
        start = messages.StartSpeech.model_construct(
            type="speak",
            utterance=number,
            text=text if isinstance(text, str) else None,
            **{**speech.choice, "model": speech.choice["model"] or engine.model},
        )
        note = self._history.own_serials.append
        utterance = PageUtterance(self._shared, engine, self._socket, start, note)
        self._playing[player] = utterance, asyncio.create_task(self._feed(utterance, number, text))

    async def _feed(self, utterance: PageUtterance, number: int, text: Text) -> None:
        async def send(kind: str, **fields: str) -> None:
            await self._socket.send_json({"type": kind, "utterance": number, **fields})

        with suppress(WebSocketDisconnect):
            if isinstance(text, str):
                await send("written", text=_well_formed(text))
                return
            pieces = text if isinstance(text, AsyncIterable) else iterate_in_threadpool(text)
            try:
                async for piece in pieces:
                    await send("written", text=_well_formed(piece))
                    utterance.add_text(piece, last=False)
                    await utterance.report_progress()
            except WebSocketDisconnect:
                raise
            except WorkbenchError as error:  # such as the limit on a text's length
                await send("text failed", message=str(error))
            except Exception:  # it is the app's own, and may hold what a visitor must not see
                _log.exception("The text of a SpeechPlayer failed")
                await send("text failed", message="The app failed before the end of this text.")
            utterance.add_text("", last=True)

    def _stop(self, player: int) -> None:
        if playing := self._playing.pop(player, None):
            utterance, feeding = playing
            utterance.stop()
            feeding.cancel()

    def _watch(self) -> None:
        if self._has_view() and not self._watching:
            self._watching = asyncio.create_task(self._send_frames())

    async def _send_frames(self) -> None:
        with suppress(WebSocketDisconnect), self._shared.watching() as frames:
            while True:
                await self._socket.send_text(await frames.get())


def _well_formed(text: str) -> str:
    return text.encode(errors="replace").decode()
