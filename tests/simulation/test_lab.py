"""The lab on a virtual clock."""

import io
import json
import threading
import zipfile

import pytest
import yaml

import workbench
from tests.helpers import TEXT
from tests.simulation.machines import toy_machine
from workbench import Load, WorkbenchError
from workbench.lab.sizing import best_engine
from workbench.planning.profiles import choose_profile
from workbench.scheduler import policies
from workbench.simulation.device import find_simulated

NOISY = toy_machine(spread=(0.5, 1, 1.5))
SHORT = ("Twenty-five letters here.", "This one has rather more letters in it.")
QWEN = "qwen3-tts-1.7b"


def waits(result):
    return [(each.first_audio_s, each.underrun_s) for each in result.runs[0].requests]


def test_a_seed_gives_the_same_run_whatever_the_engine_has_served(toy_engine):
    load = Load(rate=4, requests=12, tokens_per_s=30, hang_up=0.25, prompts=SHORT)
    with toy_engine(NOISY, threaded=True) as engine:
        first = workbench.bench(engine, load)
        engine.speak("Hi.").result()
        assert waits(workbench.bench(engine, load)) == waits(first)
        assert waits(workbench.bench(engine, load.changed(seed=1))) != waits(first)
    assert (first.figures["failed"], first.figures["hung_up"]) == (0, 3)


def test_a_lone_request_has_the_time_that_its_steps_add_up_to(toy_engine):
    profile = {"chunks": {"first_s": 0.16}}
    result = workbench.bench(
        toy_engine(profile=profile), Load(rate=0.1, requests=2, prompts=SHORT[:1])
    )
    opening, conditioning, frame, vocoder, between = 0.002, 0.0065, 0.011, 0.007, 0.001
    expected = opening + conditioning + 2 * frame + vocoder + 3 * between
    assert waits(result)[1] == (pytest.approx(expected), 0)


def test_a_simulated_run_says_so_and_has_a_format_that_older_readers_refuse(
    toy_engine, make_toy, tmp_path
):
    def saved(engine, name):
        [path] = workbench.bench(engine, Load(requests=2, prompts=SHORT)).save(tmp_path / name)
        written = json.loads(zipfile.ZipFile(io.BytesIO(path.read_bytes())).read("result.json"))
        return written["format"], workbench.Result.open(path)

    version, result = saved(toy_engine(), "simulated.wbrun")
    assert (version, result.basis, result.figures["is_simulated"]) == (3, "calibrated", True)
    for text in (result.verdict, str(result.table), " ".join(result.findings)):
        assert "calibrated" in text
    assert {f["memory"]["simulated"] for f in result.runs[0].frames} == {
        "a toy machine, calibrated"
    }
    version, result = saved(make_toy(), "measured.wbrun")
    assert (version, result.basis, result.figures["is_simulated"]) == (3, "measured", False)
    assert "imulated" not in f"{result.verdict} {result.table} {result.findings}"


def test_an_estimate_is_a_range_unless_one_end_is_asked_for():
    def bench(device):
        engine = workbench.Engine(QWEN, device=device, threaded=False)
        return workbench.bench(engine, Load(requests=4, concurrency=2, prompts=SHORT))

    f, cautious = (result := bench("sim:L4")).figures, bench("sim:L4,cautious").figures
    ends = f["simulated"]
    assert ends["cautious"]["x_realtime"] < f["x_realtime"] < ends["hopeful"]["x_realtime"]
    assert " to " in result.verdict
    assert cautious["x_realtime"] == ends["cautious"]["x_realtime"]
    assert cautious["simulated"]["hopeful"] is None


@pytest.mark.slow
def test_capacity_follows_the_machine_and_the_replicas(toy_engine):
    def holds(device, **options):
        engine = toy_engine(device, policy="fcfs", **options)
        load = Load(prompts=["Ten chars."])
        return workbench.capacity(engine, load, target_s=2, trial_s=6, trials=4).rate

    one = holds(toy_machine())
    assert 5 < one < 9  # a request takes about 0.15 s, and a short trial passes a little more
    assert 1.7 * one < holds(toy_machine(), replicas=2) < 2.4 * one
    assert holds(toy_machine(slower=3)) < 0.45 * one


@pytest.mark.slow
def test_tuning_finds_a_better_policy_and_leaves_the_engine_as_it_was(toy_engine):
    engine = toy_engine(policy="fcfs")
    load = Load(prompts=["Ten chars."])
    result = workbench.capacity(engine, load, tune=True, trial_s=2, trials=2)
    profile = yaml.safe_load(result.profile)
    assert result.rate > 1.5 * result.untuned_rate > 0
    assert profile.get("policy", "deadline") != "fcfs"
    assert profile["device"] == "cpu"
    assert "simulation (a toy machine, calibrated)" in result.profile
    assert (engine.policy, engine.simulated.basis) == ("fcfs", "calibrated")


@pytest.mark.slow
@pytest.mark.parametrize(("priority", "tries_fcfs"), [(0, True), (1, False)])
def test_tuning_tries_no_policy_that_would_ignore_a_loads_priorities(
    toy_engine, priority, tries_fcfs
):
    load, notes = Load(prompts=["Ten chars."], classes=[{"priority": priority}, {}]), set()
    options = {"trial_s": 1, "trials": 1, "progress": lambda _, note: notes.add(note)}
    workbench.capacity(toy_engine(), load, tune=True, **options)
    assert any("chunks.growth" in note for note in notes)
    assert any("policy fcfs" in note for note in notes) == tries_fcfs


