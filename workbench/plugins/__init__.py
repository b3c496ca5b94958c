"""The public contract for your own scheduling policies and models.

`docs/policies.md` and `docs/adding-a-model.md` show their use. Importing this loads no torch.
`workbench.plugins.toolkit` has the parts from which a fast family is built, and does load it.
"""

from collections.abc import Iterable
from typing import Any

from workbench.audio.chunk import AudioChunk, WordTime, time_word
from workbench.audio.clips import Clip
from workbench.errors import RuleError, WorkbenchError
from workbench.models.catalog import ModelName
from workbench.models.contract import (
    Loadable,
    Model,
    Placement,
    Runner,
    Stream,
    Usage,
    Voice,
    VoiceData,
    choose_seed,
)
from workbench.models.footprint import Footprint, KvShape, by_phase
from workbench.models.options import SpeechOptions
from workbench.scheduler.admission import Demand, fits
from workbench.scheduler.policies import deadline, fcfs, round_robin
from workbench.scheduler.policy import Choice, Policy, PolicyInput, RequestView
from workbench.scheduler.work import BatchLimits, KvPoolSpec, Phase
from workbench.text.segments import Segment, TextRules, Word

__all__ = [
    "AudioChunk",
    "BatchLimits",
    "Choice",
    "Clip",
    "Demand",
    "Footprint",
    "KvPoolSpec",
    "KvShape",
    "Loadable",
    "Model",
    "Phase",
    "Placement",
    "Policy",
    "PolicyInput",
    "RequestView",
    "RuleError",
    "Runner",
    "Segment",
    "SpeechOptions",
    "Stream",
    "TextRules",
    "Usage",
    "Voice",
    "VoiceData",
    "Word",
    "WordTime",
    "WorkbenchError",
    "by_phase",
    "check_model",
    "choose_seed",
    "deadline",
    "fcfs",
    "fits",
    "round_robin",
    "time_word",
]


def check_model(
    model: ModelName,
    *,
    rules: Iterable[int] = range(1, 7),
    text: str | None = None,
    **options: Any,
) -> list[str]:
    """Test a model against the six rules of `docs/architecture.md`, and list what was checked.

        def test_my_family():
            workbench.plugins.check_model(MyFamily)

    `model` and `options` are as for `Engine`. `text` is two sentences that the model can speak,
    for one that cannot speak English. It raises a `RuleError` that names each broken rule.
    """
    from workbench.engine.model_checks import check_rules

    return check_rules(model, rules, text, options)
