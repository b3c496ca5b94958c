"""Waits are set by the server, so each bound here holds however slow the machine is."""

import json
import threading
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench
from benchmarks.harness import free_port
from tests.speech_server import event, speech_server, tone, wav
from workbench import Endpoint, Load, WorkbenchError
from workbench.lab.pcm import PcmReader

STEREO = np.frombuffer(tone(1, 8000), "<i2").repeat(2).tobytes()


def bench(script, content_type="audio/pcm", **load):
    with speech_server(script, content_type) as server:
        return workbench.bench(Endpoint(server.url), Load(**{"requests": 2, **load}))


@pytest.mark.parametrize(
    ("content_type", "parts"),
    [
        ("audio/pcm", [tone(1)[:333], tone(1)[333:]]),
        ("audio/pcm;rate=16000", [tone(1, 16_000)]),
        ("application/octet-stream", [wav(tone(1, 22_050), 22_050) + b"LIST\0\0\0\0"]),
        ("text/event-stream", [event(audio=wav(tone(0.25), 24_000))] * 4),
        ("audio/wav", [wav(STEREO, 8000, channels=2, streamed=True)]),
        ("text/event-stream", [event(audio=tone(0.5))] * 2 + [event(type="speech.audio.done")]),
    ],
)
def test_each_form_of_reply_is_one_second(content_type, parts):
    requests = bench(lambda _: parts, content_type).runs[0].requests
    assert [each.audio_s for each in requests] == pytest.approx([1, 1])


@given(st.lists(st.integers(0, 120), max_size=8), st.booleans())
def test_a_wav_file_reads_alike_however_it_is_cut(cuts, streamed):
    data, reader = wav(STEREO[:400], 8000, 2, streamed), PcmReader(24_000)
    edges = [0, *sorted(cuts), None]
    samples = np.concatenate(
        [c.samples for a, b in pairwise(edges) for c in reader.read(data[a:b])]
    )
    assert np.array_equal(samples * 2**15, np.frombuffer(STEREO[:400], "<i2")[::2])


@given(st.integers(4, 43), st.binary(min_size=1, max_size=4))
def test_a_damaged_header_is_read_or_refused(at, junk):
    data = bytearray(wav(STEREO[:400], 8000))
    data[at : at + len(junk)] = junk
    with suppress(WorkbenchError):
        chunks = PcmReader(24_000).read(bytes(data))
        assert all(np.isfinite(c.samples).all() and c.sample_rate >= 1000 for c in chunks)


def test_a_header_is_not_first_audio_and_silence_is_not_audible():
    header, quiet = wav(b"", 24_000, streamed=True), bytes(2 * 4800)
    f = bench(lambda _: [header, 0.15, quiet + tone(1)], concurrency=2).figures
    assert f["first_audio_s"]["p50"] >= 0.15
    assert f["first_audible_s"]["p50"] - f["first_audio_s"]["p50"] == pytest.approx(0.2, abs=0.05)
    assert (f["phases"], f["peak_memory"]) == (None, None)


def test_an_open_loop_counts_the_queue_that_a_closed_loop_hides():
    one_at_a_time = threading.Lock()

    def script(_):
        with one_at_a_time:
            yield 0.05
        yield tone(1)

    closed, opened = (bench(script, requests=16, **load).figures for load in ({}, {"rate": 1000}))
    assert opened["first_audio_s"]["p95"] > 0.75 > closed["first_audio_s"]["p50"]


def test_stutter_hang_ups_and_streamed_text():
    f = bench(lambda _: [tone(0.1), 0.6, tone(0.1)], concurrency=2, requests=2).figures
    assert (f["smooth_share"], f["underruns"]) == (0, 2)
    stalls = iter([0.0, 30.0, 30.0])  # after the warm-up
    f = bench(lambda _: [tone(5), next(stalls)], concurrency=2, hang_up=1).figures
    assert (f["hung_up"], f["failed"], f["wall_s"] < 30) == (2, 0, True)
    late = bench(lambda _: [tone(1)], prompts=["a b c d e"], tokens_per_s=20, requests=1)
    assert late.figures["first_audio_s"]["p50"] >= 0.2


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ([503, b"Busy,\n\x1b[31m sorry"], "answered 503: Busy, sorry"),
        ([tone(1), None], "connection to 127.0.0.1"),
        ([], "had no audio"),
        ([bytes(48_000)], "was silent"),
        ([wav(tone(5), 24_000)[:9000]], "ended before"),
        ([3.0], "No audio came for 1 s"),
    ],
)
def test_a_failure_is_counted_and_named(fault, words):
    def script(body):
        return fault if body["input"] == "Bad." and next(calls) else [tone(1)]

    load = {"prompts": ["Bad.", "Good."], "requests": 4, "concurrency": 4, "timeout_s": 1}
    first = next(Load(**load).request_specs()).text  # which the warm-up speaks too
    calls = iter([first != "Bad.", True, True])
    result = bench(script, **load)
    assert (result.figures["failed"], result.figures["smooth_share"]) == (2, 0.5)
    assert result.figures["first_audio_s"]["p95"] is None
    assert any(line.startswith("2 failed") and words in line for line in result.findings)


