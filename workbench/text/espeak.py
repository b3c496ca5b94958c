"""espeak-ng, from its wheel. It runs in a child process, since some characters crash it.

The library has global state, so all calls share one process and one lock.
"""

import atexit
import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import espeakng_loader
import regex

from workbench.errors import FaultError, WorkbenchError, one_line

TIE = "\u0361"
ANSWER_S = 5.0  # an answer takes milliseconds, so after this the process is stuck
_SCRIPT = Path(__file__).with_name("espeak_worker.py")
_VOICE = regex.compile(r"[A-Za-z0-9_+-]{1,39}")
_LANGUAGE_SWITCH = regex.compile(r"\([^)]*\)")
_CONTROL = regex.compile(r"[\p{Cc}\p{Cs}]")  # \x01 would start an embedded command
_HYPHEN_AFTER_SIGN = regex.compile(r"-(?<=[^\x00-\x7f]-)(?<!\p{L}\p{M}*-)")  # a known crash


class _EspeakProcess:
    """The child process. It starts on first use, and exits when its input closes."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, voice: str, tie: str, texts: Sequence[str]) -> bytes:
        """The child's line of JSON, or no bytes if it died or timed out."""
        answer = b""
        try:
            process = self._process = self._process or _start()
            assert process.stdin is not None
            assert process.stdout is not None
            with suppress(OSError), _killed_after(process, ANSWER_S):
                process.stdin.write(json.dumps([voice, tie, texts]).encode() + b"\n")
                process.stdin.flush()
                answer = process.stdout.readline()
        finally:
            if not answer.endswith(b"\n"):  # or the next caller would read this answer
                self.stop()
        return answer if self._process else b""

    def stop(self) -> None:
        """After a fork this kills nothing, since `Popen` treats the parent's child as ended."""
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()


@contextmanager
def _killed_after(process: subprocess.Popen[bytes], seconds: float) -> Iterator[None]:
    timer = threading.Timer(seconds, process.kill)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _start() -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            [sys.executable, "-P", "-S", _SCRIPT, espeakng_loader.get_library_path()],
            cwd=espeakng_loader.get_data_path(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # so that Ctrl-C does not reach it
        )
    except OSError as error:
        raise FaultError(f"Cannot start espeak-ng: {one_line(error)}.") from error


_worker, _lock = _EspeakProcess(), threading.Lock()
atexit.register(_worker.stop)
if hasattr(os, "register_at_fork"):  # a fork starts a worker of its own, with no call half done
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )
    os.register_at_fork(after_in_child=_worker.stop)


def has_language(code: str) -> bool:
    return _ask(code, "", []) is not None


def is_american(voice: str) -> bool:
    """espeak-ng's plain `en` is British."""
    return voice.lower().startswith("en-us")


def to_ipa(text: str, voice: str, tied: bool = False) -> str:
    """Phonemes, with a space between words and no punctuation. `voice` is such as `en-us`.

    With `tied`, `TIE` joins the letters of one phoneme. `[[kl'oUz]]` in a text is taken as
    phonemes, in espeak-ng's names for them.
    """
    return each_to_ipa([text], voice, tied)[0]


def each_to_ipa(texts: Sequence[str], voice: str, tied: bool) -> list[str]:
    answers = _ask(voice, TIE if tied else "", [*map(_sanitize, texts)])
    if answers is None:
        raise WorkbenchError(
            f"espeak-ng has no language {voice[:40]!r}. Check the voice's settings file."
        )
    return [" ".join(_LANGUAGE_SWITCH.sub("", answer).split()) for answer in answers]


def _sanitize(text: str) -> str:
    return _HYPHEN_AFTER_SIGN.sub(" ", _CONTROL.sub(" ", text))


def _ask(voice: str, tie: str, texts: Sequence[str]) -> list[str] | None:
    if not _VOICE.fullmatch(voice):
        return None
    with _lock:
        # Retry once, since the worker may have been killed, or corrupted by an earlier text.
        if answer := _worker.ask(voice, tie, texts) or _worker.ask(voice, tie, texts):
            phonemes: list[str] | None = json.loads(answer)
            return phonemes
        if not _worker.ask("en", "", []):
            raise FaultError("espeak-ng does not start. Reinstall espeakng-loader.")
    if not texts:
        return None
    raise WorkbenchError(
        f"espeak-ng crashed or hung on {texts[0][:80]!r}. "
        "Take out its unusual characters, or respell it."
    )
