"""An engine on a simulated device."""

import itertools
import socket
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench
from tests.helpers import assert_empty, run_dry
from tests.simulation.machines import COSTS
from workbench import WorkbenchError
from workbench.errors import DoesNotFitError
from workbench.lab.prompts import PROMPTS
from workbench.models.catalog import CATALOG
from workbench.scheduler.records import StepRecord
from workbench.scheduler.work import Phase
from workbench.simulation.cards import CARDS
from workbench.simulation.costs import StepSize
from workbench.sizes import GIB

QWEN = "qwen3-tts-1.7b"


def virtual(model=QWEN, device="sim:H100", **options):
    return workbench.Engine(model, device=device, threaded=False, **options)


def first_audio_s(engine, text=PROMPTS[0], **options):
    (speech := engine.speak(text, **options)).result()
    return speech.metrics.first_audio_s


def test_each_step_takes_its_predicted_time_and_the_host_has_its_own_between(toy_engine):
    engine = toy_engine()
    speeches = [engine.speak("Twenty-five letters here.") for _ in range(3)]
    steps = run_dry(engine)
    for step in steps:
        size = StepSize(len(step.rows), sum(row.units for row in step.rows))
        assert step.end_s - step.start_s == pytest.approx(COSTS[step.phase].of(size))
    assert [b.start_s - a.end_s for a, b in itertools.pairwise(steps)] == pytest.approx(
        [0.001] * (len(steps) - 1)
    )
    assert max(len(step.rows) for step in steps) == 3
    assert [speech.result().duration_s for speech in speeches] == [2, 2, 2]
    assert_empty(engine)


@pytest.mark.parametrize("model", CATALOG.built_in)
def test_every_model_is_simulated_with_no_download(model, monkeypatch):
    if model == "piper":
        workbench.VoiceBank().list()  # its index of voices
    monkeypatch.setattr(socket.socket, "connect", lambda *_: 1 / 0)
    engine = virtual(model)
    speech = engine.speak(PROMPTS[0])
    audio = speech.result()
    assert 6 < audio.duration_s < 12
    assert not audio.samples.any()
    assert speech.finish_reason == "finished"
    assert speech.metrics.smooth
    assert "H100, estimated" in speech.notes[0]
    memory = engine.snapshot().memory
    assert (memory.kind, memory.simulated) == ("gpu", "H100, estimated")
    assert 0 < memory.allocated_bytes < memory.total_bytes == CARDS["H100"].memory
    assert_empty(engine)


def test_a_real_engine_has_no_label(make_toy):
    engine = make_toy()
    assert (engine.simulated, engine.snapshot().memory.simulated) == (None, "")
    assert engine.speak("Hi.").notes == ()


def test_the_language_model_writes_filler_that_is_spoken():
    engine = virtual()
    answer = engine.ask("Why is the sky blue?", max_tokens=24)
    assert "simulated answer" in answer.result()
    assert (answer.usage.output_tokens, answer.finish_reason) == (24, "length")
    assert 20 < answer.usage.input_tokens < 60
    assert engine.speak(answer.text).result().duration_s > 5
    with pytest.raises(WorkbenchError, match="Shorten the history"):
        engine.ask("word " * 20_000)
    assert_empty(engine)


def test_in_real_time_it_takes_as_long_as_it_says_and_a_stall_changes_no_figure(toy_engine):
    text = "Twenty-five letters here."
    (expected := toy_engine().speak(text)).result()
    with toy_engine(threaded=True) as engine:
        stalls = iter([0.3])
        with engine.listening(lambda r: isinstance(r, StepRecord) and time.sleep(next(stalls, 0))):
            speech = engine.speak(text)
            speech.result()
    assert speech.metrics.total_s == pytest.approx(expected.metrics.total_s, abs=0.02)
    assert not engine.is_running


def test_estimates_order_as_the_cards_and_the_assumptions_do():
    by_card = [first_audio_s(virtual(device=f"sim:{name}")) for name in ("H100", "A10G", "T4")]
    assert by_card == sorted(set(by_card))
    ends = [
        first_audio_s(virtual(device=f"sim:H100{end}")) for end in (",hopeful", "", ",cautious")
    ]
    assert ends == sorted(set(ends))
    assert first_audio_s(virtual(device="sim:H100,no-graphs")) > 1.5 * ends[1]
    assert virtual(device="sim:t4").dtype == "float32"


