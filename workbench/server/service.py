"""The state that all routes share, and the one place where they start speech."""

import tempfile
import uuid
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterable
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    ExitStack,
    asynccontextmanager,
    closing,
)
from pathlib import Path
from typing import Annotated, Any, Protocol

from fastapi import Depends
from fastapi.requests import HTTPConnection

from workbench.audio.chunk import AudioChunk
from workbench.engine.aio import speaking
from workbench.engine.engine import Engine
from workbench.engine.heard import HeardText
from workbench.errors import FaultError, WorkbenchError, unknown_name
from workbench.lab.simulated_header import SIMULATED_HEADER, write_header
from workbench.models.catalog import CATALOG, Entry, canonical_name
from workbench.models.contract import Usage
from workbench.scheduler.records import FinishReason
from workbench.server.access import Access
from workbench.server.aliases import VoiceAliases, is_model_alias
from workbench.server.errors import HttpError, refusing_if_out_of_handles
from workbench.server.history_options import HistoryOptions
from workbench.server.limits import PUBLIC, ClientQuota, ServerLimits
from workbench.server.metrics import PrometheusMetrics
from workbench.server.origin import client_address
from workbench.server.request_log import RequestLog, ServedRequest
from workbench.server.socket_text import SocketText
from workbench.server.unknown_fields import IgnoredFieldLog
from workbench.server.voice_lookup import VoiceLookup
from workbench.text.dictionary import LayeredEntries, SharedDictionary
from workbench.voicebank import store

_QUOTAS_KEPT = 10_000


class SpeechLike(Protocol):
    """The part of `Speech` that routes read. ZeroGPU's speech has it too."""

    serial: int
    sample_rate: int
    heard_text: HeardText

    @property
    def finish_reason(self) -> FinishReason | None: ...
    @property
    def committed_chars(self) -> int: ...
    @property
    def usage(self) -> Usage | None: ...
    @property
    def warnings(self) -> tuple[str, ...]: ...
    def __aiter__(self) -> AsyncIterator[AudioChunk]: ...
    def report_played(self, played_s: float) -> None: ...


class Service:
    def __init__(
        self,
        engine: Engine,
        access: Access,
        metrics: bool,
        history: HistoryOptions | None = None,
        dictionary: SharedDictionary | None = None,
    ) -> None:
        self.engine, self.access, self._dictionary = engine, access, dictionary
        self.limits = PUBLIC if access.is_public else ServerLimits()
        self.keeps_history = history is not None and history.is_on
        self.voice_aliases, self.voice_lookup = VoiceAliases(engine), VoiceLookup(engine)
        self.ignored_fields = IgnoredFieldLog()
        self.simulated: str | None = None  # the device's label
        self.speech_headers: dict[str, str] = {}
        if device := engine.simulated:
            self.simulated = device.label
            said = write_header(device.basis, device.name, device.switches)
            self.speech_headers[SIMULATED_HEADER] = said
        self._quotas: OrderedDict[str, ClientQuota] = OrderedDict()
        self._cleanup = ExitStack()
        # In public mode, this empty folder takes the place of the user's saved voices.
        self.public_voices: store.VisitorFolder | None = None
        if access.is_public:
            default_voice = engine.bank.baker().saved_parts(engine.settings.voice or "")
            root = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="workbench-"))
            self.public_voices = store.VisitorFolder(Path(root, "none"), default_voice)
        self.metrics = PrometheusMetrics(engine) if metrics else None
        if self.metrics:
            self._cleanup.enter_context(engine.listening(self.metrics.record))
        self.requests = self._cleanup.enter_context(closing(RequestLog(engine)))
        with self._cleanup:  # the recorder refuses options that another server's contradict
            if history:
                self._cleanup.enter_context(history.recording(engine))
            self._cleanup = self._cleanup.pop_all()

    def close(self) -> None:
        self._cleanup.close()

    @property
    def models(self) -> dict[str, Entry]:
        """The models that a client may name. Any other name could be a path on this machine."""
        in_use = [self.engine.model] if self.access.is_public else list(self.engine.entries)
        return dict(CATALOG) | {name: self.engine.entries[name] for name in in_use}

    def check_model(self, name: str) -> None:
        if name not in self.models:
            raise unknown_name("model", name, self.models)

    def has_model(self, name: str | None) -> bool:
        return name is None or is_model_alias(name) or canonical_name(name) in self.models

    def resolve_model(self, name: str | None) -> str:
        """The model that an API client means. No name, or one of OpenAI's, means the default."""
        if name is None or is_model_alias(name):
            return self.engine.model
        try:
            self.check_model(name := canonical_name(name))
        except WorkbenchError as unknown:
            raise HttpError(str(unknown), 404, "model_not_found").about("model") from None
        return name

    def quota(self, connection: HTTPConnection) -> ClientQuota:
        address = client_address(connection)
        quota = self._quotas.pop(address, None) or ClientQuota(self.limits)
        self._quotas[address] = quota
        if len(self._quotas) > _QUOTAS_KEPT:
            self._quotas.popitem(last=False)
        return quota

    def with_dictionary(self, options: dict[str, Any]) -> dict[str, Any]:
        """Options of `speak`, with the server's pronunciations under the request's own."""
        own = options.get("pronunciations") or {}
        self.limits.check_respellings(own)
        if self._dictionary is None:
            return options
        return options | {"pronunciations": LayeredEntries(own, self._dictionary)}

    @asynccontextmanager
    async def speaking(
        self,
        connection: HTTPConnection,
        text: Iterable[str],
        options: dict[str, Any],
        request_id: str | None = None,
    ) -> AsyncIterator[SpeechLike]:
        """`engine.speak(text, **options)`, within the client's quota. Leaving the block aborts.

        It is recorded and logged under `request_id`.
        """
        self.check_model(options["model"])
        quota = self.quota(connection)
        num_chars = len(text) if isinstance(text, str) else 0  # a `SocketText` charges for itself
        so_far = text.num_chars if isinstance(text, SocketText) else num_chars
        request = ServedRequest.of(connection, request_id or uuid.uuid4().hex, so_far, options)
        if isinstance(text, SocketText) and not text.is_open:
            text = text.text  # some models do better when they have the whole text at the start
        with self.requests.serving(request), refusing_if_out_of_handles(), quota.streams.holding():
            self._check_running()
            quota.check_length(num_chars)
            options = self.with_dictionary(options)
            async with AsyncExitStack() as stack:
                with quota.charging(num_chars):
                    starting = self._start(connection, request, text, options)
                    speech = await stack.enter_async_context(starting)
                self.requests.set_serial(request, speech.serial)
                yield speech

    def _check_running(self) -> None:
        if not self.engine.is_running:
            raise FaultError(
                self.engine.failure or "The engine has stopped. Start the server again."
            )

    def _start(
        self,
        connection: HTTPConnection,
        request: ServedRequest,
        text: Iterable[str],
        options: dict[str, Any],
    ) -> AbstractAsyncContextManager[SpeechLike]:
        """ZeroGPU overrides this, to run large models in its worker."""
        return speaking(self.engine, text, request_id=request.engine_id, **options)


def check_engine(engine: object) -> None:
    if not (isinstance(engine, Engine) and engine.is_threaded and engine.is_running):
        raise WorkbenchError("The app needs an Engine that is open, with threaded=True.")


async def _get_service(connection: HTTPConnection) -> Service:
    service: Service = connection.app.state.service
    return service


ServiceDep = Annotated[Service, Depends(_get_service)]
