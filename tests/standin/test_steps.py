"""What a step of an autoregressive model asks of a GPU, in a GPU's default dtype."""

import gc
from importlib import import_module

import numpy as np
import pytest
import torch

import workbench
from tests.helpers import assert_empty, loaded_runner, request_of, snr_db
from tests.models.llm import tiny as llm
from tests.standin import counts, cuda
from tests.toy import Toy
from workbench.engine.model_checks import CHECKS, RuleChecks
from workbench.models.decoder import codec
from workbench.models.kernels import selection
from workbench.models.runtime.graphs import GraphPool
from workbench.planning.planner import make_plan
from workbench.planning.profiles import choose_profile

pytestmark = pytest.mark.standin
FAMILIES = ["qwen3_tts", "voxtral", "moss", "xtts", "chattts", "easymagpie", "pocket"]
TWO_SIZES = {"continuous_batch_sizes": [*counts.SIZES], "chunks": {"max_s": 0.32}}
FEWEST_GRAPHS = {"continuous_batch_sizes": [2], "chunks": {"max_s": 0.16}}


def tiny_model(family, folder):
    folder.mkdir(exist_ok=True)
    return import_module(f"tests.models.{family}.tiny").for_rules(folder)


def open_tiny(family, folder, profile=FEWEST_GRAPHS, **options):
    return workbench.Engine(tiny_model(family, folder), threaded=False, profile=profile, **options)


def assert_lean(found, uploads=1):
    counts.assert_no_loop_over_the_batch(found)
    for counted in (each for calls in found.values() for each in calls.values()):
        assert counted["async_uploads"] <= uploads
        assert counts.blocking_copies(counted) == (1 if counts.kernels(counted) else 0)
        assert not counted["captures"]
        assert not counted["float64"]


@pytest.mark.parametrize("kernels", ["fused", pytest.param("plain", marks=pytest.mark.slow)])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_batch_of_32_asks_little_more_than_one(family, kernels, tmp_path, monkeypatch):
    if kernels == "plain":
        monkeypatch.setattr(selection, "load_fused", lambda: 1 / 0)
    with counts.dry_engine(tiny_model(family, tmp_path), profile=TWO_SIZES) as engine:
        runner = loaded_runner(engine)
        assert bool(runner.captured.fallbacks) == (kernels == "plain")
        found = counts.count_speech(engine, "Hi there, at last. " if family == "chattts" else "Hi.")
        assert {"prefill", "generate", "vocode"} <= set(found[32])
        assert_lean(found, uploads=2 if family in ("xtts", "pocket") else 1)
        assert not runner.graphs.misses
        if kernels == "fused":
            assert set(runner.captured.limits) == runner.footprint.graphed
        assert_empty(engine)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.slow
def test_bfloat16_is_the_default_and_is_as_loud_as_float32(family, tmp_path):
    """A code that rounds differently changes all that follows, so samples do not compare."""

    def speak(engine, text):
        options = {"seed": 1, "max_frames": 6} | ({} if family == "voxtral" else {"temperature": 0})
        speeches = [engine.speak(text, **options) for _ in range(2)]
        return [speech.result().samples for speech in speeches]

    with open_tiny(family, tmp_path / "cpu", device="cpu", dtype="float32") as engine:
        expected, _ = speak(engine, "The tide is in.")
    with open_tiny(family, tmp_path / "gpu") as engine:
        assert loaded_runner(engine).dtype == torch.bfloat16
        found, twin = speak(engine, "The tide is in.")
        assert not loaded_runner(engine).graphs.misses
    assert snr_db(found, twin) > 20
    assert 0.5 < found.std() / expected.std() < 2


def test_a_loop_over_the_batch_would_show(tmp_path, monkeypatch):
    decode = codec.CodecRunner._decode

    def one_by_one(runner, chunks, states):
        return [decode(runner, [c], [s])[0] for c, s in zip(chunks, states, strict=True)]

    monkeypatch.setattr(codec.CodecRunner, "_decode", one_by_one)
    with counts.dry_engine(tiny_model("voxtral", tmp_path), profile=TWO_SIZES) as engine:
        found = counts.count_speech(engine)
    with pytest.raises(AssertionError, match="vocode"):
        counts.assert_no_loop_over_the_batch(found)


def test_a_language_model_is_as_lean(tmp_path, monkeypatch):
    monkeypatch.setattr(selection, "_compare", lambda *_: None)
    llm.build(tmp_path, next(iter(llm.SHAPES)))
    with cuda.dry(), workbench.Engine(Toy, threaded=False, profile=TWO_SIZES) as engine:
        found = {}
        for size in counts.SIZES:
            options = {"model": str(tmp_path), "max_tokens": 3, "temperature": 1}
            answers = [engine.ask("Why?", system="", seed=n, **options) for n in range(size)]
            found[size] = counts.count_calls([*map(request_of, answers)])
    assert_lean(found)


