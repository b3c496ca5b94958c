"""A page's requests to list and change voices. They run in the background."""

import asyncio
import hashlib
import secrets
from contextlib import nullcontext, suppress
from dataclasses import asdict
from functools import partial
from typing import Any

from fastapi import WebSocket, WebSocketDisconnect

from workbench.check.verified import verified_note
from workbench.engine.aio import in_thread
from workbench.engine.failures import as_failure
from workbench.errors import VoiceExistsError, WorkbenchError
from workbench.models.contract import Model
from workbench.server.aliases import VOICE_ALIASES
from workbench.server.errors import refusing_if_out_of_handles
from workbench.ui.backend.job_queue import JobQueue
from workbench.ui.backend.page_downloads import PageDownloads
from workbench.ui.backend.shared_state import SharedPageState
from workbench.ui.backend.voice_messages import (
    BAKE_CHARS,
    CheckClip,
    DownloadMessage,
    EditVoice,
    ListAllVoices,
    ListVoices,
    RemoveVoice,
    RestoreVoice,
    SaveVoice,
    VoiceChange,
    VoiceMessage,
    VoiceRequest,
)
from workbench.voicebank import store
from workbench.voicebank.baker import Baker
from workbench.voicebank.folder import cannot_replace

MAX_CHANGES, MAX_LISTS = 4, 64  # that one page may have waiting. A change can hold a clip
_CHECK_CHARS = 100  # what checking a clip costs a visitor
_FOUND_BY = ("name", "language", "kind", "description")


class VoicesTab:
    def __init__(self, shared: SharedPageState, socket: WebSocket, is_owner: bool) -> None:
        self._service, self._socket, self._is_owner = shared.service, socket, is_owner
        self._bank, self._quota = shared.engine.bank, shared.service.quota(socket)
        self._engine, self._visitor_voices = shared.engine, shared.visitor_voices
        self._changes = JobQueue(MAX_CHANGES, "saves")
        self._queues: dict[type[VoiceRequest], JobQueue] = {
            ListVoices: JobQueue(MAX_LISTS, "lists of voices"),
            ListAllVoices: JobQueue(MAX_CHANGES, "lists of all voices"),
            CheckClip: JobQueue(MAX_CHANGES, "clips"),
        }
        self._downloads = PageDownloads(socket)
        self._listing = asyncio.Lock()  # so that an older list never follows a newer one

    def identify(self, token: str | None = None) -> None:
        """From now on, the calling task acts for the browser with this secret, or for a new one."""
        token = token or secrets.token_hex()
        if self._visitor_voices:
            self._visitor_voices.open(token)
        elif not self._is_owner:
            store.guest.set(hashlib.sha256(token.encode()).hexdigest())

    async def handle(self, message: VoiceMessage) -> None:
        """Queue the work and return at once. The reply is sent when it is done."""
        if isinstance(message, DownloadMessage):
            self._downloads.handle(message)
            return
        try:
            if not isinstance(message, ListAllVoices):
                self._service.check_model(message.model)
            self._queues.get(type(message), self._changes).add(partial(self._answer, message))
        except WorkbenchError as error:
            await self._socket.send_json(_error_reply(message, error))

    def close(self) -> None:
        """Drop what is unfinished. A save that has begun to write completes in its thread."""
        for jobs in (self._changes, *self._queues.values()):
            jobs.cancel()
        self._downloads.close()

    async def _answer(self, message: VoiceRequest) -> None:
        try:
            with refusing_if_out_of_handles():
                reply = await self._reply_to(message)
        except Exception as error:  # the page waits for a reply
            reply = _error_reply(message, as_failure(error, "the server"))
        with suppress(WebSocketDisconnect):
            await self._socket.send_json(reply)

    async def _reply_to(self, message: VoiceRequest) -> dict[str, Any]:
        if isinstance(message, ListAllVoices):
            return {"type": "all voices", "models": await in_thread(self._describe_all)}
        if isinstance(message, CheckClip):
            self._quota.charge(_CHECK_CHARS)
            await in_thread(partial(self._check_clip, message))
            return {"type": "cloneable", "serial": message.serial}
        done = {} if isinstance(message, ListVoices) else await self._change(message)
        async with self._listing:
            return await in_thread(partial(self._describe, message.model)) | done

    async def _change(self, message: VoiceChange) -> dict[str, str]:
        """Returns the fields that tell the page what was done."""
        name = store.check_name(message.name)
        match message:
            case RestoreVoice():
                await in_thread(partial(self._bank.restore, name, model=message.model))
                return {"restored": name}
            case RemoveVoice():
                await in_thread(partial(self._remove, name, message))
                return {"deleted" if message.forever else "removed": name}
            case EditVoice():
                with self._quota.charging(0 if message.source is None else BAKE_CHARS):
                    edited = await in_thread(partial(self._edit, name, message))
                return {"edited": edited, "was": name}
            case SaveVoice():
                with self._quota.charging(BAKE_CHARS):
                    await in_thread(partial(self._save, name, message))
                return {"saved": name}

    def _save(self, name: str, message: SaveVoice) -> None:
        baker, visitors = self._bank.baker(message.model), self._visitor_voices
        _check_not_reserved(name, baker)
        source = message.source if isinstance(message.source, str) else message.source.as_clip()
        details = message.model_dump(include={"model", "description", "overwrite"})
        with visitors.saving(baker.folder, name) if visitors else nullcontext():
            self._bank.bake(name, source, **details)

    def _edit(self, name: str, message: EditVoice) -> str:
        baker = self._bank.baker(message.model)
        new_name = name if message.new_name is None else store.check_name(message.new_name)
        if new_name != name:
            _check_not_default(name, baker)
            _check_not_reserved(new_name, baker)
        details = message.model_dump(include={"model", "description"})
        return self._bank.edit(name, new_name=new_name, recipe=message.source, **details).name

    def _remove(self, name: str, message: RemoveVoice) -> None:
        baker = self._bank.baker(message.model)
        if not message.forever:
            _check_not_default(name, baker)
        elif baker.folder.find_own(name):
            raise WorkbenchError(f"The voice {name!r} is in use again, so it was not deleted.")
        self._bank.remove(name, model=message.model, forever=message.forever)

    def _check_clip(self, message: CheckClip) -> None:
        if not (model := self._bank.baker(message.model).model).takes_clips:
            raise WorkbenchError(f"{message.model} cannot clone a voice from a clip.")
        model.embed(message.clip.as_clip())

    def _describe_all(self) -> list[dict[str, Any]]:
        """A model that cannot be listed is left out. Choosing it says why."""
        described = []
        for name in self._service.models:
            with suppress(WorkbenchError):
                voices = [
                    {key: getattr(voice, key) for key in _FOUND_BY}
                    for voice in self._bank.list(name)
                    if not voice.problem
                ]
                takes_clips = self._bank.baker(name).model.takes_clips
                described.append({"name": name, "takes_clips": takes_clips, "voices": voices})
        return described

    def _describe(self, model: str) -> dict[str, Any]:
        baker, engine = self._bank.baker(model), self._engine
        verified = (
            "" if engine.simulated else verified_note(baker.name, engine.device, engine.dtype)
        )
        return {
            "type": "voices",
            "model": model,
            "default": baker.model.default_voice,
            "options": sorted(baker.model.options),
            "family_options": _describe_family_options(baker.model),
            "takes_clips": baker.model.takes_clips,
            "blends": baker.model.blends,
            "is_noise": baker.name in self._bank.models.dummies,
            "dummy_caveat": baker.model.dummy_caveat,
            "verified_here": verified,
            "voices": [asdict(voice) for voice in self._bank.list(model)],
            "restorable": sorted(self._bank.restorable(model)),
            "editable": list(filter(baker.folder.is_callers, baker.folder.saved())),
        }


