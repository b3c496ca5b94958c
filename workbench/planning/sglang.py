"""SGLang-Omni's stage names, its `shared` list, and its keys that mean nothing here."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError
from rapidfuzz import fuzz

from workbench.errors import WorkbenchError, unknown_name
from workbench.planning.settings import (
    BatchSettings,
    PoolSettings,
    Settings,
    SettingsSection,
    StageSettings,
)
from workbench.scheduler.work import Phase

STAGE_NAMES = {phase.value: phase for phase in Phase} | {
    "preprocessing": Phase.CONDITIONING,
    "tts_engine": Phase.GENERATION,
    "tts_generation": Phase.GENERATION,
}
ENGINE_ALIASES = {  # SGLang's own names for these keys
    "cuda_graph_bs_decode": "cuda_graph_bs",
    "cuda_graph_max_bs_decode": "cuda_graph_max_bs",
}
_FOREIGN: dict[type[SettingsSection], str] = {
    Settings: """audio_chunking enable_deterministic_inference endpoints entry_stage env_defaults
        max_output_lead_ms mps name placement placement_policy processes relay_backend services
        session_nodes session_publish stream_delivery terminal_stages_fn weight_share""",
    StageSettings: """allow_child_processes can_accept_stream_before_payload comm
        disable_direct_cuda_ipc_payload enforce_total_reserve env factory_path gpu http_routes
        merge_fn name next process project_payload route_fn runtime_gpu_ids stream_done_to_fn
        stream_to terminal tp_size wait_for wait_for_fn""",
    PoolSettings: """cpu_offload_gb cuda_graph_bs_prefill cuda_graph_max_bs_prefill
        disable_cuda_graph disable_custom_all_reduce enable_torch_compile quantization
        torch_compile_max_bs""",
    BatchSettings: """device dtype kv_cache_tokens max_batch_wait_ms max_concurrency max_new_tokens
        max_seq_len""",
}
_OURS = [*StageSettings.model_fields, *PoolSettings.model_fields, *BatchSettings.model_fields]


def is_foreign(key: str, section: type[SettingsSection], is_sglang_file: bool) -> bool:
    """Whether to ignore an unknown key. In its own files, SGLang-Omni accepts any key under
    `engine` and `factory`, so there only a likely misspelling of one of ours is an error."""
    if key in _FOREIGN.get(section, "").split():
        return True
    is_open = is_sglang_file and section in (PoolSettings, BatchSettings)
    return is_open and not _is_misspelling(key.lower())


def _is_misspelling(key: str) -> bool:
    """One of our names with further words, such as `encoder_max_batch_size`, is another key."""
    words = set(key.split("_")) - {""}
    near = [name for name in _OURS if fuzz.ratio(key, name) >= 80]
    return not all(words > set(name.split("_")) for name in near)


class _Selector(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    stages: list[str] = list(STAGE_NAMES)
    engine: bool = False
    exclude: list[str] = []

    def phases(self) -> list[Phase]:
        for name in (*self.stages, *self.exclude):
            if name not in STAGE_NAMES:
                raise unknown_name("stage", name, STAGE_NAMES)
        chosen = {STAGE_NAMES[n] for n in self.stages} - {STAGE_NAMES[n] for n in self.exclude}
        return [p for p in Phase if p in chosen and (p is Phase.GENERATION or not self.engine)]


class _SharedEntry(BaseModel):
    model_config = ConfigDict(extra="allow", strict=True)

    select: _Selector


_SHARED = TypeAdapter(list[_SharedEntry])


def with_shared(stages: object, shared: object) -> object:
    """`stages`, with what `shared` gives to several stages at once. A stage's own keys win."""
    try:
        entries = _SHARED.validate_python(shared)
    except ValidationError:
        raise WorkbenchError(
            "shared must be a list of a stage's keys, each with a `select` of stages, engine or "
            "exclude."
        ) from None
    if not isinstance(stages := stages or {}, Mapping):
        return stages  # the schema refuses it
    names = {STAGE_NAMES.get(name): name for name in stages}
    given: dict[Any, Any] = {}
    for entry in entries:
        for phase in entry.select.phases():
            given = _merged(given, {names.get(phase, phase.value): entry.model_extra})
    return _merged(given, {n: keys for n, keys in stages.items() if keys or n not in given})


def _merged(base: Any, over: Any) -> Any:
    if not (isinstance(base, Mapping) and isinstance(over, Mapping)):
        return over
    return {**base, **{key: _merged(base.get(key), value) for key, value in over.items()}}
