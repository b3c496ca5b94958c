"""The page's questions about memory and profiles."""

from dataclasses import asdict
from typing import Any

from workbench.engine.engine import Engine
from workbench.errors import unknown_name
from workbench.models.catalog import DEFAULT_MODEL, canonical_name
from workbench.planning.exports import export_profile
from workbench.planning.planner import Streams, make_plan
from workbench.planning.profiles import choose_profile, read_profile
from workbench.planning.yaml_files import parse_yaml
from workbench.server.messages import ExportProfile, Plan
from workbench.server.service import Service
from workbench.text.files import decode_text

_LOAD = Streams(10, 16)


def answer_plan(ask: Plan, service: Service) -> dict[str, Any]:
    models = service.models
    given = {"memory": ask.memory or None, "device": ask.device}
    if isinstance(ask.source, str):
        profile = choose_profile(None).overridden(model=ask.source, **given)
    else:
        label = f"The profile {ask.source.name!r}"
        written = parse_yaml(decode_text(ask.source.data, label), label)
        profile = read_profile(written, label).overridden(**given)
    # A model can be a path, so a visitor may name only those that the owner has chosen.
    if (name := canonical_name(profile.settings.model or DEFAULT_MODEL)) not in models:
        raise unknown_name("model", name, models)
    found = make_plan(profile, _LOAD, ask.mem_fraction_static)
    return {"type": "plan", **asdict(found), "verdict": found.verdict, "findings": found.findings}


def answer_export(ask: ExportProfile, engine: Engine, is_owner: bool) -> dict[str, Any]:
    now = {"model": ask.model, "voice": ask.voice, "policy": engine.policy}
    private = () if is_owner else ("voices_dir", "language_model")
    return {"type": "profile", "text": export_profile(engine.settings, now, private)}
