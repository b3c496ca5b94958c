import json
import sys
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from workbench import AudioChunk, WordTime, WorkbenchError
from workbench.cli import app
from workbench.lab.sentence_check import SentenceCheck
from workbench.lab.transcription import SAMPLE_RATE
from workbench.models.families.piper.runner import PiperRunner


@pytest.fixture(scope="module")
def whisper(word_error_rate):
    return word_error_rate._whisper


def doubts(whisper, monkeypatch, text, heard, language="en_US"):
    monkeypatch.setattr(whisper, "transcribe", lambda *_: heard)
    check = SentenceCheck(whisper, language, {"nginx": "engine ex"})
    word = WordTime(text, 0, 1, 0, len(text))
    list(check.watch([AudioChunk(np.zeros(8000, np.float32), 8000, (word,))]))
    return len(check.doubts)


@pytest.mark.parametrize(
    ("text", "heard"),
    [
        ("It is $5, due on 3 March 2021.", "It is five dollars, due on the 3rd of March 2021."),
        ("Call 555-0134 before 10:45 a.m.", "call 555013 for before 1045 AM"),
        ("Add 3/4 of a cup at 180°C.", "Add 3-4 of a cup at 180 degrees Celsius."),
        ("About 37% (mostly women) weigh 1.5 kg.", "About 37% mostly women way 1.5 kilograms."),
        ("The grey colour of their sails.", "the gray color of there sales"),
        ("Henry VIII had 1,000,000.", "Henry the eighth had 1 million."),
        ("Meet at 10:45.", "Meet at 10.45."),
        ("We run nginx.", "We run engine X."),
        ("We run nginx.", "We run NGINX."),
    ],
)
def test_another_spelling_is_no_doubt(whisper, monkeypatch, text, heard):
    assert not doubts(whisper, monkeypatch, text, heard)


@pytest.mark.parametrize(
    ("text", "heard"),
    [
        ("Do not open the gate.", "Do open the gate."),
        ("Open the gate.", "Open the window."),
        ("Open the gate.", "Open the gate the gate."),
        ("Open the gate (the old one).", "Open the gate."),
        ("It costs $1,284.", "It costs $20."),
        ("Take 1.5 tablets.", "Take 15 tablets."),
        ("No.", ""),
    ],
)
def test_a_missing_added_or_wrong_word_is_a_doubt(whisper, monkeypatch, text, heard):
    assert doubts(whisper, monkeypatch, text, heard)


def test_numbers_in_another_language(whisper, monkeypatch):
    text = "Es kostet 25 €."
    assert not doubts(whisper, monkeypatch, text, "Es kostet fünfundzwanzig Euro.", "de_DE")
    assert doubts(whisper, monkeypatch, text, "Es kostet dreihundert Euro.", "de_DE")


@pytest.mark.parametrize("kind", ["sentences", "no punctuation", "late times", "silence"])
def test_a_long_speech_is_checked_whole_in_constant_memory(whisper, monkeypatch, kind):
    """Each second has one word, and its samples are the second's number."""
    seconds, clips, kept = 600, [], []
    monkeypatch.setattr(whisper, "transcribe", lambda clip, _: clips.append(clip) or "go")
    monkeypatch.setattr(SentenceCheck, "_is_doubtful", lambda *_: False)
    words = [
        WordTime("Go", n + 0.1, n + 0.9, n, n + 1, kind != "no punctuation" and n % 5 == 4)
        for n in range(1 if kind == "silence" else seconds)
    ]

    def chunks():
        for n in range(seconds):
            late = words[n - 19 : n + 1] if n % 20 == 19 else []
            timed = late if kind == "late times" else words[n : n + 1]
            yield AudioChunk(np.full(SAMPLE_RATE, n, np.float32), SAMPLE_RATE, tuple(timed))
            kept.append(len(check._audio))

    check = SentenceCheck(whisper, "en", {})
    assert sum(1 for _ in check.watch(chunks())) == seconds
    counts = {"sentences": 120, "no punctuation": 24, "late times": 30, "silence": 1}
    assert check.sentences == len(clips) == counts[kind]
    assert max(kept) < (185 if kind == "silence" else 45)
    heard = np.concatenate(clips)[SAMPLE_RATE // 2 :: SAMPLE_RATE]
    assert heard.tolist() == list(range(len(words)))


def say(*arguments):
    command = ["say", *map(str, arguments), "--listen"]
    return CliRunner().invoke(app, command, catch_exceptions=False).stdout


@pytest.mark.slow
def test_say_lists_a_planted_wrong_sentence_and_no_other(monkeypatch, tmp_path):
    condition, wrong = PiperRunner.condition, "The window was open all night."
    text = f"It costs $25, or about 23 euros. {wrong} She finished 21st out of 300."

    def planted(self, batch):
        [(stream, segment)] = batch
        words = (replace(w, spoken=w.spoken.replace("window", "kitchen")) for w in segment.words)
        condition(self, [(stream, replace(segment, words=tuple(words)))])

    monkeypatch.setattr(PiperRunner, "condition", planted)
    arguments = text, "-o", tmp_path / "a.wav", "--seed", 0
    listening = json.loads(say(*arguments, "--json"))["listening"]
    [doubt] = listening["doubts"]
    assert listening["sentences"] == 3
    assert doubt["text"] == text[doubt["start_char"] : doubt["end_char"]] == wrong
    assert "kitchen" in doubt["heard"]
    assert 2 < doubt["start_s"] < doubt["end_s"] < 8
    assert say(*arguments).splitlines()[1:] == [
        "Whisper doubts 1 of 3 sentences.",
        f"0:00:0{int(doubt['start_s'])}  typed: {wrong}",
        f"         heard: {doubt['heard']}",
    ]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--load-format", "dummy"], "Dummy weights make noise"),
        (["--device", "sim:L4"], "simulated device makes silence"),
        (["--dry-run"], "makes no audio"),
        ([], "needs transformers. Install it"),
    ],
)
def test_say_refuses_before_any_work(monkeypatch, tmp_path, arguments, complaint):
    monkeypatch.setattr("workbench.Engine", None)
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(WorkbenchError, match=complaint):
        say("Hi.", "-o", tmp_path / "a.wav", *arguments)
    assert not [*tmp_path.iterdir()]
