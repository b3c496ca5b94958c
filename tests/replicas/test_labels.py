"""Priorities, tags and the request log, on two replicas."""

import logging

import workbench
from tests.helpers import TEXT, wait_until
from tests.server.clients import post, streaming, under_uvicorn
from tests.server.test_request_log import parse
from workbench.plugins import Choice
from workbench.scheduler.records import StepRecord


def test_they_reach_a_replicas_policy_and_each_request_has_its_line(pair, caplog):
    def telling(state):
        first = state.ready[0]
        return Choice(f"{first.priority} {dict(first.tags)}", first)

    caplog.set_level(logging.INFO, "workbench.requests")
    pair.policy, (_, cursor) = telling, pair.records()
    labels = {"priority": 2, "tags": {"plan": "paid"}}
    with under_uvicorn(workbench.create_app(pair, history=False)) as address:
        assert post(address, **labels).is_success
        with streaming(address, input=f"{TEXT} " * 500, **labels):
            pass
        wait_until(lambda: len(caplog.messages) == 2)
    reasons = {r.reason for r in pair.records(cursor)[0] if isinstance(r, StepRecord)}
    assert reasons == {"2 {'plan': 'paid'}"}
    assert [parse(line)["outcome"] for line in caplog.messages] == ["finished", "hung up"]
