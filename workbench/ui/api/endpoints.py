"""The functions of the Gradio API. Their docstrings are what its users and MCP clients read."""

import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal, TypeVar

import gradio as gr
from fastapi import Request
from gradio.events import api
from pydantic import BaseModel, ValidationError

from workbench.defaults import TARGET_S
from workbench.engine.aio import in_thread
from workbench.errors import WorkbenchError
from workbench.server import openai
from workbench.server.encoding import encode_file
from workbench.server.errors import describe
from workbench.server.parsing import bad_input
from workbench.server.request_log import ServedRequest
from workbench.server.schemas import SpeechFields
from workbench.ui.api.audio_files import AudioFiles
from workbench.ui.backend.memory_tab import answer_plan
from workbench.ui.backend.messages import PlanMemory, StartSizing
from workbench.ui.backend.shared_state import SharedPageState
from workbench.ui.backend.sizing_job import start_sizing
from workbench.voicebank import store

_Model = TypeVar("_Model", bound=BaseModel)
_MAX_CALLS = 256  # that run at once, and as many that wait
_SESSIONS_KEPT = 100  # Gradio keeps each session's last arguments
_QUEUE_POLL_S = 0.02


class _Speak(SpeechFields):
    text: str


def add_endpoints(blocks: gr.Blocks, shared: SharedPageState, files: AudioFiles) -> dict[str, int]:
    """Return the number that Gradio has given each one, by its name."""
    endpoints, numbers = _Endpoints(shared, files), {}
    with blocks:
        for function in (endpoints.speak, endpoints.voices, endpoints.plan, endpoints.size):
            # For a queued function, Gradio's MCP server would make a request of its own to the
            # host that the caller names, and we would lose the caller's address.
            added = api(function, queue=False, concurrency_limit=None)
            numbers[function.__name__] = added["id"]
    blocks.max_threads, blocks.state_session_capacity = _MAX_CALLS, _SESSIONS_KEPT
    blocks.queue(max_size=_MAX_CALLS)
    # An idle queue would wake a thousand times a second, in the process that makes the speech.
    blocks._queue.sleep_when_free = _QUEUE_POLL_S
    blocks._queue.progress_update_sleep_when_free = 1.0
    blocks._queue.ANAYLTICS_CACHE_FREQUENCY = sys.maxsize  # or pandas sums up after every call
    return numbers


