import itertools

import numpy as np
import pytest

from tests.helpers import TEXT, assert_empty, run_dry, runner_of
from workbench import WorkbenchError
from workbench.scheduler.work import Phase
from workbench.text.segmenter import MAX_TEXT_CHARS


def test_a_pause_adds_that_much_silence_and_moves_the_later_words(piper):
    plain = piper.speak("Stop here. [pause 0] Go on.", seed=1).result()
    paused = piper.speak("Stop here. [pause 1500ms] Go on.", seed=1).result()
    added = len(paused.samples) - len(plain.samples)
    assert added == 1.5 * plain.sample_rate
    start = np.flatnonzero(np.abs(paused.samples[:-added] - plain.samples) > 1e-3)[0]
    assert not paused.samples[start : start + added // 2].any()
    moved_s = [b.start_s - a.start_s for a, b in zip(plain.words, paused.words, strict=True)]
    assert moved_s == pytest.approx([0, 0, 1.5, 1.5])


def test_a_pause_teaches_the_scheduler_no_costs(make_toy):
    engine = make_toy(threaded=False)
    speech = engine.speak("[pause 10s]")
    cost = runner_of(speech).costs.phases[Phase.VOCODER]
    before_s = cost.predict_s(12)
    assert speech.result().duration_s == 10
    assert cost.predict_s(12) == before_s


def test_only_punctuation_gives_a_short_silence_and_a_warning(piper):
    speech = piper.speak("... 🎉")
    clip = speech.result()
    assert 0.1 < clip.duration_s < 0.5
    assert not clip.samples.any()
    assert "no words" in speech.warnings[0]


def test_a_script_that_the_voice_cannot_read_is_refused(piper):
    for text in ("你好。", "你好。" * 1000, iter("你好。")):
        with pytest.raises(WorkbenchError, match=r"Han.*English"):
            piper.speak(text).result()
    assert_empty(piper)


def test_the_limit_holds_for_a_string_and_for_a_stream(make_toy):
    engine = make_toy()
    with pytest.raises(WorkbenchError, match="2,000,000"):
        engine.speak("a" * (MAX_TEXT_CHARS + 1))
    with pytest.raises(WorkbenchError, match="2,000,000"):
        engine.speak(itertools.repeat(" " * 900_000)).result()


@pytest.mark.parametrize("unit", [f"{TEXT} ", "a", "7"])
def test_a_book_is_read_only_as_far_as_it_is_spoken(make_toy, unit):
    speech = make_toy(threaded=False).speak(unit * (MAX_TEXT_CHARS // len(unit)))
    next(speech)
    assert speech._request.text.segmented_chars < 1500


def test_a_long_stretch_with_nothing_to_say_is_cut_over_many_steps(make_toy):
    engine = make_toy(threaded=False)
    speech = engine.speak("🎉" * 20_000 + "Go.")
    assert sum(step.phase is Phase.CONDITIONING for step in run_dry(engine)) > 15
    assert len(speech.result().samples)


def test_whisper_hears_the_spoken_forms(piper, word_error_rate):
    text = "**Dr. Finch** met the SQL team, e.g. Mrs. Hall. 🎉"
    heard = "Dr. Finch met the sequel team, for example, Mrs. Hall."
    clip = piper.speak(text, seed=0, pronunciations={"SQL": "sequel"}).result()
    assert word_error_rate([heard], [clip]) <= 0.2
    assert word_error_rate([heard], [piper.speak(text, seed=0, normalize=False).result()]) > 0.2


def test_subtitles_are_saved_with_the_audio_or_alone(piper, tmp_path):
    speech = piper.speak("It costs **$5**. Dr. Finch pays.")
    speech.save(tmp_path / "a.wav", subtitles=tmp_path / "a.srt")
    speech.save(tmp_path / "a.vtt")
    for name in ("a.srt", "a.vtt"):
        cues = (tmp_path / name).read_text().strip().split("\n\n")[-2:]
        assert [cue.splitlines()[2] for cue in cues] == ["It costs $5.", "Dr. Finch pays."]
