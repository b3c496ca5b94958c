"""The routes that only the page and the components use."""

from collections.abc import Awaitable, Callable

from fastapi import APIRouter, Request, Response, WebSocket

from workbench.server.errors import HttpError
from workbench.server.parsing import read_body
from workbench.server.sockets import accepted
from workbench.ui.backend.control_lock import ControlLock
from workbench.ui.backend.http_fallback import HttpSocket
from workbench.ui.backend.session import PageSession
from workbench.ui.backend.shared_state import SharedPageState
from workbench.ui.owner import Owner
from workbench.ui.zerogpu.service import ZeroGpuService


def backend_router(shared: SharedPageState, owner: Owner) -> APIRouter:
    router = APIRouter(prefix="/workbench", include_in_schema=False)
    service, is_public = shared.service, shared.service.access.is_public
    control_lock = ControlLock(shared) if is_public else None

    async def serve(request: WebSocket) -> None:
        is_owner = not is_public and owner.is_proved_by(request)
        async with accepted(request) as socket:
            await PageSession(shared, control_lock, socket, is_owner).serve()

    router.include_router(live_router(serve))
    if isinstance(service, ZeroGpuService):
        router.post("/gpu/{ticket}", status_code=204)(service.tokens.receive)
    return router


def live_router(serve: Callable[[WebSocket], Awaitable[None]]) -> APIRouter:
    """`/live`, as a WebSocket and over plain HTTP."""
    router = APIRouter()
    http_sockets: dict[str, HttpSocket] = {}
    router.websocket("/live")(serve)

    # This is a POST because a browser names its origin in a POST, but not always in a GET.
    @router.post("/live")
    async def open_http_socket(request: Request) -> Response:
        await read_body(request, 0)
        return HttpSocket(serve, http_sockets)

    @router.post("/live/{token}", status_code=204)
    async def post_messages(token: str, request: Request) -> None:
        if token not in http_sockets:
            raise HttpError("That connection has closed. Open another.", 404)
        await http_sockets[token].deliver(request)

    return router
