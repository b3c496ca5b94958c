"""Tells a page of the downloads that its requests start, and takes its answers."""

import asyncio
from contextlib import suppress
from dataclasses import asdict

from fastapi import WebSocket, WebSocketDisconnect

from workbench.downloads import DownloadWatch, current_watch
from workbench.ui.backend.voice_messages import AnswerDownload, DownloadMessage

_REPORT_S = 0.2
_SHOWN_BYTES = 1_000_000  # a model's settings would only flicker


class PageDownloads:
    def __init__(self, socket: WebSocket) -> None:
        self._socket, self._changed = socket, asyncio.Event()
        self._loop, self._watch = asyncio.get_running_loop(), DownloadWatch(self._note_change)
        self._reporter: asyncio.Task[None] | None = None

    def handle(self, message: DownloadMessage) -> None:
        """Call it in the page's own task, whose later work the watch then follows."""
        if isinstance(message, AnswerDownload):
            (self._watch.agree if message.is_wanted else self._watch.stop)(message.repo)
        else:
            current_watch.set(self._watch)
            self._reporter = self._reporter or asyncio.create_task(self._report())

    def close(self) -> None:
        self._watch.close()
        if self._reporter:
            self._reporter.cancel()

    def _note_change(self) -> None:
        with suppress(RuntimeError):  # the server has stopped
            self._loop.call_soon_threadsafe(self._changed.set)

    async def _report(self) -> None:
        reported: list[dict[str, object]] = []
        with suppress(WebSocketDisconnect):
            while await self._changed.wait():
                self._changed.clear()
                large = (each for each in self._watch.downloads if each.total_bytes > _SHOWN_BYTES)
                if (downloads := [asdict(each) for each in large]) != reported:
                    await self._socket.send_json({"type": "downloads", "downloads": downloads})
                    reported = downloads
                await asyncio.sleep(_REPORT_S)
