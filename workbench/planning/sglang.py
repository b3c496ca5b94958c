"""SGLang-Omni's stage names, and the keys of its files that mean nothing here."""

from rapidfuzz import fuzz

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
_FOREIGN: dict[type[SettingsSection], str] = {
    Settings: """audio_chunking enable_deterministic_inference endpoints entry_stage env_defaults
        max_output_lead_ms mps name placement placement_policy processes services session_nodes
        session_publish shared stream_delivery terminal_stages_fn weight_share""",
    StageSettings: """allow_child_processes can_accept_stream_before_payload comm
        disable_direct_cuda_ipc_payload enforce_total_reserve env factory_path gpu http_routes
        merge_fn name next process project_payload route_fn runtime_gpu_ids stream_done_to_fn
        stream_to terminal tp_size wait_for wait_for_fn""",
    PoolSettings: """cpu_offload_gb disable_cuda_graph disable_custom_all_reduce
        enable_torch_compile quantization torch_compile_max_bs""",
    BatchSettings: "device dtype max_batch_wait_ms max_concurrency max_new_tokens max_seq_len",
}


def is_foreign(key: str, section: type[SettingsSection], is_sglang_file: bool) -> bool:
    """Whether to ignore an unknown key. In its own files, SGLang-Omni accepts any key under
    `engine` and `factory`, so there only a likely misspelling of one of ours is an error."""
    if key in _FOREIGN.get(section, "").split():
        return True
    is_open = is_sglang_file and section in (PoolSettings, BatchSettings)
    ours = [*StageSettings.model_fields, *PoolSettings.model_fields, *BatchSettings.model_fields]
    return is_open and all(fuzz.ratio(key.lower(), name) < 80 for name in ours)
