"""Plugins in another package, which pip builds and installs outside the tree."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    shutil.copytree(HERE / "package", folder / "source")
    shutil.copy(HERE.parent / "toy.py", folder / "source" / "hum_plugin")
    install = [sys.executable, "-m", "pip", "install", "-q", "--target", "site", "./source"]
    subprocess.run(install, cwd=folder, check=True)
    path = os.pathsep.join([str(folder / "site"), str(ROOT)])

    def run_(*arguments, status=0):
        done = subprocess.run(
            [sys.executable, *arguments],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": path, "COLUMNS": "200"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stderr
        return done

    run_.folder = folder
    return run_


PROGRAM = """
import sys
import numpy as np, pytest, workbench

with workbench.Engine("piper", threaded=False) as engine:
    assert engine.speak("Hello.").result().duration_s > 0
assert not [name for name in sys.modules if name.startswith("hum_plugin")]

with workbench.Engine("hum", profile={"policy": "newest"}) as engine:
    def say(**options):
        return engine.speak("Hello.", **options).result().samples

    assert np.array_equal(say(seed=1, seed_offset=2), say(seed=3))
    assert not np.array_equal(say(seed=1), say(seed=3))
    assert engine.records()[0][1].reason == "the newest goes first"
    assert engine.policies == ["deadline", "round-robin", "fcfs", "newest"]
    for wrong, says in [
        ({"seed_offset": -1}, "Bad seed_offset -1"),
        ({"seed_offset": 1, "model": "piper"}, "piper has no seed_offset"),
        ({"refine": True}, "hum has no refine"),
        ({"model": "no-import"}, "'no-import' .* ModuleNotFoundError"),
        ({"model": "exits"}, "'exits' .* needs a licence key"),
        ({"model": "not-a-model"}, "'not-a-model' .* subclass of workbench.plugins.Model"),
        ({"model": "hmu"}, "Unknown model 'hmu'"),
    ]:
        with pytest.raises(workbench.WorkbenchError, match=says):
            say(**wrong)
    with pytest.raises(workbench.WorkbenchError, match="'lost' .* ModuleNotFoundError"):
        engine.policy = "lost"
    assert len(say())
print(len(workbench.plugins.check_model("hum")))
"""


@pytest.mark.slow
def test_python_finds_the_good_plugins_and_the_broken_ones_break_only_themselves(run):
    assert run("-c", PROGRAM).stdout == "8\n"


@pytest.mark.slow
def test_the_commands_list_what_works_and_warn_of_the_rest(run):
    done = run("-m", "workbench", "models", "--json")
    listed = {model["name"]: model for model in json.loads(done.stdout)}
    assert (listed["hum"]["description"], listed["hum"]["licence"]) == ("Hums the text", "MIT")
    assert listed["piper"]["hub_id"] == "rhasspy/piper-voices"
    assert not listed.keys() & {"no-import", "exits", "not-a-model"}
    assert all(f"'{name}'" in done.stderr for name in ("no-import", "exits", "piper"))
    done = run("-m", "workbench", "voices", "list", "--json")
    assert {"hum", "piper"} <= {voice["model"] for voice in json.loads(done.stdout)}
    assert "its voices are on another disk" in done.stderr


@pytest.mark.slow
def test_a_familys_option_is_a_flag_of_say(run):
    say = ["-m", "workbench", "say", "--model", "hum"]
    run(*say, "--seed-offset", "2", "Hello.", "--seed", "1", "-o", "offset.wav")
    run(*say, "Hello.", "--seed", "3", "-o", "plain.wav")
    assert (run.folder / "offset.wav").read_bytes() == (run.folder / "plain.wav").read_bytes()
    assert "hum has no refine" in run(*say, "--refine", "Hello.", "-o", "no.wav", status=2).stderr
    assert all(flag in run(*say, "--help").stdout for flag in ("--seed-offset", "--refine"))


@pytest.mark.slow
def test_the_planner_and_the_lab_take_plugins(run):
    assert "hum" in run("-m", "workbench", "plan", "hum", "--memory", "2GiB").stdout
    compare = ["compare", "newest", "deadline", "--model", "hum", "--requests", "3"]
    assert "newest" in run("-m", "workbench", *compare).stdout
