import json
import subprocess
import sys

import pytest

import workbench
from workbench import WorkbenchError, pronounce
from workbench.models.families.kokoro import phonemes as kokoro_phonemes
from workbench.models.families.piper import phonemes as piper_phonemes

TEXT = "Well then, Ngo, please record the AWS call. It costs $5, so use option A."
ENTRIES = {"Ngo": "/ŋoʊ/"}


def test_the_command_gives_each_word_and_imports_no_torch():
    code = """if True:
        import atexit, sys, workbench.cli
        atexit.register(lambda: print("torch" in sys.modules))
        workbench.cli.main()"""
    given = ["say", "--dry-run", "--phonemes", "--json", "--model", "kokoro", "Close it."]
    command = [sys.executable, "-c", code, *given]
    pairs, has_torch = subprocess.check_output(command, text=True).splitlines()
    assert (json.loads(pairs), has_torch) == ([["Close", "klˈOz"], ["it", "ɪt"]], "False")


def test_the_language_and_the_voice_give_the_accent():
    assert pronounce("Use it.", language="en-us") == [("Use", "jˈuːz"), ("it", "ɪt")]
    assert pronounce("Boat!", language="en_GB") == [("Boat", "bˈəʊt")]
    assert pronounce("2", language="German") == [("zwei", "tsvˈaɪ")]
    assert pronounce("Boat!", model="kokoro", voice="bf_emma") == [("Boat", "bˈQt")]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"model": "xtts-v2"}, "reads text, not phonemes"),
        ({"language": "xx"}, "Unknown language"),
        ({"language": 3}, "Unknown language"),
        ({"model": "kokoro", "language": "de"}, "Kokoro cannot speak 'de'"),
        ({"voice": "nobody"}, "Unknown voice"),
        ({"voice": "en_GB-cori-high", "language": "de"}, "speaks English, not German"),
    ],
)
def test_what_has_no_phonemes_is_refused(given, cause):
    with pytest.raises(WorkbenchError, match=cause):
        pronounce("Hello.", **given)


def given_to_the_model(engine, module, monkeypatch, **options):
    transcribe, sounds = module.transcribe, []

    def record(*args):
        phonemes = transcribe(*args)
        sounds.extend(phonemes.symbols[span.start : span.stop] for span in phonemes.spans)
        return phonemes

    engine.speak("Load.", **options).result()
    with monkeypatch.context() as patch:
        patch.setattr(module, "transcribe", record)
        engine.speak(TEXT, pronunciations=ENTRIES, **options).result()
    return sounds


def shown(**options):
    return [sounds for _, sounds in pronounce(TEXT, pronunciations=ENTRIES, **options)]


def test_it_shows_what_piper_is_given(piper, monkeypatch):
    given = given_to_the_model(piper, piper_phonemes, monkeypatch)
    assert given == shown() == shown(voice="en_US-ljspeech-medium")
    assert given != shown(language="en-us")
    assert "ŋˈəʊ" in given


@pytest.mark.slow
@pytest.mark.parametrize(("voice", "other"), [("af_heart", "bf_emma"), ("bf_emma", "af_heart")])
def test_it_shows_what_kokoro_is_given(kokoro, monkeypatch, voice, other):
    given = given_to_the_model(kokoro, kokoro_phonemes, monkeypatch, voice=voice)
    assert given == shown(model="kokoro", voice=voice) != shown(model="kokoro", voice=other)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["piper", "kokoro"])
def test_whisper_hears_the_ipa_and_not_the_spelling(model, request, word_error_rate):
    engine: workbench.Engine = request.getfixturevalue(model)
    entries = {"zorp": "/ˈɛlɪfənt/", "blick": "/ˈɡɑːrdən/"}
    meant, typed = ["The elephant is in the garden."], "The zorp is in the blick."
    assert word_error_rate(meant, [engine.speak(typed, pronunciations=entries).result()]) == 0
    assert word_error_rate(meant, [engine.speak(typed).result()]) > 0.3


@pytest.mark.slow
def test_a_sound_that_the_voice_lacks_is_an_error(kokoro):
    with pytest.raises(WorkbenchError, match="cannot say 'ǁ'"):
        kokoro.speak("In Xhosa.", pronunciations={"Xhosa": "/ˈǁʰɔsa/"}).result()