def test_a_new_request_does_not_wait_for_a_listeners_whole_chunk():
    """Its prefill takes 17 ms, and a chunk's frames take 400 ms."""
    engine = workbench.Engine(QWEN, device="sim:L4", threaded=False)
    result = workbench.bench(engine, Load(rate=2, requests=12))
    assert result.figures["smooth_share"] == 1
    assert result.figures["first_audio_s"]["p95"] < 0.5


def test_a_new_request_joins_the_steps_of_anothers_first_chunk(monkeypatch):
    def p95_s():
        engine = workbench.Engine(QWEN, device="sim:L4", threaded=False)
        return workbench.bench(engine, Load(rate=1.5, requests=24)).figures["first_audio_s"]["p95"]

    joining_s = p95_s()
    monkeypatch.setattr(policies, "_JOINING_SHARE", 0)
    assert joining_s < 0.9 * p95_s()


def size_toy(listeners, gpu, **options):
    options = {
        "load": Load(prompts=["Hi."]),
        "profile": {"policy": "fcfs"},
        "target_s": 2,
    } | options
    return workbench.size("toy", gpu, listeners, **options)


@pytest.mark.slow
def test_size_counts_devices_from_what_one_holds(toy_engine):
    found = size_toy(500, toy_machine(slower=4))
    [card] = found.cards
    assert 500 <= found.devices * card.listeners_each < 650
    assert found.devices_range == (found.devices, found.devices)
    assert card.first_audio_s["p95"] <= 2
    assert (card.binds, found.figures["is_simulated"]) == ("time", True)
    assert size_toy(1, toy_machine(), target_s=0.01).devices is None


@pytest.mark.slow
def test_size_takes_the_share_of_speech_and_prices(toy_engine):
    fast, slow = toy_machine(slower=2), toy_machine(slower=4)
    priced = size_toy(500, [fast, slow], price=[10, 1])
    assert priced.best is priced.cards[1]
    assert priced.best.cost == priced.devices > priced.cards[0].devices
    assert size_toy(2000, slow, speech_share=0.25).devices == priced.devices


@pytest.mark.slow
def test_size_gives_a_range_a_profile_that_starts_and_what_binds():
    found = workbench.size(QWEN, ["L40S", "T4"], 500, load=Load(prompts=SHORT))
    (few, many), card = found.devices_range, found.best
    assert 1 <= few <= found.devices <= many
    assert few < many
    assert (card.name, card.binds) == ("L40S", "time")
    assert [point.listeners for point in card.curve] == sorted(p.listeners for p in card.curve)
    profile = yaml.safe_load(card.profile)
    assert profile["device"] == "cuda"
    assert workbench.Engine(profile=profile, device="sim:L40S").speak("Hi.").result().duration_s
    tight = workbench.size(QWEN, "L40S", 500, profile={"memory": "7GiB"}, load=Load(prompts=SHORT))
    assert tight.best.binds == "memory"
    assert tight.devices > found.devices


@pytest.mark.slow
def test_the_advised_count_holds_for_minutes_on_other_seeds_and_a_switch_is_named():
    found = workbench.size(QWEN, ["L4", "L4,hopeful"], 500)
    card, hopeful = found.cards
    assert card.first_audio_s["p95"] <= found.target_s
    assert (hopeful.name, found.table.rows[0][2]) == ("L4, hopeful", str(hopeful.devices))
    engine = workbench.Engine(profile=yaml.safe_load(card.profile), device="sim:L4", threaded=False)
    heard_s = workbench.bench(engine, Load(requests=20)).figures["mean_heard_s"]
    for seed in (1, 2):
        load = Load(rate=500 / card.devices / heard_s, requests=300, seed=seed)
        assert workbench.bench(engine, load).figures["first_audio_s"]["p95"] < 1.1 * found.target_s


@pytest.mark.slow
def test_no_more_devices_are_advised_than_there_are_calls():
    found = workbench.size("qwen3-tts", "T4", 100, load=Load(prompts=SHORT), target_s=0.25)
    assert (found.devices, found.best.listeners_each) == (100, 1)
    assert found.devices_range[0] <= 100


def test_sequences_are_not_doubled_on_a_card_that_is_behind_with_the_fewest():
    profile = choose_profile("easymagpie", None)
    engine, _ = best_engine(profile, find_simulated("sim:L4"))
    assert engine.snapshot().models["easymagpie"].max_batch["generation"] == 32


def test_speed_shortens_an_autoregressive_models_speech():
    with workbench.Engine("xtts-v2", device="sim:H100", threaded=False) as engine:
        usual, fast = (engine.speak(TEXT, speed=n).result().duration_s for n in (1, 2))
    assert fast == pytest.approx(usual / 2, rel=0.1)


def test_a_model_that_does_not_fit_has_no_count():
    found = workbench.size("moss-tts", "T4", 10)
    assert (found.devices, found.best.binds) == (None, "memory")
    assert "No number of T4" in found.verdict


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"gpu": []}, "1 to 8"),
        ({"gpu": 4}, "such as L4"),
        ({"listeners": 0}, "listeners"),
        ({"speech_share": 1.5}, "speech_share"),
        ({"price": [1, 2]}, "each GPU"),
        ({"price": float("nan")}, "price"),
        ({"target_s": -1}, "target_s"),
        ({"model": "nothing"}, "Unknown model"),
        ({"cancel": (cancel := threading.Event(), cancel.set())[0]}, "cancelled"),
    ],
)
def test_bad_sizings_are_refused(options, words):
    with pytest.raises(WorkbenchError, match=words):
        workbench.size(**{"model": QWEN, "gpu": "L4", "listeners": 5} | options)
