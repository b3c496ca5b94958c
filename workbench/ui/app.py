"""`launch` serves the page and the API on one port."""

import html
import logging
import os
import secrets
from collections.abc import Iterable
from contextlib import ExitStack, closing
from typing import Self
from urllib.parse import urlsplit

from gradio import networking

from workbench.engine.engine import Engine
from workbench.errors import one_line
from workbench.server.access import Access, is_space
from workbench.server.address import listen
from workbench.server.app import build_app
from workbench.server.background import BackgroundServer
from workbench.server.history_options import HistoryOptions
from workbench.server.pronunciations import DictionarySource, load_dictionary
from workbench.server.service import Service, check_engine
from workbench.ui import page
from workbench.ui.api.audio_files import AudioFiles
from workbench.ui.api.endpoints import add_endpoints
from workbench.ui.api.routes import HAS_MCP, api_routes
from workbench.ui.backend.routes import backend_router
from workbench.ui.backend.shared_state import SharedPageState
from workbench.ui.owner import Owner, OwnerLink
from workbench.ui.zerogpu import space
from workbench.ui.zerogpu.service import ZeroGpuService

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
        """Disconnect every client, and free the port. The engine keeps running."""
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
    allow_origins: str | Iterable[str] = (),
    dictionary: DictionarySource | None = None,
    history: bool = True,
    history_dir: str | os.PathLike[str] | None = None,
    history_size: int | str | None = None,
    history_text: bool = False,
) -> App:
    """Serve from a background thread. With no `port`, take the first free one from 7860.

    It replaces an earlier launch with the same `port`, so a notebook's cell can be run again.
    A `host` beyond loopback is served in public mode, unless there is an `api_key` or
    `trusted_network` is set. `X-Forwarded-For` is believed from `trusted_proxies`, which are IP
    addresses or networks. Raises `WorkbenchError` for a bad option or a port that is in use.

    Pages and extensions of `allow_origins` may call the API. `dictionary` is a file or a mapping
    of pronunciations for every request.

    Unless `history` is False, requests' timings are kept on disk: in `history_dir`, within
    `history_size` (256MiB by default), and with their text only if `history_text` is set.
    """
    check_engine(engine)
    access = Access(api_key, public, trusted_network, trusted_proxies, share, allow_origins)
    owner, words = Owner(), load_dictionary(dictionary)
    recording = HistoryOptions(history, history_dir, history_size, history_text)
    if earlier := _running.get(port):
        earlier.close()
    with ExitStack() as cleanup:
        listener = cleanup.enter_context(listen(host := host.strip("[]"), port))
        access.listen_on(host)
        blocks = page.make_blocks(has_key=access.key is not None)
        if space.is_zero_gpu():
            run_on_gpu = space.connect(blocks)
            service: Service = ZeroGpuService(engine, access, metrics, recording, run_on_gpu, words)
        else:
            service = Service(engine, access, metrics, recording, words)
        cleanup.callback(service.close)
        api = build_app(service, page.STATIC_PATHS)
        shared = cleanup.enter_context(closing(SharedPageState(service)))
        api.include_router(backend_router(shared, owner))
        api.add_middleware(OwnerLink, owner, access.key)
        files = cleanup.enter_context(closing(AudioFiles()))
        endpoints = add_endpoints(blocks, shared, files)
        gradio = page.add_routes(api, blocks, HAS_MCP)
        api.routes.extend(api_routes(gradio, blocks._queue, endpoints, files))
        server = BackgroundServer(api, host, listener)
        cleanup.callback(server.close)
        # ZeroGPU reads our port from here, to close the sockets that its forked worker inherits.
        blocks.server = server.uvicorn  # type: ignore[assignment]
        share_url = _share(host, server.port) if share and not is_space() else None
        cleanup.callback(_running.pop, port)
        app = App(server.url, share_url, None if access.is_public else owner, cleanup.pop_all())
        _running[port] = app
    return app


def _share(host: str, port: int) -> str | None:
    # Gradio documents its tunnel only as `Blocks.launch(share=True)`, which runs its own server.
    try:
        address = networking.setup_tunnel(
            local_host=host,
            local_port=port,
            share_token=secrets.token_urlsafe(32),
            share_server_address=None,
            share_server_tls_certificate=None,
        )
    except Exception as error:
        _log.warning("Cannot make a public link: %s. The local address works.", one_line(error))
        return None
    url = urlsplit(address)._replace(scheme="https").geturl()
    print(f"The public link is {url} (it lasts for up to a week)", flush=True)
    return url
