"""Most commands run in this process here, since each new one would import torch again."""

import json
import shlex

import httpx
import pytest

import workbench
from benchmarks.harness import free_port
from tests.server.clients import post
from tests.simulation.machines import toy_machine
from workbench import Load, Result, WorkbenchError
from workbench.cli import app

TOY = "--model toy --device sim:toy.yaml"
QUICK = "--prompts short.txt --target-ms 1500"
LABEL = "a toy machine, calibrated"


@pytest.fixture
def command(make_toy, tmp_path, monkeypatch, capsys):
    """Run a command line beside `toy.yaml`, and give what it printed."""
    monkeypatch.chdir(tmp_path)
    toy_machine(slower=5).save("toy.yaml")
    (tmp_path / "short.txt").write_text("Hi there.")

    def command_(line, status=0):
        assert (app(shlex.split(line), standalone_mode=False) or 0) == status
        return capsys.readouterr().out

    return command_


def test_say_tells_silence_from_speech(command, caplog):
    assert "s of audio, at" in command("say Hi. -o a.wav --model toy")
    figures = json.loads(command("say Hi. -o a.wav --model toy --json"))
    assert (figures["basis"], figures["is_simulated"], caplog.text) == ("measured", False, "")
    said = command(f"say Hi. -o a.wav {TOY}")
    assert ("of silence, at a simulated" in said, LABEL in said) == (True, True)
    figures = json.loads(command(f"say Hi. -o a.wav {TOY} --json"))
    assert (figures["basis"], figures["is_simulated"]) == ("calibrated", True)
    assert "the audio is silence" in caplog.text


@pytest.mark.slow
def test_the_lab_and_a_replay_print_that_it_is_simulated(command):
    printed = command(f"capacity {TOY} --trials 1 --trial-s 1 {QUICK} -o a.wbrun")
    assert printed.startswith(f"Simulated ({LABEL}).")
    assert "Simulated (calibrated): p95 first audio against load" in printed
    assert command("replay a.wbrun -o a.csv") == printed
    with pytest.raises(WorkbenchError, match="makes no sound"):
        command("replay a.wbrun -o a.wav")
    figures = json.loads(command(f"compare deadline fcfs {TOY} --requests 2 --replicas 2 --json"))
    assert (figures["basis"], figures["runs"][1]["settings"]["replicas"]) == ("calibrated", 2)
    assert "Peak process RAM, all replicas" in command(f"bench {TOY} --requests 1 --replicas 2")


def test_compare_takes_simulated_devices_as_contenders(command):
    line = "compare sim:L4 sim:h100 --model qwen3-tts-1.7b --policy fcfs --requests 1 --json"
    l4, h100 = runs = json.loads(command(line))["runs"]
    assert [run["name"] for run in runs] == ["sim:L4", "sim:H100"]
    assert {(run["settings"]["model"], run["settings"]["policy"]) for run in runs} == {
        ("qwen3-tts-1.7b", "fcfs")
    }
    assert h100["x_realtime"] > 2 * l4["x_realtime"]


def test_a_simulated_contender_takes_a_running_engines_settings_but_not_its_budget(
    command, make_toy
):
    engine = make_toy(policy="fcfs", memory="5GiB")  # more than the toy machine has
    result = workbench.compare(["deadline", "sim:toy.yaml"], Load(requests=1), engine=engine)
    real, simulated = result.runs
    assert (real.simulated, simulated.simulated.label) == (None, LABEL)
    assert (simulated.settings["model"], simulated.settings["policy"]) == ("toy", "fcfs")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"bench {TOY} -o a.wbrun --listen", "no sound, so there is nothing for --listen"),
        (f"capacity {TOY} -o a.wbrun -o a.wav", "no sound, so there is nothing for 'a.wav'"),
        (f"compare deadline fcfs {TOY} -o a.wbrun -o a.mp3", "no sound"),
        ("compare sim:L4 sim:H100 -o a.wbrun -o a.mp3", "no sound"),
        ("compare sim:L4 sim:H100 --device cpu", "--device has no effect"),
        ("compare sim:L4 sim:H1000 -o a.wbrun", "Nearest: H100"),
        ("check --device sim:H100", "a simulated device computes nothing"),
        ("voices bake mine af_heart --device sim:H100", "a simulated device has none"),
        (f"calibrate {TOY}", "nothing to measure"),
        ("calibrate -o toy.yaml", "--force"),
        ("calibrate a.wbrun --model toy", "--model has no effect on a recorded run"),
        ("size piper --gpu H1000 --listeners 5", "Nearest: H100"),
        ("size piper --gpu L4 --gpu T4 --price 1 --listeners 5", "a price for each GPU"),
        ("size piper --gpu L4 --listeners 5 -o a.csv", "End the name with one of"),
    ],
)
def test_refusals_come_before_any_run(command, tmp_path, line, words):
    with pytest.raises(WorkbenchError, match=words):
        command(line)
    assert {path.name for path in tmp_path.iterdir()} == {"toy.yaml", "short.txt"}


