"""Turns a policy's choice into a batch, and refuses a choice that makes no sense."""

from collections.abc import Collection
from itertools import islice

from workbench.errors import WorkbenchError
from workbench.scheduler.costs import StepCost
from workbench.scheduler.policy import Choice, RequestView
from workbench.scheduler.request import RequestState
from workbench.scheduler.work import BatchLimits

_OPTIONAL_ALLOWANCE = 1.25  # optional requests may make a step this many times as long


class BadChoiceError(WorkbenchError):
    """Its message says what the policy did, as in "returned None"."""


def check_choice(choice: object, ready: Collection[RequestState]) -> RequestState:
    """Give the choice's first request."""
    if not isinstance(choice, Choice):
        raise BadChoiceError(f"returned {repr(choice)[:60]}, which is not a Choice")
    if not (isinstance(choice.reason, str) and choice.reason.strip()):
        raise BadChoiceError(f"gave {repr(choice.reason)[:60]} as its reason, and not some words")
    return _ready_request(choice.first, ready)


def fill_batch(
    choice: Choice, ready: Collection[RequestState], limits: BatchLimits, cost: StepCost
) -> dict[RequestState, int]:
    """The step's requests, with the units that each is to do."""
    first = _ready_request(choice.first, ready)
    batch, units = {first: first.units}, first.units
    for candidates, budget_s in ((choice.required, choice.budget_s), (choice.optional, 0.0)):
        budget_s = max(budget_s, _OPTIONAL_ALLOWANCE * cost.predict_s(units, len(batch)))
        for request in (_ready_request(view, ready) for view in candidates):
            if request.phase is not first.phase or request.spec is not first.spec:
                continue
            if request in batch:
                continue
            if (
                len(batch) == limits.max_requests
                or units + request.units > limits.max_units
                or cost.predict_s(units + request.units, len(batch) + 1) > budget_s
            ):
                break
            batch[request] = request.units
            units += request.units
    if not limits.sizes:
        return batch
    size = max((size for size in limits.sizes if size <= len(batch)), default=len(batch))
    return dict(islice(batch.items(), size))


def _ready_request(view: object, ready: Collection[RequestState]) -> RequestState:
    if not (isinstance(view, RequestView) and view._state in ready):
        raise BadChoiceError(f"chose {repr(view)[:60]}, which is not one of the ready requests")
    return view._state
