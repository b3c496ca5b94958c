"""Profiles: YAML files of settings, ours or SGLang-Omni's."""

import copy
import os
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from workbench.defaults import SIMULATED
from workbench.errors import WorkbenchError, unknown_name
from workbench.files import as_name
from workbench.models.catalog import CATALOG, DEFAULT_MODEL, canonical_name, find_entry, model_name
from workbench.planning import sglang
from workbench.planning.settings import (
    PerModelSettings,
    PoolSettings,
    Settings,
    SettingsSection,
    StageSettings,
    split_switches,
)
from workbench.planning.yaml_files import parse_yaml
from workbench.scheduler.policies import find_policy
from workbench.scheduler.work import Phase
from workbench.text.files import read_text

PATH_KEYS = ("model", "voices_dir", "language_model")  # may be relative to the profile's folder
_IN_WHEEL = Path(__file__).with_name("shipped")
_IN_REPOSITORY = Path(__file__).parents[2] / "profiles"

# A stage (None for the top level), the path to a key in it, and the value (None to remove it).
SettingChange = tuple[Phase | None, tuple[str, ...], object]


@dataclass(frozen=True, slots=True)
class Profile:
    settings: Settings
    written: dict[str, Any]  # the keys as they are in the file
    ignored: tuple[str, ...] = ()
    is_uploaded: bool = False  # if so, its paths may be another machine's

    @property
    def is_sglang(self) -> bool:
        return "config_cls" in self.written

    @property
    def warning(self) -> str:
        if not (keys := ", ".join(self.ignored)):
            return ""
        return f"These keys of SGLang-Omni's mean nothing here, and are ignored: {keys}."

    def overridden(self, **given: object) -> "Profile":
        """A copy with these settings, except any that are None. They are checked when used."""
        update = {key: value for key, value in given.items() if value is not None}
        return replace(self, settings=self.settings.model_copy(update=update))

    def changed(self, model: str, changes: list[SettingChange]) -> "Profile":
        """A copy that keeps the file's stage names and other keys, so SGLang-Omni can read it."""
        model_keys = written = copy.deepcopy(self.written)
        for name, as_written in zip(self.settings.models, written.get("models") or (), strict=True):
            if full_name(name) == full_name(model):
                model_keys = _copy_section(written["models"], as_written)
        for phase, (*sections, key), value in changes:
            part = written if phase is None else self._stage(model_keys, phase, model)
            for section in sections:
                part = _copy_section(part, section)
            part[key] = value
            if value is None and not (phase and written.get("shared")):  # null overrides `shared`
                del part[key]
        new = read_profile(written, "The profile").settings
        models = dict(zip(self.settings.models, new.models.values(), strict=True))
        top = {key[0]: getattr(new, key[0]) for phase, key, _ in changes if phase is None}
        return replace(self, written=written).overridden(stages=new.stages, models=models, **top)

    def _stage(self, model_keys: dict[str, Any], phase: Phase, model: str) -> dict[str, Any]:
        stages = _copy_section(model_keys, "stages")
        theirs = "tts_generation" if model == "voxtral-tts" else "tts_engine"
        names = (name for name in stages if sglang.STAGE_NAMES[name] is phase)
        return _copy_section(stages, next(names, theirs if self.is_sglang else phase.value))


def _copy_section(part: dict[str, Any], key: str) -> dict[str, Any]:
    part[key] = inner = dict(part.get(key) or {})
    return inner


def shipped() -> dict[str, Path]:
    folder = _IN_WHEEL if _IN_WHEEL.is_dir() else _IN_REPOSITORY
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def choose_profile(model: object, profile: object = None, **given: object) -> Profile:
    """`model` may itself name a profile. Settings in `given` that are not None override it."""
    if model is not None and is_profile(model := model_name(model)):
        if profile is not None:
            raise WorkbenchError(f"The model {model!r} is a profile too. Give only one.")
        model, profile = None, model
    if isinstance(profile, Profile):
        found = profile
    elif profile is None or isinstance(profile, Mapping):
        found = read_profile(_as_dict(profile or {}), "The profile")
        check_models(list(found.settings.models), "The profile")
    elif isinstance(profile, str | os.PathLike):
        found = _open(as_name(profile, "The profile"))
    else:
        raise WorkbenchError(f"The profile is {repr(profile)[:60]}. Give a name, a file or a dict.")
    if model == "":
        raise unknown_name("model", "", CATALOG.names())
    return found.overridden(model=model, **given)


def _as_dict(keys: Mapping[Any, Any]) -> dict[Any, Any]:
    """A copy with what a file could hold: paths, policies and models become their names."""
    plain = {}
    for key, value in keys.items():
        if isinstance(value, Mapping):
            value = _as_dict(value)
        elif isinstance(value, os.PathLike):
            value = os.fspath(value)
        elif callable(value) and key in ("model", "policy"):
            value = model_name(value) if key == "model" else find_policy(value)[0]
        plain[key] = value
    return plain


def full_name(name: str) -> str:
    """A model's one canonical spelling: its catalog name, its real path or its hub id."""
    if (known := canonical_name(name)) in CATALOG:
        return known
    path = os.path.expanduser(name)
    return os.path.realpath(path) if os.path.exists(path) else name


def own_keys(settings: PerModelSettings) -> dict[str, Any]:
    keys = set(PerModelSettings.model_fields)
    return settings.model_dump(mode="json", include=keys, exclude_defaults=True)


def settings_for(settings: Settings, model: str) -> PerModelSettings:
    own = {full_name(name): each for name, each in settings.models.items()}.get(full_name(model))
    if full_name(model) != full_name(settings.model or DEFAULT_MODEL):
        return own or PerModelSettings()
    if own and own_keys(settings):
        raise WorkbenchError(
            f"The profile sets {model} both at the top and under models. Choose one."
        )
    return own or settings