def test_plan_takes_a_cards_memory_and_dtype(command):
    found = json.loads(command("plan qwen3-tts --device sim:T4 --json"))
    assert (found["budget_bytes"], found["dtype"]) == (15 << 30, "float32")


@pytest.mark.slow
def test_size_counts_devices_and_writes_a_profile_that_starts(command, tmp_path):
    line = f"size toy --gpu toy.yaml --listeners 200 {QUICK} --json -o a.yaml -o a.html"
    figures = json.loads(command(line))
    devices, [card] = figures["devices"], figures["cards"]
    assert (figures["is_simulated"], figures["devices_range"]) == (True, [devices, devices])
    assert (devices - 1) * card["listeners_each"] < 200 <= devices * card["listeners_each"]
    assert "Simulated (calibrated)" in (tmp_path / "a.html").read_text()
    with workbench.Engine("a.yaml") as engine:
        assert (engine.model, engine.simulated) == ("toy", None)


def test_size_exits_with_1_if_no_number_would_do(command, tmp_path):
    printed = command("size toy --gpu toy.yaml --listeners 2 --target-ms 1 -o a.yaml -o a.json", 1)
    assert "No number of a toy machine serves" in printed
    assert json.loads((tmp_path / "a.json").read_text())["devices"] is None
    assert not (tmp_path / "a.yaml").exists()


@pytest.mark.slow
def test_size_gives_an_estimate_as_a_range(run):
    figures = json.loads(
        run("size", "qwen3-tts-1.7b", "--gpu", "L4", "--listeners", 500, "--json")[0]
    )
    fewest, most = figures["devices_range"]
    assert 1 <= fewest <= figures["devices"] <= most
    assert (fewest < most, figures["is_simulated"], figures["basis"]) == (True, True, "estimated")


@pytest.mark.slow
def test_a_calibration_from_this_machine_or_from_a_run_can_be_simulated(command):
    command("compare deadline sim:L4 --requests 16 --concurrency 4 -o real.wbrun")
    for source, name in (("--seconds 4", "live.yaml"), ("real.wbrun", "recorded.yaml")):
        assert f"--device sim:{name}" in command(f"calibrate {source} -o {name}")
        command(f"bench --requests 16 --concurrency 4 --device sim:{name} -o sim.wbrun --force")
        real, simulated = (Result.open(f"{each}.wbrun").runs[0].figures for each in ("real", "sim"))
        assert (real["basis"], simulated["basis"]) == ("measured", "calibrated")
        assert 1 / 3 < simulated["x_realtime"] / real["x_realtime"] < 3


@pytest.mark.slow
def test_tuning_in_simulation_writes_a_profile_for_the_real_card(command, tmp_path):
    printed = command("capacity --model qwen3-tts-1.7b --device sim:L4 --tune")
    assert printed.startswith("Simulated (L4, estimated).")
    assert "device: cuda" in (tmp_path / "tuned.yaml").read_text()


@pytest.mark.slow
def test_a_server_of_a_large_model_needs_no_weights_and_says_that_it_is_simulated(start):
    options = ["--device", "sim:H100", "--model", "qwen3-tts-1.7b", "--no-page"]
    server = start(*options, "--port", port := free_port(), HF_HUB_OFFLINE="1", HF_HUB_CACHE="none")
    assert b"is at" in server.stdout.readline()
    assert b"simulated (H100, estimated)" in server.stdout.readline()
    reply = post(address := f"127.0.0.1:{port}")
    assert reply.headers["x-workbench-simulated"] == "estimated; device=H100"
    assert (len(reply.content) > 24_000, any(reply.content)) == (True, False)
    assert httpx.get(f"http://{address}/health").json()["simulated"] == "H100, estimated"
