"""Tries each model and voice of a load before its run, and replaces those that a trace only had."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from workbench.errors import WorkbenchError
from workbench.lab.client import send_request
from workbench.lab.formatting import counted
from workbench.lab.load import Load, RequestSpec
from workbench.lab.prompts import PROMPTS
from workbench.lab.targets import Target

_MAX_SPEAKERS, _MAX_NOTES = 256, 5
_FIRST_TEXT_CHARS = max(map(len, PROMPTS))
_DIGITS = "1 2 3."  # they are read in any language, and a trace's own text may be unspeakable


class _Speaker(NamedTuple):
    model: str | None
    voice: str | None
    language: str | None

    def without(self, *names: str) -> "_Speaker":
        return _Speaker(*(None if n in names else value for n, value in self._asdict().items()))


async def prepare(
    target: Target, load: Load, specs: Sequence[RequestSpec]
) -> tuple[list[RequestSpec], list[str]]:
    """The requests as this target can take them, and notes on what was changed.

    Each voice speaks once, so that loading is not timed. A model, voice or language that the user
    chose must work. One that only a trace names is otherwise replaced by the target's own.
    """
    preparer = _Preparer(target, load, specs[0])
    wanted = [_Speaker(spec.model, spec.voice, spec.language) for spec in specs]
    counts = Counter(wanted)
    if not (load.trace or load.classes):  # a mistake shows even if this seed leaves it out
        counts.update(_Speaker(None, voice, load.language) for voice in load.voices)
    found = {
        speaker: await preparer.find(speaker, count, is_rare=rank >= _MAX_SPEAKERS)
        for rank, (speaker, count) in enumerate(counts.most_common())
    }
    changed = [
        spec if found[speaker] == speaker else replace(spec, **found[speaker]._asdict())
        for spec, speaker in zip(specs, wanted, strict=True)
    ]
    return changed, preparer.notes()


class _Preparer:
    def __init__(self, target: Target, load: Load, first: RequestSpec) -> None:
        self._target = target
        self._replaces_models = bool(
            target.has_chosen_model or (load.trace and load.trace.has_one_model)
        )
        self._chosen = {
            "model": {None, *(each.model for each in load.classes)},
            "voice": {None, *load.voices, *(each.voice for each in load.classes)},
            "language": {None, load.language},
        }
        text = _DIGITS if load.trace else first.text[:_FIRST_TEXT_CHARS]
        timeout_s = 3600 if target.may_load else load.timeout_s
        self._first = RequestSpec(text, None, None, first.seed, None, None, timeout_s)
        self._errors: dict[_Speaker, str] = {}
        self._changes: Counter[str] = Counter()

    async def find(self, wanted: _Speaker, count: int, is_rare: bool) -> _Speaker:
        traced = [n for n, value in wanted._asdict().items() if value not in self._chosen[n]]
        if self._replaces_models and "model" in traced:
            if wanted.model != self._target.model:
                self._changes[f"for {wanted.model!r:.80} went to {self._target.model}."] += count
            wanted, traced = wanted.without("model"), traced[1:]
        if is_rare and traced:
            self._changes[f"beyond the {_MAX_SPEAKERS} commonest voices had the default."] += count
            wanted, traced = wanted.without(*traced), []
        for names in _subsets(traced):
            if not await self._error(speaker := wanted.without(*names)):
                if names:
                    had = " and ".join(f"{name} {getattr(wanted, name)!r:.80}" for name in names)
                    self._changes[f"for {had} had the default. {self._errors[wanted]}"] += count
                return speaker
        raise WorkbenchError(self._errors[speaker])

    async def _error(self, speaker: _Speaker) -> str:
        if speaker not in self._errors:
            spec = replace(self._first, **speaker._asdict())
            result = await send_request(self._target, spec, self._target.clock())
            self._errors[speaker] = "" if result.chunks else result.error
            if not result.chunks and result.ended_s - result.planned_s >= spec.timeout_s:
                raise WorkbenchError(result.error)  # no other voice would do better
        return self._errors[speaker]

    def notes(self) -> list[str]:
        ranked = self._changes.most_common()
        notes = [f"{counted(count, 'request')} {change}" for change, count in ranked[:_MAX_NOTES]]
        if rest := sum(count for _, count in ranked[_MAX_NOTES:]):
            notes.append(f"{counted(rest, 'other request')} had the default model or voice too.")
        return notes


def _subsets(names: list[str]) -> Iterator[tuple[str, ...]]:
    """The smallest first."""
    return (each for size in range(len(names) + 1) for each in combinations(names, size))
