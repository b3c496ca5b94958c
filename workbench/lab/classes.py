"""Classes of traffic: those that a load mixes, and those that its requests are scored in."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from workbench.lab.prompts import Prompts
from workbench.lab.request_result import RequestResult
from workbench.labels import MAX_TAG_CHARS, check_priority, check_tags, describe_tags

MAX_CLASSES = 8
_NAME_TAG, _OTHERS = "class", "all others"
_Name = Annotated[str, Field(min_length=1)]


class TrafficClass(BaseModel):
    """One kind of request in a load. What it leaves out is the load's own."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: Annotated[str, Field(max_length=MAX_TAG_CHARS)] = ""
    share: Annotated[float, Field(gt=0, le=1e9)] = 1  # relative to the other classes'
    priority: Annotated[int, BeforeValidator(check_priority)] = 0
    tags: Annotated[dict[str, str], BeforeValidator(check_tags)] = {}
    model: _Name | None = None
    voice: _Name | None = None
    prompts: Prompts | None = None

    @model_validator(mode="after")
    def _has_room_for_its_name(self) -> Self:
        check_tags(self.request_tags)
        return self

    @property
    def request_tags(self) -> dict[str, str]:
        """Its name is a tag, so that policies and the history see it too."""
        return self.tags | {_NAME_TAG: self.name} if self.name else self.tags


def by_class(requests: Sequence[RequestResult]) -> dict[str, list[RequestResult]]:
    """The requests of each class, highest priority first. Empty if they are all of one.

    Classes differ in priority, and in as many tags as keep them to `MAX_CLASSES`.
    """
    kinds = [(each.priority, tuple(each.tags.items())) for each in requests]
    if len(distinct := dict.fromkeys(kinds)) < 2:
        return {}
    names = _dividing_tags([(priority, dict(tags)) for priority, tags in distinct], len(requests))
    shows_priority = len({priority for priority, _ in distinct}) > 1
    labels = {
        (priority, tags): _label(
            priority if shows_priority else None, {n: value for n, value in tags if n in names}
        )
        for priority, tags in distinct
    }
    groups: dict[str, list[RequestResult]] = {}
    for each, kind in zip(requests, kinds, strict=True):
        groups.setdefault(labels[kind], []).append(each)
    largest = sorted(groups, key=lambda label: -len(groups[label]))
    rest = largest[MAX_CLASSES - 1 :] if len(largest) > MAX_CLASSES else []
    others = [each for label in rest for each in groups.pop(label)]
    ranked = dict(sorted(groups.items(), key=lambda pair: (-pair[1][0].priority, pair[0])))
    ranked |= {_OTHERS: others} if others else {}
    return ranked if len(ranked) > 1 else {}


def _dividing_tags(kinds: list[tuple[int, dict[str, str]]], requests: int) -> list[str]:
    """The tags with the fewest values. One that names each request or user divides nothing."""
    common = Counter(name for _, tags in kinds for name in tags).most_common(2 * MAX_CLASSES)
    values = {name: len({tags.get(name) for _, tags in kinds}) for name, _ in common}
    chosen: list[str] = []
    for name in sorted(values, key=lambda name: (name != _NAME_TAG, values[name], name)):
        count = len({(priority, *map(tags.get, [*chosen, name])) for priority, tags in kinds})
        is_few = count <= MAX_CLASSES and values[name] <= max(2, requests // 2)
        if values[name] > 1 and (is_few or name == _NAME_TAG):
            chosen.append(name)
    return chosen


def _label(priority: int | None, tags: dict[str, str]) -> str:
    parts = [tags.pop(_NAME_TAG, ""), describe_tags(tags)]
    parts += [] if priority is None else [f"priority {priority}"]
    return ", ".join(filter(None, parts)) or "no tag"
