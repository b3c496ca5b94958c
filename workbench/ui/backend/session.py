"""One open page. It can reach its own speech and simulation, the shared state, and nothing else."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from fastapi import WebSocket, WebSocketDisconnect

from workbench.engine.aio import in_thread
from workbench.errors import QueueFullError, WorkbenchError, unknown_name
from workbench.server.sockets import next_message
from workbench.text.files import decode_text
from workbench.ui.backend import messages
from workbench.ui.backend.control_lock import ControlLock, out_of_time
from workbench.ui.backend.hello import hello
from workbench.ui.backend.history_tab import HistoryTab
from workbench.ui.backend.lab_tab import LabTab
from workbench.ui.backend.memory_tab import answer_export, answer_plan
from workbench.ui.backend.page_socket import PageSocket
from workbench.ui.backend.questions import PageQuestions
from workbench.ui.backend.shared_state import SharedPageState
from workbench.ui.backend.simulation import PageSimulation
from workbench.ui.backend.sizing_job import SizingJob
from workbench.ui.backend.utterance import PageUtterance
from workbench.ui.backend.voice_messages import VoiceMessage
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
        socket = PageSocket(socket, is_owner)
        self._shared, self._service = shared, shared.service
        self._control_lock, self._socket, self._is_owner = control_lock, socket, is_owner
        self._quota = self._service.quota(socket)
        self._utterance: PageUtterance | None = None
        self._simulation: PageSimulation | None = None
        self._idle_watch: asyncio.Task[None] | None = None
        self._lab = LabTab(shared, socket, is_owner)
        self._voices = VoicesTab(shared, socket, is_owner)
        self._sizing = SizingJob(shared, socket)
        self._history = HistoryTab(shared)
        self._questions = PageQuestions(shared, socket, self._history, is_owner)
        self._notice: str | None = None  # sent after the next frame
        self._refusal: str | None = None  # of control, while the lab or another visitor has it

    @property
    def _live(self) -> PageSimulation | SharedPageState:
        """The engine and the crowd that this page watches and controls."""
        return self._simulation or self._shared

    async def serve(self) -> None:
        try:
            with self._quota.sockets.holding(), self._shared.watching() as frames:
                await self._read_messages(frames)
        except QueueFullError as error:
            await self._socket.send_json({"type": "error", "message": str(error)})
            await self._socket.close()

    async def _read_messages(self, frames: asyncio.Queue[str]) -> None:
        self._voices.identify()
        await self._socket.send_json(hello(self._shared, self._is_owner))
        sender = asyncio.create_task(self._send_frames(frames))
        try:
            while (raw := await next_message(self._socket)) is not None:
                await self._handle(raw)
        finally:
            sender.cancel()
            self._voices.close()
            self._stop_simulating()
            self._stop_speaking()
            self._release_control()
            await self._sizing.cancel()
            await self._questions.close()

    def _acquire_control(self) -> None:
        def time_out() -> None:
            self._release_control()
            self._notice = str(out_of_time(self._quota.control_s))

        if self._simulation:  # it is this page's alone
            return
        with self._noting_refusal():
            self._shared.check_lab_idle()
            if self._control_lock:
                self._control_lock.acquire(self, self._quota.control_s, time_out)

    @contextmanager
    def _noting_refusal(self) -> Iterator[None]:
        """If the block fails because control is taken, the page is told once it is free."""
        try:
            yield
        except WorkbenchError as error:
            self._refusal = str(error) if self._is_control_taken else None
            raise

    @property
    def _is_control_taken(self) -> bool:
        lock = self._control_lock
        return bool(self._shared.lab_job or (lock and not lock.is_free(self)))

    def _release_control(self) -> None:
        self._lab.cancel()
        if self._control_lock:
            self._control_lock.release(self)

    async def _send_frames(self, frames: asyncio.Queue[str]) -> None:
        """A simulation makes a frame whenever the shared engine does, and it is sent instead."""
        with suppress(WebSocketDisconnect):
            while True:
                frame = await frames.get()
                if not self._simulation:
                    await self._socket.send_text(frame)
                elif frames.empty():
                    await self._socket.send_text(self._simulation.next_frame())
                if self._utterance:
                    await self._utterance.report_progress()
                if self._control_lock:
                    self._control_lock.release_if_unused(self)
                if notice := self._notice:
                    self._notice = None
                    await self._socket.send_json({"type": "error", "message": notice})
                if (refusal := self._refusal) and not self._is_control_taken:
                    self._refusal = None
                    await self._socket.send_json({"type": "lifted", "message": refusal})

    async def _handle(self, raw: str | bytes) -> None:
        message = None
        if self._simulation:
            self._simulation.used_s = time.monotonic()
        try:
            message = messages.parse(raw)
            await self._dispatch(message)
        except WorkbenchError as error:
            reply: dict[str, object] = {"type": "error", "message": str(error)}
            if isinstance(message, messages.StartSpeech):
                reply["utterance"] = message.utterance
            elif isinstance(message, messages.AddText) and self._utterance:
                reply |= {"utterance": self._utterance.number, "is_text_cut": True}
            elif isinstance(message, messages.PlanMemory):
                reply["type"] = "not planned"
            elif isinstance(message, messages.LabMessage):
                reply["type"] = "lab failed"
            elif isinstance(message, messages.Simulate):
                reply |= {"type": "not simulating", "serial": message.serial}
            elif isinstance(message, messages.StartSizing):
                reply["type"] = "not sized"
            elif isinstance(message, messages.Question):
                reply = {"type": "answer", "number": message.number, "error": str(error)}
            await self._socket.send_json(reply)

    async def _dispatch(self, message: messages.PageMessage) -> None:
        if isinstance(message, messages.LabStart | messages.LabListen) and self._simulation:
            raise WorkbenchError(
                "The lab runs on the server's own hardware. Choose that under Hardware, or size a "
                "card in the Memory tab."
            )
        if isinstance(message, _NEED_CONTROL):
            self._acquire_control()
        engine, crowd = self._live.engine, self._live.crowd
        match message:
            case _ if isinstance(message, VoiceMessage):
                await self._voices.handle(message)
            case _ if isinstance(message, messages.LabMessage):
                await self._lab.handle(message)
            case _ if isinstance(message, messages.QuestionMessage):
                self._questions.start(message, self._simulation)
            case messages.CancelQuestion():
                await self._questions.cancel(message.number)
            case messages.StartSpeech():
                self._stop_speaking()
                self._service.check_model(message.model)
                if self._simulation:
                    message.model = engine.model
                if message.rush:
                    self._acquire_control()
                    await crowd.restart(is_rush=True)
                note = (lambda _: None) if self._simulation else self._history.own_serials.append
                self._utterance = PageUtterance(self._shared, engine, self._socket, message, note)
            case messages.AddText() if self._utterance:
                self._utterance.add_text(message.text, message.last)
                await self._utterance.report_progress()
            case messages.Played() if self._utterance:
                self._utterance.report_played(message)
            case messages.Identify():
                self._voices.identify(message.token)
            case messages.StopSpeech():
                self._stop_speaking()
            case messages.SetCrowd():
                self._resize_crowd(message.size)
            case messages.SetPolicy():
                if message.name not in engine.policies:
                    raise unknown_name("policy", message.name, engine.policies)
                engine.policy = message.name
                await crowd.restart()  # the same traffic again, for a fair comparison
            case messages.Simulate():
                await self._simulate(message)
            case messages.StopSimulating():
                self._stop_simulating()
            case messages.StartSizing():
                await self._sizing.cancel()
                self._sizing.start(message)
            case messages.CancelSizing():
                await self._sizing.cancel()
            case messages.OpenFile():
                text = await asyncio.to_thread(decode_text, message.data, repr(message.name))
                self._quota.check_length(len(text))
                await self._socket.send_json({"type": "file", "name": message.name, "text": text})
            case messages.SetBudget():
                if not self._is_owner:
                    raise owners_only("set the memory budget")
                with self._noting_refusal():
                    self._shared.check_lab_idle()
                await in_thread(partial(self._shared.set_budget, message.bytes))
            case messages.PlanMemory():
                plan = await in_thread(partial(answer_plan, message, self._service))
                await self._socket.send_json(plan)
            case messages.ExportProfile():
                self._service.check_model(message.model)
                export = partial(answer_export, message, engine, self._is_owner)
                await self._socket.send_json(await in_thread(export))

    def _resize_crowd(self, size: int) -> None:
        limits = self._service.limits
        most = limits.simulated_listeners if self._live.engine.simulated else limits.listeners
        self._live.crowd.resize(min(size, most))

    async def _simulate(self, message: messages.Simulate) -> None:
        self._stop_simulating()
        self._stop_speaking()
        limits = [self._quota.simulations, self._shared.simulations]
        self._simulation = await PageSimulation.start(message, limits)
        self._resize_crowd(message.listeners)
        self._idle_watch = asyncio.create_task(self._stop_when_idle(self._simulation))
        if self._control_lock and not self._shared.lab_job:
            self._control_lock.release(self)

    async def _stop_when_idle(self, simulation: PageSimulation) -> None:
        most_s = self._service.limits.simulation_idle_s
        while (left_s := simulation.used_s + most_s - time.monotonic()) > 0:
            await asyncio.sleep(left_s)
        self._idle_watch = None
        self._stop_simulating()
        problem = (
            f"The simulation was closed after {most_s / 60:.0f} minutes without use. "
            "Choose its card to start it again."
        )
        with suppress(WebSocketDisconnect):
            await self._socket.send_json(
                {"type": "not simulating", "serial": simulation.serial, "message": problem}
            )

    def _stop_simulating(self) -> None:
        if self._idle_watch:
            self._idle_watch.cancel()
        if self._simulation:
            self._stop_speaking()
            self._simulation.close()
        self._simulation = self._idle_watch = None

    def _stop_speaking(self) -> None:
        if self._utterance:
            self._utterance.stop()
            self._utterance = None
