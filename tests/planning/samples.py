from workbench.planning.exports import profile_keys
from workbench.planning.yaml_files import to_yaml

THEIRS = """\
config_cls: VoxtralTTSPipelineConfig
model_path: mistralai/Voxtral-4B-TTS-2603  # a comment
name: café
stages:
  preprocessing:
  tts_generation:
    gpu: 0
    gpu_memory_fraction: 0.67
    engine: {mem_fraction_static: 0.60, attention_backend: triton}
  vocoder:
    total_reserve_bytes: 4GiB
    factory: {max_batch_size: 4, max_batch_wait_ms: 2}
"""
# Version 1, with every key. Later releases must read it, so it is never edited.
VERSION_1 = """\
format: 1
model: qwen3-tts
voice: ryan
voices_dir: /no/such/voices
language_model: owner/name
device: cpu
dtype: float32
policy: fcfs
load_format: dummy
backend: vllm
memory: 12GiB
max_requests: 9
elastic_workers: 3
chunks: {first_s: 0.5, growth: 3, max_s: 1}
continuous_batch_sizes: [1, 4]
stages:
  conditioning: {factory: {max_batch_size: 2}}
  generation:
    gpu_memory_fraction: 0.6
    engine:
      mem_fraction_static: 0.5
      kv_cache_bytes: 2GiB
      max_total_tokens: 9000
      max_running_requests: 8
      cuda_graph_max_bs: 4
  vocoder: {total_reserve_bytes: 1GiB}
models:
  piper: {elastic: true}
"""


def export_profile(settings, now):
    return to_yaml(profile_keys(settings, now))
