"""Blends such as `af_heart(2)+am_adam(1)`, and voices drawn from a seed, such as `seed:7`."""

import math
import random
import re
from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from workbench.errors import WorkbenchError
from workbench.models.contract import Model, VoiceData

MAX_PARTS, MAX_CHARS = 16, 1000
_PART = re.compile(r"([^()+]+?)\s*(?:\(([^()]*)\))?")
_SEED = re.compile(r"seed:([0-9]{1,20})")
_DRAWN_PARTS = 3

BlendParts = list[tuple[str, float]]  # names, with their weights


@runtime_checkable
class BlendsBaked(Protocol):
    """A model whose bake is slow, and whose baked voices are enough to bake their blend."""

    def blend_baked(
        self, blended: VoiceData, parts: Sequence[tuple[VoiceData, float]]
    ) -> VoiceData | None:
        """Bake `blended` from its baked parts, whose weights add up to 1. None if it cannot."""


def is_blend(recipe: str) -> bool:
    return any(mark in recipe for mark in "+()")


def parse_blend(recipe: str) -> BlendParts:
    def refuse(problem: str) -> WorkbenchError:
        return WorkbenchError(
            f"Bad blend {recipe[:80]!r}: {problem}. Write it like af_heart(2)+am_adam(1)."
        )

    pieces = re.split(r"\+(?![^(]*\))", recipe[:MAX_CHARS])
    if len(recipe) > MAX_CHARS or len(pieces) > MAX_PARTS:
        raise refuse(f"it may have {MAX_PARTS} voices and {MAX_CHARS:,} characters")
    parts = []
    for piece in pieces:
        if not (match := _PART.fullmatch(piece.strip())):
            raise refuse(f"{piece[:40]!r} is not a name with a weight")
        try:
            weight = 1.0 if match[2] is None else float(match[2])
        except ValueError:
            weight = math.nan
        if not 0 <= weight < 1e9:
            raise refuse(f"the weight {match[2][:20]!r} is not a number from 0")
        parts.append((match[1], weight))
    if not any(weight for _, weight in parts):
        raise refuse("every weight is 0")
    return parts


def draw(recipe: str, model: Model) -> BlendParts | None:
    """The blend for `seed:N`. It uses only `random()`, which no Python version changes."""
    match = _SEED.fullmatch(recipe)
    if match is None:
        return None
    rng = random.Random(int(match[1]))
    names = sorted(model.draw(rng), key=lambda _: rng.random())[:_DRAWN_PARTS]
    return [(name, 0.05 + rng.random()) for name in names]


def blend(parts: Sequence[tuple[VoiceData, float]]) -> VoiceData:
    """The weighted mean, in the language of the heaviest part."""
    heaviest = max(parts, key=lambda part: part[1])[0]
    shapes = {key: tensor.shape for key, tensor in heaviest.tensors.items()}
    for data, _ in parts:
        if data.network != heaviest.network:
            raise WorkbenchError(
                f"{data.network} and {heaviest.network} are separate networks, and cannot be "
                "blended. Blend speakers of one voice, or use a model such as kokoro."
            )
        if {key: tensor.shape for key, tensor in data.tensors.items()} != shapes:
            raise WorkbenchError("These voices are of different kinds, and cannot be blended.")
    total = sum(weight for _, weight in parts)
    tensors = {
        key: np.sum([d.tensors[key].astype(float) * (w / total) for d, w in parts], 0).astype("f4")
        for key in shapes
    }
    return VoiceData(tensors, heaviest.language, heaviest.network)
