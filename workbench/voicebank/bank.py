"""`VoiceBank`, the public interface to the voices of every model."""

import builtins
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from workbench.audio import clips
from workbench.audio.clips import Clip
from workbench.defaults import SIMULATED
from workbench.errors import VoiceExistsError, WorkbenchError, unknown_name
from workbench.files import as_name, as_path
from workbench.models.catalog import (
    CATALOG,
    DEFAULT_MODEL,
    ModelName,
    ModelSet,
    calling_plugin,
    model_name,
)
from workbench.models.contract import Voice
from workbench.voicebank import files, store
from workbench.voicebank.baker import Baker, RemoteBaker
from workbench.voicebank.cards import read_cards
from workbench.voicebank.folder import (
    EarlierVoice,
    VoiceFolder,
    cannot_replace,
    name_taken,
    unreadable,
)

PathName = str | os.PathLike[str]


class VoiceBank:
    """Lists, bakes and keeps voices. Only baking loads a model's weights.

    A name belongs to its model. `model` is the default for calls that name none, unless only
    another model has a saved voice of that name. The other arguments are as for `Engine`.
    Methods raise `WorkbenchError` for an unknown name, a bad source or a damaged file.
    """

    def __init__(
        self,
        model: ModelName | None = None,
        *,
        voices_dir: PathName | None = None,
        device: str | None = None,
        dtype: str | None = None,
        load_format: str = "auto",
    ) -> None:
        if str(device).startswith(SIMULATED):
            raise WorkbenchError(
                "Baking a voice runs a model's weights, and a simulated device has none. "
                "Give a real device, such as cpu."
            )
        folder = None if voices_dir is None else as_path(voices_dir, "voices_dir")
        self.models = ModelSet(folder, device, dtype, load_format)
        self._model = model  # a class keeps its name only while something refers to it
        self._default = DEFAULT_MODEL if model is None else model_name(model)
        self._bakers: dict[str, Baker] = {}
        self._remote_baker: RemoteBaker | None = None
        if load_format == "dummy" and self.baker().name not in self.models.dummies:
            raise WorkbenchError(
                f"The model {self._default} has no dummy weights. Leave load_format out, "
                "or choose a large model such as qwen3-tts."
            )

    def baker(self, model: ModelName | None = None) -> Baker:
        name, found = self.models.find(self._default if model is None else model_name(model))
        if isinstance(model, type) and type(found) is not model:
            raise WorkbenchError(
                f"This engine already has an earlier model named {name!r}. Create a new engine."
            )
        known = self._bakers.get(name)
        return known or self._bakers.setdefault(name, Baker(self.models, name, self._remote_baker))

    def set_remote_baker(self, remote_baker: RemoteBaker | None) -> None:
        self._remote_baker = remote_baker
        for baker in self._bakers.copy().values():
            baker.remote_baker = remote_baker

    @property
    def loaded_bytes(self) -> int:
        return sum(baker.loaded_bytes for baker in self._bakers.copy().values())

    def unload(self) -> None:
        self._bakers.clear()
        self.models.unload()

    def list(self, model: ModelName | None = None) -> list[Voice]:
        """Saved, then curated, then built-in voices. One that cannot be used has a `problem`."""
        baker = self.baker(model)
        with calling_plugin(self.models.entries[baker.name], "voices"):
            own = {voice.name: voice for voice in baker.model.voices()}
        damaged = {name: path for name, path in unreadable().items() if not baker.is_built_in(name)}
        saved = sorted((damaged | baker.folder.saved()).items())
        found = {name: _describe_saved(name, path, baker) for name, path in saved}
        for name, card in baker.cards().items():
            if name not in found and (card.recipe or name in own):
                about = card.model_dump(include={"language", "description", "source", "licence"})
                voice = own.get(name) or Voice(name, card.language, verified=True)
                found[name] = replace(voice, kind="curated", **about)
        others = [voice for name, voice in own.items() if name not in found]
        return [replace(voice, model=baker.name) for voice in [*found.values(), *others]]

    def bake(
        self,
        name: str,
        source: object,
        *,
        model: ModelName | None = None,
        transcript: str = "",
        language: str | None = None,
        description: str = "",
        licence: str = "",
        overwrite: bool = False,
    ) -> Voice:
        """Bake and save `source`: a voice's name, a blend, `seed:N`, a `Path`, or an embedding.

        A model that clones takes a clip. With its `transcript`, the clip is an example in context.
        Returns the saved voice. A name that is taken is an error, unless `overwrite` is true.
        """
        baker, name = self.baker(model), store.check_name(name)
        _check_may_save(name, baker.folder, baker.is_built_in(name), overwrite)
        if isinstance(source, os.PathLike):
            source = as_path(source, "The source")
            if source.suffix.lower() == files.SUFFIX:
                if not baker.model.takes_safetensors or files.read_header(source):
                    raise WorkbenchError(f"{source.name} is already baked. Import it instead.")
            elif baker.model.takes_clips or source.suffix.lower() in clips.SUFFIXES:
                source = Clip.from_file(source, as_name(transcript, "The transcript"))
        if isinstance(source, Clip) and not baker.model.takes_clips:
            raise WorkbenchError(
                f"{baker.name} cannot clone a voice from a clip. "
                "Choose a model that can, such as pocket-tts or qwen3-tts-base."
            )
        if transcript and not isinstance(source, Clip):
            raise WorkbenchError(
                "A transcript goes with a clip, for a model that clones. Leave it out."
            )
        origin = source if isinstance(source, str) else "an embedding"
        if isinstance(source, Path | Clip):
            origin = source.name
        details = _details(
            name=name, model=baker.family, description=description, source=origin, licence=licence
        )
        data = baker.bake(source)
        if language is not None:
            language = baker.model.check_language(data.language, as_name(language, "language"))
            data = replace(data, language=language)
        baker.folder.save(name, voice := files.BakedVoice(details, data), overwrite)
        return _as_voice(name, voice)

    def edit(
        self,
        name: str,
        *,
        new_name: str | None = None,
        description: str | None = None,
        recipe: str | None = None,
        model: ModelName | None = None,
    ) -> Voice:
        """Rename a saved voice, describe it anew, or bake it from another `recipe`. Returns it.

        What is left out stays as it is. A `new_name` that is taken is an error. With a `recipe`,
        the voice as it was is kept as an earlier version.
        """
        name = store.normalize_name(as_name(name, "The name"))
        new_name = name if new_name is None else store.check_name(new_name)
        folder = self._folder_for(name, model, store.saved_files())
        folder.check_may_change(name)
        if not folder.find_own(name):
            hint = "Only saved voices can be edited, each in its own model."
            raise unknown_name("saved voice", name, filter(folder.is_callers, folder.saved()), hint)
        if not (baker := self._baker_of(folder, model)):
            raise WorkbenchError(f"Say which model the voice {name!r} is for, with model=.")
        try:
            if new_name != name:
                _check_may_save(new_name, folder, baker.is_built_in(new_name), False, renamed=name)
            given = {"description": description, "source": recipe}
            changes = {key: value for key, value in given.items() if value is not None}
            _details(name=new_name, model=baker.family, **changes)
            data = None if recipe is None else baker.bake(recipe)
            return _as_voice(new_name, folder.edit(name, new_name, changes, data))
        except VoiceExistsError:
            raise VoiceExistsError(
                f"There is already a voice named {new_name!r}. Choose another name."
            ) from None

    def remove(self, name: str, *, model: ModelName | None = None, forever: bool = False) -> None:
        """Remove a saved voice. `restore` brings it back, unless it was removed `forever`.

        `forever` deletes its earlier versions too, also those of a voice that is already removed.
        """
        name = store.normalize_name(as_name(name, "The name"))
        if forever and model is None and self._model is not None:
            model = self._default  # never delete another model's voice for good by accident
        candidates = store.saved_files() + (store.earlier_files() if forever else [])
        folder = self._folder_for(name, model, candidates)
        path = folder.find_own(name) or (None if store.guest.get() else unreadable().get(name))
        if not path and not (forever and any(each.name == name for each in folder.history())):
            hint = "Only saved voices can be removed, each from its own model."
            raise unknown_name("saved voice", name, folder.saved(), hint)
        folder.remove(name, path, forever)

    def history(self, model: ModelName | None = None) -> builtins.list[EarlierVoice]:
        """The replaced and removed voices that are kept, from the latest."""
        return self.baker(model).folder.history()

    def restorable(self, model: ModelName | None = None) -> set[str]:
        """The names for which `restore` has something to bring back."""
        baker = self.baker(model)
        hiding = {name for name in baker.folder.saved() if _hides_another(name, baker)}
        return hiding | {voice.name for voice in baker.folder.history()}

    def restore(self, name: str, *, model: ModelName | None = None, version: int = 1) -> None:
        """Bring back a voice that was replaced or removed. `version` is as in `history`.

        The current voice becomes version 1, so a second call undoes the first.
        """
        name = store.check_name(name)
        if not isinstance(version, int):
            raise WorkbenchError(f"The version is {repr(version)[:60]}. Give a number from 1.")
        folder = self._folder_for(name, model, store.earlier_files() + store.saved_files())
        folder.check_may_change(name)
        kept = dict.fromkeys(voice.name for voice in folder.history())
        if name in kept:
            folder.restore(name, version)
            return
        baker = self._baker_of(folder, model) if version == 1 else None
        if baker and _hides_another(name, baker):
            folder.remove(name, folder.find_own(name), forever=False)
        else:
            hint = "Only a voice that was replaced or removed can be restored."
            raise unknown_name("earlier voice", name, kept, hint)

    def export(
        self, name: str, path: PathName, *, model: ModelName | None = None, overwrite: bool = False
    ) -> Path:
        """Write a voice to one file, which `import_` reads on any machine. Returns its path."""
        name, target = as_name(name, "The name"), as_path(path, "The path")
        folder = self._folder_for(store.normalize_name(name), model, store.saved_files())
        if saved := folder.find(name):
            voice = files.read_voice(saved)  # a restored one may hold the name that it once had
            voice = replace(voice, details=voice.details.model_copy(update={"name": name}))
        else:
            card = read_cards().get(name)
            baker = self.baker(model or (card.model if card else None))
            about = card.model_dump(include={"description", "source", "licence"}) if card else {}
            details = _details(name=name, model=baker.family, **about)
            voice = files.BakedVoice(details, baker.bake(name))
        files.write_voice(target, voice, overwrite=overwrite)
        return target

    def import_(self, path: PathName, *, name: str | None = None, overwrite: bool = False) -> Voice:
        """Save an exported voice, under its own name unless another is given."""
        source = as_path(path, "The path")
        details = files.read_voice(source).details
        if details.model not in CATALOG:
            raise unknown_name("model", details.model, CATALOG, f"{source.name} is for that model.")
        baker = self.baker(details.model)
        name = store.check_name(details.name if name is None else name)
        data = baker.read(source).data
        folder = self._folder_of(details.model, data.network)
        _check_may_save(name, folder, folder == baker.folder and baker.is_built_in(name), overwrite)
        voice = files.BakedVoice(details.model_copy(update={"name": name}), data)
        folder.save(name, voice, overwrite)
        return _as_voice(name, voice)

    def _folder_of(self, family: str, network: str) -> VoiceFolder:
        """The folder for a voice of this family and network."""
        by_network = family in CATALOG and bool(self.baker(family).model.network)
        return VoiceFolder(store.folder_name(family, network if by_network else ""))

    def _baker_of(self, folder: VoiceFolder, model: ModelName | None) -> Baker | None:
        family = store.family_of(folder.name)
        bakers = (self.baker(each) for each in (model, family if family in CATALOG else None))
        return next((baker for baker in bakers if baker.folder == folder), None)

    def _folder_for(
        self, name: str, model: ModelName | None, candidates: Iterable[tuple[str, Path]]
    ) -> VoiceFolder:
        """The folder of the call's model, else the bank's, else the only one that has the name."""
        if model is not None or (self._model is not None and _knows(self.baker(), name)):
            return self.baker(model).folder
        folders = set()
        for path in (path for each, path in candidates if each == name):
            if path.parent != store.root():
                folders.add(VoiceFolder(path.relative_to(store.root()).parts[0]))
            elif header := files.read_header(path):
                folders.add(self._folder_of(header.model, header.network))
        if len(folders) > 1:
            names = ", ".join(sorted(folder.name for folder in folders))
            raise WorkbenchError(
                f"Several models have a voice named {name!r}: {names}. "
                "Say which, with model= (--model)."
            )
        return folders.pop() if folders else self.baker().folder


