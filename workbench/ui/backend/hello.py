"""The first message to a page: what this server has, and what it allows."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from workbench.audio import clips
from workbench.lab.bench import MAX_CONTENDERS
from workbench.lab.experiments import EXPERIMENTS, SCORED_S
from workbench.models.catalog import CATALOG
from workbench.scheduler.playback import SMOOTH_UNDERRUN_S
from workbench.simulation.cards import CARDS
from workbench.ui.backend.shared_state import SharedPageState
from workbench.ui.backend.voice_messages import MAX_CLIP_BYTES
from workbench.ui.zerogpu.service import ZeroGpuService


def hello(shared: SharedPageState, is_owner: bool) -> dict[str, Any]:
    service, engine, limits = shared.service, shared.engine, shared.service.limits
    is_cpu_only = engine.device == "cpu" and not isinstance(service, ZeroGpuService)
    has_dummies = engine.settings.load_format == "dummy"
    # A model that is in use here, or that has dummy weights, needs no download.
    is_offered = is_cpu_only and not has_dummies
    return {
        "type": "hello",
        "models": [
            {
                "name": name,
                "verified": entry.verified,
                "licence": entry.licence_notice,
                "is_commercial": entry.is_commercial,
                "can_simulate": name in CATALOG.built_in,
                "lacks_gpu": is_offered and entry.wants_gpu and name != engine.model,
            }
            for name, entry in service.models.items()
        ],
        "model": engine.model,
        "device": engine.simulated.public_name if engine.simulated else engine.device,
        "simulated": engine.simulated.label if engine.simulated else "",
        "dtype": engine.dtype,
        "cards": list(CARDS),
        "experiments": [{"name": name, **asdict(each)} for name, each in EXPERIMENTS.items()],
        "scored_s": SCORED_S,
        "is_owner": is_owner,
        "is_public": service.access.is_public,
        "most_memory_bytes": shared.max_budget_bytes,
        "max_contenders": MAX_CONTENDERS,
        "max_listeners": limits.listeners,
        "max_simulated_listeners": limits.simulated_listeners,
        "max_chars": limits.text_chars,
        "max_clip_bytes": MAX_CLIP_BYTES,
        "max_run_bytes": limits.run_bytes,
        "max_clip_s": clips.MAX_S,
        "language_model": Path(engine.language_model).name,
        "smooth_underrun_s": SMOOTH_UNDERRUN_S,
    }
