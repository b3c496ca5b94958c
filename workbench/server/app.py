"""Builds the FastAPI app."""

import atexit
import os
import re
import threading
import uuid
import weakref
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from importlib.resources import files
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, PlainTextResponse, RedirectResponse
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import TypeAdapter
from starlette.exceptions import HTTPException

from workbench.engine.engine import Engine
from workbench.errors import WorkbenchError
from workbench.models.catalog import family_options
from workbench.server import explanations, omni, openai
from workbench.server.access import Access
from workbench.server.address import listen
from workbench.server.background import BackgroundServer
from workbench.server.cors import ApiCors
from workbench.server.errors import ErrorResponse, HttpError, error_response
from workbench.server.guard import Guard, HandleShortage
from workbench.server.history_options import HistoryOptions
from workbench.server.origin import ForwardedFor
from workbench.server.parsing import bad_input
from workbench.server.pronunciations import DictionarySource, load_dictionary
from workbench.server.request_log import ServedRequest
from workbench.server.schemas import HealthResponse
from workbench.server.service import Service, ServiceDep, check_engine
from workbench.server.speech_response import RunningResponses
from workbench.version import VERSION

_DESCRIPTION = """Streaming text to speech, compatible with OpenAI's clients.

To send text token by token, open a WebSocket to `/v1/audio/speech/stream`. It speaks the protocol
of vLLM-Omni, which OpenAPI cannot describe."""
_ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorResponse, "description": "Refused. A 429 has `Retry-After`."},
    "5XX": {"model": ErrorResponse, "description": "The model or the machine failed."},
}
_health_router, _metrics_router = APIRouter(), APIRouter()


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """The schema, with the families' own options among the fields of a speech request."""
        schema = super().openapi()
        request = schema["components"]["schemas"]["SpeechRequest"]
        for name, option in family_options(self.state.service.models.values()).items():
            about = {"title": option.label, "description": option.description}
            request["properties"][name] = TypeAdapter(option.type).json_schema() | about
        return schema


def create_app(
    engine: Engine,
    *,
    api_key: str | None = None,
    public: bool = False,
    metrics: bool = True,
    trusted_network: bool = False,
    trusted_proxies: str | Iterable[str] = (),
    allow_origins: str | Iterable[str] = (),
    dictionary: DictionarySource | None = None,
    history: bool = True,
    history_dir: str | os.PathLike[str] | None = None,
    history_size: int | str | None = None,
    history_text: bool = False,
) -> FastAPI:
    """The HTTP and WebSocket API without the page, to serve alone or to mount in your own app.

        app = FastAPI()
        app.mount("/tts", workbench.create_app(engine))

    The options are those of `launch`. Requests that arrive from the network are refused unless
    there is an `api_key`, or `public` or `trusted_network` is set. The app needs no lifespan
    events, and never closes the engine. Raises `WorkbenchError` for a bad option.
    """
    check_engine(engine)
    access = Access(api_key, public, trusted_network, trusted_proxies, allow_origins=allow_origins)
    recording = HistoryOptions(history, history_dir, history_size, history_text)
    service = Service(engine, access, metrics, recording, load_dictionary(dictionary))
    app = build_app(service)
    atexit.register(service.close)
    weakref.finalize(app, _close_soon, service).atexit = False
    return app


def _close_soon(service: Service) -> None:
    """The garbage collector may call this in a thread that holds a lock which closing needs."""
    atexit.unregister(service.close)
    threading.Thread(target=service.close, name="workbench-close").start()


@contextmanager
def serve_api(
    engine: Engine,
    host: str,
    port: int,
    *,
    metrics: bool,
    history: HistoryOptions,
    dictionary: DictionarySource | None = None,
    **access_options: Any,
) -> Iterator[str]:
    """`workbench --no-page`: serve from a background thread, and yield the address."""
    access = Access(**access_options)
    access.listen_on(host)
    with (
        closing(Service(engine, access, metrics, history, load_dictionary(dictionary))) as service,
        closing(BackgroundServer(build_app(service), host, listen(host, port))) as server,
    ):
        yield server.url


