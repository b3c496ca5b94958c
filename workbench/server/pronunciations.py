"""The server's own dictionary, which lies under each request's pronunciations."""

import os
from collections.abc import Mapping

from workbench.files import as_path
from workbench.text.dictionary import SharedDictionary
from workbench.text.dictionary_files import parse_pronunciations
from workbench.text.files import read_text

DictionarySource = str | os.PathLike[str] | Mapping[str, str]


def load_dictionary(source: DictionarySource | None) -> SharedDictionary | None:
    """Read and check a file of pronunciations, or a mapping of them."""
    if source is None:
        return None
    if isinstance(source, Mapping):
        return SharedDictionary(source)
    path = as_path(source, "dictionary")
    return SharedDictionary(parse_pronunciations(read_text(path), repr(str(path))))
