"""Finds the model that has a voice, for clients that list one model's voices and name another."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from workbench.engine.aio import in_thread
from workbench.engine.engine import Engine
from workbench.errors import WorkbenchError
from workbench.models.catalog import Entry
from workbench.server.aliases import is_voice_alias
from workbench.voicebank import recipes
from workbench.voicebank.baker import Baker

_PAIRS_KEPT = 1000


class VoiceLookup:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        # Models with a built-in voice each. A request for one of these needs no thread.
        self._built_in: set[tuple[str, str]] = set()

    async def find_model(self, asked: str, voice: str | None, models: Mapping[str, Entry]) -> str:
        """`asked`, unless the voice belongs to another of `models` and not to that one."""
        if voice is None or is_voice_alias(voice) or (asked, voice) in self._built_in:
            return asked
        return await in_thread(partial(self._search, asked, voice, models))

    def _search(self, asked: str, voice: str, models: Mapping[str, Entry]) -> str:
        engine, baker = self._engine, self._engine.bank.baker(asked)
        if baker.is_built_in(voice):
            if len(self._built_in) < _PAIRS_KEPT:
                self._built_in.add((asked, voice))
            return asked
        if baker.model.takes_any_name or voice.startswith("seed:") or _has(baker, voice):
            return asked
        if self._is_owner(engine.model, voice):  # its voices are those that are listed by default
            return engine.model
        # A voice's name alone never starts the download of a large model.
        available = [n for n, entry in models.items() if n in engine.entries or not entry.wants_gpu]
        owners = [name for name in available if self._is_owner(name, voice)]
        if len(owners) > 1:
            raise WorkbenchError(
                f"The voice {voice[:200]!r} is not one of {asked}'s. These models have it: "
                f"{', '.join(owners)}. Give one of them as the model."
            ).about("voice")
        return owners[0] if owners else asked  # the engine then names the nearest voices

    def _is_owner(self, model: str, voice: str) -> bool:
        with suppress(WorkbenchError):  # a model that cannot be opened is not available
            return _has(self._engine.bank.baker(model), voice)
        return False


def _has(baker: Baker, voice: str) -> bool:
    """Whether a name, or each part of a blend, is a saved or a built-in voice."""

    def has_name(name: str) -> bool:
        return bool(baker.folder.find(name)) or baker.is_built_in(name)

    if has_name(voice.strip()):
        return True
    return recipes.is_blend(voice) and all(has_name(n) for n, _ in recipes.parse_blend(voice))
