import itertools
import shutil

import numpy as np
import pytest
import torch

import workbench
from benchmarks.kokoro import PROMPTS, load_peer
from benchmarks.kokoro_audio import decoded_whole, fidelity
from benchmarks.listening import spectral_distance_db
from tests.helpers import TEXT, loop_of, runner_of, snr_db
from workbench import VoiceBank, WorkbenchError
from workbench.models.families.kokoro.model import HUB_ID
from workbench.models.families.kokoro.phonemes import MAX_PHONEMES, to_phoneme_ids
from workbench.models.families.kokoro.voices import PUBLISHED, read_table
from workbench.models.loading import hub
from workbench.planning.settings import ChunkSettings
from workbench.scheduler.records import StepRecord
from workbench.text.preview import preview


@pytest.fixture(scope="module")
def vocabulary(kokoro):
    return runner_of(kokoro.speak("Hi."))._vocabulary


def phoneme_ids(text, language, vocabulary):
    return to_phoneme_ids(next(preview(text, language, True, None)), language, vocabulary)


@pytest.mark.parametrize(
    ("language", "text", "symbols"),
    [
        ("en-us", "Hey, high cow! ", "hˈA, hˈI kˈW!"),
        ("en-us", "go joy chin nutshell", "ɡˌO ʤˈY ʧˈɪn nˈʌtʃˌɛl"),
        ("en-us", "Zatshell Zatch", "zˈætʃɛl zˈæʧ"),
        ("en-us", "little butter bird", "lˈɪTᵊl bˈʌTəɹ bˈɜɹd"),
        ("en-gb", "go fair bird", "ɡˌQ fˈɛː bˈɜːd"),
        ("it", "ciao pizza", "ʧˈao pˈiʦːa"),
        ("fr-fr", "bon", "bˈɔ̃"),
    ],
)
def test_phonemes_are_in_kokoros_own_set(vocabulary, language, text, symbols):
    [phonemes] = phoneme_ids(text, language, vocabulary)
    names = {number: symbol for symbol, number in vocabulary.items()}
    assert "".join(names[number] for number in phonemes.ids[1:-1]) == symbols


@pytest.mark.slow
def test_too_many_phonemes_are_spoken_in_parts_and_no_word_is_lost(kokoro, vocabulary):
    text = "WWW " * 20
    parts = phoneme_ids(text, "en-us", vocabulary)
    assert len(parts) > 1
    assert max(len(part.ids) for part in parts) <= MAX_PHONEMES + 2
    assert [word.text for word in kokoro.speak(text, speed=4).result().words] == text.split()


def test_streaming_stays_near_the_whole_decode(kokoro, monkeypatch):
    text = "Someone will need to sign for it at the door."
    whole = decoded_whole(kokoro, text, seed=0).samples
    assert 0.1 < spectral_distance_db(whole, kokoro.speak(text, seed=0).result().samples) < 2.5
    own, another = (kokoro.bank.baker().load(name).estimator for name in ("af_heart", "am_adam"))
    monkeypatch.setattr(own, "examples", another.examples)
    assert spectral_distance_db(whole, kokoro.speak(text, seed=0).result().samples) > 4


@pytest.mark.slow
def test_whisper_hears_it_as_well_as_the_onnx_graph(kokoro, word_error_rate):
    texts, peer = [prompt.partition(". ")[0] for prompt in PROMPTS[:2]], load_peer("float32", 0)
    theirs = [workbench.AudioChunk(peer(text, "af_heart"), 24_000) for text in texts]
    ours = [kokoro.speak(text, seed=0).result() for text in texts]
    assert word_error_rate(texts, ours) <= word_error_rate(texts, theirs) + 0.01
    assert word_error_rate(texts, ours[::-1]) > 0.6


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_the_same_over_many_sentences_and_voices(kokoro):
    figures = fidelity(kokoro)
    assert figures["word_error_rate"] <= figures["onnx_word_error_rate"] + 0.01
    assert figures["distance_mean_db"] < 2


@pytest.mark.parametrize(
    ("voice", "language", "text"),
    [
        ("ef_dora", "es", "Mañana vamos a la playa con los niños."),
        pytest.param(
            "ff_siwis", "fr", "Le train arrive demain matin à la gare.", marks=pytest.mark.slow
        ),
        pytest.param(
            "im_nicola", "it", "Domani andiamo al mare con gli amici.", marks=pytest.mark.slow
        ),
        pytest.param(
            "pf_dora", "pt", "Amanhã vamos viajar com a nossa família.", marks=pytest.mark.slow
        ),
    ],
)
def test_whisper_understands_other_languages(kokoro, word_error_rate, voice, language, text):
    assert (
        word_error_rate([text], [kokoro.speak(text, voice=voice, seed=0).result()], language) < 0.3
    )


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_every_listed_voice_speaks(kokoro):
    for voice in kokoro.voices():
        text = (
            "नमस्ते, आज मौसम बहुत अच्छा है।"
            if voice.language == "hi"
            else "One two three four five six."
        )
        samples = kokoro.speak(text, voice=voice.name).result().samples
        assert 0.01 < samples.std() < 0.3, voice.name


def test_speed_and_word_times(kokoro, word_error_rate):
    clip = kokoro.speak(TEXT, seed=0).result()
    assert [TEXT[word.start_char : word.end_char] for word in clip.words] == TEXT.split()
    edges = [edge for word in clip.words for edge in (word.start_s, word.end_s)]
    assert all(a <= b for a, b in itertools.pairwise([0, *edges, clip.duration_s]))
    start, stop = (round(s * 24_000) for s in (clip.words[6].start_s, clip.words[10].end_s))
    part = workbench.AudioChunk(np.pad(clip.samples[start:stop], 4000), 24_000)
    assert word_error_rate(["and the boats lay still"], [part]) <= 0.2
    assert 0.1 < clip.words[6].start_s - clip.words[5].end_s < 0.4  # the comma
    assert 0.4 < kokoro.speak(TEXT, speed=2).result().duration_s / clip.duration_s < 0.65


def test_voices_share_batches_and_keep_their_audio(kokoro, request):
    text, voices = "Bake it until the crust sounds hollow.", ["af_heart", "am_adam"]
    alone = [kokoro.speak(text, voice=voice, seed=1).result().samples for voice in voices]
    _, cursor = kokoro.records()
    usual = kokoro.settings  # on a busy machine, one first chunk would fill the vocoder's step
    kokoro.retune(
        usual.model_copy(update={"policy": "round-robin", "chunks": ChunkSettings(max_s=0.6)})
    )
    request.addfinalizer(lambda: kokoro.retune(usual))
    with loop_of(kokoro)._step_lock:
        speeches = [kokoro.speak(text, voice=voice, seed=1) for voice in voices]
    for expected, speech in zip(alone, speeches, strict=True):
        assert snr_db(expected, speech.result().samples) > 70
        assert np.abs(expected).max() <= 1
    steps = [record for record in kokoro.records(cursor)[0] if isinstance(record, StepRecord)]
    assert len({step.phase for step in steps if len(step.rows) == 2}) == 3


def test_a_language_that_espeak_does_not_serve_is_refused(kokoro):
    with pytest.raises(WorkbenchError, match=r"cannot speak 'de'.*en, es"):
        kokoro.speak("Hallo.", language="de")
    assert not {"jf_alpha", "zm_yunxi"} & {voice.name for voice in kokoro.voices()}


def test_the_published_files_in_either_form(voices_dir, tmp_path):
    assert {path.stem for path in voices_dir.iterdir()} == set(PUBLISHED)
    table = read_table(voices_dir / "af_sky.bin")
    torch.save(torch.tensor(table)[:, None], tmp_path / "mine.pt")
    assert np.array_equal(read_table(tmp_path / "mine.pt"), table)
    assert VoiceBank("kokoro", voices_dir=tmp_path).baker().model.default_voice == "mine"


class Payload:
    def __reduce__(self):
        return print, ("it ran",)


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("a.bin", b"\0" * 1000, "1,000 bytes, not 522,240"),
        ("a.bin", b"\xff" * 522_240, "not numbers"),
        ("a.pt", b"not a pickle", "damaged"),
        ("a.pt", Payload(), "more than tensors"),
        ("a.pt", {"a": torch.ones(1)}, "of type dict"),
        ("a.pt", torch.ones(511, 1, 256), r"shape \(511, 256\)"),
    ],
    ids=range(6),
)
def test_a_bad_voice_file_is_named(tmp_path, capsys, name, content, complaint):
    path = tmp_path / name
    path.write_bytes(content) if isinstance(content, bytes) else torch.save(content, path)
    with pytest.raises(WorkbenchError, match=f"{name}'.*{complaint}"):
        read_table(path)
    assert not capsys.readouterr().out


def test_a_voice_that_cannot_be_fetched_says_how_to_supply_it(fake_hub):
    with pytest.raises(WorkbenchError, match=r"af_heart\.bin or af_heart\.pt.*voices_dir"):
        workbench.Engine("kokoro")


def test_a_folder_is_a_model_and_a_corrupt_one_is_named(tmp_path, voices_dir):
    shutil.copy(hub.fetch(HUB_ID, "tokenizer.json"), tmp_path)
    (tmp_path / "model.onnx").write_bytes(b"junk")
    (tmp_path / "voices").symlink_to(voices_dir)
    with pytest.raises(WorkbenchError, match=r"model\.onnx' is corrupt or is not Kokoro"):
        workbench.Engine(tmp_path)