def test_a_baked_voice_is_prefilled_once_and_a_raw_one_each_time():
    baked, raw = (virtual("voxtral-tts", f"sim:L4{switch}") for switch in ("", ",raw-voices"))
    assert first_audio_s(raw, "Hi.") > first_audio_s(baked, "Hi.") + 0.02
    assert first_audio_s(baked, "Hi.", voice="casual_male") > first_audio_s(baked, "Hi.") + 0.02


def test_the_real_memory_plan_applies():
    def pool(fraction):
        return {"stages": {"generation": {"engine": {"mem_fraction_static": fraction}}}}

    with pytest.raises(DoesNotFitError, match="short"):
        virtual(device="sim:L4", profile=pool(0.97))
    with pytest.raises(DoesNotFitError):
        virtual("moss-tts", "sim:T4")
    engine = virtual(device="sim:L4", profile=pool(0.19))
    speeches = [engine.speak(text) for text in PROMPTS * 4]
    for _ in range(12):
        engine.step()
    state = engine.snapshot()
    assert state.waiting_for_memory
    assert 0.8 < (kv := state.models[QWEN].kv).reserved_tokens / kv.total_tokens <= 1
    assert state.memory.allocated_bytes < 23 * GIB
    assert all(speech.result().duration_s for speech in speeches)


def test_replicas_share_the_load_and_work_side_by_side(toy_engine):
    def serve(**options):
        engine = toy_engine(policy="fcfs", **options)
        speeches = [engine.speak("Twenty-five letters here.") for _ in range(6)]
        return engine, run_dry(engine), max(speech.metrics.total_s for speech in speeches)

    (_, _, alone_s), (engine, _, shared_s) = serve(), serve(replicas=3)
    assert shared_s == pytest.approx(alone_s / 3, rel=0.02)
    steps = [record for record in engine.records()[0] if isinstance(record, StepRecord)]
    assert sorted(s.replica for s in steps if s.phase is Phase.CONDITIONING) == [0, 0, 1, 1, 2, 2]
    state = engine.snapshot()
    assert (len(state.replicas), state.memory.total_bytes) == (3, 12 * GIB)
    assert state.memory.simulated == "a toy machine, calibrated"


def test_a_full_replica_passes_a_request_on_and_all_full_refuse(toy_engine):
    engine = toy_engine(replicas=2, max_requests=1)
    kept = [engine.speak("Hi.") for _ in range(2)]
    with pytest.raises(workbench.QueueFullError):
        engine.speak("Hi.")
    assert all(speech.result().duration_s for speech in kept)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"device": "sim:H1000"}, "Nearest: H100"),
        ({"device": "sim:"}, "Unknown GPU"),
        ({"device": "sim:gone.yaml"}, "gone.yaml"),
        ({"device": "sim:L4,hopeful,cautious"}, "Choose one"),
        ({"device": "sim:T4", "dtype": "bfloat16"}, "Give float32"),
        ({"backend": "vllm"}, "native backend"),
        ({"ray_address": "auto"}, "no Ray"),
        ({"memory": "200GiB"}, "the device has"),
        ({"voice": "nobody"}, "Unknown voice"),
        ({"model": "piper", "profile": "elastic"}, "continuous batching"),
    ],
)
def test_what_cannot_be_simulated_is_refused(options, words):
    with pytest.raises(WorkbenchError, match=words):
        virtual(**options)


def test_a_model_with_no_counts_or_no_calibration_is_refused(toy_engine):
    with pytest.raises(WorkbenchError, match="no estimate for toy"):
        toy_engine("sim:L4")
    with pytest.raises(WorkbenchError, match="has toy, and not qwen3-tts"):
        toy_engine().speak("Hi.", model="qwen3-tts")


@settings(max_examples=12)
@given(
    model=st.sampled_from([QWEN, "qwen3-tts-base", "kokoro", "xtts-v2", "chattts", "moss-tts"]),
    policy=st.sampled_from(["deadline", "round-robin", "fcfs"]),
    texts=st.lists(st.text("ab .,1\n", min_size=1, max_size=40).map("Hi {}".format), max_size=5),
    aborted_at=st.integers(0, 20),
)
def test_every_request_ends_and_gives_its_memory_back(model, policy, texts, aborted_at):
    engine = virtual(model, policy=policy)
    doomed, speeches = engine.speak(PROMPTS[0]), [engine.speak(text) for text in texts]
    for _ in range(aborted_at):
        engine.step()
    doomed.abort()
    assert all(speech.result().duration_s for speech in speeches)
    run_dry(engine)
    assert {speech.finish_reason for speech in speeches} <= {"finished"}
    assert_empty(engine)
