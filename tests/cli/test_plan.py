import json
from pathlib import Path

import pytest


@pytest.mark.slow
def test_plan_exits_by_its_answer_and_writes_a_repair(start, run, refusal, tmp_path):
    greedy = ["plan", "voxtral-tts", "--memory", "24GiB", "--mem-fraction-static", "0.93"]
    process = start(*greedy, "--json", "-o", "fixed.yaml", HF_HUB_OFFLINE="1")
    assert json.loads(process.communicate()[0])["fits"] is False
    assert process.returncode == 1
    output = run("plan", "fixed.yaml", "--memory", "24GiB")[0]
    assert "voxtral-tts fits in 24.00 GiB of GPU memory" in output
    assert "estimated" in output
    (tmp_path / "fixed.yaml").write_text("memroy: 8GiB")
    assert "Nearest: memory" in refusal("plan", "fixed.yaml")


@pytest.mark.slow
def test_plan_fails_if_the_streams_that_were_asked_for_would_wait(start):
    crowd = ["plan", "qwen3-tts-1.7b", "--memory", "24GiB", "--streams", "500"]
    text, data = start(*crowd), start(*crowd, "--json")
    output, found = text.communicate()[0].decode(), json.loads(data.communicate()[0])
    assert (text.returncode, data.returncode, found["fits"]) == (1, 1, False)
    assert output.startswith(found["verdict"])
    assert "468 would wait" in output
    assert found["streams"][0] == {"length_s": 10, "count": 32, "limit": "max_running_requests"}


def test_models_says_what_is_downloaded_and_where(run, voice_files):
    found = {record["name"]: record for record in json.loads(run("models", "--json")[0])}
    assert Path(found["piper"]["path"]) in voice_files[0].parents
    assert found["piper"]["downloaded_bytes"] > voice_files[0].stat().st_size
    elsewhere = json.loads(run("models", "--json", HF_HUB_CACHE="empty")[0])
    assert {(record["path"], record["downloaded_bytes"]) for record in elsewhere} == {(None, 0)}
