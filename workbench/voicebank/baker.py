"""Resolves a request's voice, bakes it once, and caches it on the device."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar, cast

import platformdirs

from workbench.cancellation import KeyedLock
from workbench.errors import WorkbenchError, unknown_name
from workbench.models.catalog import ModelSet
from workbench.models.contract import VoiceData
from workbench.voicebank import files, recipes, store
from workbench.voicebank.cards import VoiceCard, read_cards
from workbench.voicebank.folder import VoiceFolder, unreadable

_MAX_CACHED = 64  # on the device, besides those that requests are using
_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class RemoteBaker:
    """Bakes in another process, so that this process loads no weights."""

    dtype: str
    bake: Callable[[str, VoiceData], VoiceData]  # takes a model's name and an unbaked voice


class VoiceNotCachedError(WorkbenchError):
    """The voice is not loaded here, so its digest is not enough."""


@dataclass(frozen=True, slots=True)
class PackedVoice:
    """A baked voice for another process. If that process has it loaded, the digest is enough."""

    digest: str
    data: VoiceData | None = None

    def unpack(self) -> VoiceData:
        if self.data is None:
            raise VoiceNotCachedError
        return self.data


class Baker:
    """One model's voices. A name means a saved voice first, then a built-in one, then a card."""

    def __init__(
        self, models: ModelSet, source: str, remote_baker: RemoteBaker | None = None
    ) -> None:
        self._models, self.remote_baker = models, remote_baker
        self.name, self.model = models.find(source)
        self.family = models.entries[self.name].family_name
        self.folder = VoiceFolder(store.folder_name(self.family, self.model.network))
        self._lock, self._loading, self._baking = threading.Lock(), KeyedLock(), KeyedLock()
        self._loaded: OrderedDict[Hashable, tuple[object, int]] = OrderedDict()  # with sizes
        self.loaded_bytes = 0

    def cards(self) -> dict[str, VoiceCard]:
        return {name: card for name, card in read_cards().items() if card.model == self.family}

    def is_built_in(self, name: str) -> bool:
        """Whether the name means a voice of this model even when nothing is saved under it."""
        card = self.cards().get(name)
        return bool(card and card.recipe) or self.model.has_voice(name)

    def identify(self, voice: str) -> tuple[str, str]:
        """A voice's network and its language, with no download. Raises for an unknown voice."""
        if (path := self.folder.find(voice)) and (header := files.read_header(path)):
            return header.network, header.language
        if self.model.has_voice(voice):
            name = voice.partition(":")[0]
            return name, next((v.language for v in self.model.voices() if v.name == name), "")
        if (card := self.cards().get(voice)) and card.recipe:
            return self.identify(card.recipe)
        parts = recipes.parse_blend(voice) if recipes.is_blend(voice) else None
        if parts := parts or recipes.draw(voice, self.model):
            return max((weight, self.identify(name)) for name, weight in parts)[1]
        if self.model.takes_any_name:
            return store.check_name(voice), ""
        raise self._unknown(voice)

    def check_named(self, voice: str) -> str:
        """A text may name a listed voice, but no blend or seed: each of those may cost a bake."""
        if self.folder.find(voice) or self.is_built_in(voice) or self.model.takes_any_name:
            return voice
        if recipes.is_blend(voice) or voice.startswith("seed:"):
            raise WorkbenchError(
                f"The text asks for the voice {voice[:60]!r}, and a text can name no blend or "
                "seed. Bake it, and give its name."
            )
        raise self._unknown(voice)

    def load(self, voice: object) -> object:
        """The voice on the device, in the form that the model's `open` takes."""
        if isinstance(voice, PackedVoice):
            return self._cached(voice.digest, lambda: self._put_on_device(voice.unpack()))
        return self._cached(self._key(voice), lambda: self._put_on_device(self.bake(voice)))

    def pack(self, voice: object) -> PackedVoice:
        """The voice in a form that `load` takes on a machine with none of this one's files."""

        def make() -> tuple[PackedVoice, int]:
            data = self.bake(voice)
            size = sum(tensor.nbytes for tensor in data.tensors.values())
            return PackedVoice(files.digest(data), data), size

        return self._cached((PackedVoice, self._key(voice)), make)

    def _cached(self, key: Hashable, make: Callable[[], tuple[_T, int]]) -> _T:
        def find() -> _T | None:
            with self._lock:
                if key not in self._loaded:
                    return None
                self._loaded.move_to_end(key)
                return cast(_T, self._loaded[key][0])

        if (found := find()) is not None:
            return found
        with self._loading.holding(key):  # many requests for one new voice bake it once
            if (found := find()) is not None:
                return found
            with self._models.loading():
                made, size = make()
            most = self.model.voices_bytes
            with self._lock:
                self._loaded[key] = made, size
                self.loaded_bytes += size
                while len(self._loaded) > (1 if self.loaded_bytes > most else _MAX_CACHED):
                    self.loaded_bytes -= self._loaded.popitem(last=False)[1][1]
            return made

    def _put_on_device(self, data: VoiceData) -> tuple[object, int]:
        from workbench.models.runtime.tensors import kept_bytes  # listing voices needs no torch

        placement = self._models.placement
        loaded = self.model.load_voice(data, placement)
        return loaded, kept_bytes(loaded, placement.device)

    def _key(self, voice: object) -> Hashable:
        """The cache key, which changes whenever a saved voice in `voice` changes."""
        if not isinstance(voice, str):
            return files.digest(self.model.embed(voice))
        stats = []
        for path in self.saved_parts(voice).values():
            with suppress(FileNotFoundError):  # it was removed just now
                stats.append(path.stat())
        return voice, *((stat.st_ino, stat.st_mtime_ns, stat.st_size) for stat in stats)

    def saved_parts(self, voice: str) -> dict[str, Path]:
        """The files of the saved voices that a name or a blend is made of."""
        is_blend = recipes.is_blend(voice) and not self.model.has_voice(voice)
        names = [name for name, _ in recipes.parse_blend(voice)] if is_blend else [voice.strip()]
        return {name: path for name in names if (path := self.folder.find(name))}

    def bake(self, voice: object) -> VoiceData:
        """Bake a name, a blend, a seed, a file that the model reads, or an embedding."""
        if not isinstance(voice, str):
            return self._compute(self.model.embed(voice))
        return self._bake_recipe(voice.strip())

    def _bake_recipe(self, recipe: str, use_saved: bool = True) -> VoiceData:
        if use_saved and (path := self.folder.find(recipe)):
            return self.read(path).data
        data = self._resolve(recipe, use_saved)
        if not self.model.bake_version:
            return data
        if self.model.has_voice(recipe) or recipe in self.cards():
            return self._bake_through_cache(recipe, data)
        return self._bake_from_parts(recipe, data) or self._compute(data)

    def _bake_from_parts(self, recipe: str, data: VoiceData) -> VoiceData | None:
        """A part that is not yet baked is baked first, so the cache never changes the sound."""
        if not isinstance(self.model, recipes.BlendsBaked):
            return None
        drawn = recipes.draw(recipe, self.model)
        parts = drawn or recipes.parse_blend(recipe)
        total = sum(weight for _, weight in parts)
        baked = [(self._bake_recipe(name, not drawn), w / total) for name, w in parts if w]
        return self.model.blend_baked(data, baked)

    def _compute(self, data: VoiceData) -> VoiceData:
        # One bake at a time, since listeners need the cores. The first may download the weights,
        # and the download goes on as long as any bake waits for it.
        with self._models.loading(), self._baking.holding(self.name):
            if remote_baker := self.remote_baker:
                return remote_baker.bake(self.name, data)
            with self._models.runners.using_device():
                return self.model.bake(data, self._models.placement)

    def read(self, path: Path) -> files.BakedVoice:
        """Read a voice file. Raises if it is damaged, or is for another model."""
        voice = files.read_voice(path)
        if voice.details.model != self.family:
            raise self._wrong_model(path.stem, voice.details.model)
        try:
            self.model.unbake(voice.data)
        except WorkbenchError as error:
            raise files.damaged(path, str(error)) from None
        return voice

    def _resolve(self, recipe: str, use_saved: bool = True) -> VoiceData:
        """The unbaked voice. Cards and seeds use built-in voices, even if saved ones hide them."""
        if use_saved and (path := self.folder.find(recipe)):
            return self.model.unbake(self.read(path).data)
        if self.model.has_voice(recipe):
            return self.model.read_voice(recipe)
        if (card := self.cards().get(recipe)) and card.recipe:
            return self._resolve(card.recipe, use_saved=False)
        if drawn := recipes.draw(recipe, self.model):
            return self._blend(drawn, use_saved=False)
        if recipes.is_blend(recipe):
            return self._blend(recipes.parse_blend(recipe), use_saved)
        if damaged := unreadable().get(store.normalize_name(recipe)):
            self.read(damaged)  # which raises an error that says what is wrong
        if self.model.takes_any_name:
            return self.model.read_voice(store.check_name(recipe))
        raise self._unknown(recipe)

    def _unknown(self, name: str) -> WorkbenchError:
        path = store.find(name, self.family) or store.find(name)
        if path and (header := files.read_header(path)):
            if header.model != self.family:
                return self._wrong_model(name, header.model)
            return WorkbenchError(
                f"The voice {name!r} is for another model of this family ({header.network[:60]}), "
                f"not {self.name} ({self.model.network}). Bake it again with this one."
            )
        if (card := read_cards().get(name)) and card.model != self.family:
            return self._wrong_model(name, card.model)
        own = (voice.name for voice in self.model.voices())
        known = dict.fromkeys([*own, *self.cards(), *self.folder.saved()])
        return unknown_name("voice", name, known, "`workbench voices list` has them all.")

    def _blend(self, parts: recipes.BlendParts, use_saved: bool) -> VoiceData:
        if not self.model.blends:
            raise WorkbenchError(
                f"The voices of {self.name} are recordings, and cannot be blended. Name one."
            )
        return recipes.blend([(self._resolve(name, use_saved), weight) for name, weight in parts])

    def _wrong_model(self, name: str, model: str) -> WorkbenchError:
        return WorkbenchError(
            f"The voice {name!r} is for the model {model[:60]}, not {self.name}. "
            "Choose that model, or another voice."
        )

    def _bake_through_cache(self, name: str, data: VoiceData) -> VoiceData:
        """The disk cache holds only built-in voices and cards, so its size is bounded."""
        dtype = (self.remote_baker or self._models.placement).dtype
        stem = f"{self.family}-{self.model.bake_version}-{dtype}"
        folder = platformdirs.user_cache_path("tts-workbench") / "voices"
        path = folder / f"{stem}-{files.digest(data)[:24]}{files.SUFFIX}"
        with self._loading.holding(path):  # blends that share a part bake it once
            with suppress(WorkbenchError):
                return self.read(path).data
            baked = self._compute(data)
            with suppress(WorkbenchError, OSError):  # an unwritable cache only costs time
                os.makedirs(folder, exist_ok=True)
                voice = files.BakedVoice(files.VoiceDetails(name=name, model=self.family), baked)
                files.write_voice(path, voice, overwrite=True)
            return baked
