"""`POST /v1/audio/speech` as OpenAI defines it, and the routes around it."""

import uuid
from functools import partial
from typing import Annotated, get_args

from fastapi import APIRouter, Query, Request, Response

from workbench.audio.encoder import FORMATS, StreamFormat
from workbench.engine.aio import in_thread
from workbench.lab.simulated_header import SIMULATED_HEADER
from workbench.server.aliases import MODEL_ALIASES
from workbench.server.parsing import JsonRoute
from workbench.server.schemas import (
    AbortResponse,
    ModelInfo,
    ModelList,
    SpeechRequest,
    VoiceInfo,
    VoiceList,
)
from workbench.server.service import ServiceDep
from workbench.server.speech_response import SpeechResponse, running_responses
from workbench.server.unknown_fields import IGNORED_HEADER

router = APIRouter(prefix="/v1", route_class=JsonRoute)
_BINARY = {"schema": {"type": "string", "format": "binary"}}
_SPEECH_RESPONSE = {
    "description": "The audio as it is made. With `sse`, `speech.audio.delta` events that hold it "
    "in base64, and then `speech.audio.done`. With `stream` false, a whole file.",
    "content": {
        **{FORMATS[name].media_type: _BINARY for name in get_args(StreamFormat)},
        "text/event-stream": {"schema": {"type": "string"}},
    },
    "headers": {
        "X-Request-Id": {"description": "Percent-encoded.", "schema": {"type": "string"}},
        IGNORED_HEADER: {
            "description": "The request's fields that had no effect, percent-encoded.",
            "schema": {"type": "string"},
        },
        SIMULATED_HEADER: {
            "description": "Only from a simulated device, whose audio is silence. "
            "Such as `estimated; device=H100`.",
            "schema": {"type": "string"},
        },
    },
}


@router.post("/audio/speech", response_class=Response, responses={200: _SPEECH_RESPONSE})
async def create_speech(body: SpeechRequest, request: Request, service: ServiceDep) -> Response:
    """Stream speech. The headers wait for the first audio, and a disconnect aborts the request."""
    return SpeechResponse(service, request, body, body.request_id or uuid.uuid4().hex)


@router.delete("/audio/speech/{request_id:path}")
async def abort_speech(request_id: str, request: Request) -> AbortResponse:
    """Abort a running request that came from your address, with your `Authorization` header."""
    running_responses(request).abort(request, request_id)
    return AbortResponse(id=request_id)


@router.get("/audio/models", response_model_exclude_none=True)
@router.get("/models", response_model_exclude_none=True)
async def list_models(service: ServiceDep) -> ModelList:
    """List the models, with their licences and what they have been tested on."""
    models = [await get_model(name, service) for name in (*service.models, *MODEL_ALIASES)]
    return ModelList(data=models, models=models)


@router.get("/models/{model:path}", response_model_exclude_none=True)
async def get_model(model: str, service: ServiceDep) -> ModelInfo:
    """Describe one model."""
    entry = service.models[root := service.resolve_model(model)]
    return ModelInfo(
        id=model,
        root=root,
        licence=entry.licence,
        verified=entry.verified,
        simulated=service.simulated,
    )


@router.get("/audio/voices")
async def list_voices(
    service: ServiceDep,
    model: Annotated[str | None, Query(description="By default, the server's own.")] = None,
) -> VoiceList:
    """List a model's voices."""
    model = service.resolve_model(model)
    voices = [
        VoiceInfo(
            id=voice.name,
            name=voice.name,
            language=voice.language,
            description=voice.description,
            speakers=list(voice.speakers),
            licence=voice.licence,
        )
        for voice in await in_thread(partial(service.engine.voices, model))
        if not voice.problem
    ]
    return VoiceList(model=model, voices=voices)
