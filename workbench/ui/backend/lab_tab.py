"""One visitor's Lab tab: a job in a thread, and the latest result."""

import asyncio
import io
import json
import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from fastapi import WebSocket, WebSocketDisconnect

from workbench.errors import WorkbenchError, one_line, unknown_name
from workbench.lab.bench import Contender, bench, compare
from workbench.lab.capacity import capacity
from workbench.lab.endpoint import Endpoint
from workbench.lab.load import Load
from workbench.lab.prompts import parse_prompts
from workbench.lab.results import Result, read_result
from workbench.text.files import decode_text
from workbench.ui.backend import messages
from workbench.ui.backend.kept_results import KeptResults
from workbench.ui.backend.page_results import as_base64_file, page_view
from workbench.ui.backend.shared_state import SharedPageState
from workbench.ui.owner import owners_only
from workbench.ui.zerogpu.service import ZeroGpuService

_log = logging.getLogger(__name__)
_MAX_ARRIVALS_S = 600
_PROGRESS_S = 0.25


class LabTab:
    def __init__(self, shared: SharedPageState, socket: WebSocket, is_owner: bool) -> None:
        self._service, self._shared, self._socket = shared.service, shared, socket
        self._is_owner = is_owner
        self._cancel, self._progress = threading.Event(), (0.0, "")
        self._result: Result | None = None
        self._kept = KeptResults(self._service.access.is_public or not self._service.keeps_history)
        self._upload = io.BytesIO()

    def cancel(self) -> None:
        self._cancel.set()

    async def handle(self, message: messages.LabMessage) -> None:
        match message:
            case messages.LabStart():
                self._start(self._make_job(message))
            case messages.LabListen():
                self._start(self._listen)
            case messages.LabCancel():
                self.cancel()
            case messages.LabOpen():
                await self._receive_part(message)
            case messages.LabExport():
                await self._socket.send_json(await asyncio.to_thread(self._export, message.suffix))
            case messages.LabRecall():
                result = await asyncio.to_thread(self._kept.read, message.key)
                await self._socket.send_text(
                    await asyncio.to_thread(self._show, result, message.key)
                )

    async def _receive_part(self, part: messages.LabOpen) -> None:
        file, name = io.BytesIO() if part.first else self._upload, repr(part.name)
        self._upload = io.BytesIO()
        if file.tell() + len(part.data) > (limit := self._service.limits.run_bytes):
            raise WorkbenchError(f"{name} is too large for the page. Use `workbench replay`.")
        file.write(part.data)
        if part.last:
            result = await asyncio.to_thread(read_result, file, name, 2 * limit)
            await self._socket.send_text(await asyncio.to_thread(self._keep_and_show, result))
        else:
            self._upload = file

    def _make_job(self, message: messages.LabStart) -> Callable[..., Result]:
        service = self._service
        if not self._is_owner and (message.server or message.tune):
            raise owners_only("tune, or test another server")
        # A name can be a path or an address, which only the owner may give.
        known = [*service.engine.policies, *service.models]
        for name in () if self._is_owner else message.contenders:
            if name not in known:
                raise unknown_name("policy or model", name, known)
        service.check_model(message.model)
        for name in {message.model, *message.contenders} & service.models.keys():
            if isinstance(service, ZeroGpuService) and service.uses_gpu(name):
                raise WorkbenchError(
                    f"This GPU takes one request at a time, so {name} cannot be put under load. "
                    "Choose a CPU model."
                )
        engine, load = self._shared.engine, self._make_load(message)
        server = Endpoint(**dict(message.server)) if message.server else None
        target, model = (server, None) if server else (engine, message.model)

        def work(**control: Any) -> Result:
            if message.task == "compare":
                contenders: list[Contender] = [*message.contenders, *([server] if server else [])]
                return compare(contenders, load, engine=engine, model=message.model, **control)
            if message.task == "capacity":
                search: dict[str, Any] = {"target_s": message.target_s, "tune": message.tune}
                return capacity(target, load, model=model, **search, **control)
            return bench(target, load, model=model, **control)

        return work

    def _listen(self, **control: Any) -> Result:
        self._latest.check_listening(**control)
        return self._latest

    @property
    def _latest(self) -> Result:
        if self._result is None:
            raise WorkbenchError("There is no result here. Make a run, or open one.")
        return self._result

    def _start(self, work: Callable[..., Result]) -> None:
        self._shared.crowd.resize(0)
        self._cancel, self._progress = threading.Event(), (0.0, "starting")
        self._shared.lab_job = asyncio.create_task(self._run(work))

    async def _run(self, work: Callable[..., Result]) -> None:
        def on_progress(share: float, text: str) -> None:
            self._progress = share, text

        def run() -> str:
            try:
                return self._conclude(work(progress=on_progress, cancel=self._cancel))
            except Exception as error:
                if not isinstance(error, WorkbenchError):
                    _log.exception("A job of the lab failed")
                    error = WorkbenchError(f"The lab failed: {one_line(error)}.")
                return json.dumps({"type": "lab failed", "message": str(error)})

        job = asyncio.ensure_future(asyncio.to_thread(run))
        try:
            while not job.done():
                share, text = self._progress
                await self._send(json.dumps({"type": "lab progress", "share": share, "note": text}))
                await asyncio.wait([job], timeout=_PROGRESS_S)
        finally:  # the server may be stopping
            self.cancel()
            self._shared.lab_job = None
        await self._send(job.result())

    async def _send(self, text: str) -> None:
        with suppress(WebSocketDisconnect):
            await self._socket.send_text(text)

    def _conclude(self, result: Result) -> str:
        """A cancelled job does not replace a result. What it measured is kept to be asked for."""
        if not result.is_cancelled or self._result is None or self._result is result:
            return self._keep_and_show(result)
        has_figures = any(run.requests for run in result.runs)
        key = self._kept.keep(result) if has_figures else None
        return json.dumps({"type": "lab cancelled", "key": key})

    def _keep_and_show(self, result: Result) -> str:
        return self._show(result, self._kept.keep(result))

    def _show(self, result: Result, key: str | None) -> str:
        about = {"key": key, "has_profile": bool(result.figures.get("profile"))}
        reply = json.dumps({"type": "lab result", **about, **page_view(result)})
        self._result = result
        return reply

    def _export(self, suffix: str) -> dict[str, str]:
        data = as_base64_file(result := self._latest, suffix)
        return {"type": "lab file", "name": f"{result.kind}{suffix}", "data": data}

    def _make_load(self, message: messages.LabStart) -> Load:
        given, limit = dict(message.load), self._service.limits.lab_requests
        if file := message.prompts:
            given["prompts"] = parse_prompts(
                decode_text(file.data, repr(file.name)), repr(file.name)
            )
        load = Load(**given)
        if "prompts" in given:
            self._service.quota(self._socket).check_length(sum(map(len, load.prompts)))
        count = load.requests + load.warm_up
        if max(count, load.burst) > limit or count / (load.rate or count) > _MAX_ARRIVALS_S:
            raise WorkbenchError(
                f"The page makes at most {limit:,} requests, arriving over at most "
                f"{_MAX_ARRIVALS_S} s. Use `workbench bench` for more."
            )
        return load
