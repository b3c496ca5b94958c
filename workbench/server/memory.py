"""The page's questions about memory and profiles."""

import re
from dataclasses import replace
from typing import Any

from workbench.engine.engine import Engine
from workbench.engine.startable import startable_profile
from workbench.errors import WorkbenchError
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
from workbench.planning.yaml_files import parse_yaml
from workbench.server.messages import ExportProfile, Plan, Upload
from workbench.server.service import Service
from workbench.text.files import decode_text
from workbench.voicebank.bank import VoiceBank

_PLAIN_NAME = re.compile(r"\w[\w.-]*")


def answer_plan(ask: Plan, service: Service) -> dict[str, Any]:
    if isinstance(ask.source, str):
        profile = choose_profile(None).overridden(model=ask.source)
    else:
        profile = _open(ask.source)
    # A model can be a path, so a visitor may name only those that the owner has chosen.
    service.check_model(model := canonical_name(profile.settings.model or DEFAULT_MODEL))
    fields = _own_fields(profile, model) if ask.is_new_profile else {}
    ask, reply = ask.model_copy(update=fields), {"serial": ask.serial, "fields": fields}
    try:
        found = make_plan(_as_on_screen(profile, ask), ask.streams)
    except WorkbenchError as error:
        return {"type": "not planned", "message": str(error), **reply}
    return {"type": "plan", **found.as_json(), **reply}


def _open(file: Upload) -> Profile:
    label = f"The profile {file.name!r}"
    profile = read_profile(parse_yaml(decode_text(file.data, label), label), label)
    names = map(canonical_name, profile.settings.models)
    check_models([name for name in names if _PLAIN_NAME.fullmatch(name)], label)
    return replace(profile, is_uploaded=True)


def _own_fields(profile: Profile, model: str) -> dict[str, Any]:
    """As `workbench plan` reads it. If it gives no memory, the size on the screen stays."""
    given = profile.settings
    return {
        **({} if given.memory is None else {"memory": amount_as_text(given.memory)}),
        "device": (given.device or "auto").partition(":")[0],
        "mem_fraction_static": settings_for(given, model).pool.mem_fraction_static,
    }


def _as_on_screen(profile: Profile, ask: Plan) -> Profile:
    own = profile.settings.device or ""
    device = own if own.partition(":")[0] == ask.device else ask.device  # cuda:1 stays
    settings = profile.settings.model_copy(update={"memory": ask.memory or None, "device": device})
    written = {
        key: value for key, value in profile.written.items() if ask.memory or key != "memory"
    }
    return with_fraction(
        replace(profile, settings=settings, written=written), ask.mem_fraction_static
    )


def answer_export(ask: ExportProfile, engine: Engine, is_owner: bool) -> dict[str, Any]:
    """A visitor's profile is for their own machine, which has none of this one's files."""
    voice = ask.voice if is_owner or _is_shipped(ask.voice, ask.model) else None
    now = {"model": ask.model, "voice": voice or None, "policy": engine.policy}
    private = () if is_owner else ("voices_dir", "language_model")
    text, note = startable_profile(engine, profile_keys(engine.settings, now, private))
    return {"type": "profile", "text": text, "note": note}


def _is_shipped(voice: str, model: str) -> bool:
    name = voice.partition(":")[0]
    return any(each.name == name and each.kind != "saved" for each in VoiceBank(model).list())
