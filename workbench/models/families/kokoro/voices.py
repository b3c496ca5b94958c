"""Kokoro's voices: each is a table of styles in a file that is named by language and sex."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from workbench.errors import WorkbenchError, one_line
from workbench.models.loading.embeddings import to_array
from workbench.sizes import MIB

TABLE_SHAPE = (510, 256)
SUFFIXES = (".bin", ".pt", ".npy")
_MAX_BYTES = 4_000_000

LANGUAGES = {
    "a": "en_US",
    "b": "en_GB",
    "e": "es",
    "f": "fr_FR",
    "h": "hi",
    "i": "it",
    "p": "pt_BR",
}
LANGUAGES |= {"j": "ja", "z": "zh"}
_NAMES = {
    "af": "alloy aoede bella heart jessica kore nicole nova river sarah sky",
    "am": "adam echo eric fenrir liam michael onyx puck santa",
    "bf": "alice emma isabella lily",
    "bm": "daniel fable george lewis",
    "ef": "dora",
    "em": "alex santa",
    "ff": "siwis",
    "hf": "alpha beta",
    "hm": "omega psi",
    "if": "sara",
    "im": "nicola",
    "jf": "alpha gongitsune nezumi tebukuro",
    "jm": "kumo",
    "pf": "dora",
    "pm": "alex santa",
    "zf": "xiaobei xiaoni xiaoxiao xiaoyi",
    "zm": "yunjian yunxi yunxia yunyang",
}
PUBLISHED = tuple(f"{prefix}_{name}" for prefix, names in _NAMES.items() for name in names.split())
# Seeds draw from one of these groups. A change to them would change every seed's voice.
SEED_GROUPS = (
    tuple(f"af_{name}" for name in "aoede bella heart kore nicole sarah".split()),
    tuple(f"am_{name}" for name in "echo fenrir liam michael onyx puck".split()),
)
LOADED_BYTES = 16 * MIB  # the most that loaded voices may take
VOICE_SHAPES = {"table": TABLE_SHAPE, "summaries": (5, 1024), "moments": (5, 2, 9216)}  # baked


def language_of(name: str) -> str:
    return LANGUAGES.get(name[0], "en_US") if re.match("[a-z][fm]_", name) else "en_US"


def describe(name: str) -> str:
    return {"f": "A woman", "m": "A man"}[name[1]] if re.match("[a-z][fm]_", name) else ""


def local_voices(folder: Path) -> dict[str, Path]:
    """Find voice files in the folder or in its `voices` subfolder."""
    files = sorted([*folder.glob("voices/*"), *folder.glob("*")])
    return {
        file.stem: file
        for file in files
        if file.suffix.lower() in SUFFIXES and not file.name.startswith(".") and file.is_file()
    }


def read_table(path: Path) -> NDArray[np.float32]:
    name = f"The voice file {str(path)!r}"
    try:
        if not 0 < path.stat().st_size <= _MAX_BYTES:
            raise ValueError(f"it has {path.stat().st_size:,} bytes")
        if path.suffix.lower() == ".pt":
            from workbench.models.loading.pickles import load_pickle  # it imports torch

            data = load_pickle(path)
        elif path.suffix.lower() == ".npy":
            data = np.load(path, allow_pickle=False)
        elif len(raw := path.read_bytes()) == 4 * np.prod(TABLE_SHAPE):
            data = np.frombuffer(raw, "<f4").reshape(TABLE_SHAPE)
        else:
            raise ValueError(f"it has {len(raw):,} bytes, not {4 * np.prod(TABLE_SHAPE):,}")
    except WorkbenchError:
        raise
    except Exception as error:  # numpy and zip raise many kinds
        raise WorkbenchError(
            f"{name} is damaged, or is not one Kokoro voice ({one_line(error)}). Fetch it again."
        ) from error
    return to_table(data, name)


def to_table(data: object, name: str) -> NDArray[np.float32]:
    """Check an embedding's shape. A single style is repeated for every length."""
    table = to_array(data, name)
    if table.shape not in (TABLE_SHAPE, TABLE_SHAPE[1:]):
        raise WorkbenchError(
            f"{name} has the shape {table.shape}. A Kokoro voice has {TABLE_SHAPE} or (256,)."
        )
    return np.broadcast_to(table, TABLE_SHAPE).copy()
