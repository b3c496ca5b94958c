import os
import subprocess
import sys

import psutil
import pytest

from tests.helpers import wait_until
from workbench import WorkbenchError
from workbench.text import espeak

HELLO = "həlˈoʊ"


def hello():
    return espeak.to_ipa("hello", "en-us")


def test_a_text_that_crashes_it_fails_alone():
    with pytest.raises(WorkbenchError, match="espeak-ng crashed or hung on 'ⓜ'"):
        espeak.to_ipa("ⓜ", "bn")  # it overruns a buffer on the stack
    assert hello() == HELLO


@pytest.mark.parametrize(("text", "voice"), [("⑦-m", "da"), ("↽-m", "vi"), ("⑆-ऽ", "hi")])
def test_a_hyphen_after_a_sign_does_not_crash_it(text, voice):
    assert espeak.to_ipa(text, voice) == espeak.to_ipa(text.replace("-", " "), voice)


def test_a_hyphen_after_a_vowel_sign_still_joins_words():
    assert " " not in espeak.to_ipa("माता-पिता", "hi")


@pytest.mark.parametrize("voice", ["xx", "fo", "../en", "e" * 99])  # `fo` has no dictionary
def test_a_language_that_it_cannot_speak_is_refused(voice):
    with pytest.raises(WorkbenchError, match="has no language"):
        espeak.to_ipa("hello", voice)
    assert hello() == HELLO


def test_it_starts_again_after_a_kill():
    hello()
    espeak._worker._process.kill()
    assert hello() == HELLO


def test_it_starts_again_when_its_process_is_stopped(monkeypatch):
    monkeypatch.setattr(espeak, "ANSWER_S", 2)
    hello()
    psutil.Process(stopped := espeak._worker._process.pid).suspend()
    assert hello() == HELLO
    assert not is_running(stopped)


def test_an_interrupted_call_leaves_no_answer_for_the_next(monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    hello()
    monkeypatch.setattr(espeak._worker._process.stdout, "readline", interrupt)
    with pytest.raises(KeyboardInterrupt):
        espeak.to_ipa("goodbye", "en-us")
    assert hello() == HELLO


def test_a_broken_install_is_not_blamed_on_the_text(monkeypatch, tmp_path):
    espeak._worker.stop()
    monkeypatch.setattr(espeak.espeakng_loader, "get_library_path", lambda: str(tmp_path / "no.so"))
    with pytest.raises(WorkbenchError, match="Reinstall espeakng-loader"):
        hello()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_has_a_worker_of_its_own_and_none_outlives_a_killed_owner():
    script = """if True:
        import os, signal
        from workbench.text import espeak
        def report():
            espeak.to_ipa("a", "en")
            print(espeak._worker._process.pid, flush=True)
        report()
        if os.fork():
            os.wait()
        report()
        os.kill(os.getpid(), signal.SIGKILL)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    before, forked, after = map(int, done.stdout.split())
    assert before == after != forked
    wait_until(lambda: not any(map(is_running, [before, forked])))


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
