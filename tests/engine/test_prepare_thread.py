import queue
import threading
import time

import workbench
from tests import toy
from tests.helpers import loaded_runner, run_dry
from workbench.models.catalog import CATALOG


def test_it_runs_once_in_the_thread_that_steps_and_a_failure_ends_no_request(monkeypatch):
    threads = []

    def prepare(_):
        threads.append(threading.current_thread().name)
        raise RuntimeError("no plan")

    monkeypatch.setattr(toy.ToyRunner, "prepare_thread", prepare)
    with workbench.Engine(toy.Toy, device="cpu") as engine:
        assert threads == ["workbench-engine"]
        assert engine.speak("Hi.").result().duration_s > 0
    assert len(threads) == 1


def test_its_time_is_not_a_steps(monkeypatch):
    with workbench.Engine(toy.Toy, device="cpu", threaded=False) as engine:
        monkeypatch.setattr(toy.ToyRunner, "prepare_thread", lambda _: time.sleep(0.3))
        loaded_runner(engine).has_stepped = False
        speech, start_s = engine.speak("Hi."), time.monotonic()
        first = run_dry(engine)[0]
        assert first.end_s - first.start_s < 0.3 <= time.monotonic() - start_s
        assert speech.finish_reason == "finished"


def test_it_is_left_out_while_another_runner_has_a_request(make_toy, monkeypatch, request):
    workbench.register_model("another-toy", toy.Toy)
    request.addfinalizer(lambda: CATALOG.__delitem__("another-toy"))
    engine, prepared, pieces = make_toy(), [], queue.SimpleQueue()
    monkeypatch.setattr(toy.ToyRunner, "prepare_thread", lambda _: prepared.append(1))
    listener = engine.speak(iter(pieces.get, None))
    assert engine.speak("Hi.", model="another-toy").result().duration_s > 0
    pieces.put("Hi.")
    pieces.put(None)
    listener.result()
    assert not prepared
