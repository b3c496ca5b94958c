"""Against coqui-tts, on a tiny random checkpoint."""

from collections import defaultdict

import numpy as np
import pytest

from tests.helpers import cut_snr_db, snr_db, stream_of
from tests.models import parity
from tests.models.xtts import tiny
from workbench.models.families.xtts.cleaning import Cleaner
from workbench.models.families.xtts.runner import XttsStream
from workbench.models.families.xtts.tokenizer import TextTokenizer
from workbench.voicebank.files import read_voice

GOLDENS = np.load(tiny.HERE / "goldens.npz")
ROMANISERS = {"ja": "cutlet", "ko": "ko_speech_tools", "zh": "pypinyin"}


@pytest.fixture
def compare(monkeypatch):
    """Whether a case's codes and length are the reference's, and how near its waveform is."""
    codes, accept = defaultdict(list), XttsStream.accept

    def recording(stream, made):
        codes[stream].append(made.state.last)
        accept(stream, made)

    def compare_(name, speech):
        samples = speech.result().samples
        is_equal = codes[stream_of(speech)] == GOLDENS[f"{name}: codes"].tolist()
        is_equal &= len(samples) == GOLDENS[f"{name}: length"]
        return is_equal, cut_snr_db(GOLDENS[f"{name}: samples"], samples[:: tiny.EVERY])

    monkeypatch.setattr(XttsStream, "accept", recording)
    return compare_


def start(engine, name, **changes):
    text, options = tiny.CASES[name]
    return engine.speak(text, **{"temperature": 0, **options, **changes})


def check_alone_and_batched(engine, clip, compare):
    engine.bank.bake("me", clip)
    results = parity.alone_and_batched(
        engine, list(tiny.CASES), lambda name: start(engine, name), compare
    )
    assert all(is_equal and db > 80 for is_equal, db in results), results


def test_codes_and_waveform_alone_and_batched(make_xtts, clip, compare, home):
    check_alone_and_batched(make_xtts(), clip, compare)
    for key, tensor in read_voice(next(home.glob("voices/*/me.safetensors"))).data.tensors.items():
        assert snr_db(GOLDENS[key], tensor) > 80
    lengths = {len(GOLDENS[f"{name}: codes"]) for name in tiny.CASES}
    assert min(lengths) < max(lengths) == tiny.FRAMES  # some stop, and some meet the limit


def test_the_comparison_can_fail(make_xtts, compare):
    engine = make_xtts()
    for change in [{"voice": tiny.SPEAKERS[0]}, {"language": "fr"}, {"repetition_penalty": 1}]:
        is_equal, db = compare("built-in", start(engine, "built-in", **change))
        assert not is_equal
        assert db < 40
    other = tiny.speaker(tiny.SPEAKERS[0])["speaker_embedding"]
    voice = tiny.speaker("Ana Florence") | {"speaker_embedding": other}
    is_equal, db = compare("built-in", start(engine, "built-in", voice=voice))
    assert is_equal  # only the vocoder takes it
    assert db < 20


def test_a_shorter_lookahead_would_show(make_xtts, compare):
    speech = start(make_xtts(), "built-in")
    stream_of(speech).lookahead_frames = 1
    assert compare("built-in", speech)[1] < 60


@pytest.mark.parametrize("code", tiny.SENTENCES)
def test_cleaned_text_tokens_and_limits(code, xtts_folder):
    if code in ROMANISERS:
        pytest.importorskip(ROMANISERS[code])
    cleaner = Cleaner(code)
    text = cleaner.romanise(cleaner.clean(tiny.SENTENCES[code]))
    assert text == GOLDENS[f"{code}: text"].item().decode()
    tokens = TextTokenizer(xtts_folder / "vocab.json").encode(text, cleaner.tag)
    assert tokens == GOLDENS[f"{code}: tokens"].tolist()
    assert cleaner.max_chars == GOLDENS[f"{code}: limit"]


@pytest.mark.gpu
@pytest.mark.usefixtures("gpu_kernels")
def test_cuda_graphs_give_the_goldens(make_xtts, clip, compare):
    check_alone_and_batched(engine := make_xtts(device="cuda"), clip, compare)
    parity.assert_graphs_served(engine)
