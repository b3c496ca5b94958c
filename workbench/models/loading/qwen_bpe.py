"""The byte-level BPE of Qwen's backbones. It has no control tokens, so no text can give one."""

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

from workbench.errors import WorkbenchError, one_line
from workbench.models.loading.hub import Locate
from workbench.models.loading.tokenizer import SURROGATE, Encode, dummy_encoder

# Qwen's pre-tokenizer. No token spans two pieces, so more text can change only the last piece.
PIECE = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def qwen_encoder(locate: Locate | None, dummy_vocabulary: int) -> Encode:
    """Read vocab.json and merges.txt. Without `locate`, the tokens are made up."""
    if locate is None:
        return dummy_encoder(PIECE, dummy_vocabulary)
    vocabulary, merges = locate("vocab.json"), locate("merges.txt")
    try:
        tokenizer = Tokenizer(models.BPE.from_file(str(vocabulary), str(merges)))
    except Exception as error:  # the library raises plain Exception
        raise WorkbenchError(
            f"Cannot read {str(vocabulary)!r} or merges.txt: {one_line(error)}."
        ) from error
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(PIECE), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    return lambda text: tokenizer.encode(SURROGATE.sub("", text)).ids
