"""Errors that a user can cause. Each message names the cause and the remedy on one line."""

from collections.abc import Iterable
from typing import Self

from rapidfuzz import fuzz, process, utils


class WorkbenchError(Exception):
    """The base of every error that Workbench raises on purpose."""

    subject: str | None = None  # the kind of thing that was named wrongly, if one was

    def about(self, subject: str | None) -> Self:
        self.subject = subject
        return self


QUEUE_IS_FULL = "The queue is full"  # a history tells overload from other refusals by these words


class QueueFullError(WorkbenchError):
    """The engine holds as many requests as it may. The same request can succeed later."""

    retry_after_s = 1.0


class FaultError(WorkbenchError):
    """The request was valid, but the machine, the network or a model failed."""


class DoesNotFitError(WorkbenchError):
    """The model cannot serve even one request within the memory budget."""


class RuleError(WorkbenchError, AssertionError):
    """`check_model` found that a model breaks one of the six rules."""


class VoiceExistsError(WorkbenchError):
    """Saving would replace a voice, and the caller has not agreed to that."""


def unknown_name(kind: str, name: str, known: Iterable[str], hint: str = "") -> WorkbenchError:
    """An error for a name that is not among `known`, which suggests the nearest ones."""
    choices = list(known)
    if len(choices) <= 3:
        advice = f"Choose from: {', '.join(choices)}." if choices else ""
    else:
        nearest = process.extract(
            name[:200], choices, scorer=fuzz.WRatio, processor=utils.default_process, limit=3
        )
        advice = f"Nearest: {', '.join(match for match, _, _ in nearest)}."
    parts = [f"Unknown {kind} {name[:200]!r}.", advice, hint]
    return WorkbenchError(" ".join(filter(None, parts))).about(kind)


def one_line(error: BaseException) -> str:
    """The first line of a library's exception, for use inside one of our messages."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    lines = str(error).strip().splitlines()
    return lines[0][:200].rstrip(".") if lines else type(error).__name__
