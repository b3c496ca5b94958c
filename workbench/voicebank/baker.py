"""From whatever a request calls its voice to that voice on the device, computed once."""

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
from workbench.voicebank.cards import Card, read_cards
from workbench.voicebank.folder import VoiceFolder, unreadable

_VOICES_KEPT = 64  # on the device, besides those that requests are using
_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class RemoteBaker:
    """Bakes in another process, so that this one need load no weights."""

    dtype: str
    bake: Callable[[str, VoiceData], VoiceData]  # for the model of that name


class VoiceNotCachedError(WorkbenchError):
    """The voice is not loaded here, so its digest is not enough."""


@dataclass(frozen=True, slots=True)
class PackedVoice:
    """A baked voice on its way to another process. One that has it loaded needs only its digest."""

    digest: str
    data: VoiceData | None = None

    def unpack(self) -> VoiceData:
        if self.data is None:
            raise VoiceNotCachedError
        return self.data


class Baker:
    """For one model. A saved voice goes before the model's own, and that before a card's blend."""

    def __init__(
        self, models: ModelSet, source: str, remote_baker: RemoteBaker | None = None
    ) -> None:
        self._models, self.remote_baker = models, remote_baker
        self.name, self.model = models.find(source)
        self.family = models.entries[self.name].family_name
        self.folder = VoiceFolder(store.folder_name(self.family, self.model.network))
        self._lock, self._making, self._baking = threading.Lock(), KeyedLock(), KeyedLock()
        self._loaded: OrderedDict[Hashable, tuple[object, int]] = OrderedDict()  # with sizes
        self.loaded_bytes = 0

    def cards(self) -> dict[str, Card]:
        return {name: card for name, card in read_cards().items() if card.model == self.family}

    def is_built_in(self, name: str) -> bool:
        """Whether the name means a voice of this model even when nothing is saved under it."""
        card = self.cards().get(name)
        return bool(card and card.recipe) or self.model.has_voice(name)

    def load(self, voice: object) -> object:
        """What the model's `open` takes."""
        if isinstance(voice, PackedVoice):
            return self._kept(voice.digest, lambda: self._put_on_device(voice.unpack()))
        return self._kept(self._key(voice), lambda: self._put_on_device(self.bake(voice)))

    def pack(self, voice: object) -> PackedVoice:
        """What `load` takes on a machine that has none of this one's files."""

        def make() -> tuple[PackedVoice, int]:
            data = self.bake(voice)
            return PackedVoice(files.digest(data), data), sum(
                t.nbytes for t in data.tensors.values()
            )

        return self._kept((PackedVoice, self._key(voice)), make)

    def _kept(self, key: Hashable, make: Callable[[], tuple[_T, int]]) -> _T:
        def find() -> _T | None:
            with self._lock:
                if key not in self._loaded:
                    return None
                self._loaded.move_to_end(key)
                return cast(_T, self._loaded[key][0])

        if (found := find()) is not None:
            return found
        with self._making.holding(key):  # so that a crowd with one new voice bakes it once
            if (found := find()) is not None:
                return found
            made, size = make()
            most = self.model.voices_bytes
            with self._lock:
                self._loaded[key] = made, size
                self.loaded_bytes += size
                while len(self._loaded) > (1 if self.loaded_bytes > most else _VOICES_KEPT):
                    self.loaded_bytes -= self._loaded.popitem(last=False)[1][1]
            return made

    def _put_on_device(self, data: VoiceData) -> tuple[object, int]:
        from workbench.models.runtime.tensors import kept_bytes  # listing voices needs no torch

        placement = self._models.placement
        loaded = self.model.load_voice(data, placement)
        return loaded, kept_bytes(loaded, placement.device)

    def _key(self, voice: object) -> Hashable:
        """It changes when a saved voice that it names does."""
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
        """A name, a blend, a seed, the path of a file that the model reads, or an embedding."""
        if not isinstance(voice, str):
            return self._compute(self.model.embed(voice))
        voice = voice.strip()
        if path := self.folder.find(voice):
            return self.read(path).data
        data = self._mix(voice)
        is_named = self.model.has_voice(voice) or voice in self.cards()
        if is_named and self.model.bake_version:
            return self._bake_through_cache(voice, data)
        return self._compute(data) if self.model.bake_version else data

    def _compute(self, data: VoiceData) -> VoiceData:
        # One at a time, since listeners need the cores. The first may download the weights, and
        # that goes on while any other waits.
        with self._baking.holding(self.name):
            if remote_baker := self.remote_baker:
                return remote_baker.bake(self.name, data)
            return self.model.bake(data, self._models.placement)

    def read(self, path: Path) -> files.BakedVoice:
        """A baked voice's file, which must be for this model."""
        voice = files.read_voice(path)
        if voice.details.model != self.family:
            raise self._for_another(path.stem, voice.details.model)
        try:
            self.model.unbake(voice.data)
        except WorkbenchError as error:
            raise files.damaged(path, str(error)) from None
        return voice

    def _mix(self, recipe: str, is_users: bool = True) -> VoiceData:
        """Cards and seeds name the makers' voices, whatever the user has saved over those."""
        if is_users and (path := self.folder.find(recipe)):
            return self.model.unbake(self.read(path).data)
        if self.model.has_voice(recipe):
            return self.model.read_voice(recipe)
        if (card := self.cards().get(recipe)) and card.recipe:
            return self._mix(card.recipe, is_users=False)
        if drawn := recipes.draw(recipe, self.model):
            return self._blend(drawn, is_users=False)
        if recipes.is_blend(recipe):
            return self._blend(recipes.parse_blend(recipe), is_users)
        if damaged := unreadable().get(store.compose(recipe)):
            self.read(damaged)  # which raises an error that says what is wrong
        if self.model.takes_any_name:
            return self.model.read_voice(store.check_name(recipe))
        raise self._unknown(recipe)

    def _unknown(self, name: str) -> WorkbenchError:
        path = store.find(name, self.family) or store.find(name)
        if path and (header := files.read_header(path)):
            if header.model != self.family:
                return self._for_another(name, header.model)
            return WorkbenchError(
                f"The voice {name!r} is for another model of this family ({header.network[:60]}), "
                f"not {self.name} ({self.model.network}). Bake it again with this one."
            )
        if (card := read_cards().get(name)) and card.model != self.family:
            return self._for_another(name, card.model)
        own = (voice.name for voice in self.model.voices())
        known = dict.fromkeys([*own, *self.cards(), *self.folder.saved()])
        return unknown_name("voice", name, known, "`workbench voices list` has them all.")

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
        dtype = (self.remote_baker or self._models.placement).dtype
        stem = f"{self.family}-{self.model.bake_version}-{dtype}"
        folder = platformdirs.user_cache_path("tts-workbench") / "voices"
        path = folder / f"{stem}-{files.digest(data)[:24]}{files.SUFFIX}"
        with suppress(WorkbenchError):
            return self.read(path).data
        baked = self._compute(data)
        with suppress(WorkbenchError, OSError):  # a cache that cannot be written only costs time
            os.makedirs(folder, exist_ok=True)
            voice = files.BakedVoice(files.Details(name=name, model=self.family), baked)
            files.write_voice(path, voice, overwrite=True)
        return baked
