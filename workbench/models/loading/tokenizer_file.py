"""A tokenizer in the format of the `tokenizers` library."""

import re
from pathlib import Path

from tokenizers import Tokenizer

from workbench.errors import WorkbenchError, one_line

SURROGATE = re.compile("[\ud800-\udfff]")  # which the library refuses


def read_tokenizer(path: Path) -> Tokenizer:
    """With no padding or truncation, though the file may ask for them."""
    try:
        tokenizer = Tokenizer.from_file(str(path))
    except Exception as error:  # it raises nothing narrower
        raise WorkbenchError(
            f"Cannot read {str(path)!r}: {one_line(error)}. Fetch it again."
        ) from error
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer
