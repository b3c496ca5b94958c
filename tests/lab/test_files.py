import csv
import io
import json
import zipfile
from collections import defaultdict
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench
from workbench import Load, Result, WorkbenchError
from workbench.lab.frame_types import steps_in
from workbench.lab.results import read_result

FORMAT_1 = Path(__file__).with_name("format-1.wbrun")
PROMPTS = ["=1+1, said Zoë.", 'It is "</script><b>bold".']


@pytest.fixture(scope="module")
def result(piper):
    load = Load(requests=4, concurrency=4, prompts=PROMPTS)
    return workbench.compare(["deadline", "fcfs"], load, engine=piper)


def rezipped(change=lambda index: None, folder=""):
    file = io.BytesIO()
    with zipfile.ZipFile(FORMAT_1) as old, zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():
            data = old.read(name)
            if name == "result.json":
                change(index := json.loads(data))
                data = json.dumps(index)
            new.writestr(folder + name, data)
    return file


def test_a_saved_run_opens_whole(result, tmp_path):
    [path] = result.save(tmp_path / "run.wbrun")
    opened = Result.open(path)
    assert json.dumps(opened.view()) == json.dumps(result.view())
    assert opened.figures == result.figures
    assert opened.runs[0].clips == result.runs[0].clips != {}
    assert "cores" in opened.runs[0].hardware["cpu"]
    with pytest.raises(WorkbenchError, match="exists"):
        result.save(path)
    assert result.save(path, overwrite=True) == [path]


@pytest.mark.parametrize("folder", ["", "run/"])
def test_format_1_opens_for_good(folder):
    opened = read_result(rezipped(folder=folder), "it")
    assert opened.figures["capacity_per_s"] == 10
    assert opened.figures["bottleneck"] == "generation"
    assert opened.figures["profile"] == "format: 1\n"
    run = opened.notable[0]
    assert run.listening.transcripts == {0: "Hi."}
    assert run.worst_audio().duration_s > 0.2
    assert len([*steps_in(run.frames)]) == 24


@pytest.mark.parametrize(
    ("file", "words"),
    [
        (lambda: io.BytesIO(b""), "not a recorded run"),
        (lambda: io.BytesIO(FORMAT_1.read_bytes()[:-40]), "cut short"),
        (lambda: rezipped(lambda index: index.update(format=4)), "Upgrade"),
        (lambda: rezipped(lambda index: index["runs"][0].pop("frames")), "damaged: runs.0.frames"),
        (lambda: rezipped(lambda index: index["runs"][0]["load"].update(seed="x")), "damaged"),
    ],
)
def test_other_files_are_refused(file, words):
    with pytest.raises(WorkbenchError, match=words):
        read_result(file(), "it")


def test_a_file_that_unpacks_too_large_is_refused():
    with pytest.raises(WorkbenchError, match="unpacks to over"):
        read_result(rezipped(), "it", most_bytes=1000)


@given(st.integers(0, FORMAT_1.stat().st_size), st.binary(min_size=1, max_size=4))
def test_damage_is_refused_or_harmless(at, junk):
    data = bytearray(FORMAT_1.read_bytes())
    data[at : at + len(junk)] = junk
    with suppress(WorkbenchError):
        assert read_result(io.BytesIO(data), "it").view()["verdict"].startswith("It holds")


def test_csv_has_a_row_a_request_and_runs_no_formula(result, tmp_path):
    [path] = result.save(tmp_path / "RUN.CSV")
    rows = list(csv.DictReader(io.StringIO(path.read_text("utf-8-sig"))))
    assert [row["run"] for row in rows] == ["deadline"] * 4 + ["fcfs"] * 4
    assert {row["text"] for row in rows} == {f"'{PROMPTS[0]}", PROMPTS[1]}
    worst = max(float(row["first_audio_s"]) for row in rows[4:])
    assert worst == pytest.approx(result.runs[1].figures["first_audio_s"]["p99"], abs=1e-4)


def test_the_trace_has_every_step_and_no_overlap_within_a_track(result, tmp_path):
    [path] = result.save(tmp_path / "run.trace.json")
    events, tracks = json.loads(path.read_bytes())["traceEvents"], defaultdict(list)
    for event in (event for event in events if event["ph"] == "X"):
        tracks[event["pid"], event["tid"]].append((event["ts"], event["ts"] + event["dur"]))
    assert all(a[1] <= b[0] for spans in tracks.values() for a, b in pairwise(spans))
    assert len(tracks[2, 1]) == len([*steps_in(result.runs[1].frames)]) > 0
    assert len(tracks) == 2 * (1 + 4)
    assert {e["name"] for e in events if e["ph"] == "C"} == {"queue depth", "process RAM"}


def test_audio_is_a_file_for_each_run_and_other_names_are_refused(result, tmp_path):
    names = [path.name for path in result.save(tmp_path / "worst.mp3")]
    assert names == ["worst-1-deadline.mp3", "worst-2-fcfs.mp3"]
    for name, words in [("a.txt", ".wbrun"), ("no/a.csv", "folder"), ("a.yaml", "tuning")]:
        with pytest.raises(WorkbenchError, match=words):
            result.save(tmp_path / name)
    assert sorted(path.name for path in tmp_path.iterdir()) == names