class _Endpoints:
    """Gradio fills in each `request`, and leaves it out of the API."""

    def __init__(self, shared: SharedPageState, files: AudioFiles) -> None:
        self._shared, self._service, self._files = shared, shared.service, files

    async def speak(
        self, request: gr.Request, text: str, voice: str = "", model: str = ""
    ) -> gr.FileData:
        """Turn text into speech, and return a WAV file. Its address works for 10 minutes.

        Args:
            text: What to say.
            voice: A name that `voices` lists. Empty means the model's default.
            model: A model's name, such as piper or kokoro. Empty means the server's own.
        """
        service, request_id = self._service, uuid.uuid4().hex
        with self._serving(request) as caller:
            unread = ServedRequest.of(caller, request_id, 0, {"model": ""})
            with service.requests.checking(unread):
                if service.simulated:
                    raise WorkbenchError("This server simulates a device, so it has no speech.")
                asked = _parse(_Speak, text=text, voice=voice or None, model=model or None)
                if not text.strip():
                    raise WorkbenchError("The text is empty. Give something to say.")
                options = await asked.speak_options(service)
            async with service.speaking(caller, text, options, request_id) as speech:
                most_s = service.limits.spooled_s
                secret = await self._files.add(
                    encode_file(speech, "wav", most_s, "Use /v1/audio/speech")
                )
        # Given a URL, Gradio neither reads the file nor copies it to its cache.
        url = f"{_root_url(caller)}/gradio_api/file={secret}/{request_id}.wav"
        found = gr.FileData(path=url, url=url, orig_name="speech.wav", mime_type="audio/wav")
        return found.model_dump()  # type: ignore[return-value]

    async def voices(self, request: gr.Request, model: str = "") -> dict[str, Any]:
        """List a model's voices, each with its name, language, description and licence.

        Args:
            model: A model's name, such as piper or kokoro. Empty means the server's own.
        """
        with self._serving(request):
            name = _parse(SpeechFields, model=model or None).model
            return (await openai.list_voices(self._service, name)).model_dump()

    async def plan(
        self,
        request: gr.Request,
        model: str,
        memory: str = "24GiB",
        device: Literal["auto", "cpu", "cuda"] = "auto",
        streams: int = 0,
    ) -> dict[str, Any]:
        """Say whether a model fits in some memory, and how that is split. It downloads nothing.

        Args:
            model: A model's name, such as qwen3-tts.
            memory: The memory to plan for, such as 24GiB.
            device: The kind of device. With auto, a large model is planned for a GPU.
            streams: It fits only if this many streams of 10 s can run at once. 0 means any.
        """
        with self._serving(request) as caller, self._service.quota(caller).plans.holding():
            source = self._service.resolve_model(_parse(SpeechFields, model=model).model)
            fields = {"memory": memory, "device": device, "streams": streams or None}
            asked = _parse(PlanMemory, type="plan", source=source, **fields)
            return _result(await in_thread(partial(answer_plan, asked, self._service)), "plan")

    async def size(
        self,
        request: gr.Request,
        model: str,
        gpu: str,
        listeners: int,
        target_s: float = TARGET_S,
        speech_share: float = 1.0,
    ) -> dict[str, Any]:
        """Estimate how many GPUs serve a number of calls at once. It is simulated, not measured.

        Args:
            model: A model's name, such as qwen3-tts.
            gpu: A card's name, such as L4 or H100.
            listeners: The number of calls at the same time.
            target_s: 95% of listeners must hear their first audio within this many seconds.
            speech_share: The share of a call in which the model is heard, up to 1.
        """
        last: dict[str, Any] = {}

        async def keep(message: dict[str, Any]) -> None:
            nonlocal last
            last = message

        with self._serving(request) as caller:
            fields = {"listeners": listeners, "target_s": target_s, "speech_share": speech_share}
            asked = _parse(StartSizing, type="size", model=model, gpu=[gpu], **fields)
            await start_sizing(self._shared, self._service.quota(caller).sizing_s, asked, keep)
            return _result(last, "sized")

    @contextmanager
    def _serving(self, request: gr.Request | Request) -> Iterator[Request]:
        """Gradio's queue runs a call outside the guard's task, so hide saved voices again."""
        previous = store.visitor_folder.set(self._service.public_voices)
        try:
            caller = (
                request.request if isinstance(request, gr.Request) else request
            )  # MCP's is bare
            assert caller is not None
            yield caller
        except WorkbenchError as error:
            raise gr.Error(describe(error)[1].message, print_exception=False) from None
        finally:
            store.visitor_folder.reset(previous)


def _parse(kind: type[_Model], **fields: object) -> _Model:
    """Gradio does not check arguments against their types."""
    try:
        return kind.model_validate(fields)
    except ValidationError as invalid:
        raise bad_input(invalid.errors()[0], "argument", skip=0) from None


def _result(reply: dict[str, Any], wanted: str) -> dict[str, Any]:
    """A reply to the Memory tab, without what only the page needs."""
    if reply["type"] != wanted:
        raise WorkbenchError(reply["message"])
    return {name: reply[name] for name in reply if name not in ("type", "serial", "fields")}


def _root_url(request: Request) -> str:
    """The server's address as this caller sees it. Only that caller is told it."""

    def forwarded(name: str, default: str) -> str:
        return request.headers.get(f"x-forwarded-{name}", default).split(",")[0].strip()

    scheme = "https" if forwarded("proto", "") == "https" else "http"
    return (
        f"{scheme}://{forwarded('host', request.url.netloc)}{forwarded('prefix', '').rstrip('/')}"
    )
