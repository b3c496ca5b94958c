"""The routes that the components add to another Gradio app, behind that app's own login."""

import math
import weakref
from dataclasses import replace
from typing import Self

from fastapi import FastAPI, Request, Response, WebSocket
from fastapi.requests import HTTPConnection
from gradio.routes import App
from starlette.routing import Mount
from starlette.types import Receive, Scope, Send

from workbench.engine.engine import Engine
from workbench.errors import WorkbenchError
from workbench.lab.assets import read_styles
from workbench.server.access import Access
from workbench.server.errors import HttpError, error_response
from workbench.server.limits import PUBLIC, ServerLimits
from workbench.server.origin import is_same_origin
from workbench.server.service import Service
from workbench.server.sockets import accepted
from workbench.ui.backend.page_socket import PageSocket
from workbench.ui.backend.routes import live_router
from workbench.ui.backend.shared_state import SharedPageState
from workbench.ui.embedded.session import ComponentSession
from workbench.ui.page import file_routes

_STYLES = ("theme", "page", "speaker", "live-view", "widget", "connection", "components")
# The app decides who is spoken to and how much. Behind its proxy, all visitors have one address.
_LIMITS = replace(
    PUBLIC, text_chars=ServerLimits().text_chars, streams=math.inf, period_chars=math.inf
)


class Host:
    """One engine's routes in one app. Every visitor is treated as a public server treats one."""

    def __init__(self, app: App, engine: Engine, path: str) -> None:
        self.path = path
        self.has_view = False  # an app with only players does not show its engine's traffic
        self._app = app
        service = Service(engine, Access(public=True), metrics=False)
        service.limits = _LIMITS
        self._shared = SharedPageState(service)
        weakref.finalize(self, self._shared.close)
        weakref.finalize(self, service.close)
        self._routes = FastAPI(routes=file_routes(""), openapi_url=None)
        self._routes.include_router(live_router(self._serve))
        self._routes.add_exception_handler(WorkbenchError, _refuse)
        styles = read_styles(*_STYLES)
        self._routes.add_route("/styles.css", lambda _: Response(styles, media_type="text/css"))

    @classmethod
    def of(cls, app: App, engine: Engine) -> Self:
        """Mount it on first use, since a component cannot know earlier which app will serve it."""
        mounts = (route.app for route in app.routes if isinstance(route, Mount))
        hosts = [each for each in mounts if isinstance(each, cls)]
        if found := next((each for each in hosts if each._shared.engine is engine), None):
            return found
        # Gradio's server-side renderer passes on only what is under this prefix.
        host = cls(app, engine, f"gradio_api/workbench/{len(hosts)}")
        app.router.routes.insert(0, Mount(f"/{host.path}", host))
        return host

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not await self._is_signed_in(scope):
            refusal = HttpError("Sign in to the app first.", 401)
        elif scope.get("method") != "GET" and not is_same_origin(HTTPConnection(scope)):
            refusal = HttpError("The request comes from a page of another origin.", 403)
        else:
            await self._routes(scope, receive, send)
            return
        if scope["type"] == "http":
            await error_response(refusal)(scope, receive, send)
        else:
            await send({"type": "websocket.close"})

    async def _is_signed_in(self, scope: Scope) -> bool:
        request = Request({"method": "GET", **scope, "type": "http", "app": self._app})
        return await self._app.is_authenticated(request)

    async def _serve(self, request: WebSocket) -> None:
        async with accepted(request) as socket:
            session = ComponentSession(
                self._shared, PageSocket(socket, is_owner=False), lambda: self.has_view
            )
            await session.serve(lambda: self._is_signed_in(request.scope))


async def _refuse(_: Request, error: Exception) -> Response:
    assert isinstance(error, WorkbenchError)
    return error_response(error)
