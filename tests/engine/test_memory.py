import json
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import pytest
import torch

import workbench
from tests.helpers import TEXT, assert_empty, run_dry, runner_of, snr_db
from tests.models.drawn import write_clip
from tests.models.qwen3_tts import tiny
from tests.standin.counts import dry_engine
from workbench import WorkbenchError, container
from workbench.engine import memory_profiler
from workbench.engine.model_checks import METHODS
from workbench.lab.prompts import PROMPTS
from workbench.models.runtime import memory
from workbench.models.runtime.tensors import PeakMeter, kept_bytes
from workbench.planning.planner import make_plan
from workbench.planning.profiles import choose_profile
from workbench.scheduler.records import MemoryWait
from workbench.scheduler.work import Phase
from workbench.sizes import GIB, MIB

OPTIONS = {"device": "cpu", "dtype": "float32", "threaded": False}


@pytest.fixture(scope="module")
def _piper():
    with workbench.Engine("piper", **OPTIONS) as engine:
        yield engine


@pytest.fixture
def engine(_piper):
    yield _piper
    assert_empty(_piper)
    _piper.memory, _piper.policy = None, "deadline"


def squeeze(engine, spare=0):
    engine.memory = engine.snapshot().budget.least_bytes + spare


def test_a_squeezed_engine_queues_stays_in_its_budget_and_sounds_the_same(engine):
    engine.policy = "round-robin"
    texts = [" ".join(PROMPTS[n % 6 : n % 6 + 2]) for n in range(10)]
    roomy = [engine.speak(text, seed=1) for text in texts]
    assert max(len(step.rows) for step in run_dry(engine)) > 1
    squeeze(engine)
    (_, cursor), speeches, waiting = engine.records(), [engine.speak(t, seed=1) for t in texts], []
    while step := engine.step():
        state = engine.snapshot()
        assert sum(state.budget.parts.values()) < state.budget.total_bytes
        assert len(step.rows) == 1
        waiting.append(state.waiting_for_memory)
    assert max(waiting) > 3
    for before, after in zip(roomy, speeches, strict=True):
        assert snr_db(before.result().samples, after.result().samples) > 70
    waits = [r.is_waiting for r in engine.records(cursor)[0] if isinstance(r, MemoryWait)]
    assert waits.count(True) == waits.count(False) > 0


@pytest.mark.slow
def test_long_requests_that_are_read_one_by_one_do_not_lock_each_other_out(engine):
    squeeze(engine)
    speeches = [engine.speak(" ".join(PROMPTS[:8])) for _ in range(4)]
    for speech in reversed(speeches):
        while speech.finish_reason is None:  # reading would block for ever, where this fails
            assert speech._request.read() or engine.step()


def test_a_request_that_can_never_fit_is_refused_at_once(engine):
    squeeze(engine)
    with pytest.raises(WorkbenchError, match=r"could need .* MiB at once"):
        engine.speak(iter([TEXT]), speed=0.25)
    assert engine.speak("Short.", speed=0.25).result().duration_s > 1


def test_a_budget_is_a_size_or_a_fraction_and_a_bad_one_changes_nothing(engine):
    engine.memory = 0.9
    assert engine.memory == round(0.9 * engine.snapshot().memory.total_bytes)
    for budget, complaint in [("100MiB", "needs .*MiB|GiB"), ("9TiB", "device has"), (24, "unit")]:
        with pytest.raises(WorkbenchError, match=complaint):
            engine.memory = budget
    assert engine.memory == round(0.9 * engine.snapshot().memory.total_bytes)