def _check_not_reserved(name: str, baker: Baker) -> None:
    is_reserved = name in (*VOICE_ALIASES, baker.model.default_voice)
    if store.guest.get() and is_reserved and not baker.folder.find(name):
        raise cannot_replace(f"The server's callers already use the voice {name!r}")


def _check_not_default(name: str, baker: Baker) -> None:
    """Without its default voice, a server would refuse every request that names none."""
    is_needed = name in baker.saved_parts(baker.model.default_voice)
    if is_needed and not (baker.is_built_in(name) or baker.folder.find_shared(name)):
        raise WorkbenchError(
            f"This server's default voice needs {name!r}, so it cannot be renamed or removed."
        )


def _describe_family_options(model: Model) -> list[dict[str, object]]:
    """For the page's controls. A default is a checkbox's state, or a field's placeholder."""
    described = []
    for name, option in model.family_options().items():
        default = model.options_type.model_fields[name].get_default(call_default_factory=True)
        placeholder = "" if default is None else str(default)
        shown = bool(default) if option.type is bool else placeholder
        described.append(
            asdict(option) | {"name": name, "type": option.type.__name__, "default": shown}
        )
    return described


def _error_reply(message: VoiceRequest, error: WorkbenchError) -> dict[str, Any]:
    if isinstance(message, CheckClip):
        return {"type": "not cloneable", "serial": message.serial, "message": str(error)}
    if isinstance(message, ListVoices | ListAllVoices):
        return {"type": "error", "message": str(error)}
    exists = isinstance(error, VoiceExistsError)
    return {"type": "not saved", "message": str(error), "exists": exists}
