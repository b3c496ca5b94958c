import itertools

import numpy as np
import pytest
from piper import PiperVoice

import workbench
from tests.helpers import TEXT, cut_snr_db, runner_of, snr_db
from tests.models.parity import use_torch_kernels
from tests.models.piper.oracle import SENTENCE, reference_audio, silence_noise
from workbench.lab.prompts import PROMPTS
from workbench.models.families.piper.voices import VERIFIED, indexed_voices
from workbench.models.non_autoregressive.warm_up import LIMIT_S
from workbench.text.preview import preview

QUICK = ("en_US-ljspeech-medium",)


@pytest.fixture(autouse=True)
def _no_warm_up(monkeypatch):
    monkeypatch.setitem(LIMIT_S, "cpu", 0)
    monkeypatch.setattr("workbench.engine.core._WARM_UP_TEXT", "1")


@pytest.mark.parametrize(
    "voice", [v if v in QUICK else pytest.param(v, marks=pytest.mark.slow) for v in VERIFIED]
)
def test_with_noise_off_it_equals_onnxruntime(voice, tmp_path):
    path = silence_noise(*indexed_voices()[voice].files(), tmp_path)
    expected = reference_audio(path)
    for dtype, least_db in [("float32", 60), ("bfloat16", 35)]:
        with workbench.Engine(path, device="cpu", dtype=dtype) as engine:
            audio = engine.speak(SENTENCE, level=False).result().samples
        assert snr_db(expected, audio) > least_db
    assert cut_snr_db(reference_audio(path, noise_scale=0.1), audio) < 30


def test_torch_kernels_alone_equal_onnxruntime(voice_files, tmp_path, monkeypatch):
    use_torch_kernels(monkeypatch)
    monkeypatch.setattr("workbench.models.kernels.conv._onednn_runs", lambda _: False)
    path = silence_noise(*voice_files, tmp_path)
    with workbench.Engine(path, device="cpu", dtype="float32") as engine:
        audio = engine.speak(SENTENCE, level=False).result().samples
    assert snr_db(reference_audio(path), audio) > 60


def test_too_little_context_would_show(piper, monkeypatch):
    speech = piper.speak(TEXT, seed=1)
    exact = speech.result().samples
    monkeypatch.setattr(runner_of(speech).flow, "context", 0)
    assert snr_db(exact, piper.speak(TEXT, seed=1).result().samples) < 50


def test_phonemes_equal_the_reference(piper, voice_files):
    reference, to_phoneme_ids = (
        PiperVoice.load(*voice_files),
        runner_of(piper.speak("Hello.")).to_phoneme_ids,
    )
    for text in [s for prompt in PROMPTS for s in prompt.replace(". ", ".\n").splitlines()]:
        (segment,) = preview(text, "en", False, None)
        # Their espeak-ng is a later build than the wheel's, and writes a glide between vowels.
        phonemes = [symbol for symbol in reference.phonemize(text)[0] if symbol != "ʲ"]
        assert to_phoneme_ids(segment).ids == reference.phonemes_to_ids(phonemes)


@pytest.mark.slow
def test_whisper_understands_every_voice(piper, word_error_rate):
    texts = PROMPTS[: len(VERIFIED)]
    clips = [piper.speak(t, voice=v, seed=0).result() for t, v in zip(texts, VERIFIED, strict=True)]
    assert word_error_rate(texts, clips) < 0.06
    assert word_error_rate(texts[1:2], clips[:1]) > 0.6


def test_word_times_mark_the_words(piper, word_error_rate):
    clip = piper.speak(TEXT, seed=0).result()
    assert [TEXT[word.start_char : word.end_char] for word in clip.words] == TEXT.split()
    edges = [edge for word in clip.words for edge in (word.start_s, word.end_s)]
    assert all(a <= b for a, b in itertools.pairwise([0, *edges, clip.duration_s]))
    start, stop = (
        round(s * clip.sample_rate) for s in (clip.words[6].start_s, clip.words[10].end_s)
    )
    part = workbench.AudioChunk(np.pad(clip.samples[start:stop], 4000), clip.sample_rate)
    assert word_error_rate(["and the boats lay still"], [part]) <= 0.2