@pytest.mark.parametrize(
    ("content_type", "parts", "words"),
    [
        ("audio/mpeg", [b"\xff\xfb" * 99], "audio/mpeg"),
        ("application/octet-stream", [b"OggS" + bytes(99)], "compressed audio"),
        ("application/octet-stream", [b"\xff\xf3" + bytes(99)], "compressed audio"),
        ("text/html", [b"<p>Log in</p>"], "text/html"),
        ("text/event-stream", [event(error="No voice")], "No voice"),
        ("application/json", [404, b"{}"], "answered 404"),
    ],
)
def test_a_server_that_cannot_be_scored_is_refused_at_once(content_type, parts, words):
    with pytest.raises(WorkbenchError, match=words):
        bench(lambda _: parts, content_type, requests=10_000)


def test_what_is_sent_and_what_is_kept_secret(tmp_path):
    with speech_server(lambda _: [tone(1)]) as server:
        for tail in ("", "/v1/", "/v1/audio/speech?key=hush"):
            target = Endpoint(
                server.url + tail, model="m", api_key="hush", extra_body={"stream": True}
            )
            result = workbench.bench(target, Load(requests=1, prompts=["Hi."], voices=["v"]))
            path, headers, body = server.seen[-1]
            assert path.partition("?")[0] == "/v1/audio/speech"
            assert headers["authorization"] == "Bearer hush"
            assert "hush" not in json.dumps(result.figures) + result.runs[0].model_dump_json()
    assert body == {
        "model": "m",
        "input": "Hi.",
        "voice": "v",
        "response_format": "pcm",
        "stream": True,
    }


def test_the_warm_up_of_a_closed_loop_has_ended_and_a_burst_has_its_lull():
    [run] = bench(lambda _: [0.02, tone(1)], requests=4, concurrency=8, warm_up=3).runs
    assert max(each.ended_s for each in run.warm_up) <= min(each.planned_s for each in run.requests)
    f = bench(lambda _: [tone(1)], requests=4, rate=0.1, burst=4).figures
    assert f["requests_per_s"] == pytest.approx(0.1)


def test_runs_that_ended_outlive_a_server_that_goes_down():
    def script(_):
        return [0.02, tone(1)] if len(server.seen) <= 6 else [503, b"Down"]

    with speech_server(script) as server:
        search = workbench.capacity(Endpoint(server.url), trial_s=1)
        server.seen.clear()
        both = workbench.compare([server.url, server.url], Load(requests=5))
    for result in (search, both):
        assert (len(result.runs), "503: Down" in result.figures["problem"]) == (1, True)


def test_bad_addresses():
    for url in ("localhost:8000", "ftp://localhost", "http://", None, "http://localhost:99999"):
        with pytest.raises(WorkbenchError, match="not a server's address"):
            Endpoint(url)
    with pytest.raises(WorkbenchError, match="Check that it is up"):
        workbench.bench(Endpoint(f"http://127.0.0.1:{free_port()}"))


@pytest.mark.parametrize(
    ("said", "label"),
    [
        ("estimated; device=RTX%204090; switch=no-graphs", "RTX 4090, estimated, no-graphs"),
        ("calibrated;device=%1B%5B2Jbox;later=1", "[2Jbox, calibrated"),
        ("", "an unnamed device, estimated"),
    ],
)
def test_silence_passes_only_while_the_server_says_that_it_is_simulated(said, label):
    with speech_server(lambda _: [bytes(4800)]) as server:
        endpoint, server.reply_headers = Endpoint(server.url), {"X-Workbench-Simulated": said}
        [run] = workbench.bench(endpoint, Load(requests=2)).runs
        assert (run.simulated.label, run.figures["failed"], run.clips) == (label, 0, {})
        server.reply_headers = {}
        [run] = workbench.bench(endpoint, Load(requests=2)).runs
        assert (run.simulated, run.figures["errors"]) == (None, {"The audio was silent.": 2})
