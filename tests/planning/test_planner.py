import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench import WorkbenchError
from workbench.models import hub
from workbench.models.catalog import CATALOG
from workbench.planning.planner import Streams, make_plan
from workbench.planning.profiles import choose_profile, read_profile, shipped
from workbench.planning.yaml_files import parse_yaml
from workbench.sizes import GIB

LARGE = [name for name, entry in CATALOG.items() if entry.wants_gpu]


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    monkeypatch.setattr(hub, "fetch", None)


def plan(model, memory="24GiB", fraction=None, **given):
    return make_plan(choose_profile(model, memory=memory, **given), Streams(10, 16), fraction)


def plan_text(text, memory="24GiB", **given):
    profile = read_profile(parse_yaml(text, "It"), "It")
    memory = profile.settings.memory or memory
    return make_plan(profile.overridden(memory=memory, **given), Streams(10, 16))


def parts(found):
    return {part.name: part.bytes for part in found.parts}


@pytest.mark.parametrize(
    ("model", "weights_gb", "token_bytes"),
    [
        ("qwen3-tts", 1.81, 114_688),
        ("qwen3-tts-1.7b-design", 3.83, 114_688),
        ("OpenMOSS-Team/MOSS-TTS-v1.5", 17.0 - 1.28, 147_456),  # less its text head
        ("voxtral-tts", 7.7, 106_496),
    ],
)
def test_it_knows_the_published_sizes(model, weights_gb, token_bytes):
    found = plan(model)
    assert parts(found)["generation weights"] == pytest.approx(weights_gb * 1e9, rel=0.02)
    assert parts(found)["KV pool"] == found.pool_tokens * token_bytes
    estimated = {part.name for part in found.parts if part.is_estimate}
    assert ("generation weights" in estimated) == ("qwen" not in model.lower())


@pytest.mark.parametrize("model", LARGE)
def test_each_large_model_fits_24_gb_by_default_and_with_its_profile(model):
    default, profiled = plan(model), plan(f"{model}-24gb")
    assert (default.fits, profiled.fits, profiled.model) == (True, True, model)
    static = [parts(p)["generation weights"] + parts(p)["KV pool"] for p in (default, profiled)]
    assert static[0] <= 0.70 * 24 * GIB
    assert static[1] == pytest.approx(0.70 * 24 * GIB, rel=1e-3)
    assert profiled.streams[0].count >= profiled.streams[-1].count > 0


def test_a_default_pool_is_what_its_sequences_can_use():
    assert plan("qwen3-tts", "80GiB").pool_tokens == plan("qwen3-tts", "140GiB").pool_tokens


@pytest.mark.parametrize("name", ["latency", "throughput"])
def test_the_presets_suit_any_model(name):
    assert name in shipped()
    assert all(plan(model, profile=name).fits for model in ("piper", "kokoro", "qwen3-tts"))


def test_it_predicts_the_pool_that_starves_the_vocoder_and_repairs_it():
    greedy = "config_cls: X\nmodel_path: Qwen/Qwen3-TTS-12Hz-0.6B-Base\nstages:\n  tts_engine:\n"
    found = plan_text(greedy + "    gpu: 0\n    engine: {mem_fraction_static: 0.9}")
    assert not found.fits
    assert "vocoder" in found.problem
    assert parse_yaml(found.profile, "") == parse_yaml(
        greedy + "    gpu: 0\n    engine: {mem_fraction_static: 0.7}", ""
    )
    assert plan_text(found.profile).fits
    assert "nearly all of the card" in plan_text(greedy).warnings[0]


def test_a_stages_share_bounds_its_batch_and_its_pool():
    text = "model: qwen3-tts\nstages:\n  generation:\n    gpu_memory_fraction: 0.2\n"
    text += "  vocoder:\n    gpu_memory_fraction: {}"
    roomy, tight, short = (plan_text(text.format(share)) for share in (0.18, 0.02, 0.005))
    assert roomy.max_batch["vocoder"] > tight.max_batch["vocoder"] > 0
    assert parts(tight)["vocoder weights"] + parts(tight)["vocoder working memory"] <= 0.48 * GIB
    assert (
        sum(parts(roomy)[n] for n in ("generation weights", "KV pool", "CUDA graphs")) < 4.8 * GIB
    )
    assert "vocoder stage" in short.problem


@pytest.mark.parametrize(("fraction", "key"), [(0.1, "mem_fraction_static"), (None, "max_running")])
def test_it_names_a_better_setting(fraction, key):
    found = plan("qwen3-tts", fraction=fraction)
    assert key in found.advice
    assert plan_text(found.profile).streams[1].count > 2 * found.streams[1].count


@settings(max_examples=60)
@given(
    st.sampled_from([*CATALOG]),
    st.sampled_from([0.2, 0.6, 1, 3, 4, 6, 8, 12, 16, 24, 80]),
    st.sampled_from(["cpu", "cuda"]),
    st.sampled_from([None, 0.05, 0.5, 0.95]),
)
def test_the_parts_fill_the_budget_and_the_advice_always_fits(model, gib, device, fraction):
    found = plan(model, f"{gib}GiB", fraction if model in LARGE else None, device=device)
    if found.fits:
        assert sum(parts(found).values()) == found.budget_bytes > found.peak_bytes
    else:
        assert not any(each.count for each in found.streams)
    assert plan_text(found.profile, f"{gib}GiB").fits


@pytest.mark.parametrize(
    ("model", "options", "complaint"),
    [
        ("kokoro", {"fraction": 0.7}, "no KV pool"),
        ("qwen3-tts", {"fraction": 7}, "less than 1"),
        ("qwen3-tts", {"memory": "lots"}, "Bad memory"),
        ("qwen3-tts", {"device": "tpu"}, "Unknown device"),
        ("piper", {"device": "cpu:3"}, "Unknown device"),
        ("", {}, "Unknown model"),
        ("kokro", {}, "Nearest: kokoro"),
    ],
)
def test_refusals(model, options, complaint):
    with pytest.raises(WorkbenchError, match=complaint):
        plan(model, **options)


def test_it_plans_for_the_profiles_voice_and_limit_of_requests():
    text = "device: cpu\nmax_requests: 4\nvoice: en_GB-cori-{}"
    medium, high = (plan_text(text.format(quality), "750MiB") for quality in ("medium", "high"))
    assert (medium.fits, medium.streams[0].count, high.fits) == (True, 4, False)


@pytest.mark.parametrize(
    ("text", "memory", "advice"),
    [
        ("elastic: true\nelastic_workers: 64\ndevice: cpu", "1GiB", "with elastic_workers: 8"),
        (
            "model: qwen3-tts\nstages: {generation: {engine: {max_running_requests: 1024}}}",
            "3GiB",
            "memory of 4.9GiB",
        ),
    ],
)
def test_advice_gives_up_a_wasteful_setting_before_it_asks_for_memory(text, memory, advice):
    found = plan_text(text, memory)
    assert advice in found.advice
    assert plan_text(found.profile, memory).fits


def test_what_is_written_is_what_was_planned():
    theirs = "config_cls: X\nmodel_path: Qwen/Qwen3-TTS-12Hz-0.6B-Base"
    assert "1.7B-CustomVoice" in plan_text(theirs, model="qwen3-tts-1.7b").profile
    assert plan_text(plan("qwen3-tts", device="cpu").profile, "1GiB").budget_bytes == 24 * GIB
    assert plan_text(plan("qwen3-tts", device="cpu").profile).device == "cpu"
    with pytest.raises(WorkbenchError, match="both at the top and under models"):
        plan_text("elastic: true\nmodels: {piper: {elastic: false}}")
