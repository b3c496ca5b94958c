"""A page's requests to list, save and restore voices. They run in the background."""

import asyncio
import hashlib
import secrets
from contextlib import nullcontext, suppress
from dataclasses import asdict
from functools import partial
from typing import Any

from fastapi import WebSocket, WebSocketDisconnect

from workbench.audio.clips import Clip
from workbench.check.verified import verified_note
from workbench.engine.aio import in_thread
from workbench.engine.failures import as_failure
from workbench.errors import VoiceExistsError, WorkbenchError
from workbench.models.contract import Model
from workbench.server.aliases import VOICE_ALIASES
from workbench.server.errors import refusing_if_out_of_handles
from workbench.ui.backend.job_queue import JobQueue
from workbench.ui.backend.shared_state import SharedPageState
from workbench.ui.backend.voice_messages import ListVoices, RestoreVoice, SaveVoice, VoiceMessage
from workbench.voicebank import store
from workbench.voicebank.folder import cannot_replace

MAX_CHANGES, MAX_LISTS = 4, 64  # that one page may have waiting. A change can hold a clip
_SAVE_CHARS = 1000  # what baking a voice costs a visitor


class VoicesTab:
    def __init__(self, shared: SharedPageState, socket: WebSocket, is_owner: bool) -> None:
        self._service, self._socket, self._is_owner = shared.service, socket, is_owner
        self._bank, self._quota = shared.engine.bank, shared.service.quota(socket)
        self._engine, self._visitor_voices = shared.engine, shared.visitor_voices
        self._changes = JobQueue(MAX_CHANGES, "saves")
        self._lists = JobQueue(MAX_LISTS, "lists of voices")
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
        jobs = self._lists if isinstance(message, ListVoices) else self._changes
        try:
            self._service.check_model(message.model)
            jobs.add(partial(self._answer, message))
        except WorkbenchError as error:
            await self._socket.send_json(_error_reply(message, error))

    def close(self) -> None:
        """Drop what is unfinished. A save that has begun to write completes in its thread."""
        self._changes.cancel()
        self._lists.cancel()

    async def _answer(self, message: VoiceMessage) -> None:
        try:
            with refusing_if_out_of_handles():
                done = await self._change(message)
                async with self._listing:
                    reply = await in_thread(partial(self._describe, message.model)) | done
        except Exception as error:  # the page waits for a reply
            reply = _error_reply(message, as_failure(error, "the server"))
        with suppress(WebSocketDisconnect):
            await self._socket.send_json(reply)

    async def _change(self, message: VoiceMessage) -> dict[str, str]:
        """Save or restore a voice. Returns the fields that tell the page so."""
        if isinstance(message, ListVoices):
            return {}
        name = store.check_name(message.name)
        if isinstance(message, RestoreVoice):
            await in_thread(partial(self._bank.restore, name, model=message.model))
            return {"restored": name}
        with self._quota.charging(_SAVE_CHARS):
            await in_thread(partial(self._save, name, message))
        return {"saved": name}

    def _save(self, name: str, message: SaveVoice) -> None:
        baker, visitors = self._bank.baker(message.model), self._visitor_voices
        is_reserved = name in (*VOICE_ALIASES, baker.model.default_voice)
        if store.guest.get() and is_reserved and not baker.folder.find(name):
            raise cannot_replace(f"The server's callers already use the voice {name!r}")
        source = message.source if isinstance(message.source, str) else Clip(**dict(message.source))
        details = message.model_dump(include={"model", "description", "overwrite"})
        with visitors.saving(baker.folder, name) if visitors else nullcontext():
            self._bank.bake(name, source, **details)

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
            "is_noise": baker.name in self._bank.models.dummies,
            "dummy_caveat": baker.model.dummy_caveat,
            "verified_here": verified,
            "voices": [asdict(voice) for voice in self._bank.list(model)],
            "restorable": sorted(self._bank.restorable(model)),
        }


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


def _error_reply(message: VoiceMessage, error: WorkbenchError) -> dict[str, Any]:
    if isinstance(message, ListVoices):
        return {"type": "error", "message": str(error)}
    exists = isinstance(error, VoiceExistsError)
    return {"type": "not saved", "message": str(error), "exists": exists}
