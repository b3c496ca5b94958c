"""The files that `/speak` returns.

They stay out of Gradio's cache, where a file's name follows from its content and it has no end.
"""

import asyncio
import secrets
import tempfile
from collections.abc import AsyncIterable
from contextlib import suppress
from pathlib import Path

from fastapi import Request, Response
from fastapi.responses import FileResponse

from workbench.server.errors import HttpError

KEPT_S = 600.0
MAX_BYTES = 1 << 30  # of all files together. The oldest go first


class AudioFiles:
    """Only a file's caller is told its secret. It has no lock, so use it from one event loop."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="workbench-", ignore_cleanup_errors=True)
        self._sizes: dict[str, int] = {}  # by secret, the oldest first

    def close(self) -> None:
        self._folder.cleanup()

    async def add(self, parts: AsyncIterable[bytes]) -> str:
        """Keep a WAV file, and return its secret."""
        secret = secrets.token_hex(24)
        try:
            with self._path(secret).open("wb") as file:
                async for part in parts:
                    await asyncio.to_thread(file.write, part)
                size = file.tell()
        except BaseException:
            self._remove(secret)
            raise
        while self._sizes and sum(self._sizes.values()) + size > MAX_BYTES:
            self._remove(next(iter(self._sizes)))
        self._sizes[secret] = size
        asyncio.get_running_loop().call_later(KEPT_S, self._remove, secret)
        return secret

    async def download(self, request: Request) -> Response:
        """The name ends in `SECRET/ID.wav`. `gradio_client` puts the file's whole URL there."""
        folder = request.path_params["name"].rpartition("/")[0]
        if (secret := folder[-48:]) not in self._sizes:
            raise HttpError(
                f"There is no such audio. Check the address: a file is kept for {KEPT_S / 60:.0f} "
                "minutes.",
                404,
            )
        headers = {"cache-control": "private, no-store"}
        return FileResponse(self._path(secret), media_type="audio/wav", headers=headers)

    def _path(self, secret: str) -> Path:
        return Path(self._folder.name, secret)

    def _remove(self, secret: str) -> None:
        self._sizes.pop(secret, None)
        with suppress(OSError):  # Windows keeps a file that is being read, until `close`
            self._path(secret).unlink()