def _details(**fields: str) -> files.VoiceDetails:
    try:
        return files.VoiceDetails(**fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise WorkbenchError(f"Bad {first['loc'][0]}: {first['msg'].lower()}.") from None


def _check_may_save(
    name: str, folder: VoiceFolder, is_built_in: bool, overwrite: bool, renamed: str = ""
) -> None:
    """Raise before a bake if its voice could not be saved. The folder checks again later."""
    if is_built_in and store.guest.get():
        raise cannot_replace(f"The voice {name!r} comes with the model")
    folder.check_save(name, overwrite, renamed)
    if is_built_in and not overwrite:
        raise name_taken(name)


def _knows(baker: Baker, name: str) -> bool:
    if baker.folder.find(name) or baker.is_built_in(name):
        return True
    return any(voice.name == name for voice in baker.folder.history())


def _hides_another(name: str, baker: Baker) -> bool:
    """Whether the caller saved this voice over one that comes back when it is removed."""
    if store.guest.get() or not baker.folder.find_own(name):
        return False
    return baker.is_built_in(name) or baker.folder.find_shared(name) is not None


def _as_voice(name: str, voice: files.BakedVoice) -> Voice:
    about = voice.details.model_dump(exclude={"name"})
    return Voice(name, voice.data.language, kind="saved", **about)


def _describe_saved(name: str, path: Path, baker: Baker) -> Voice:
    try:
        return _as_voice(name, baker.read(path))
    except WorkbenchError as error:
        return Voice(name, "", kind="saved", problem=str(error))
