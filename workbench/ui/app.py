"""Serves an engine: the page and the routes, on one port."""

import html
import logging
import os
from contextlib import ExitStack
from typing import Self

from starlette.middleware import Middleware

from workbench.engine.engine import Engine
from workbench.errors import WorkbenchError, one_line
from workbench.server.address import check_address
from workbench.server.connections import limit_connections
from workbench.server.guard import Guard, Key
from workbench.server.metrics import Metrics
from workbench.server.origin import is_loopback
from workbench.server.routes import make_router
from workbench.server.service import Service
from workbench.ui import page
from workbench.ui.zero_gpu import borrow_gpu, is_zero_gpu

_log = logging.getLogger(__name__)
_running: dict[int | None, "App"] = {}  # by the port that was asked for


class App:
    """A running server. In a notebook it displays as the page."""

    def __init__(self, url: str, share_url: str | None, cleanup: ExitStack) -> None:
        self.url, self.share_url, self._cleanup = url, share_url, cleanup

    def __repr__(self) -> str:
        return f"<App at {self.share_url or self.url}>"

    def _repr_html_(self) -> str:
        url = html.escape(self.share_url or self.url)
        return (
            f'<a href="{url}" target="_blank">{url}</a><iframe src="{url}" title="TTS Workbench" '
            'allow="autoplay; microphone" style="width: 100%; height: 860px; border: 0"></iframe>'
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Hang up on everyone, and free the port. The engine goes on."""
        self._cleanup.close()


def launch(
    engine: Engine,
    host: str = "127.0.0.1",
    port: int | None = None,
    *,
    api_key: str | None = None,
    public: bool = False,
    share: bool = False,
    metrics: bool = True,
) -> App:
    """Serve from a background thread. With no `port`, it takes the first free one from 7860.

    It takes the place of an earlier launch with the same `port`, so a cell can be run again.
    """
    if not (isinstance(engine, Engine) and engine.is_threaded and engine.is_running):
        raise WorkbenchError("The app needs an Engine that is open, with threaded=True.")
    key = None if api_key is None else Key(api_key)
    if earlier := _running.get(port):
        earlier.close()
    check_address(host := host.strip("[]"), 0 if port is None else port)
    is_space = "SPACE_ID" in os.environ
    is_public = public or share or is_space
    if not (key or is_loopback(host)):
        _log.warning("Anyone who can reach %s can use this server. --api-key guards it.", host)

    with ExitStack() as cleanup:
        blocks = page.make_blocks()
        with blocks:
            service = Service(engine, is_public, borrow_gpu(blocks) if is_zero_gpu() else None)
        if service.lockers:
            cleanup.callback(service.lockers.close)
        if totals := Metrics(engine) if metrics else None:
            cleanup.enter_context(engine.listening(totals.note))
        is_open = ("/health", page.STARTUP_PATH).__contains__
        middleware = [
            Middleware(Guard, service, key, is_open, page.FILE_PATHS.fullmatch),
            Middleware(page.Switch, make_router(service, key, totals, page.file_routes())),
        ]
        # The page uses none of Gradio's events, whose queue would poll a thousand times a second.
        blocks._queue.sleep_when_free = blocks._queue.progress_update_sleep_when_free = 0.5
        cleanup.callback(blocks.close, verbose=False)
        try:
            _, url, share_url = blocks.launch(
                server_name=f"[{host}]" if ":" in host else host,
                server_port=port,
                app_kwargs={"middleware": middleware},
                ssr_mode=False,  # its Node proxy would hide our routes
                prevent_thread_lock=True,
                inline=False,
                share=share and not is_space,
                quiet=True,
                **page.looks(),
            )
        except OSError as error:
            raise WorkbenchError(
                f"Cannot serve: {one_line(error)}. Choose another port with --port."
            ) from error
        limit_connections(blocks.server.config)
        cleanup.callback(_running.pop, port)
        _running[port] = app = App(url, share_url, cleanup.pop_all())
    return app
