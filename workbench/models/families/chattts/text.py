"""Text to prompts. The model knows letters, Chinese characters, commas and full stops."""

from collections.abc import Sequence
from pathlib import Path

import regex

from workbench.errors import WorkbenchError
from workbench.models.loading.tokenizer import dummy_encoder, read_tokenizer
from workbench.text.chinese import spell_in_chinese

SPEAKER_ROW = 1  # of a prompt for speech
FRAMING_TOKENS = 4  # around its text
SPEED_LEVELS = 10
_CONTROLS = [
    *"[Stts] [spk_emb] [Ptts] [Sbreak] [Pbreak] [Ebreak] [break_0]".split(),
    *(f"[speed_{level}]" for level in range(SPEED_LEVELS)),
]
# The only control tokens that a user's text may give.
_TAG = regex.compile(r"(\[(?:laugh|uv_break|lbreak)\])")
_NOT_WRITTEN = regex.compile(r"\[(?:Stts|spk_emb|empty_spk)\]")
_SILENT = regex.compile(r"['’\p{M}\p{Cf}]")
_MARKS = regex.compile(r"[^\p{Latin}\p{Han}0-9]+")
_STOP = regex.compile(r"[\p{Sentence_Terminal}…]")
_PAUSE = regex.compile(r"[\p{Terminal_Punctuation}()（）–—]|\s-\s")
_CHINESE = regex.compile(r"[\p{Han}。，、！？；：]")
_DUMMY_PIECE = r"\[\w+\]|\p{Latin}{1,3}|\S"  # the real vocabulary has few whole English words


def simplify(text: str, language: str) -> str:
    """Each run of marks becomes a full stop, a comma or a space, in the script around it."""
    if language == "zh":
        text = spell_in_chinese(text)

    def mark(match: regex.Match[str]) -> str:
        before = match.string[: match.start()][-1:]
        is_wide = _CHINESE.search(before + match[0])
        if _STOP.search(match[0]):
            return "。" if is_wide else ". "
        if _PAUSE.search(match[0]):
            return "、" if "、" in match[0] else "，" if is_wide else ", "
        return " "

    parts = _TAG.split(_SILENT.sub("", text))
    parts[::2] = [_MARKS.sub(mark, part) for part in parts[::2]]
    return "".join(parts).lstrip(" ,.，。、").rstrip()


class PromptBuilder:
    def __init__(self, path: Path | None, vocabulary: int) -> None:
        """Without the tokenizer's `path`, the tokens are made up."""
        self._tokenizer = read_tokenizer(path) if path else None
        self._vocabulary = vocabulary
        if self._tokenizer is None:
            ids = {name: self.encode(name)[0] for name in _CONTROLS}
        else:
            ids = self._tokenizer.get_vocab()
        if not ids.keys() >= set(_CONTROLS) or max(ids.values()) >= vocabulary:
            raise WorkbenchError(
                f"{str(path)!r} lacks ChatTTS's control tokens, or has over {vocabulary:,} tokens. "
                "Use the one that came with the weights."
            )
        self.controls = {name: ids[name] for name in _CONTROLS}

    def encode(self, text: str) -> list[int]:
        if self._tokenizer is None:
            return dummy_encoder(_DUMMY_PIECE, self._vocabulary)(text)
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def retokenize(self, written: Sequence[int]) -> list[int]:
        """Give a refined text the tokens that it would have had if it had been typed."""
        if self._tokenizer is None:
            return [*written]
        # The tokens from [break_0] up are settings for a whole utterance, and not text.
        kept = [token for token in written if token < self.controls["[break_0]"]]
        text = self._tokenizer.decode(kept, skip_special_tokens=False)
        return self.encode(_NOT_WRITTEN.sub("", text))

    def for_speech(self, tokens: list[int], level: int) -> list[int]:
        lead = [self.controls[name] for name in ("[Stts]", "[spk_emb]", f"[speed_{level}]")]
        return [*lead, *tokens, self.controls["[Ptts]"]]

    def for_refinement(self, tokens: list[int]) -> list[int]:
        return [self.controls["[Sbreak]"], *tokens, self.controls["[Pbreak]"]]
