"""The routes that share the page's port."""

from starlette.exceptions import HTTPException
from starlette.middleware.exceptions import ExceptionMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route, Router, WebSocketRoute
from starlette.types import ASGIApp
from starlette.websockets import WebSocket

from workbench.errors import WorkbenchError
from workbench.server.fallback import Fallback
from workbench.server.floor import Floor
from workbench.server.guard import Key
from workbench.server.metrics import Metrics
from workbench.server.omni import OmniSession
from workbench.server.openai import OpenAiRoutes
from workbench.server.room import Room
from workbench.server.service import Service
from workbench.server.sockets import SocketApp
from workbench.server.visitor import Visitor
from workbench.server.wire import RefusalError, refuse


def make_router(
    service: Service, key: Key | None, metrics: Metrics | None, more: list[BaseRoute]
) -> ASGIApp:
    engine = service.engine
    room = Room(engine)
    floor = Floor(room) if service.is_public else None

    async def health(request: Request) -> JSONResponse:
        """It needs no key, since a load balancer has none, and tells little without it."""
        if not engine.is_running:
            return JSONResponse({"status": "stopped"}, status_code=503)
        if not (state := engine.snapshot()).engines:
            return JSONResponse({"status": "restarting"}, status_code=503)
        if key and not key.admits(request):
            return JSONResponse({"status": "ok"})
        figures = {"device": engine.device, "dtype": engine.dtype, "active": state.active}
        if state.replicas:
            figures |= {"replicas": len(state.replicas), "replicas_up": len(state.engines)}
        return JSONResponse({"status": "ok", **figures})

    async def live(socket: WebSocket) -> None:
        await Visitor(service, room, floor, socket).serve()

    async def omni(socket: WebSocket) -> None:
        await OmniSession(service, socket).serve()

    routes = [
        Route("/health", health),
        *([Route("/metrics", metrics.serve)] if metrics else []),
        WebSocketRoute("/v1/audio/speech/stream", SocketApp(omni)),
        *OpenAiRoutes(service).routes(),
        WebSocketRoute("/workbench/live", SocketApp(live)),
        *Fallback(SocketApp(live)).routes("/workbench/live"),
        Route("/workbench/gpu/{ticket}", service.gpu_tokens.receive, methods=["POST"]),
        *more,
    ]
    handlers = dict.fromkeys([WorkbenchError, HTTPException], _refuse)
    return ExceptionMiddleware(Router(routes, redirect_slashes=False), handlers)


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        asked = f"{request.method} {request.url.path[:100]}"
        error = RefusalError(f"{error.detail}: {asked}. Check the address.", error.status_code)
    assert isinstance(error, WorkbenchError)
    return refuse(error)
