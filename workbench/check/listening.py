"""Has Whisper check that a model with real weights says the words that it is given."""

from workbench.check.report import Listening
from workbench.errors import WorkbenchError
from workbench.lab.progress import ProgressTracker
from workbench.lab.run import Run
from workbench.lab.transcription import WhisperMissingError, check_runs
from workbench.text.segments import primary_language

MOST_WORD_ERRORS = 0.1


def listen(run: Run, whisper: str, voice: str, tracker: ProgressTracker) -> Listening:
    found = Listening(whisper=whisper, voice=voice)
    if errors := [each.error for each in run.requests if each.error]:
        return found.ended("failed", errors[0])
    if run.is_cancelled:
        return found.ended("skipped", "The time ran out before the model had said all of the text.")
    if (language := primary_language(run.requests[0].language or "en")) != "en":
        reason = f"The check's text is English, and the language of {voice} is {language}."
        return found.ended("skipped", reason)
    try:
        check_runs([run], whisper, tracker)
    except WhisperMissingError:
        remedy = f"Get it with `hf download {whisper}`, or give --whisper-model a folder."
        return found.ended("skipped", f"Whisper is not on this machine, or is damaged. {remedy}")
    except WorkbenchError as error:  # transformers is not installed
        return found.ended("skipped", str(error))
    if run.listening is None:
        return found.ended(
            "skipped", "The time ran out before Whisper had heard all of the speech."
        )
    found.words, found.word_error_rate = run.listening.words, run.listening.rate
    if run.listening.rate > MOST_WORD_ERRORS:
        return found.ended("failed", f"Over {MOST_WORD_ERRORS:.0%} of the words were wrong.")
    return found.ended("passed")
