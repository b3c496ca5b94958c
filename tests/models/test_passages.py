import logging

import pytest

import workbench
from tests.helpers import loaded_runner, snr_db
from tests.models.voxtral import tiny
from workbench.models.autoregressive.passage import Passage
from workbench.models.catalog import CATALOG, find_model
from workbench.models.loading import hub
from workbench.text.segmenter import Segmenter
from workbench.text.segments import TextRules


def test_a_long_reading_keeps_its_spaces_in_a_passage():
    text, passage = "It is 777,777,777,777 now.", Passage()
    for segment in Segmenter(TextRules("en", 40, by_word=True)).feed(text, last=True):
        passage.add(*segment.words)
    assert len(passage.words) > 5
    assert passage.text.replace("- ", "-") == " ".join(workbench.spoken(text))


def test_text_that_cannot_be_tokenised_fails_its_own_request_only(
    make_pooled, tmp_path, monkeypatch
):
    engine = make_pooled(tiny.build(tmp_path), policy="round-robin")
    alone, runner = engine.speak("Hi.", seed=1).result().samples, loaded_runner(engine)
    encode, condition, sizes = runner.tokenizer.encode, type(runner).condition, []

    def fussy(text):
        if "bad" in text:
            raise workbench.WorkbenchError("It is unreadable.")
        return encode(text)

    monkeypatch.setattr(runner.tokenizer, "encode", fussy)
    monkeypatch.setattr(
        type(runner), "condition", lambda r, b: sizes.append(len(b)) or condition(r, b)
    )
    good, bad = engine.speak("Hi.", seed=1), engine.speak("Too bad.")
    assert snr_db(alone, good.result().samples) > 70
    with pytest.raises(workbench.WorkbenchError, match="unreadable"):
        bad.result()
    assert sizes == [2, 1, 1]


@pytest.mark.parametrize(
    ("name", "asked", "expected"),
    [
        ("qwen3-tts", "German", "de"),
        ("qwen3-tts", "Auto", ""),
        ("xtts-v2", "english", "en"),
        ("kokoro", "British English", "en_GB"),
        ("moss-tts", "Persian", "fa"),
        ("moss-tts", "Cantonese", "yue"),
        ("chattts", "zh-CN", "zh"),
        ("voxtral-tts", "auto", "fr"),
        ("xtts-v2", "", "fr"),
        ("xtts-v2", "auto", None),
        ("easymagpie", "auto", None),
        ("chattts", "-", None),
    ],
)
def test_a_wish_for_a_language_from_a_french_voice(name, asked, expected):
    _, model = find_model(name)
    if expected is None:
        with pytest.raises(workbench.WorkbenchError, match=f"cannot speak '{asked}'.*en"):
            model.check_language("fr", asked)
    else:
        assert model.check_language("fr", asked) == expected


@pytest.mark.parametrize("name", [name for name, entry in CATALOG.items() if entry.wants_gpu])
def test_a_licence_that_bars_commercial_use_is_told_before_any_download(name, monkeypatch, caplog):
    def refuse(*_):
        told.extend(caplog.messages)
        raise workbench.WorkbenchError("No connection.")

    told = []
    hub._warn_of_licence.cache_clear()
    monkeypatch.setattr(hub.hub_download, "download", refuse)
    with caplog.at_level(logging.WARNING), pytest.raises(workbench.WorkbenchError):
        hub.download(CATALOG[name].hub_id.lower(), ["config.json"], hub.MAIN)
    is_barred = CATALOG[name].licence not in ("Apache-2.0", "MIT")
    assert ["commercial" in message for message in told] == ([True] if is_barred else [])


def test_a_piper_voice_takes_its_language_by_name_and_suggests_voices_for_another(piper):
    assert piper.speak("Hi.", language="English").result().duration_s
    wrong = r"Voice en_US-ljspeech-medium speaks English, not German\. Try one of: de_DE-"
    with pytest.raises(workbench.WorkbenchError, match=wrong):
        piper.speak("Hi.", language="German")
    with pytest.raises(workbench.WorkbenchError, match=r"not 'xx'\. Choose another model"):
        piper.speak("Hi.", language="xx")
