"""The Memory tab: plans a model's memory, and exports the engine's settings as a profile."""

import re
from dataclasses import replace
from typing import Any

from workbench.defaults import SIMULATED
from workbench.engine.engine import Engine
from workbench.errors import WorkbenchError, unknown_name
from workbench.lab.profile_export import startable_profile
from workbench.models.catalog import DEFAULT_MODEL, canonical_name
from workbench.planning.exports import amount_as_text, profile_keys
from workbench.planning.planner import make_plan, with_fraction
from workbench.planning.profiles import (
    Profile,
    check_models,
    choose_profile,
    read_profile,
    settings_for,
)
from workbench.planning.settings import split_switches
from workbench.planning.yaml_files import parse_yaml
from workbench.server.service import Service
from workbench.simulation.cards import CARDS, find_card
from workbench.simulation.device import SimulatedDevice
from workbench.text.files import decode_text
from workbench.ui.backend.messages import ExportProfile, PlanMemory
from workbench.ui.backend.page_model import UploadedFile
from workbench.voicebank.bank import VoiceBank

_PLAIN_NAME = re.compile(r"\w[\w.-]*")


def answer_plan(message: PlanMemory, service: Service) -> dict[str, Any]:
    if isinstance(message.source, str):
        profile = choose_profile(None).overridden(model=message.source)
    else:
        profile = _open(message.source)
    # A model can be a path, so a visitor may name only those that the owner has chosen.
    service.check_model(model := canonical_name(profile.settings.model or DEFAULT_MODEL))
    fields = _fields_from(profile, model) if message.is_new_profile else {}
    message, reply = message.model_copy(update=fields), {"serial": message.serial, "fields": fields}
    try:
        found = make_plan(_with_fields(profile, message), message.streams)
    except WorkbenchError as error:
        return {"type": "not planned", "message": str(error), **reply}
    return {"type": "plan", **found.as_json(), **reply}


def _open(file: UploadedFile) -> Profile:
    label = f"The profile {file.name!r}"
    profile = read_profile(parse_yaml(decode_text(file.data, label), label), label)
    names = map(canonical_name, profile.settings.models)
    check_models([name for name in names if _PLAIN_NAME.fullmatch(name)], label)
    return replace(_on_real_card(profile, label), is_uploaded=True)


def _on_real_card(profile: Profile, label: str) -> Profile:
    """A simulated device is planned as its card. It could be a file too, which is not opened."""
    if not (device := profile.settings.device or "").startswith(SIMULATED):
        return profile
    if (card := find_card(name := split_switches(device)[0])) is None:
        raise unknown_name("GPU", name, CARDS, f"{label} may simulate only a card.")
    return SimulatedDevice(card, SIMULATED + card.name).as_real(profile)


def _fields_from(profile: Profile, model: str) -> dict[str, Any]:
    """The tab's fields, as the profile sets them. If it has no memory, that field is left out."""
    given = profile.settings
    return {
        **({} if given.memory is None else {"memory": amount_as_text(given.memory)}),
        "device": (given.device or "auto").partition(":")[0],
        "mem_fraction_static": settings_for(given, model).pool.mem_fraction_static,
    }


def _with_fields(profile: Profile, message: PlanMemory) -> Profile:
    own = profile.settings.device or ""
    device = own if own.partition(":")[0] == message.device else message.device  # cuda:1 stays
    settings = profile.settings.model_copy(
        update={"memory": message.memory or None, "device": device}
    )
    written = {
        key: value for key, value in profile.written.items() if message.memory or key != "memory"
    }
    return with_fraction(
        replace(profile, settings=settings, written=written), message.mem_fraction_static
    )


def answer_export(message: ExportProfile, engine: Engine, is_owner: bool) -> dict[str, Any]:
    """A visitor's profile will run on another machine, so it leaves out this one's files."""
    voice = message.voice if is_owner or _is_shipped(message.voice, message.model) else None
    now = {"model": message.model, "voice": voice or None, "policy": engine.policy}
    if engine.simulated:  # a profile is for the real device
        now["device"] = "cuda" if engine.simulated.is_gpu else "cpu"
    private = () if is_owner else ("voices_dir", "language_model")
    text, note = startable_profile(engine, profile_keys(engine.settings, now, private))
    return {"type": "profile", "text": text, "note": note}


def _is_shipped(voice: str, model: str) -> bool:
    name = voice.partition(":")[0]
    return any(each.name == name and each.kind != "saved" for each in VoiceBank(model).list())
