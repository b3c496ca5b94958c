"""What a notebook shows of a simulation, and what is exported of it, says that it is one."""

import csv
import io
import json
import time

import pytest

import workbench
from tests.helpers import wait_until
from tests.simulation.machines import toy_machine
from workbench import Load, WorkbenchError
from workbench.lab.results import CapacityResult

LABEL = "a <b>toy</b>, calibrated"
ESCAPED = "a &lt;b&gt;toy&lt;/b&gt;, calibrated"


@pytest.fixture
def engines(make_toy):
    """A real engine, and a simulated one on a virtual clock."""
    machine = toy_machine().model_copy(update={"machine": "a <b>toy</b>"})
    real = make_toy()
    with workbench.Engine("toy", device=machine, threaded=False) as simulated:
        yield real, simulated


def test_players_and_the_view_say_that_it_is_simulated(engines, monkeypatch):
    for engine, is_simulated in zip(engines, (False, True), strict=True):
        speech, view, sent = engine.speak("Hi."), engine.view(), []
        for shown in (speech, next(speech), speech.result()):
            assert (f"simulated ({ESCAPED})" in shown._repr_html_()) == is_simulated
        monkeypatch.setattr(view, "send", lambda message, *_, sent=sent: sent.append(message))
        view.play(speech)
        notes = [each["note"] for each in sent if each["type"] in ("started", "ended")]
        assert [LABEL in each for each in (*notes, repr(view))] == [is_simulated] * 3
        assert any(each["type"] == "frame" for each in sent)


def test_a_view_stops_sending_when_a_simulated_engine_is_idle(engines, monkeypatch):
    sent_s = [time.monotonic()]
    monkeypatch.setattr(engines[1].view(), "send", lambda *_: sent_s.append(time.monotonic()))
    wait_until(lambda: len(sent_s) > 1 and time.monotonic() - sent_s[-1] > 0.3, 5)


def test_tables_figures_and_files_say_which_runs_are_simulated(engines, tmp_path):
    result = workbench.compare(engines, Load(requests=1))
    wanted = [["measured", ""], ["calibrated", LABEL]]
    assert result.to_dataframe().iloc[:, -2:].to_numpy().tolist() == wanted
    table = result.save(tmp_path / "a.csv")[0].read_text("utf-8-sig")
    rows = csv.DictReader(io.StringIO(table))
    assert [[row["basis"], row["simulated_on"]] for row in rows] == wanted
    events = json.loads(result.save(tmp_path / "a.trace.json")[0].read_text())["traceEvents"]
    names = [each["args"]["name"] for each in events if each["name"] == "process_name"]
    assert names == ["toy", f"Simulated ({LABEL}): toy (2)"]
    figure = result.plot()
    assert [trace.name for trace in figure.data] == ["toy", "toy (2) (calibrated)"]
    assert ESCAPED in figure.layout.title.text
    assert [path.name for path in result.save(tmp_path / "a.wav")] == ["a-1-toy.wav"]

    measured, simulated = result.runs
    plain = CapacityResult([measured]).plot()
    ranged = CapacityResult([simulated], rate_range=(2, 5)).plot()
    assert plain.layout.title.text == "First audio against load"
    assert ESCAPED in ranged.layout.title.text
    assert (ranged.data[-1].x, len(ranged.data)) == ((2, 5), len(plain.data) + 1)


def test_a_simulated_result_has_no_sound_to_save_or_check(engines, tmp_path):
    result = workbench.bench(engines[1], Load(requests=1))
    for use in (lambda: result.save(tmp_path / "a.wav"), result.check_listening):
        with pytest.raises(WorkbenchError, match="simulated device makes no sound"):
            use()
