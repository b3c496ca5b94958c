"""An OpenAI-compatible speech server, as a target."""

import asyncio
import base64
import copy
import json
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext, suppress
from contextvars import ContextVar
from typing import Any

import httpx

from workbench.audio.chunk import AudioChunk
from workbench.clock import clock
from workbench.errors import WorkbenchError, one_line
from workbench.lab.load import RequestSpec
from workbench.lab.pcm import RATES, PcmReader, not_pcm
from workbench.lab.run import SimulatedOn
from workbench.lab.simulated_header import SIMULATED_HEADER, read_header
from workbench.lab.targets import AudioResponse, Target

_ROUTE = "/audio/speech"
_SENT_IF_SET = ("voice", "model", "priority", "tags")
_SOCKETS = 10_000
_ORDER_WAIT_S = 1.0
_NOT_PCM = re.compile(r"^text/|json|mpeg|mp[34]|ogg|opus|flac|aac|webm")
_RATE = re.compile(r"rate=(\d+)")
_client: ContextVar[httpx.AsyncClient] = ContextVar("client")  # each run has its own


class Endpoint(Target):
    """Another server to measure. `url` is its root, its `/v1`, or the speech route itself.

    `sample_rate` is for raw PCM whose headers give none. `extra_body` goes into each request.
    A bad argument raises `WorkbenchError`. Nothing is sent until a run starts. If a reply says
    that the server's device is simulated, that run is marked so.
    """

    def __init__(
        self,
        url: str,
        *,
        model: str | None = None,
        api_key: str | None = None,
        sample_rate: int = 24_000,
        extra_body: Mapping[str, Any] | None = None,
    ) -> None:
        self._url = _speech_route(url)
        if not (isinstance(sample_rate, int) and sample_rate in RATES):
            raise WorkbenchError(f"Bad sample rate {sample_rate!r}. Give one in Hz, such as 24000.")
        if not re.fullmatch(r"[!-~]*", key := (api_key or "").strip()):
            raise WorkbenchError("The API key has spaces or letters beyond ASCII. Copy it again.")
        try:
            self._body = {"model": model or "tts-1", "response_format": "pcm", **(extra_body or {})}
            json.dumps(self._body, allow_nan=False, ensure_ascii=False).encode()
        except (TypeError, ValueError):
            raise WorkbenchError(
                """The extra body must be a JSON object, such as {"stream": true}."""
            ) from None
        self.model = str(self._body["model"])
        self.has_chosen_model = bool(model) or "model" in (extra_body or {})
        self._headers = {"authorization": f"Bearer {key}"} if key else {}
        self._sample_rate = sample_rate
        self._simulated: SimulatedOn | None = None
        self._last: tuple[float, asyncio.Event] | None = None  # when it is due, and if it is sent
        self.name = self._url.netloc.decode()

    @property
    def simulated(self) -> SimulatedOn | None:
        return self._simulated

    def for_one_run(self, seed: int) -> AbstractContextManager[Target]:
        """A copy, since the server may be on another device by the next run."""
        return nullcontext(copy.copy(self))

    def settings(self) -> dict[str, Any]:
        bare = self._url.copy_with(username=None, password=None, query=None)
        return {"url": str(bare), "model": self._body["model"], "sample_rate": self._sample_rate}

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[object]:
        _allow_more_sockets()
        # A limit on connections would queue requests here, and close the open loop.
        limits = httpx.Limits(
            max_connections=None, max_keepalive_connections=64, keepalive_expiry=1
        )
        is_local = self._url.host in ("localhost", "127.0.0.1", "::1")  # never through a proxy
        async with httpx.AsyncClient(
            headers=self._headers, limits=limits, timeout=None, trust_env=not is_local
        ) as client:
            yield _client.set(client)

    @asynccontextmanager
    async def open(self, spec: RequestSpec, planned_s: float) -> AsyncIterator[AudioResponse]:
        """The route takes whole texts, so a streamed one is sent when its last token is written."""
        due_s = planned_s + spec.tokens()[-1][0]
        before = self._last[1] if self._last and self._last[0] == due_s else None
        self._last = due_s, (sent := asyncio.Event())

        async def keep_order(event: str, _: object) -> None:
            """Requests that are due together connect at once, and are then sent in order."""
            if event.endswith("send_request_body.complete"):
                sent.set()
            elif before and event.endswith("send_request_headers.started"):
                with suppress(TimeoutError):
                    await asyncio.wait_for(before.wait(), _ORDER_WAIT_S)

        await asyncio.sleep(due_s - clock())
        body = {"voice": "alloy", **self._body, "input": spec.text}
        body |= {name: value for name in _SENT_IF_SET if (value := getattr(spec, name))}
        try:
            async with _client.get().stream(
                "POST", self._url, json=body, extensions={"trace": keep_order}
            ) as response:
                if not response.is_success:
                    raise await self._refusal(response)
                if (said := response.headers.get(SIMULATED_HEADER)) is not None:
                    self._simulated, self.is_silent = read_header(said), True
                request_id = response.headers.get("x-request-id", "")[:200]
                yield AudioResponse(self._chunks(response), None, spec.language, request_id)
        except httpx.HTTPError as error:
            raise WorkbenchError(
                f"The connection to {self.name} failed: {one_line(error)}. Check that it is up."
            ) from None
        finally:
            sent.set()

    async def _chunks(self, response: httpx.Response) -> AsyncIterator[AudioChunk]:
        kind = response.headers.get("content-type", "").lower()
        if is_events := kind.startswith("text/event-stream"):
            kind = ""
        if _NOT_PCM.search(kind):
            raise not_pcm(repr(kind[:60]))
        stated = _RATE.search(f"{kind} rate={response.headers.get('x-sample-rate')}")
        rate = int(stated[1][:9]) if stated else 0
        reader = PcmReader(rate if rate in RATES else self._sample_rate, "pcm" in kind)
        async for data in _event_audio(response) if is_events else response.aiter_bytes():
            for chunk in reader.read(data):
                yield chunk
        reader.finish()

    async def _refusal(self, response: httpx.Response) -> WorkbenchError:
        said = (await anext(response.aiter_bytes(2000), b"")).decode(errors="replace")
        for secret in self._headers.values():  # some servers quote a key that they refuse
            said = said.replace(secret.removeprefix("Bearer "), "…")
        said = " ".join(filter(str.isprintable, said.split()))[:200]
        return WorkbenchError(f"{self.name} answered {response.status_code}: {said or 'no reason'}")


