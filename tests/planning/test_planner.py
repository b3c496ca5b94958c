import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench import WorkbenchError
from workbench.models.catalog import CATALOG
from workbench.models.loading import hub
from workbench.models.runtime.memory import Memory
from workbench.planning import runtime
from workbench.planning.planner import least_memory_bytes, make_plan, with_fraction
from workbench.planning.profiles import choose_profile, read_profile, shipped
from workbench.planning.yaml_files import parse_yaml
from workbench.sizes import GIB, MIB

LARGE = [name for name, entry in CATALOG.items() if entry.wants_gpu]


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    monkeypatch.setattr(hub, "download", None)


def plan(model, memory="24GiB", fraction=None, streams=None, **given):
    profile = choose_profile(model, memory=memory, **given)
    return make_plan(with_fraction(profile, fraction) if fraction else profile, streams)


def plan_text(text, memory="24GiB", streams=None, **given):
    profile = read_profile(parse_yaml(text, "It"), "It")
    memory = profile.settings.memory or memory
    return make_plan(profile.overridden(memory=memory, **given), streams)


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
    found = plan_text(greedy + "    gpu: 0\n    engine: {mem_fraction_static: 0.95}")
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
    memory = least_memory_bytes(choose_profile("piper", device="cpu")) + 100 * MIB
    medium, high = (plan_text(text.format(quality), memory) for quality in ("medium", "high"))
    assert (medium.fits, medium.streams[0].count, high.fits) == (True, 4, False)


@pytest.mark.parametrize(
    ("text", "memory", "advice"),
    [
        ("elastic: true\nelastic_workers: 64\ndevice: cpu", "2GiB", "with elastic_workers: "),
        (
            "model: qwen3-tts\nstages: {generation: {engine: {max_running_requests: 1024}}}",
            "3GiB",
            "iB with max_running_requests: 32",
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


def pool(keys):
    return f"model: qwen3-tts-1.7b\nstages: {{generation: {{engine: {{{keys}}}}}}}"


def test_it_fits_only_if_every_stream_that_was_asked_for_runs_at_once():
    enough, one_more, crowd = (plan("qwen3-tts-1.7b", streams=n) for n in (32, 33, 500))
    assert (enough.fits, one_more.fits, crowd.fits, crowd.starts) == (True, False, False, True)
    assert "does not fit 500 streams" in crowd.verdict
    assert "468 would wait" in crowd.problem
    assert crowd.peak_of.count == 32
    refused = plan("qwen3-tts-1.7b", streams=500, max_requests=100)
    assert "68 would wait and 400 would be refused" in refused.problem
    assert "replicas" in plan("qwen3-tts-1.7b", streams=5000).advice


@pytest.mark.parametrize(
    ("text", "memory", "limit", "words"),
    [
        (pool(""), "24GiB", "max_running_requests", "32 by default, and not memory"),
        (pool(""), "80GiB", "max_running_requests", "32 by default, and not memory"),
        (pool("max_running_requests: 5"), "24GiB", "max_running_requests", "5 in the profile"),
        (f"{pool('')}\ncontinuous_batch_sizes: [4]", "24GiB", "max_running_requests", "_sizes"),
        (pool("kv_cache_bytes: 1GiB"), "24GiB", "kv_pool", "Raise kv_cache_bytes"),
        (pool(""), "8GiB", "kv_pool", "Raise the budget"),
        (f"{pool('')}\nmax_requests: 3", "24GiB", "max_requests", "which is 3"),
        ("model: kokoro\ndevice: cuda", "2GiB", "memory", "Raise the budget"),
        ("model: piper\ndevice: cuda", "80GiB", "max_requests", "which is 1,024"),
    ],
)
def test_it_names_the_limit_that_binds(text, memory, limit, words):
    found = plan_text(text, memory)
    assert found.streams[0].limit == limit
    assert words in next(line for line in found.findings if line.startswith("Streams at once"))
    doubled = plan_text(text, 2 * found.budget_bytes)
    assert (doubled.streams[0].count > found.streams[0].count) == ("the budget" in words)


@settings(max_examples=25)
@given(
    st.sampled_from([*CATALOG]),
    st.sampled_from([1, 6, 24, 80]),
    st.sampled_from(["cpu", "cuda"]),
    st.sampled_from([1, 2, 33, 70, 500, 1024]),
)
def test_the_verdict_follows_the_count_and_the_advice_runs_every_stream(model, gib, device, count):
    found = plan(model, f"{gib}GiB", streams=count, device=device)
    assert found.fits == (found.streams[0].count >= count)
    assert plan_text(found.profile, streams=count).fits
    again = plan_text(found.planned_profile, "1TiB", streams=count)
    assert (again.verdict, again.parts) == (found.verdict, found.parts)


@pytest.mark.slow
def test_the_least_budget_follows_what_this_install_really_imports(tmp_path, monkeypatch):
    """As with a CUDA build of torch, which holds hundreds of MiB more."""
    profile = choose_profile("piper", device="cpu")
    usual = least_memory_bytes(profile)
    (tmp_path / "sitecustomize.py").write_text("ballast = b'x' * (300 << 20)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(runtime, "_baseline", None)
    assert 290 * MIB < least_memory_bytes(profile) - usual < 360 * MIB


def test_an_elastic_plan_counts_the_servers_cores_and_its_profile_keeps_them(monkeypatch):
    def on(cores, text="elastic: true\ndevice: cpu"):
        monkeypatch.setattr(runtime, "_baseline", runtime.ServerBaseline(350 * MIB, cores))
        return plan_text(text, "1.25GiB")

    assert (on(2).fits, on(64).fits, on(64, on(2).planned_profile).fits) == (True, False, True)


def test_a_plan_for_this_machine_leaves_out_what_other_programs_hold(monkeypatch):
    monkeypatch.setattr(runtime, "free_bytes", lambda _: MIB)
    monkeypatch.setattr(runtime, "_held_ram_bytes", lambda: 350 * MIB)  # whatever ran before
    monkeypatch.setattr(runtime, "read_memory", lambda _: Memory("ram", MIB, None, 16 * GIB))
    monkeypatch.setattr(runtime, "_baseline", runtime.ServerBaseline(350 * MIB, 2))
    assert "for other programs" in plan("piper", None, device="cpu").problem
    assert plan("piper", "16GiB", device="cpu").fits


def test_a_devices_nominal_size_is_all_of_it():
    card = runtime.DeviceMemory(True, 22 * GIB, 0, 22 * GIB)
    assert card.budget("24GiB", GIB) == card.budget(None, GIB)
    with pytest.raises(WorkbenchError, match="the device has 22"):
        card.budget("32GiB", GIB)