def build_app(service: Service, page_files: re.Pattern[str] | None = None) -> FastAPI:
    """`page_files` matches the static files of a page that the caller will add at `/`."""
    app = _Api(
        title="TTS Workbench",
        version=VERSION,
        description=_DESCRIPTION,
        servers=[{"url": "."}],  # relative, so that it holds behind a proxy's prefix
        docs_url=None,  # FastAPI's own docs pages load their scripts from a CDN
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers=dict.fromkeys(
            [WorkbenchError, HTTPException, RequestValidationError], _handle_error
        ),
    )
    app.state.service, app.state.running_responses = service, RunningResponses()
    app.state.explainer = explanations.Explainer(service)
    # This only documents the key. `Guard` checks it.
    bearer = [Depends(HTTPBearer(auto_error=False))] if service.access.key else []
    app.include_router(openai.router, dependencies=bearer, responses=_ERRORS)
    app.include_router(explanations.router, dependencies=bearer, responses=_ERRORS)
    app.include_router(omni.router)
    app.include_router(_health_router)
    if service.metrics:
        app.include_router(_metrics_router, dependencies=bearer)
    for route in list(app.routes):  # FastAPI does not answer HEAD by itself
        if isinstance(route, APIRoute) and "GET" in route.methods:
            app.head(route.path, include_in_schema=False)(route.endpoint)
    app.add_route("/docs", _docs, include_in_schema=False)
    app.mount("/docs/static", StaticFiles(packages=[("fastapi_offline", "static")]))
    if page_files is None:
        app.add_route("/", lambda _: RedirectResponse("docs"), include_in_schema=False)
    # The last one added sees a request first.
    app.add_middleware(Guard, service, page_files)
    app.add_middleware(ForwardedFor, service.access.proxies, service.access.gateways)
    app.add_middleware(HandleShortage)
    if service.access.origins.pattern:
        app.add_middleware(ApiCors, service.access.origins)
    return app


@_health_router.get(
    "/health",
    response_model_exclude_none=True,
    responses={503: {"model": HealthResponse, "description": "The engine cannot speak."}},
)
async def health(request: Request, response: Response, service: ServiceDep) -> HealthResponse:
    """Say whether the engine can speak. This needs no key, so that a load balancer can ask."""
    engine, key = service.engine, service.access.key
    state = engine.snapshot() if engine.is_running else None
    if not (state and state.engines):
        response.status_code = 503
        return HealthResponse(status="restarting" if state else "stopped")
    if key and not key.admits(request):
        return HealthResponse(status="ok")
    return HealthResponse(
        status="ok",
        device=engine.simulated.public_name if engine.simulated else engine.device,
        dtype=engine.dtype,
        active=state.active,
        replicas=len(state.replicas) if state.replicas else None,
        replicas_up=len(state.engines) if state.replicas else None,
        simulated=service.simulated,
    )


@_metrics_router.get("/metrics", response_class=PlainTextResponse)
def metrics(service: ServiceDep) -> Response:
    """Counters, gauges and histograms, in Prometheus's text format."""
    assert service.metrics is not None
    return Response(service.metrics.render(), media_type=CONTENT_TYPE_LATEST)


async def _docs(_: Request) -> HTMLResponse:
    return HTMLResponse((files("workbench.server") / "docs.html").read_bytes())


async def _handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        error = bad_input(error.errors()[0], "body", skip=1)
    elif isinstance(error, HTTPException):
        asked = f"{request.method} {request.url.path[:100]}"
        error = HttpError(f"{error.detail}: {asked}. Check the address.", error.status_code)
    assert isinstance(error, WorkbenchError)
    response = error_response(error)
    if request.scope.get("endpoint") is openai.create_speech and request.method == "POST":
        unread = ServedRequest.of(request, uuid.uuid4().hex, 0, {"model": ""})
        request.app.state.service.requests.end(unread, error)
        response.headers["x-request-id"] = unread.id
    return response
