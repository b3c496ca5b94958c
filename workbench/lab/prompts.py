"""The lab's built-in prompts, and the parser of a user's own."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from workbench.errors import WorkbenchError

MAX_PROMPT_CHARS = 10_000
_Prompt = Annotated[str, Field(max_length=MAX_PROMPT_CHARS, pattern=r"\S")]
Prompts = Annotated[tuple[_Prompt, ...], Field(min_length=1)]

# Written for this project. Each has two sentences.
PROMPTS = (
    "The harbour was quiet that morning, and the boats lay still under a thin grey mist. "
    "By noon the wind had turned and every sail was out.",
    "Your parcel left the depot a little after dawn and should reach you before lunch. "
    "Someone will need to sign for it at the door.",
    "Nobody in the village could remember when the old clock had last been right. "
    "They simply added twenty minutes and carried on.",
    "If the dough springs back slowly when you press it, it is ready for the oven. "
    "Bake it until the crust sounds hollow.",
    "The next train to the coast departs from the platform at the far end of the bridge. "
    "Please keep your ticket until you leave the station.",
    "She unfolded the map across the kitchen table and traced the river with one finger. "
    "Somewhere along that line was the house she wanted.",
    "Light rain will clear from the west during the afternoon, leaving a cold and starry night. "
    "Expect frost on the higher ground by morning.",
    "I have moved your meeting to the larger room on the second floor. "
    "Would you like me to tell the others, or shall I wait?",
)


def text_of_length(chars: int, prompts: Sequence[str], seed: int) -> str:
    """Prompts in a row, cut to exactly that length and ended as a sentence."""
    parts: list[str] = []
    length = 0
    while length < chars:
        parts.append(f"{prompts[(seed + len(parts)) % len(prompts)].strip()} ")
        length += len(parts[-1])
    text = "".join(parts)
    if chars == 1:
        return text[0]
    cut = text[: chars - 1]
    return f"{cut}." if cut[-1].isalnum() else f"{cut[:-1]}s."


def parse_prompts(text: str, name: str) -> tuple[str, ...]:
    """One prompt a line. Blank lines are skipped."""
    lines = [line.strip().strip("\ufeff\u200b").strip() for line in text.split("\n")]
    for number, line in enumerate(lines, start=1):
        if len(line) > MAX_PROMPT_CHARS:
            raise WorkbenchError(
                f"Line {number} of {name} has {len(line):,} characters, and a prompt may have "
                f"{MAX_PROMPT_CHARS:,}. Give one prompt a line."
            )
    if not any(lines):
        raise WorkbenchError(f"{name} has no prompts. Give one a line.")
    return tuple(filter(None, lines))
