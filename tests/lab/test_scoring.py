import math
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench import AudioChunk
from workbench.lab.client import _ChunkRecorder, opening_silence_s
from workbench.lab.request_result import RequestResult
from workbench.lab.run_audio import as_heard
from workbench.lab.scoring import percentiles, score_requests


def request_result(chunks, **more):
    usual = {"text": "Hi.", "voice": None, "language": None, "serial": None, "planned_s": 1}
    usual |= {"ended_s": chunks[-1][0] if chunks else 2, "left_s": None, "silence_s": 0}
    return RequestResult(chunks=chunks, **{**usual, "outcome": "finished", "error": "", **more})


STUTTER = [(1.5, 0.25), (2.0, 1.0), (2.5, 1.0), (4.5, 0.5)]  # gaps of 0.25 s and 0.5 s


def test_a_player_starts_at_the_first_chunk():
    it = request_result(STUTTER, silence_s=0.5)
    assert (it.first_audio_s, it.underrun_s, it.wait_s, it.is_smooth) == (0.5, 0.75, 1.25, False)
    assert it.first_audible_s == 1.25  # the first gap falls within the silence
    assert request_result(STUTTER, silence_s=0.125).first_audible_s == 0.625
    assert request_result([(1.5, 0.5), (2.09, 1)]).is_smooth
    assert not request_result([(1.5, 0.5), (2.11, 1)]).is_smooth


def test_one_who_hangs_up_in_a_gap_has_heard_that_gap():
    it = request_result([(1.5, 0.25)], outcome="hung up", ended_s=2.25, left_s=2.25)
    assert (it.underrun_s, it.heard_s) == (0.5, 0.25)
    assert [*it.spans()] == [("waiting", 1, 1.5), ("playback", 1.5, 1.75), ("underrun", 1.75, 2.25)]


def test_the_worst_request_is_heard_with_its_gaps():
    audio = AudioChunk(np.linspace(0.1, 1, 2750, dtype=np.float32), 1000)
    heard = as_heard(request_result(STUTTER), audio).samples
    assert np.array_equal(heard[heard > 0], audio.samples)
    assert np.flatnonzero(np.diff(heard > 0)).tolist() == [500, 750, 1000, 3000, 3500]


def test_failures_count_against_every_figure():
    good = [request_result([(1.25, 2)]) for _ in range(18)]
    bad = [request_result(chunks, outcome="failed", error="No.") for chunks in ([], [(1.125, 5)])]
    f = score_requests(good + bad)
    assert f["first_audio_s"] == f["first_audible_s"] == {"p50": 0.25, "p95": None, "p99": None}
    assert (f["failed"], f["errors"], f["smooth_share"]) == (2, {"No.": 2}, 0.9)
    assert (f["wall_s"], f["x_realtime"], f["requests_per_s"]) == (1, 36, 18)


def test_percentiles_are_values_that_were_measured():
    assert percentiles(range(100, 0, -1)) == {"p50": 50, "p95": 95, "p99": 99}
    assert percentiles([*range(1, 20), math.inf]) == {"p50": 10, "p95": 19, "p99": None}
    assert percentiles([]) == dict.fromkeys(["p50", "p95", "p99"])


def test_audible_is_two_windows_above_minus_45_db():
    samples = np.full(8000, 10 ** (-46 / 20), np.float32)
    samples[800:880] = 1  # a click
    assert opening_silence_s(AudioChunk(samples, 8000)) is None
    samples[4000:] = 10 ** (-44 / 20)
    assert opening_silence_s(AudioChunk(samples, 8000)) == pytest.approx(0.5)


@given(st.integers(0, 2000), st.integers(0, 300), st.lists(st.integers(0, 2000), max_size=30))
def test_the_opening_silence_is_the_same_however_the_audio_is_cut(start, length, cuts):
    samples = np.zeros(2000, np.float32)
    samples[start : start + length] = 0.1
    recorder = _ChunkRecorder(time.perf_counter, 0, kept=None)
    for piece in np.split(samples, sorted(cuts)):
        recorder.add(AudioChunk(piece, 8000))
    assert recorder.silence_s == pytest.approx(opening_silence_s(AudioChunk(samples, 8000)))