async def _event_audio(response: httpx.Response) -> AsyncIterator[bytes]:
    async for line in response.aiter_lines():
        if not line.startswith("data:") or line.endswith("[DONE]"):
            continue
        try:
            event = json.loads(line.removeprefix("data:"))
            audio = base64.b64decode(event.get("audio") or "")
        except (ValueError, TypeError, AttributeError):
            raise not_pcm("an event that cannot be read") from None
        if event.get("error"):
            raise WorkbenchError(f"The server sent an error: {repr(event['error'])[:200]}")
        yield audio


def _allow_more_sockets() -> None:
    """Raise the limit on open files. macOS's 256 would look like the server's failures."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < _SOCKETS:
            soft = hard if 0 <= hard < _SOCKETS else _SOCKETS
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def _speech_route(given: str) -> httpx.URL:
    try:
        url = httpx.URL(given.strip())
    except (httpx.InvalidURL, AttributeError, ValueError):
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or not 0 <= (url.port or 0) < 2**16:
        raise WorkbenchError("That is not a server's address. Give one like http://localhost:8000.")
    path = url.path.rstrip("/")
    if not path.endswith(_ROUTE):
        path += _ROUTE if re.search(r"/v\d+$", path) else f"/v1{_ROUTE}"
    return url.copy_with(path=path)
