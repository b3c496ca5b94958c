"""The history of an engine with replicas."""

import signal
import time

from tests.helpers import TEXT, wait_until
from tests.replicas.helpers import Typist, kill, loads, replicas_of


def test_late_text_and_a_stopped_replica_are_named_for_that_replicas_request(pair):
    since = time.time()
    typists = [Typist("Good "), Typist("Good ")]
    speeches = [pair.speak(typist) for typist in typists]
    wait_until(lambda: loads(pair) == [1, 1])
    time.sleep(0.6)
    kill(pair, 0, signal.SIGSTOP)
    try:
        for typist in typists:
            typist.type(TEXT, None)
        wait_until(lambda: any(each.finish_reason for each in speeches))
        spared, stopped = sorted(speeches, key=lambda each: not each.finish_reason)
        spared.result()
        time.sleep(3)
    finally:
        kill(pair, 0, signal.SIGCONT)
    stopped.result()
    assert (replicas_of(pair, stopped), replicas_of(pair, spared)) == ({0}, {1})
    wait_until(lambda: pair.history(since).explain(stopped.id).main_cause == "not_running")
    result = pair.history(since)
    assert result.explain(spared.id).causes["late_text"] > 0.5
    assert result.explain(spared.id).causes.get("not_running", 0) < 0.5
    assert {*result.to_dataframe("steps").replica} == {0, 1}
