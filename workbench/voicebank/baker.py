"""From whatever a request calls its voice to that voice on the device, computed once."""

import os
import threading
from collections import OrderedDict
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path

import platformdirs

from workbench.errors import WorkbenchError, unknown_name
from workbench.models.catalog import ModelSet
from workbench.models.contract import VoiceData
from workbench.voicebank import files, recipes, store
from workbench.voicebank.cards import Card, read_cards

_VOICES_KEPT = 64  # on the device, besides those that requests are using


class Baker:
    """For one model. A saved voice goes before the model's own, and that before a card's blend."""

    def __init__(self, models: ModelSet, source: str) -> None:
        self._models = models
        self.name, self.model = models.find(source)
        self.family = models.entries[self.name].family_name
        self._lock, self._bake_lock = threading.Lock(), threading.Lock()
        self._loaded: OrderedDict[Hashable, tuple[object, int]] = OrderedDict()  # with sizes
        self.loaded_bytes = 0

    def cards(self) -> dict[str, Card]:
        return {name: card for name, card in read_cards().items() if card.model == self.family}

    def load(self, voice: object) -> object:
        """What the model's `open` takes."""
        key = self._key(voice)
        with self._lock:
            if key in self._loaded:
                self._loaded.move_to_end(key)
                return self._loaded[key][0]
        with self._bake_lock:  # so that a crowd with one new voice bakes it once
            return self._loaded[key][0] if key in self._loaded else self._load_new(key, voice)

    def _load_new(self, key: Hashable, voice: object) -> object:
        from workbench.models.tensors import kept_bytes  # listing voices needs no torch

        placement = self._models.placement
        loaded = self.model.load_voice(self.bake(voice), placement)
        size, most = kept_bytes(loaded, placement.device), self.model.voices_bytes
        with self._lock:
            self._loaded[key] = loaded, size
            self.loaded_bytes += size
            while len(self._loaded) > (1 if self.loaded_bytes > most else _VOICES_KEPT):
                self.loaded_bytes -= self._loaded.popitem(last=False)[1][1]
        return loaded

    def _key(self, voice: object) -> Hashable:
        """It changes when a saved voice that it names does."""
        if not isinstance(voice, str):
            return files.digest(self.model.embed(voice))
        is_blend = recipes.is_blend(voice) and not self.model.has_voice(voice)
        names = [name for name, _ in recipes.parse_blend(voice)] if is_blend else [voice.strip()]
        stats = [path.stat() for path in map(store.find, names) if path]
        return voice, *((stat.st_ino, stat.st_mtime_ns, stat.st_size) for stat in stats)

    def bake(self, voice: object) -> VoiceData:
        """A name, a blend, a seed, the path of a file that the model reads, or an embedding."""
        if not isinstance(voice, str):
            return self.model.bake(self.model.embed(voice), self._models.placement)
        voice = voice.strip()
        if path := store.find(voice):
            return self.read(path).data
        data = self._mix(voice)
        is_named = self.model.has_voice(voice) or voice in self.cards()
        if is_named and self.model.bake_version:
            return self._bake_through_cache(voice, data)
        return self.model.bake(data, self._models.placement) if self.model.bake_version else data

    def read(self, path: Path) -> files.BakedVoice:
        """A baked voice's file, which must be for this model."""
        voice = files.read_voice(path)
        if voice.details.model != self.family:
            raise self._for_another(path.stem, voice.details.model)
        try:
            self.model.essence(voice.data)
        except WorkbenchError as error:
            raise files.damaged(path, str(error)) from None
        return voice

    def _mix(self, recipe: str, is_users: bool = True) -> VoiceData:
        """Cards and seeds name the makers' voices, whatever the user has saved over those."""
        if is_users and (path := store.find(recipe)):
            return self.model.essence(self.read(path).data)
        if self.model.has_voice(recipe):
            return self.model.read_voice(recipe)
        if (card := self.cards().get(recipe)) and card.recipe:
            return self._mix(card.recipe, is_users=False)
        if drawn := recipes.draw(recipe, self.model):
            return self._blend(drawn, is_users=False)
        if recipes.is_blend(recipe):
            return self._blend(recipes.parse_blend(recipe), is_users)
        if self.model.takes_any_name:
            return self.model.read_voice(store.check_name(recipe))
        if (card := read_cards().get(recipe)) and card.model != self.family:
            raise self._for_another(recipe, card.model)
        known = [*(voice.name for voice in self.model.voices()), *self.cards(), *store.saved()]
        raise unknown_name(
            "voice", recipe, dict.fromkeys(known), "`workbench voices list` has them all."
        )

    def _blend(self, parts: recipes.Parts, is_users: bool) -> VoiceData:
        if not self.model.blends:
            raise WorkbenchError(
                f"The voices of {self.name} are recordings, and cannot be blended. Name one."
            )
        return recipes.blend([(self._mix(name, is_users), weight) for name, weight in parts])

    def _for_another(self, name: str, model: str) -> WorkbenchError:
        return WorkbenchError(
            f"The voice {name!r} is for the model {model[:60]}, not {self.name}. "
            "Choose that model, or another voice."
        )

    def _bake_through_cache(self, name: str, data: VoiceData) -> VoiceData:
        """Only the makers' voices and the cards are kept here, so the folder has a bound."""
        placement = self._models.placement
        stem = f"{self.family}-{self.model.bake_version}-{placement.dtype}"
        folder = platformdirs.user_cache_path("tts-workbench") / "voices"
        path = folder / f"{stem}-{files.digest(data)[:24]}{files.SUFFIX}"
        with suppress(WorkbenchError):
            return self.read(path).data
        baked = self.model.bake(data, placement)
        with suppress(WorkbenchError, OSError):  # a cache that cannot be written only costs time
            os.makedirs(folder, exist_ok=True)
            voice = files.BakedVoice(files.Details(name=name, model=self.family), baked)
            files.write_voice(path, voice, overwrite=True)
        return baked
