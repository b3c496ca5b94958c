"""A speaker is a draw from a Gaussian, whose statistics come from the user's own files."""

import ast
import hashlib
import importlib.util
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from workbench.errors import WorkbenchError, one_line
from workbench.models.loading.hub import Locate
from workbench.models.loading.hub_errors import MissingFileError
from workbench.models.loading.pickles import load_pickle

SEED = re.compile(r"seed:([0-9]{1,20})")
STATISTICS_FILE = "asset/spk_stat.pt"
_FIRST_DIGIT, _DIGIT_BITS = 0x4E00, 14  # of Base16384


def seed_of(name: str) -> int:
    """Give a 32-bit seed, since torch's generator reads no more."""
    if match := SEED.fullmatch(name):
        return int(match[1]) % 2**32
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:4])


@dataclass(frozen=True, slots=True)
class SpeakerDistribution:
    deviation: Tensor
    mean: Tensor

    def draw(self, seed: int) -> NDArray[np.float32]:
        """Round to float16 as the reference code does, so that a seed gives the same speaker."""
        generator = torch.Generator().manual_seed(seed)
        noise = torch.randn(len(self.mean), generator=generator, dtype=torch.float32).half()
        return (noise * self.deviation.half() + self.mean.half()).float().numpy()


def read_speakers(locate: Locate, size: int) -> SpeakerDistribution:
    try:
        path = locate(STATISTICS_FILE)
    except MissingFileError as missing:
        if (installed := _installed_config()) is None:
            raise WorkbenchError(
                "ChatTTS draws its speakers from statistics that were not found. "
                f"Put {STATISTICS_FILE} from ChatTTS's hub repo with the model's files, or "
                "install its package, which is read and never run: "
                f"pip install --no-deps ChatTTS. ({missing})"
            ) from missing
        path, values = installed, _read_literal(installed)
    else:
        values = load_pickle(path)
    if not (
        isinstance(values, Tensor)
        and values.shape == (2 * size,)
        and values.half().isfinite().all()
    ):
        raise WorkbenchError(
            f"{str(path)!r} does not hold {size} deviations and {size} means. "
            f"Put the {STATISTICS_FILE} that came with these weights with the model's files."
        )
    return SpeakerDistribution(*values.detach().clone().chunk(2))


def _installed_config() -> Path | None:
    spec = importlib.util.find_spec("ChatTTS")  # a dotted name would import the package
    folders = (spec.submodule_search_locations if spec else None) or []
    paths = (Path(folder, "config", "config.py") for folder in folders)
    return next(filter(Path.is_file, paths), None)


def _read_literal(path: Path) -> Tensor | None:
    """The package is AGPL, so its source is parsed as data."""
    try:
        tree = ast.parse(path.read_bytes())
    except (OSError, SyntaxError, ValueError) as error:
        raise WorkbenchError(
            f"Cannot read {str(path)!r}: {one_line(error)}. Install ChatTTS again."
        ) from error
    for node in ast.walk(tree):
        match node:
            case ast.AnnAssign(target=ast.Name(id="spk_stat"), value=ast.Constant(value=str(text))):
                data = _from_base16384(text)
                return torch.tensor(np.frombuffer(data, "<f2", len(data) // 2))
    return None


def _from_base16384(text: str) -> bytes:
    """Decode four digits into seven bytes. A final padding mark says how many bytes are real."""
    digits = [ord(char) - _FIRST_DIGIT for char in text if ord(char) >= _FIRST_DIGIT]
    bits = (np.array(digits, int)[:, None] >> np.arange(_DIGIT_BITS)[::-1]) & 1
    data = np.packbits(bits).tobytes()
    if len(digits) < len(text):
        return data[: (len(digits) - 1) // 4 * 7 + ord(text[-1]) % 256]
    return data