def test_the_large_qwen_has_a_frame_of_at_most_1500_kernels_and_the_planned_memory():
    profile = {"continuous_batch_sizes": [*counts.SIZES], "memory": "24GiB"}
    before = torch.cuda.memory_reserved()
    torch.cuda.reset_peak_memory_stats()
    with counts.dry_engine("qwen3-tts-1.7b", profile=profile) as engine:
        found, runner = counts.count_speech(engine), loaded_runner(engine)
        assert not runner.graphs.misses
        graph_bytes = runner.captured.memory_bytes
    assert_lean(found)
    assert 500 < counts.kernels(found[32]["generate"]) <= 1500
    assert all(each["launches"] <= 2 for calls in found.values() for each in calls.values())

    plan = make_plan(choose_profile("qwen3-tts-1.7b", profile))
    parts = {part.name: part.bytes for part in plan.parts}
    largest = max(size for name, size in parts.items() if name.endswith("working memory"))
    assert 0.5 * largest < graph_bytes <= largest
    peak_bytes = torch.cuda.max_memory_reserved() - before
    assert peak_bytes == pytest.approx(plan.peak_bytes - parts["runtime"], rel=0.05)


def test_cuda_graph_bs_gives_generations_graphs_and_not_the_vocoders(tmp_path):
    profile = {
        "continuous_batch_sizes": [2, 8],
        "chunks": {"max_s": 0.16},
        "stages": {"generation": {"engine": {"cuda_graph_bs": [5, 3]}}},
    }
    with open_tiny("qwen3_tts", tmp_path, profile) as engine:
        assert len(engine.speak("Hi.", max_frames=4).result().samples)
        parts = vars(loaded_runner(engine)).values()
        sizes = [part._batch_sizes for part in parts if hasattr(part, "_batch_sizes")]
    assert sorted(sizes) == [[2, 8], [3, 5]]


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    profile = {"continuous_batch_sizes": [1, 2, 4]}
    with open_tiny("qwen3_tts", tmp_path_factory.mktemp("qwen"), profile, dtype="float32") as made:
        yield made


def test_the_next_frame_runs_while_the_host_applies_and_plans(qwen, monkeypatch):
    def speak():
        """Give the audio, and for each frame whether the device had begun it before its step."""
        speeches = [qwen.speak("The tide is in.", seed=n, max_frames=20) for n in range(2)]
        replays, early = cuda.counts["replays"], []
        steps = 0
        while step := qwen.step():
            steps += step.phase != "conditioning"
            if step.phase == "conditioning":
                replays = cuda.counts["replays"] - steps
            elif step.phase == "generation":
                early.append(cuda.counts["replays"] - replays > steps)
        assert cuda.counts["replays"] - replays == steps  # so no frame was made in vain
        return np.concatenate([speech.result().samples for speech in speeches]), early

    qwen.policy = "round-robin"
    audio, early = speak()
    assert sum(early) > len(early) / 2
    monkeypatch.setattr(loaded_runner(qwen).spec, "starts_early", False)
    expected, early = speak()
    assert not any(early)
    assert snr_db(expected, audio) > 90


def test_a_frame_that_was_started_early_survives_a_change_of_batch(qwen):
    def speak(seed):
        return qwen.speak("The tide is in.", seed=seed, max_frames=12, realtime=False)

    qwen.policy, runner = "round-robin", loaded_runner(qwen)
    alone = [speak(seed).result().samples for seed in range(3)]
    leaving, staying = speak(0), speak(1)
    while runner._next is None or len(runner._next.rows) < 2:
        qwen.step()
    qwen.abort(leaving.id)
    qwen.step()
    joining = speak(2)  # in the pages that the started frame wrote for the one that left
    assert snr_db(alone[1], staying.result().samples) > 90
    assert snr_db(alone[2], joining.result().samples) > 90


def test_nothing_is_captured_once_it_is_ready(qwen):
    captures, runner = cuda.counts["captures"], loaded_runner(qwen)
    texts = ["Hi.", "The tide is in, at last. " * 20, iter(["The tide ", "is in."])] * 2
    for speech in [qwen.speak(t, max_frames=14, top_k=n) for n, t in enumerate(texts[:5])]:
        assert speech.result().duration_s
    assert cuda.counts["captures"] == captures
    assert not runner.graphs.misses


def test_the_graphs_share_one_pool_and_go_with_their_model(tmp_path):
    pools = set(cuda.memory.pools)
    with open_tiny("voxtral", tmp_path):
        assert len(set(cuda.memory.pools) - pools) == 1
    assert set(cuda.memory.pools) <= pools


def test_no_two_models_capture_on_one_stream():
    pools = [GraphPool(cuda.CUDA) for _ in range(2)]
    first = pools[0]._take_stream().cuda_stream
    while (torch.cuda.Stream().cuda_stream + 1) % 32 != first:
        pass
    assert pools[1]._take_stream().cuda_stream != first


@pytest.mark.parametrize(
    "failing", ["models.runtime.graphs.packed_bytes", "engine.memory_profiler.kept_bytes"]
)
def test_a_load_that_fails_keeps_no_memory(failing, tmp_path, monkeypatch):
    def fail(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(f"workbench.{failing}", fail)
    gc.collect()
    before = torch.cuda.memory_allocated()
    with pytest.raises(workbench.WorkbenchError, match="Memory ran out") as _held:
        open_tiny("voxtral", tmp_path)
    assert torch.cuda.memory_allocated() - before < 1e6  # of 2.5 MB. A closure keeps some weights


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("family", FAMILIES)
def test_the_six_rules_hold_on_graphs(family, tmp_path):
    profile = {"stages": {"generation": {"engine": {"max_running_requests": 4}}}}
    with open_tiny(family, tmp_path, profile, dtype="float32") as engine:
        checks = RuleChecks(engine)
        for check in CHECKS:
            checks.run(check)
            assert_empty(engine)
