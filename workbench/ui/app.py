"""Serves an engine: the page and the routes, on one port."""

import html
import logging
import os
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Self

from starlette.middleware import Middleware

from workbench.engine.engine import Engine
from workbench.errors import WorkbenchError, one_line
from workbench.server.acceptor import take_over_accepting
from workbench.server.address import check_address
from workbench.server.connections import limit_connections
from workbench.server.guard import Guard, Key
from workbench.server.metrics import Metrics
from workbench.server.origin import EVERY_ADDRESS, LOOPBACK, Forwarding, is_loopback, parse_proxies
from workbench.server.overflow import Overflow
from workbench.server.owner import Owner
from workbench.server.routes import make_router
from workbench.server.service import Service
from workbench.ui import page
from workbench.ui.zero_gpu import borrow_gpu, is_zero_gpu

_log = logging.getLogger(__name__)
_running: dict[int | None, "App"] = {}  # by the port that was asked for


class App:
    """A running server. In a notebook it displays as the owner's page.

    `url` is its plain address. `owner_url` adds the token that makes a browser the owner. In
    public mode nobody is the owner, and the two are the same.
    """

    def __init__(
        self, url: str, share_url: str | None, owner: Owner | None, cleanup: ExitStack
    ) -> None:
        self.url, self.share_url = url, share_url
        self.owner_url = f"{url}?token={owner.token}" if owner else url
        self._owner, self._cleanup = owner, cleanup

    def __repr__(self) -> str:
        return f"<App at {self.share_url or self.url}>"

    def _repr_html_(self) -> str:
        url = link = frame = html.escape(self.share_url or self.url)
        if self._owner:  # a frame may get no cookies, so its page keeps the token
            token = self._owner.notebook_token
            link, frame = f"{url}?token={token}", f"{url}#token={token}"
        return (
            f'<a href="{link}" target="_blank">{url}</a>'
            f'<iframe src="{frame}" title="TTS Workbench" allow="autoplay; microphone" '
            'style="width: 100%; height: 860px; border: 0"></iframe>'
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
    trusted_network: bool = False,
    trusted_proxies: str | Iterable[str] = (),
) -> App:
    """Serve from a background thread. With no `port`, it takes the first free one from 7860.

    It takes the place of an earlier launch with the same `port`, so a cell can be run again.
    A `host` beyond loopback is served in public mode, unless there is an `api_key` or
    `trusted_network` is set. `X-Forwarded-For` is believed from `trusted_proxies`, which are IP
    addresses or networks.
    """
    if not (isinstance(engine, Engine) and engine.is_threaded and engine.is_running):
        raise WorkbenchError("The app needs an Engine that is open, with threaded=True.")
    key = None if api_key is None else Key(api_key)
    proxies = parse_proxies(trusted_proxies)
    if earlier := _running.get(port):
        earlier.close()
    check_address(host := host.strip("[]"), 0 if port is None else port)
    is_space = "SPACE_ID" in os.environ
    is_public = public or share or is_space
    if not (is_public or key or trusted_network or is_loopback(host)):
        is_public = True
        _log.warning(
            "Other machines can reach %s and there is no key, so public mode is on: visitors have "
            "limits, and your saved voices are hidden. --api-key or --trusted-network lifts it.",
            host,
        )
    gateways = parse_proxies(EVERY_ADDRESS if is_space else LOOPBACK if share else ())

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
            Middleware(Overflow),
            Middleware(Forwarding, proxies, gateways),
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
        config = blocks.server.config
        config.loaded_app = config.app  # without uvicorn's own trust in any proxy on loopback
        limit_connections(config)
        take_over_accepting(blocks.server)
        cleanup.callback(_running.pop, port)
        owner = None if is_public else service.owner
        _running[port] = app = App(url, share_url, owner, cleanup.pop_all())
    return app
