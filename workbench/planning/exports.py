"""Writes profiles: an engine's settings, or a file's with a plan's advice taken."""

import os
from collections.abc import Collection, Mapping
from typing import Any

from workbench.models.catalog import DEFAULT_MODEL, hub_ids
from workbench.planning.profiles import (
    PATH_KEYS,
    Profile,
    full_name,
    own_keys,
    read_profile,
    settings_for,
)
from workbench.planning.settings import PerModelSettings, Settings, SettingsSection
from workbench.planning.yaml_files import to_yaml
from workbench.sizes import GIB, MIB, Amount, parse_amount


def profile_keys(
    settings: Settings, now: Mapping[str, Any], without: Collection[str] = ()
) -> dict[str, Any]:
    """The settings, overridden by `now`, as a profile. Per-model keys go under `models`."""
    written: dict[str, Any] = {"format": 1}
    for key, field in Settings.model_fields.items():
        value = now.get(key, getattr(settings, key))
        if (
            key not in (*PerModelSettings.model_fields, *without, "models")
            and value != field.default
        ):
            written[key] = _plain(key, value)
    names = map(full_name, (settings.model or DEFAULT_MODEL, *settings.models))
    if models := {name: own for name in names if (own := own_keys(settings_for(settings, name)))}:
        written["models"] = models
    return written


def rewrite_profile(profile: Profile, now: Mapping[str, Any]) -> str:
    """The profile's YAML, with `now` applied. An SGLang-Omni file gains none of our keys."""
    given, written = profile.settings, dict(profile.written)
    if "models" in written and not profile.is_uploaded:
        sections = (written["models"] or {}).values()
        written["models"] = dict(zip(map(full_name, given.models), sections, strict=True))
    if not profile.is_sglang:
        written = {"format": 1, **{k: v for k, v in written.items() if k != "model_path"}}
    keys = (*PATH_KEYS, "voice", "dtype", "max_requests")
    for key, value in ({key: getattr(given, key) for key in keys} | dict(now)).items():
        if value is not None and (key in written or not profile.is_sglang):
            written[key] = value if profile.is_uploaded and key in PATH_KEYS else _plain(key, value)
    if profile.is_sglang and given.model:
        written["model" if "model" in written else "model_path"] = hub_ids().get(
            given.model, given.model
        )
    read_profile(written, "The plan's profile")
    return to_yaml(written)


def _plain(key: str, value: Any) -> object:
    if key in PATH_KEYS:
        return full_name(os.fspath(value))
    if key == "memory":
        amount = parse_amount(value)
        return amount_as_text(amount) if isinstance(amount, int) else amount
    return value.model_dump(exclude_defaults=True) if isinstance(value, SettingsSection) else value


def amount_as_text(amount: Amount) -> str:
    """With no rounding, which could exceed the device's memory or fall short of a need."""
    if isinstance(amount, float):
        return f"{amount:.12f}".rstrip("0").rstrip(".")
    units = {"GiB": GIB, "MiB": MIB, "GB": 10**9, "MB": 10**6, "B": 1}
    return next(f"{amount // size}{unit}" for unit, size in units.items() if not amount % size)
