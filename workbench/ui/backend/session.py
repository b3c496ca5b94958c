"""One open page. It can reach its own speech and the shared state, and nothing else."""

import asyncio
from contextlib import suppress
from functools import partial
from pathlib import Path

from fastapi import WebSocket, WebSocketDisconnect

from workbench.audio import clips
from workbench.engine.aio import in_thread
from workbench.errors import QueueFullError, WorkbenchError, unknown_name
from workbench.lab.bench import MAX_CONTENDERS
from workbench.scheduler.playback import SMOOTH_UNDERRUN_S
from workbench.server.sockets import next_message
from workbench.text.files import decode_text
from workbench.ui.backend import messages
from workbench.ui.backend.control_lock import ControlLock
from workbench.ui.backend.lab_tab import LabTab
from workbench.ui.backend.memory_tab import answer_export, answer_plan
from workbench.ui.backend.shared_state import SharedPageState
from workbench.ui.backend.utterance import PageUtterance
from workbench.ui.backend.voices_tab import VoicesTab
from workbench.ui.owner import owners_only

_NEED_CONTROL = (messages.SetCrowd, messages.SetPolicy, messages.LabStart, messages.LabListen)


class PageSession:
    def __init__(
        self,
        shared: SharedPageState,
        control_lock: ControlLock | None,
        socket: WebSocket,
        is_owner: bool,
    ) -> None:
        self._shared, self._service, self._engine = shared, shared.service, shared.engine
        self._control_lock, self._socket, self._is_owner = control_lock, socket, is_owner
        self._quota = self._service.quota(socket)
        self._utterance: PageUtterance | None = None
        self._lab = LabTab(shared, socket, is_owner)
        self._voices = VoicesTab(shared, socket, is_owner)
        self._notice: str | None = None  # sent after the next frame

    async def serve(self) -> None:
        try:
            with self._quota.sockets.holding(), self._shared.watching() as frames:
                await self._read_messages(frames)
        except QueueFullError as error:
            await self._socket.send_json({"type": "error", "message": str(error)})
            await self._socket.close()

    async def _read_messages(self, frames: asyncio.Queue[str]) -> None:
        self._voices.identify()
        await self._send_hello()
        sender = asyncio.create_task(self._send_frames(frames))
        try:
            while (raw := await next_message(self._socket)) is not None:
                await self._handle(raw)
        finally:
            sender.cancel()
            self._voices.close()
            self._stop_speaking()
            self._release_control()

    def _acquire_control(self) -> None:
        def time_out() -> None:
            self._notice = "Your time with the crowd and the lab is up, and the settings are back."
            self._release_control()

        self._shared.check_lab_idle()
        if self._control_lock:
            self._control_lock.acquire(self, self._quota.control_s, time_out)

    def _release_control(self) -> None:
        self._lab.cancel()
        if self._control_lock:
            self._control_lock.release(self)

    async def _send_hello(self) -> None:
        models, limits = self._service.models, self._service.limits
        await self._socket.send_json(
            {
                "type": "hello",
                "models": [
                    {
                        "name": name,
                        "verified": entry.verified,
                        "licence": entry.licence_notice,
                        "is_commercial": entry.is_commercial,
                    }
                    for name, entry in models.items()
                ],
                "model": self._engine.model,
                "device": self._engine.device,
                "dtype": self._engine.dtype,
                "is_owner": self._is_owner,
                "is_public": self._service.access.is_public,
                "most_memory_bytes": self._shared.max_budget_bytes,
                "max_contenders": MAX_CONTENDERS,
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
                if self._control_lock:
                    self._control_lock.release_if_unused(self)
                if notice := self._notice:
                    self._notice = None
                    await self._socket.send_json({"type": "error", "message": notice})

    async def _handle(self, raw: str | bytes) -> None:
        message = None
        try:
            message = messages.parse(raw)
            await self._dispatch(message)
        except WorkbenchError as error:
            reply: dict[str, object] = {"type": "error", "message": str(error)}
            if isinstance(message, messages.StartSpeech):
                reply["utterance"] = message.utterance
            elif isinstance(message, messages.PlanMemory):
                reply["type"] = "not planned"
            elif isinstance(message, messages.LabMessage):
                reply["type"] = "lab failed"
            await self._socket.send_json(reply)

    async def _dispatch(self, message: messages.PageMessage) -> None:
        if isinstance(message, _NEED_CONTROL):
            self._acquire_control()
        match message:
            case _ if isinstance(message, messages.VoiceMessage):
                await self._voices.handle(message)
            case _ if isinstance(message, messages.LabMessage):
                await self._lab.handle(message)
            case messages.StartSpeech():
                self._stop_speaking()
                self._service.check_model(message.model)
                if message.rush:
                    self._acquire_control()
                    await self._shared.crowd.restart()
                self._utterance = PageUtterance(self._service, self._socket, message)
            case messages.AddText() if self._utterance:
                self._utterance.add_text(message.text, message.last)
                await self._utterance.report_progress()
            case messages.Identify():
                self._voices.identify(message.token)
            case messages.StopSpeech():
                self._stop_speaking()
            case messages.SetCrowd():
                self._shared.crowd.resize(min(message.size, self._service.limits.listeners))
            case messages.SetPolicy():
                if message.name not in self._engine.policies:
                    raise unknown_name("policy", message.name, self._engine.policies)
                self._engine.policy = message.name
                await self._shared.crowd.restart()  # the same traffic again, for a fair comparison
            case messages.OpenFile():
                text = await asyncio.to_thread(decode_text, message.data, repr(message.name))
                self._quota.check_length(len(text))
                await self._socket.send_json({"type": "file", "name": message.name, "text": text})
            case messages.SetBudget():
                if not self._is_owner:
                    raise owners_only("set the memory budget")
                self._shared.check_lab_idle()
                await in_thread(partial(self._shared.set_budget, message.bytes))
            case messages.PlanMemory():
                plan = await in_thread(partial(answer_plan, message, self._service))
                await self._socket.send_json(plan)
            case messages.ExportProfile():
                self._service.check_model(message.model)
                export = partial(answer_export, message, self._engine, self._is_owner)
                await self._socket.send_json(await in_thread(export))

    def _stop_speaking(self) -> None:
        if self._utterance:
            self._utterance.stop()
            self._utterance = None
