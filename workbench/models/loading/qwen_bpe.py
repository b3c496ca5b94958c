"""The byte-level BPE of Qwen's backbones. It knows no control token, so no text can give one."""

import regex
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

from workbench.errors import WorkbenchError, one_line
from workbench.models.loading.hub import Locate
from workbench.models.loading.tokenizer_file import SURROGATE

# Qwen's own split. No token crosses it, so text before the last piece is settled.
_PIECE = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
PIECES = regex.compile(_PIECE)


class QwenBpe:
    def __init__(self, locate: Locate) -> None:
        vocabulary, merges = locate("vocab.json"), locate("merges.txt")
        try:
            self._tokenizer = Tokenizer(models.BPE.from_file(str(vocabulary), str(merges)))
        except Exception as error:  # it raises nothing narrower
            raise WorkbenchError(
                f"Cannot read {str(vocabulary)!r} or merges.txt: {one_line(error)}."
            ) from error
        self._tokenizer.normalizer = normalizers.NFC()
        self._tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
            [
                pre_tokenizers.Split(Regex(_PIECE), "isolated"),
                pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
            ]
        )

    def encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(SURROGATE.sub("", text)).ids)
