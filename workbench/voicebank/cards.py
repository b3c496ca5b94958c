"""The curated voices: a TOML file each, in the repository's `voices/` and in the wheel."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

_IN_WHEEL = Path(__file__).with_name("curated")
_IN_REPOSITORY = Path(__file__).parents[2] / "voices"


class VoiceCard(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1]
    model: str
    recipe: str = ""  # a blend; without one, the card describes the model's voice of its name
    language: str
    description: str
    source: str
    licence: str


@cache
def read_cards() -> dict[str, VoiceCard]:
    folder = _IN_WHEEL if _IN_WHEEL.is_dir() else _IN_REPOSITORY
    return {
        path.stem: VoiceCard.model_validate(tomllib.loads(path.read_text(encoding="utf-8")))
        for path in sorted(folder.glob("*.toml"))
    }
