"""A request's priority and tags, which Python, the API and the lab all check in the same way."""

from collections.abc import Mapping

from workbench.errors import WorkbenchError

MAX_PRIORITY = 1000
MAX_TAGS, MAX_TAG_CHARS = 8, 100


def check_priority(given: object) -> int:
    if not isinstance(given, int) or isinstance(given, bool) or abs(given) > MAX_PRIORITY:
        raise WorkbenchError(
            f"Bad priority {repr(given)[:40]}. "
            f"Give a whole number from -{MAX_PRIORITY} to {MAX_PRIORITY}."
        ).about("priority")
    return given


def check_tags(given: object) -> dict[str, str]:
    """A copy of the tags. None means no tags."""
    if given is None:
        return {}
    if not (
        isinstance(given, Mapping)
        and len(given) <= MAX_TAGS
        and all(name and _is_label(name) and _is_label(value) for name, value in given.items())
    ):
        raise WorkbenchError(
            f"Bad tags {repr(given)[:60]}. Give up to {MAX_TAGS} names with their values, such as "
            f'{{"plan": "paid"}}, each a line of at most {MAX_TAG_CHARS} characters.'
        ).about("tags")
    return dict(given)


def describe_tags(tags: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in sorted(tags.items()))


def _is_label(given: object) -> bool:
    return isinstance(given, str) and len(given) <= MAX_TAG_CHARS and given.isprintable()
