"""The listening check: Whisper transcribes a run's audio, and its errors are counted."""

import importlib.util
from collections.abc import Mapping, Sequence
from typing import Any

import regex
from rapidfuzz.distance import Levenshtein

from workbench.audio.chunk import Samples
from workbench.defaults import DEFAULT_WHISPER
from workbench.errors import WorkbenchError, one_line
from workbench.extras import install_command
from workbench.lab.progress import ProgressTracker
from workbench.lab.run import ListeningCheck, Run
from workbench.lab.run_audio import MAX_KEPT_S, from_flac
from workbench.lab.saving import no_audio
from workbench.text.preview import spoken
from workbench.text.segments import primary_language

SAMPLE_RATE = 16_000
_WINDOW_S = 30  # of audio that Whisper takes at once
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"  # these count by the character
_BRACKETS = regex.compile(r"[()\[\]<>]")
_WORD = regex.compile(rf"\d+\.\d+|[{_UNSPACED}]|[[\w']--[{_UNSPACED}]]+", regex.V1)


class WhisperMissingError(WorkbenchError):
    """Whisper's weights could not be loaded."""


def check_installed() -> None:
    if not importlib.util.find_spec("transformers"):
        raise WorkbenchError(
            f"The listening check needs transformers. Install it with: {install_command('listen')}"
        )


class Whisper:
    """Transcribes on the CPU, so that it takes nothing from a GPU's budget."""

    def __init__(self, model: str = DEFAULT_WHISPER) -> None:
        check_installed()
        import transformers

        hf_logging: Any = transformers.logging
        hf_logging.set_verbosity_error()
        had_bars = hf_logging.is_progress_bar_enabled()
        hf_logging.disable_progress_bar()  # which hides those of our own downloads too
        try:
            self._processor: Any = transformers.WhisperProcessor.from_pretrained(model)
            self._model: Any = transformers.WhisperForConditionalGeneration.from_pretrained(
                model, use_safetensors=True, dtype="float32"
            )
        except Exception as error:  # the hub's errors, and those of a folder that is not Whisper's
            raise WhisperMissingError(
                f"Cannot load the Whisper model {model!r}: {one_line(error)}. "
                "Check the connection, or give a folder."
            ) from error
        finally:
            if had_bars:
                hf_logging.enable_progress_bar()

    def transcribe(self, samples: Samples, language: str = "en") -> str:
        is_long = len(samples) > _WINDOW_S * SAMPLE_RATE
        whole = {"truncation": False, "padding": "longest"} if is_long else {}
        features = self._processor(
            samples,
            sampling_rate=SAMPLE_RATE,
            return_tensors="pt",
            return_attention_mask=True,
            **whole,
        )
        known = getattr(self._model.generation_config, "lang_to_id", None) or {}
        options = {"language": language} if f"<|{language}|>" in known else {}
        tokens = self._model.generate(**features, num_beams=1, return_timestamps=is_long, **options)
        return str(self._processor.batch_decode(tokens, skip_special_tokens=True)[0]).strip()

    def words(
        self, text: str, language: str, pronunciations: Mapping[str, str] | None = None
    ) -> list[str]:
        """Normalized words, so that "$5" equals "five dollars", and "harbour" equals "harbor"."""
        try:
            text = " ".join(spoken(text, language=language, pronunciations=pronunciations))
        except WorkbenchError:  # nothing to say, or a language that has no rules here
            text = text.strip()
        if primary_language(language) == "en":  # it would drop whatever is in brackets
            text = self._processor.tokenizer.normalize(_BRACKETS.sub(" ", text))
            text = regex.sub(r"\bone(?=\.\d)", "1", text)  # it writes 1.5 as "one.5"
        return _WORD.findall(text.lower())


def check_runs(runs: Sequence[Run], model: str, tracker: ProgressTracker) -> None:
    """Set each run's `listening`, once all of that run's clips are transcribed."""
    if runs and all(run.simulated for run in runs):
        raise no_audio("the listening check")
    if any(run.is_noise for run in runs):
        raise WorkbenchError("Dummy weights make noise, so there are no words to check.")
    total = sum(len(_whole_clips(run)) for run in runs)
    if not total:
        raise WorkbenchError("No request was heard to its end, so there are no words to check.")
    tracker.report(0, "loading Whisper")
    whisper, done = Whisper(model), 0
    for run in runs:
        heard = ListeningCheck(model=model, errors=0, words=0, transcripts={})
        for index in _whole_clips(run):
            if tracker.is_cancelled:
                return
            request = run.requests[index]
            language = primary_language(request.language or "en")
            text = whisper.transcribe(from_flac(run.clips[index], SAMPLE_RATE).samples, language)
            said = whisper.words(request.text, language)
            heard.errors += Levenshtein.distance(said, whisper.words(text, language))
            heard.words += len(said)
            heard.transcripts[index] = text
            tracker.report((done := done + 1) / total, f"transcribed {done} of {total} clips")
        run.listening = heard if heard.transcripts else None


def _whole_clips(run: Run) -> list[int]:
    """The clips to check. Failed requests count, since speech that breaks off is an error too."""
    return [
        index
        for index in sorted(run.clips)
        if run.requests[index].outcome != "hung up" and run.requests[index].audio_s < MAX_KEPT_S
    ]
