"""Negative controls: a healthy log passes, and each check fails on the fault that it is for."""

import numpy as np
import pytest

from tests.soak import checks, report
from tests.soak.plan import AFTER_AUDIO, FAILURES, KINDS, LEAVERS, ROUTES, SHORT, Dealer
from tests.soak.results import SoakResults
from tests.soak.troubles import OPENING, RECURRING

ERRORS = {
    "bad input": ("Unknown voice 'nobody'.", None),
    "text without end": ("This server speaks at most 100,000 characters at a time.", "aborted"),
    "text that falls silent": ("No text came for 12 s.", "failed"),
}


@pytest.fixture
def results():
    found, dealer = SoakResults(0, backlogs=[0.9], counters_by_round=[{"active": 0}]), Dealer(0)
    found.gauges = [dict.fromkeys(checks.MAX_GROWTH, level) for level in (1, 900, 900)]
    found.troubles = [(name, "") for name in OPENING | RECURRING]
    for kind in KINDS:
        for route, script in zip((*ROUTES, "page"), SHORT[2:], strict=True):
            found.calls.append(call := dealer.call(kind, route, script))
            ending, reason, call.landed, call.num_samples = "audio", "finished", True, 1
            if kind in LEAVERS or kind == "stall for good":
                ending, reason = "left" if kind in LEAVERS else "cut", "aborted"
            elif kind in FAILURES or kind in ERRORS:
                injected = f"The request failed in vocoder: injected into {call.ticket}.", "failed"
                ending, (call.error, reason) = "error", ERRORS.get(kind, injected)
            call.endings.append(ending)
            if reason:
                call.serial, found.records[call.ticket] = call.ticket, ["arrived", reason]
    return found


def change(kind, routes=(*ROUTES, "page"), **fields):
    def harm(results):
        for call in results.calls:
            if call.kind == kind and call.route in routes:
                vars(call).update(fields)

    return harm


def recorded(*records):
    return lambda results: results.records.update({results.calls[0].serial: list(records)})


def grown(gauge):
    return lambda results: results.gauges[-1].update({gauge: 901 + checks.MAX_GROWTH[gauge]})


TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 1\n    b()\nKeyError: 1\n'
HARMS = [
    ("hangs", "KeyError: 1", lambda results: setattr(results, "log", TRACEBACK)),
    ("hangs", "threw", lambda results: results.crashes.append("The page threw")),
    ("once", "0 times", change("whole", endings=[])),
    ("once", "2 times", change("whole", endings=["audio", "error"])),
    ("once", "['arrived']", recorded("arrived")),
    ("once", "'aborted'", recorded("arrived", "finished", "aborted")),
    ("once", "nobody asked", lambda results: results.records.update({1: ["arrived", "finished"]})),
    ("named", "in the engine as failed", recorded("arrived", "failed")),
    ("named", "ended as error", change("burst", endings=["error"])),
    ("named", "ended as audio", change("bad input", endings=["audio"])),
    ("named", "ended as cut", change("failure in vocoder", ["sse"], endings=["cut"])),
    ("named", "wrong error", change("bad input", error="Internal Server Error")),
    ("named", "wrong error", change("failure in vocoder", error="failed in x: injected into 1.")),
    ("own audio", "differs", change("burst", mismatch="differs")),
    ("others", "a fork: it hung", lambda results: results.troubles.append(("a fork", "it hung"))),
    ("others", "was not tried", lambda results: results.troubles.pop()),
    (
        "counters",
        "'reserved_bytes': 8",
        lambda results: results.counters_by_round.append({"reserved_bytes": 8}),
    ),
    *(("flat", f"{gauge} grew", grown(gauge)) for gauge in checks.MAX_GROWTH),
    ("flat", "too few", lambda results: results.gauges.pop()),
    *(("happened", kind, change(kind, landed=False)) for kind in (*FAILURES, *LEAVERS[:-1])),
    ("happened", AFTER_AUDIO, change(f"failure in {AFTER_AUDIO}", num_samples=0)),
    ("happened", "stall for good", change("stall for good", endings=["audio"])),
    ("happened", "page had no speech", change("whole", ["page"], route="http")),
    ("happened", "kokoro had no speech", change("whole", script=SHORT[0])),
    ("happened", "no burst", lambda results: setattr(results, "backlogs", [0.1])),
]


def test_a_sound_story_passes(results):
    assert checks.broken(results) == {}
    assert report.describe(report.summarise(results)).count("ok: ") == len(checks.CHECKS)


@pytest.mark.parametrize(("check", "words", "harm"), HARMS)
def test_each_check_can_fail(results, check, words, harm):
    harm(results)
    [lines] = [lines for name, lines in checks.broken(results).items() if check in name]
    assert words in " ".join(lines)
    assert lines[0] in report.describe(report.summarise(results))


def test_audio_is_told_from_another_texts_another_seeds_and_a_part_of_its_own(piper):
    own, *others = (
        np.int16(32767 * piper.speak(text, voice=voice, seed=seed).result().samples)
        for _, voice, text, seed in SHORT[:3]
    )
    assert not checks.compare_audio(own + 1, own, is_whole=True)
    assert not checks.compare_audio(own[:9000], own, is_whole=False)
    assert checks.compare_audio(own[:9000], own, is_whole=True)
    for other in others:
        assert checks.compare_audio(other[:9000], own, is_whole=False)
        assert checks.compare_audio(np.append(own[:9000], other[9000:]), own, is_whole=False)


def test_the_traffic_follows_from_the_seed():
    first, again, other = (Dealer(seed).round(0, 2.0, 3) for seed in (1, 1, 2))
    assert first == again != other
    burst_s = [at_s for at_s, call in first if call.kind == "burst"]
    assert len(burst_s) / (burst_s[-1] - burst_s[0]) >= 5 * 2.0
