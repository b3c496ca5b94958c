import asyncio
import base64
import io
import math
import re
import subprocess
import sys
import threading

import av
import pytest

import workbench
from tests.helpers import TEXT, assert_empty, wait_until
from workbench import WorkbenchError
from workbench.lab.results import CapacityResult

MARKUP = "<img src=x onerror=alert(1)>"


def seconds_in(html):
    [data] = re.findall(r'<audio controls [^>]*src="data:audio/mpeg;base64,([^"]+)"', html)
    with av.open(io.BytesIO(base64.b64decode(data))) as file:
        return sum(frame.samples / frame.sample_rate for frame in file.decode(audio=0))


def test_a_speech_shows_all_of_its_audio_and_can_still_be_read(make_toy):
    engine = make_toy()
    whole, speech = engine.speak(TEXT, seed=1).result(), engine.speak(TEXT, seed=1)
    first = next(speech)
    for html in (speech._repr_html_(), speech._repr_html_(), whole._repr_html_()):
        assert seconds_in(html) == pytest.approx(whole.duration_s, abs=0.2)
        assert "noise" not in html[html.index("<small>") :]
        assert "The first" not in html
    assert sum(len(chunk.samples) for chunk in [first, *speech]) == len(whole.samples)


def test_a_long_speech_shows_its_start_and_loses_nothing(make_toy):
    engine, text = make_toy(), f"{TEXT} " * 30
    speech = engine.speak(text, seed=1)
    html = speech._repr_html_()
    assert seconds_in(html) == pytest.approx(120, abs=0.2)
    assert "The first 120.0 s" in html
    assert (speech.result().samples == engine.speak(text, seed=1).result().samples).all()
    assert "is kept only up to 120 s" in speech._repr_html_()


def test_a_speech_that_is_not_whole_says_why_as_text(make_toy):
    def pieces():
        yield TEXT
        raise ValueError(MARKUP)

    engine = make_toy()
    html = engine.speak(pieces())._repr_html_()
    assert "ValueError: &lt;img" in html
    assert "<img" not in html
    engine.abort((speech := engine.speak(TEXT * 20)).id)
    assert "It was aborted" in speech._repr_html_()


def test_noise_is_called_noise(make_toy, monkeypatch):
    engine, messages = make_toy(), []
    engine.bank.models.dummies.add(engine.model)
    speech, view = engine.speak("Hi."), engine.view()
    for shown in (speech, next(speech), speech.result()):
        assert "noise from dummy weights" in shown._repr_html_()
    monkeypatch.setattr(view, "send", lambda message, *_: messages.append(message))
    view.play(speech)
    notes = [each["note"] for each in messages if each["type"] in ("started", "ended")]
    assert ["noise from dummy weights" in note for note in notes] == [True, True]
    assert "noise" in repr(view)


def test_a_cancelled_await_aborts_but_a_break_or_a_timed_read_does_not(make_toy):
    engine = make_toy(threaded=False)

    async def wait(awaitable):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(awaitable, 0.01)

    async def take_one(speech):
        async for chunk in speech:
            return chunk
        return None

    speech = engine.speak(TEXT)
    asyncio.run(wait(anext(speech)))
    while not speech.metrics.audio_s:
        engine.step()
    assert asyncio.run(take_one(speech)).duration_s > 0
    assert speech.finish_reason is None
    asyncio.run(wait(speech))
    assert speech.finish_reason == "aborted"
    assert_empty(engine)


def test_a_view_refuses_what_it_cannot_play(make_toy):
    engine = make_toy()
    view = engine.view()
    with pytest.raises(WorkbenchError, match="Cannot play a str"):
        view.play("Hello.")
    with pytest.raises(WorkbenchError, match="from another engine"):
        view.play(make_toy().speak("Hello."))
    view.close()
    with pytest.raises(WorkbenchError, match="is closed"):
        view.play(engine.speak("Hello."))
    assert engine.view() is engine.view() is not view
    engine.close()
    wait_until(lambda: all(each.name != "workbench-view" for each in threading.enumerate()), 5)
    with pytest.raises(WorkbenchError, match="engine is closed"):
        engine.view()


@pytest.mark.slow
def test_a_view_needs_no_gradio():
    code = "import sys, workbench.notebook.widget; sys.exit('gradio' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_result_converts_to_a_dataframe_and_a_figure(make_toy):
    load = workbench.Load(requests=4, concurrency=2)
    result = workbench.compare(["deadline", "fcfs"], load, engine=make_toy())
    frame = result.to_dataframe()
    assert frame["run"].tolist() == ["deadline"] * 4 + ["fcfs"] * 4
    slowest_s = frame.groupby("run")["first_audio_s"].max().tolist()
    assert slowest_s == [run["first_audio_s"]["p95"] for run in result.figures["runs"]]
    assert [wait_s for trace in result.plot().data for wait_s in trace.y] == list(frame["wait_s"])

    result.runs[0].name = MARKUP
    assert "<img" not in result._repr_html_() + result.plot().data[0].name
    assert "<th>&lt;img" in result._repr_html_()


def test_a_capacity_curve_marks_loads_whose_requests_failed(make_toy):
    engine = make_toy(max_requests=1)
    loads = [workbench.Load(requests=2), workbench.Load(requests=6, rate=500, tokens_per_s=200)]
    result = CapacityResult([workbench.bench(engine, load).runs[0] for load in loads])
    traces = {trace.name: trace for trace in result.plot().data}
    assert (traces["p95"].x, traces["p95"].marker.symbol) == ((0, 500), ("circle", "x"))
    assert traces["p95: never"].x == (500,)
    assert result.to_dataframe()["first_audio_s"].max() == math.inf
    assert CapacityResult([], is_cancelled=True).to_dataframe().empty
