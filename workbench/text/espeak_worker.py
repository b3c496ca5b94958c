"""The process that holds espeak-ng. It runs as a script, with the standard library alone.

A line of JSON in is `[voice, tie, texts]`. A line out is their phonemes, or null for a bad voice.
"""

import ctypes
import json
import os
import sys

_SYNCHRONOUS, _DO_NOT_EXIT, _UTF8, _IPA, _TIED = 2, 0x8000, 1, 2, 0x80
_PHONEME_INPUT = 0x100


def _select(api: ctypes.CDLL, voice: bytes) -> bool:
    by_language = (ctypes.c_char_p * 6)(None, voice)  # an espeak_VOICE with `languages` alone
    if api.espeak_SetVoiceByName(voice) and api.espeak_SetVoiceByProperties(by_language):
        return False
    return bool(_to_ipa(api, "a 1", _IPA).strip())  # a few are listed, but have no dictionary


def _to_ipa(api: ctypes.CDLL, text: str, mode: int) -> str:
    buffer = ctypes.create_string_buffer(text.encode())
    cursor = ctypes.c_void_p(ctypes.addressof(buffer))
    clauses = []
    while cursor.value:
        clauses.append(api.espeak_TextToPhonemes(ctypes.byref(cursor), _UTF8, mode) or b"")
    return b" ".join(clauses).decode(errors="ignore")


def _serve(library: str) -> None:
    answers = open(os.dup(1), "w")  # noqa: SIM115
    os.dup2(2, 1)  # what the library prints must not be taken for an answer
    api = ctypes.CDLL(library)
    api.espeak_TextToPhonemes.restype = ctypes.c_char_p
    # The data is in the working folder, since espeak-ng cuts a long path short.
    if api.espeak_Initialize(_SYNCHRONOUS, 0, b".", _DO_NOT_EXIT) <= 0:
        return
    # Only a synthesis can switch on [[phonemes]] in a text. It stays on afterwards.
    api.espeak_Synth(b"", ctypes.c_size_t(1), 0, 1, 0, _UTF8 | _PHONEME_INPUT, None, None)
    selected = None
    for voice, tie, texts in map(json.loads, sys.stdin):
        if voice != selected:
            selected = voice if _select(api, voice.encode()) else None
        mode = _IPA | (_TIED | ord(tie) << 8 if tie else 0)
        answer = [_to_ipa(api, text, mode) for text in texts] if selected else None
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1])