def test_a_start_that_cannot_serve_gives_figures_and_a_setting_that_works(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(WorkbenchError) as refusal:  # noqa: PT012
        patch.setattr("workbench.models.families.piper.runner.PiperRunner", None)  # nothing loads
        workbench.Engine("piper", memory="200MiB", **OPTIONS)
    assert re.search(r"200 MiB is .* short: .* for weights", str(refusal.value))
    enough = re.search(r"memory of (\S+iB)", str(refusal.value))[1]
    with workbench.Engine("piper", memory=enough, **OPTIONS) as engine:
        assert engine.speak(TEXT).result().duration_s > 3


def test_an_explicit_pool_is_reserved_in_full_and_a_greedy_one_fails_at_the_start(tmp_path):
    profile, model = tmp_path / "p.yaml", tiny.build(tmp_path / "qwen", "0.6B-Base")
    text = "config_cls: X\nmodel_path: qwen\nstages: {{tts_engine: {{engine: {{{}}}}}}}"
    profile.write_text(text.format("mem_fraction_static: 0.05"))
    with workbench.Engine(profile, **OPTIONS) as engine:
        kv = engine.snapshot().models[str(model)].kv
        assert kv.total_tokens * kv.token_bytes == pytest.approx(0.05 * engine.memory, rel=0.02)
    profile.write_text(text.format("mem_fraction_static: 0.98"))
    with pytest.raises(WorkbenchError, match=r"short.*KV pool.*It fits with"):
        workbench.Engine(profile, **OPTIONS)
    profile.write_text(text.format("max_total_tokens: 2304, max_running_requests: 2"))
    with workbench.Engine(profile, **OPTIONS) as engine:
        voice = engine.bank.bake("me", write_clip(tmp_path / "a.wav"), transcript="x" * 99)
        with pytest.raises(WorkbenchError, match="KV pool has 2,304"):
            engine.speak("Hi.", voice=voice.name)
        speeches = [engine.speak("Hi.", max_frames=5) for _ in range(5)]
        engine.policy = "round-robin"
        assert max(len(s.rows) for s in run_dry(engine) if s.phase is Phase.GENERATION) == 2
        assert all(speech.finish_reason for speech in speeches)


@pytest.mark.parametrize(
    ("keys", "limit"),
    [("max_running_requests: 3", "max_running_requests"), ("max_total_tokens: 9000", "kv_pool")],
)
def test_as_many_streams_run_at_once_as_the_planner_says(tmp_path, keys, limit):
    tiny.build(tmp_path / "qwen", "0.6B-CustomVoice")
    (profile := tmp_path / "p.yaml").write_text(
        f"model: qwen\npolicy: round-robin\nstages: {{generation: {{engine: {{{keys}}}}}}}"
    )
    planned = make_plan(choose_profile(profile, device="cpu")).streams[0]
    with workbench.Engine(profile, **OPTIONS) as engine:
        for _ in range(20):
            engine.speak("The boats lay still on the bay, " * 4 + "and so it was.")  # about 10 s
        while engine.step().phase is not Phase.GENERATION:  # so none has ended yet
            pass
        assert (20 - engine.snapshot().waiting_for_memory, limit) == (planned.count, planned.limit)


def test_a_download_holds_up_neither_speech_nor_the_budget_nor_closing(make_toy, monkeypatch):
    engine, started, release = make_toy(), threading.Event(), threading.Event()
    loaded_models, asked = engine._core.loaded_models, []
    runner = loaded_models.runner
    monkeypatch.setattr(
        loaded_models, "runner", lambda wanted: asked.append(wanted) or runner(wanted)
    )
    engine.speak("Hi.").result()

    def download():
        started.set()
        release.wait()
        raise WorkbenchError("No network.")

    def carry_on():
        squeeze(engine, MIB)
        engine.retune(engine.settings)
        assert engine.speak("Hi.").result().duration_s
        runner(replace(asked[0], network="another"))
        engine.close()

    with ThreadPoolExecutor(2) as pool:
        slow = pool.submit(runner, replace(asked[0], network="slow", download=download))
        try:
            assert started.wait(60)
            pool.submit(carry_on).result(60)
            assert not slow.done()
        finally:
            release.set()


@pytest.mark.parametrize("phase", Phase)
@pytest.mark.parametrize("error", [torch.OutOfMemoryError("CUDA out of memory"), MemoryError()])
def test_a_failed_allocation_shrinks_the_batch_and_loses_nobody(engine, monkeypatch, phase, error):
    text = TEXT.replace(". ", ". [pause 0] ")  # a gap joins a batch, and never reaches the runner
    expected, engine.policy = engine.speak(text, seed=1).result().samples, "round-robin"
    speeches = [engine.speak(text, seed=1) for _ in range(5)]
    run, failures = getattr(runner_of(speeches[0]), METHODS[phase]), []

    def cramped(batch):
        if len(batch) > 1:
            failures.append(len(batch))
            raise error
        return run(batch)

    monkeypatch.setattr(runner_of(speeches[0]), METHODS[phase], cramped)
    sizes = [len(step.rows) for step in run_dry(engine) if step.phase is phase]
    assert all(snr_db(expected, speech.result().samples) > 70 for speech in speeches)
    assert 0 < len(failures) < 5
    assert sum(size > 1 for size in sizes) == 1  # it does not try a large batch again


def test_alone_its_step_shrinks_and_only_one_that_never_fits_fails(engine, monkeypatch):
    expected = engine.speak(TEXT, seed=1).result().samples
    good, hopeless = engine.speak(TEXT, seed=1, realtime=False), engine.speak(TEXT)
    vocode = runner_of(good).vocode

    def cramped(batch):
        if sum(n for _, n in batch) > 70 or any(s is hopeless._request.stream for s, _ in batch):
            torch.empty(1 << 60, dtype=torch.uint8)  # the allocator's own error
        return vocode(batch)

    monkeypatch.setattr(runner_of(good), "vocode", cramped)
    assert snr_db(expected, good.result().samples) > 70
    with pytest.raises(WorkbenchError, match="Memory ran out in vocoder"):
        hopeless.result()


CAPPED = """
import json, logging, resource, sys, psutil, workbench
from tests.helpers import TEXT, run_dry, snr_db
from workbench.models.runtime.memory import give_back_memory
engine = workbench.Engine(sys.argv[1], device="cpu", dtype="float32", threaded=False)
expected = engine.speak(TEXT, seed=1).result().samples
speeches = [engine.speak(TEXT, seed=1) for _ in range(16)]
give_back_memory()
cap = psutil.Process().memory_info().data + int(sys.argv[2])
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
sizes = [len(step.rows) for step in run_dry(engine) if step.phase == "vocoder"]
print(json.dumps([sizes[:2], min(snr_db(expected, s.result().samples) for s in speeches)]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on data")
@pytest.mark.parametrize(("room", "shrinks"), [(60 * MIB, True), (4 * GIB, False)])
@pytest.mark.slow
def test_under_a_real_memory_cap(tmp_path, room, shrinks):
    profile = tmp_path / "wide.yaml"
    batches = "stages: {vocoder: {factory: {max_batch_size: 16}}}"
    profile.write_text(f"policy: round-robin\nchunks: {{first_s: 9}}\n{batches}")
    output = subprocess.check_output([sys.executable, "-c", CAPPED, profile, str(room)])
    (first, second), db = json.loads(output)
    assert (first, second < 16) == (16, shrinks)
    assert db > 70


def test_working_memory_is_measured_once_and_a_bad_cache_is_measured_again(tmp_path, monkeypatch):
    monkeypatch.setattr(memory_profiler.platformdirs, "user_cache_path", lambda _: tmp_path)
    model, found, profile = (
        tiny.build(tmp_path / "qwen", "0.6B-Base"),
        [],
        memory_profiler._profile_phases,
    )
    monkeypatch.setattr(
        memory_profiler, "_profile_phases", lambda *a: found.append(profile(*a)) or found[-1]
    )
    for count in (1, 1, 2):
        if count == 2:
            next((tmp_path / "working-memory").iterdir()).write_text("{")
        workbench.Engine(model, **OPTIONS).close()
        assert len(found) == count
    assert found[0] == found[1]
    assert all(found[0][phase] > 0 for phase in Phase)


def test_tensors_are_counted_once_and_only_while_they_live():
    kept = torch.zeros(1000)
    with PeakMeter() as meter:
        for _ in range(5):
            (kept.view(10, -1) + 1).mul_(2).double()
    assert meter.peak_bytes == 4000 + 8000
    assert kept_bytes({"a": [kept, kept[:5]], "b": (torch.zeros(10),)}, "cpu") == 4040


@pytest.mark.parametrize(
    ("line", "files"),
    [
        (
            "0::/pod/app",
            {
                "pod/app/memory.max": "max",
                "pod/memory.max": GIB,
                "pod/memory.stat": f"anon {MIB}\nfile 999",
            },
        ),
        (
            "4:memory:/unseen",
            {"memory/memory.limit_in_bytes": GIB, "memory/memory.stat": f"total_rss {MIB}"},
        ),
    ],
)
def test_a_containers_limit_is_the_size_of_its_ram(tmp_path, monkeypatch, line, files):
    for name, content in {"membership": line, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(container, "_CGROUPS", tmp_path)
    monkeypatch.setattr(container, "_MEMBERSHIP", tmp_path / "membership")
    assert (memory._total_ram_bytes.__wrapped__(), memory.free_bytes("cpu")) == (GIB, GIB - MIB)


@pytest.mark.gpu
def test_on_a_gpu_the_peak_stays_within_a_tight_budget(pytestconfig):
    on_a_card = partial(workbench.Engine, load_format="dummy")
    start = dry_engine if pytestconfig.getoption("standin") else on_a_card
    with start("qwen3-tts", memory="6GiB") as engine:
        torch.cuda.reset_peak_memory_stats()
        speeches = [engine.speak(prompt) for prompt in PROMPTS * 4]
        assert all(speech.result().duration_s for speech in speeches)
        assert 2 * GIB < torch.cuda.max_memory_reserved() < 6 * GIB
