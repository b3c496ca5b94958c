"""The voice bank's public face."""

import os
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from workbench.audio import clips
from workbench.audio.clips import Clip
from workbench.errors import VoiceExistsError, WorkbenchError, one_line, unknown_name
from workbench.files import as_name, as_path
from workbench.models.catalog import CATALOG, DEFAULT_MODEL, ModelSet
from workbench.models.contract import Voice, VoiceData
from workbench.voicebank import files, store
from workbench.voicebank.baker import Baker, Oven
from workbench.voicebank.cards import read_cards

PathName = str | os.PathLike[str]


class VoiceBank:
    """Lists, bakes and keeps voices. Only baking loads a model's weights.

    `model` is the one meant where a call names none and its voice does not tell.
    """

    def __init__(
        self,
        model: PathName = DEFAULT_MODEL,
        *,
        voices_dir: PathName | None = None,
        device: str | None = None,
        dtype: str | None = None,
        load_format: str = "auto",
    ) -> None:
        folder = None if voices_dir is None else as_path(voices_dir, "voices_dir")
        self.models = ModelSet(folder, device, dtype, load_format)
        self._default = as_name(model, "The model")
        self._bakers: dict[str, Baker] = {}
        self._oven: Oven | None = None
        if load_format == "dummy" and self.baker().name not in self.models.dummies:
            raise WorkbenchError(
                f"The model {self._default} has no dummy weights. Leave load_format out, "
                "or choose a large model such as qwen3-tts."
            )

    def baker(self, model: PathName | None = None) -> Baker:
        name, _ = self.models.find(self._default if model is None else as_name(model, "The model"))
        known = self._bakers.get(name)
        return known or self._bakers.setdefault(name, Baker(self.models, name, self._oven))

    def bake_elsewhere(self, oven: Oven | None) -> None:
        self._oven = oven
        for baker in self._bakers.copy().values():
            baker.oven = oven

    @property
    def loaded_bytes(self) -> int:
        return sum(baker.loaded_bytes for baker in self._bakers.copy().values())

    def unload(self) -> None:
        self._bakers.clear()
        self.models.unload()

    def list(self, model: PathName | None = None) -> list[Voice]:
        """Saved voices first, then curated ones. One that cannot be used has a `problem`."""
        baker = self.baker(model)
        own = {voice.name: voice for voice in baker.model.voices()}
        found = {}
        for name, path in store.saved().items():
            if voice := _describe_saved(name, path, baker):
                found[name] = voice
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
        model: PathName | None = None,
        transcript: str = "",
        language: str | None = None,
        description: str = "",
        licence: str = "",
        overwrite: bool = False,
    ) -> Voice:
        """Save a voice's name, a blend, `seed:N`, a file's `Path`, or an embedding.

        A model that clones takes a clip. With its `transcript`, the clip is an example in context.
        """
        baker, name = self.baker(model), store.check_name(name)
        _check_consent(name, baker, overwrite)
        if isinstance(source, os.PathLike):
            source = as_path(source, "The source")
            if source.suffix == files.SUFFIX:
                raise WorkbenchError(f"{source.name} is already baked. Import it instead.")
            if baker.model.takes_clips or source.suffix.lower() in clips.SUFFIXES:
                source = Clip.from_file(source, as_name(transcript, "The transcript"))
        if isinstance(source, Clip) and not baker.model.takes_clips:
            raise WorkbenchError(
                f"{baker.name} cannot clone a voice from a clip. "
                "Choose a model that can, such as qwen3-tts-base."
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
            data = replace(
                data,
                language=baker.model.check_language(data.language, as_name(language, "language")),
            )
        return self._save(baker, details, data, overwrite)

    def remove(self, name: str) -> None:
        path = store.find(as_name(name, "The name"))
        if path is None:
            hint = "Only saved voices can be removed." if store.saved() else "No voice is saved."
            raise unknown_name("saved voice", name, store.saved(), hint)
        try:
            path.unlink()
        except OSError as error:
            raise WorkbenchError(f"Cannot remove {str(path)!r}: {one_line(error)}.") from error

    def export(
        self, name: str, path: PathName, *, model: PathName | None = None, overwrite: bool = False
    ) -> Path:
        """Write a voice to one file, which `import_` reads on any machine."""
        name, target = as_name(name, "The name"), as_path(path, "The path")
        if saved := store.find(name):
            voice = files.read_voice(saved)
        else:
            card = read_cards().get(name)
            baker = self.baker(model or (card.model if card else None))
            about = card.model_dump(include={"description", "source", "licence"}) if card else {}
            voice = files.BakedVoice(
                _details(name=name, model=baker.family, **about), baker.bake(name)
            )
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
        _check_consent(name, baker, overwrite)
        return self._save(baker, details.model_copy(update={"name": name}), data, overwrite)

    def _save(
        self, baker: Baker, details: files.Details, data: VoiceData, overwrite: bool
    ) -> Voice:
        voice = files.BakedVoice(details, data)
        files.write_voice(store.place_for(details.name), voice, overwrite=overwrite)
        return _as_voice(details.name, voice)


def _details(**fields: str) -> files.Details:
    try:
        return files.Details(**fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise WorkbenchError(f"Bad {first['loc'][0]}: {first['msg'].lower()}.") from None


def _check_consent(name: str, baker: Baker, overwrite: bool) -> None:
    if not overwrite and (store.find(name) or name in read_cards() or baker.model.has_voice(name)):
        raise VoiceExistsError(
            f"There is already a voice named {name!r}. "
            "Choose another name, or save over it with overwrite=True (--force)."
        )


def _as_voice(name: str, voice: files.BakedVoice) -> Voice:
    about = voice.details.model_dump(exclude={"name"})
    return Voice(name, voice.data.language, kind="saved", **about)


def _describe_saved(name: str, path: Path, baker: Baker) -> Voice | None:
    """None if it is for another model."""
    try:
        voice = files.read_voice(path)
        if voice.details.model != baker.family or not baker.model.is_for(voice.data):
            return None
        return _as_voice(name, baker.read(path))
    except WorkbenchError as error:
        return Voice(name, "", kind="saved", problem=str(error))
