"""One open page. It can reach its own utterance and the shared room, and nothing else."""

import asyncio
from contextlib import suppress
from functools import partial
from pathlib import Path

from starlette.websockets import WebSocket, WebSocketDisconnect

from workbench.audio import clips
from workbench.engine.aio import in_thread
from workbench.errors import QueueFullError, WorkbenchError
from workbench.scheduler.playback import SMOOTH_UNDERRUN_S
from workbench.scheduler.policies import POLICIES
from workbench.server import messages
from workbench.server.floor import Floor
from workbench.server.lab import Lab
from workbench.server.memory import answer_export, answer_plan
from workbench.server.owner import owners_only
from workbench.server.page_voices import PageVoices, VoiceMessage
from workbench.server.room import Room
from workbench.server.service import Service
from workbench.server.sockets import next_message
from workbench.server.utterance import Utterance
from workbench.text.files import decode_text

_SHARED_CHANGES = (messages.SetCrowd, messages.SetPolicy, messages.LabStart, messages.LabListen)


class Visitor:
    def __init__(
        self, service: Service, room: Room, floor: Floor | None, socket: WebSocket
    ) -> None:
        self._service, self._room, self._floor, self._socket = service, room, floor, socket
        self._engine, self._account = service.engine, service.account(socket)
        self._is_owner = service.is_owner(socket)
        self._utterance: Utterance | None = None
        self._lab = Lab(service, room, socket)
        self._voices = PageVoices(service, socket, self._is_owner)
        self._notice: str | None = None  # goes out after the next frame

    async def serve(self) -> None:
        try:
            with self._account.sockets.holding(), self._room.watching() as frames:
                await self._attend(frames)
        except QueueFullError as error:
            await self._socket.send_json({"type": "error", "message": str(error)})
            await self._socket.close()

    async def _attend(self, frames: asyncio.Queue[str]) -> None:
        self._voices.identify()
        await self._greet()
        sender = asyncio.create_task(self._send_frames(frames))
        try:
            while (raw := await next_message(self._socket)) is not None:
                await self._handle(raw)
        finally:
            sender.cancel()
            self._voices.close()
            self._stop()
            self._leave_floor()

    def _take_floor(self) -> None:
        def time_out() -> None:
            self._notice = "Your time with the crowd and the lab is up, and the settings are back."
            self._leave_floor()

        self._room.check_idle()
        if self._floor:
            self._floor.take(self, self._account.floor_s, time_out)

    def _leave_floor(self) -> None:
        self._lab.cancel()
        if self._floor:
            self._floor.leave(self)

    async def _greet(self) -> None:
        models, limits = self._service.models, self._service.limits
        await self._socket.send_json(
            {
                "type": "hello",
                "models": [
                    {
                        "name": name,
                        "verified": e.verified,
                        "licence": e.licence_notice,
                        "is_commercial": e.is_commercial,
                    }
                    for name, e in models.items()
                ],
                "model": self._engine.model,
                "device": self._engine.device,
                "dtype": self._engine.dtype,
                "is_owner": self._is_owner,
                "is_public": self._service.is_public,
                "most_memory_bytes": self._room.most_memory_bytes,
                "policies": list(POLICIES),
                "max_listeners": limits.listeners,
                "max_chars": limits.text_chars,
                "max_clip_bytes": messages.MAX_CLIP_BYTES,
                "max_run_bytes": limits.run_bytes,
                "max_clip_s": clips.MAX_S,
                "language_model": Path(self._engine.language_model).name,
                "smooth_underrun_s": SMOOTH_UNDERRUN_S,
            }
        )

    async def _send_frames(self, frames: asyncio.Queue[str]) -> None:
        with suppress(WebSocketDisconnect):
            while True:
                await self._socket.send_text(await frames.get())
                if self._utterance:
                    await self._utterance.report_progress()
                if self._floor:
                    self._floor.leave_if_unused(self)
                if notice := self._notice:
                    self._notice = None
                    await self._socket.send_json({"type": "error", "message": notice})

    async def _handle(self, raw: str | bytes) -> None:
        message = None
        try:
            message = messages.parse(raw)
            await self._obey(message)
        except WorkbenchError as error:
            reply: dict[str, object] = {"type": "error", "message": str(error)}
            if isinstance(message, messages.Speak):
                reply["utterance"] = message.utterance
            elif isinstance(message, messages.Plan):
                reply["type"] = "not planned"
            elif isinstance(message, messages.LabMessage):
                reply["type"] = "lab failed"
            await self._socket.send_json(reply)

    async def _obey(self, message: messages.Message) -> None:
        if isinstance(message, _SHARED_CHANGES):
            self._take_floor()
        if isinstance(message, messages.ExportProfile):
            self._service.check_model(message.model)
        if isinstance(message, VoiceMessage):
            await self._voices.obey(message)
        if isinstance(message, messages.LabMessage):
            await self._lab.obey(message)
        match message:
            case messages.Speak():
                self._stop()
                self._service.check_model(message.model)
                if message.rush:
                    self._take_floor()
                    await self._room.crowd.restart()
                self._utterance = Utterance(self._service, self._socket, message)
            case messages.Text() if self._utterance:
                self._utterance.add_text(message.text, message.last)
                await self._utterance.report_progress()
            case messages.Identify():
                self._voices.identify(message.token)
            case messages.Stop():
                self._stop()
            case messages.SetCrowd():
                self._room.crowd.resize(min(message.size, self._service.limits.listeners))
            case messages.SetPolicy():
                self._engine.policy = message.name
                await self._room.crowd.restart()  # the same traffic again, for a fair comparison
            case messages.OpenFile():
                text = await asyncio.to_thread(decode_text, message.data, repr(message.name))
                self._account.check_length(len(text))
                await self._socket.send_json({"type": "file", "name": message.name, "text": text})
            case messages.SetBudget():
                if not self._is_owner:
                    raise owners_only("set the memory budget")
                self._room.check_idle()
                await in_thread(partial(self._room.squeeze, message.bytes))
            case messages.Plan():
                plan = await in_thread(partial(answer_plan, message, self._service))
                await self._socket.send_json(plan)
            case messages.ExportProfile():
                export = partial(answer_export, message, self._engine, self._is_owner)
                await self._socket.send_json(await in_thread(export))

    def _stop(self) -> None:
        if self._utterance:
            self._utterance.stop()
            self._utterance = None