def is_profile(name: str) -> bool:
    is_yaml = name.lower().removesuffix(".txt").endswith((".yaml", ".yml"))
    return is_yaml or (name in shipped() and not os.path.exists(name))


def _open(name: str) -> Profile:
    path = Path(os.path.expanduser(name))
    if name in shipped() and not os.path.isfile(path):
        path = shipped()[name]
    elif not (os.path.exists(path) or is_profile(name)):
        raise unknown_name("profile", name, shipped(), "A profile can also be a YAML file.")
    label = f"The profile {name!r}"
    found = read_profile(parse_yaml(read_text(path), label), label)

    def beside(given: str) -> str:
        is_there = given not in CATALOG and os.path.exists(path.parent / given)
        return os.path.abspath(path.parent / given) if is_there else given

    paths = {key: beside(value) for key in PATH_KEYS if (value := getattr(found.settings, key))}
    if (device := found.settings.device or "").startswith(SIMULATED):
        file = split_switches(device)[0]
        paths["device"] = device.replace(SIMULATED + file, SIMULATED + beside(file), 1)
    check_models([beside(model) for model in found.settings.models], label)
    models = {beside(model): own for model, own in found.settings.models.items()}
    return found.overridden(**paths, models=models)


def check_models(models: list[str], label: str) -> None:
    """Raise if a name under a profile's `models` is unknown, or comes twice."""
    names = [full_name(model) for model in models]
    if twice := next((model for model in names if names.count(model) > 1), None):
        raise WorkbenchError(f"{label} has {twice[:200]!r} twice under models. Give it once.")
    for model in models:  # a hub id cannot be checked without the hub, and a folder may be an LM
        if "/" not in model and model not in CATALOG and not os.path.exists(model):
            find_entry(model)


def read_profile(written: object, label: str) -> Profile:
    if not isinstance(written, dict):
        raise WorkbenchError(f"{label} must be keys and values, such as `model: kokoro`.")
    if isinstance(version := written.get("format"), int) and version > 1:
        raise WorkbenchError(f"{label} has a later format than 1. Upgrade TTS Workbench.")
    if "model" in written and "model_path" in written:
        raise WorkbenchError(f"{label} has both model and model_path. Give one of them.")
    ours = {"model" if k == "model_path" else k: v for k, v in written.items() if k != "config_cls"}
    if shared := ours.pop("shared", None):
        try:
            ours["stages"] = sglang.with_shared(ours.get("stages"), shared)
        except WorkbenchError as error:
            raise WorkbenchError(f"{label} is wrong. {error}") from None
    key_filter = _KeyFilter(label, "config_cls" in written)
    try:
        settings = Settings.model_validate(key_filter.apply(ours, Settings, ""))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(key_filter.names.get(part, str(part)) for part in first["loc"])[:200]
        value = "" if isinstance(first["input"], dict) else f" is {reprlib.repr(first['input'])}"
        problem = first["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        place = f": {where}" if where else ""
        raise WorkbenchError(f"{label} is wrong{place}{value}: {problem}.") from None
    return Profile(settings, written, tuple(key_filter.ignored))


class _KeyFilter:
    """Gives stages our names, sets SGLang-Omni's own keys aside, and refuses unknown ones."""

    def __init__(self, label: str, is_sglang_file: bool) -> None:
        self._label, self._is_sglang_file = label, is_sglang_file
        self.ignored: list[str] = []
        self.names: dict[object, str] = {}  # what the file calls each stage

    def apply(self, part: object, section: type[SettingsSection], where: str) -> object:
        if not isinstance(part, Mapping):
            return {} if part is None else part
        kept: dict[object, object] = {}
        for key, value in part.items():
            if section is PoolSettings and (ours := sglang.ENGINE_ALIASES.get(key)):
                if value is not None and part.get(ours) not in (None, value):
                    raise self._error(f"{key} and {ours} are one key. Give it once.")
                key = ours
            field = section.model_fields.get(key)
            if field is None and sglang.is_foreign(str(key), section, self._is_sglang_file):
                self.ignored.append(f"{where}{key}"[:200])
            elif field is None:
                hint = f"It is {f'under {where[:-1]}' if where else 'at the top'}."
                raise self._error(unknown_name("key", str(key), section.model_fields, hint))
            elif key == "stages" and isinstance(value, Mapping):
                kept[key] = self._stages(value, f"{where}stages.")
            elif key == "models" and isinstance(value, Mapping):
                kept[key] = {
                    n: self.apply(v, PerModelSettings, f"models.{n}.") for n, v in value.items()
                }
            elif isinstance(field.default, SettingsSection):
                kept[key] = self.apply(value, type(field.default), f"{where}{key}.")
            elif value is not None:
                kept[key] = value
        return kept

    def _stages(self, stages: Mapping[object, object], where: str) -> dict[Phase, object]:
        kept = {}
        for name, stage in ((str(name), stage) for name, stage in stages.items()):
            if name not in sglang.STAGE_NAMES:
                raise self._error(unknown_name("stage", name, sglang.STAGE_NAMES))
            if (phase := sglang.STAGE_NAMES[name]) in kept:
                raise self._error(f"{self.names[phase]} and {name} are one stage. Give it once.")
            self.names[phase] = name
            kept[phase] = self.apply(stage, StageSettings, f"{where}{name}.")
        return kept

    def _error(self, problem: object) -> WorkbenchError:
        return WorkbenchError(f"{self._label} is wrong. {problem}")
