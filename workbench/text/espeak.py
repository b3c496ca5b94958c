"""espeak-ng, from its wheel. The library has global state, so all calls share one lock."""

import atexit
import ctypes
import os
import re
import shutil
import tempfile
import threading
from functools import cache

import espeakng_loader

from workbench.errors import WorkbenchError

TIE = "\u0361"
_SYNCHRONOUS, _DO_NOT_EXIT, _UTF8, _IPA = 2, 0x8000, 1, 2
_TIED = 0x80 | ord(TIE) << 8
_MAX_PATH_BYTES = 140  # espeak-ng cuts a longer data path short, then cannot find its files
_LANGUAGE_SWITCH = re.compile(r"\([^)]*\)")
_CONTROL = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")  # \x01 would start an embedded command

_lock = threading.Lock()
if hasattr(os, "register_at_fork"):  # a worker must not start with another thread's call half done
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class _Library:
    def __init__(self) -> None:
        self._voice = ""
        self._api = ctypes.CDLL(espeakng_loader.get_library_path())
        self._api.espeak_TextToPhonemes.restype = ctypes.c_char_p
        data = espeakng_loader.get_data_path()
        if len(os.fsencode(data)) > _MAX_PATH_BYTES:
            folder = tempfile.mkdtemp(prefix="espeak-")
            atexit.register(shutil.rmtree, folder, ignore_errors=True)
            data = shutil.copytree(data, f"{folder}/espeak-ng-data")
        if self._api.espeak_Initialize(_SYNCHRONOUS, 0, os.fsencode(data), _DO_NOT_EXIT) <= 0:
            raise WorkbenchError("espeak-ng cannot read its data. Reinstall espeakng-loader.")

    def select(self, voice: str) -> None:
        if voice == self._voice:
            return
        self._voice = ""
        if not re.fullmatch(r"[\w+-]{1,39}", voice) or not self._set_voice(voice.encode()):
            raise WorkbenchError(
                f"espeak-ng has no language {voice!r}. Check the voice's settings file."
            )
        self._voice = voice

    def _set_voice(self, name: bytes) -> bool:
        if self._api.espeak_SetVoiceByName(name) == 0:
            return True
        by_language = (ctypes.c_char_p * 6)(None, name)  # an espeak_VOICE with `languages` alone
        return bool(self._api.espeak_SetVoiceByProperties(by_language) == 0)

    def to_ipa(self, text: str, mode: int) -> str:
        buffer = ctypes.create_string_buffer(_CONTROL.sub(" ", text).encode())
        cursor = ctypes.c_void_p(ctypes.addressof(buffer))
        clauses = []
        while cursor.value:
            clause = self._api.espeak_TextToPhonemes(ctypes.byref(cursor), _UTF8, mode) or b""
            clauses += _LANGUAGE_SWITCH.sub("", clause.decode(errors="ignore")).split()
        return " ".join(clauses)


_library = cache(_Library)


def has_language(code: str) -> bool:
    try:
        with _lock:
            _library().select(code)
    except WorkbenchError:
        return False
    return True


def to_ipa(text: str, voice: str, tied: bool = False) -> str:
    """Phonemes, with a space between words and no punctuation. `voice` is such as `en-us`.

    With `tied`, `TIE` joins the letters of one phoneme.
    """
    with _lock:
        _library().select(voice)
        return _library().to_ipa(text, _IPA | _TIED * tied)
