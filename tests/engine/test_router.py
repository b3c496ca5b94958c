"""The front and real replicas, with calls in place of Ray, so that faults can be injected."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cloudpickle
import pytest
import torch

from tests import toy
from tests.helpers import TEXT, wait_until
from tests.replicas.helpers import Typist, loads, replicas_of, story_of
from workbench.cancellation import WorkCancelled, cancelled_when, check_cancelled
from workbench.engine.replicas.cluster import ReplicaResources
from workbench.engine.replicas.messages import ReplicaLostError
from workbench.engine.replicas.replica import Replica
from workbench.errors import FaultError, WorkbenchError
from workbench.plugins import Choice
from workbench.scheduler.records import StepRecord
from workbench.voicebank import store


class Actor:
    def __init__(self):
        self.replica, self.is_dead, self.before = Replica(), False, {}
        self.plugins = set()

    def call(self, name, *arguments, timeout_s=None):
        self.before.pop(name, lambda: None)()
        if self.is_dead:
            raise ReplicaLostError("its process ended")
        token = store.visitor_folder.set(store.VisitorFolder(Path("another machine"), {}))
        try:
            return getattr(self.replica, name)(*arguments)
        finally:
            store.visitor_folder.reset(token)

    def kill(self):
        self.is_dead = True
        if table := getattr(self.replica, "_table", None):
            table.close()


class Cluster:
    def __init__(self, _address):
        pass

    def divide(self, count, _device):
        return count, ReplicaResources(torch.get_num_threads(), 0, 0, 1 / count)

    def pickle(self, plugin, _what):
        return cloudpickle.dumps(plugin)

    def actor(self, _share):
        return Actor()

    def release(self):
        pass


@pytest.fixture
def make_pair(make_toy, monkeypatch):
    monkeypatch.setattr("workbench.engine.replicas.replica_set.Cluster", Cluster)
    return lambda **options: make_toy(replicas=2, **options)


def actor_of(engine, index):
    return engine._core.router.replicas[index].actor


def restarts(engine):
    return [each.restarts if each.state else None for each in engine.snapshot().replicas]


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def test_an_id_can_be_used_again_before_its_abort_has_arrived(make_pair):
    engine, arrived = make_pair(), threading.Event()
    for index in range(2):
        actor_of(engine, index).before["send_commands"] = arrived.wait
    for _ in range(4):
        engine.speak(Typist(), request_id="same").abort()
    arrived.set()
    assert engine.speak(TEXT, request_id="same").result().duration_s > 0
    wait_until(lambda: loads(engine) == [0, 0])


def test_a_replica_that_fails_one_call_is_restarted(make_pair):
    engine = make_pair()
    held = engine.speak(Typist())
    [idle] = [index for index, link in engine._core.router.replicas.items() if not link.serials]
    actor_of(engine, idle).before["open"] = raising(ReplicaLostError("it was unavailable"))
    assert engine.speak(TEXT).result().duration_s > 0
    wait_until(lambda: restarts(engine) == [idle == 0, idle == 1])
    assert held.finish_reason is None


def test_a_fault_in_one_text_fails_that_request_alone(make_pair, monkeypatch):
    engine = make_pair()
    with monkeypatch.context() as patch:
        patch.setattr("workbench.engine.text_queue.TextQueue.push", raising(IndexError("odd text")))
        with pytest.raises(FaultError, match="front end: odd text"):
            engine.speak(iter([TEXT])).result()
    assert restarts(engine) == [0, 0]


def test_a_fault_at_the_front_ends_no_thread_for_good(make_pair, monkeypatch):
    engine, faults = make_pair(), [ValueError("bad record")]
    keep = engine._core.router._record

    def fail_once(record, *rest):
        if isinstance(record, StepRecord) and faults:
            raise faults.pop()
        keep(record, *rest)

    monkeypatch.setattr(engine._core.router, "_record", fail_once)
    assert (speech := engine.speak(TEXT)).result().duration_s > 0
    assert story_of(engine, speech) == ["arrived", "finished"]
    wait_until(lambda: set(restarts(engine)) == {0, 1})


def test_a_replica_whose_gpu_has_failed_is_restarted(make_pair, monkeypatch, caplog):
    engine = make_pair()
    monkeypatch.setattr(torch.cuda, "mem_get_info", raising(RuntimeError("illegal access")))
    actor_of(engine, 0).replica._core.loop._device = "cuda:0"
    wait_until(lambda: restarts(engine) == [1, 0])
    assert "its GPU failed: illegal access" in caplog.text


@pytest.mark.parametrize(("owner", "method"), [(toy.ToyRunner, "generate"), (toy.Toy, "open")])
def test_a_request_that_meets_a_fatal_gpu_error_moves_to_another_replica(
    make_pair, monkeypatch, owner, method
):
    engine, plain = make_pair(), getattr(owner, method)

    def fail_once(*_):
        monkeypatch.setattr(owner, method, plain)
        raise RuntimeError("CUDA error: unspecified launch failure")

    monkeypatch.setattr(owner, method, fail_once)
    assert engine.speak(TEXT).result().duration_s > 0
    wait_until(lambda: set(restarts(engine)) == {0, 1})


def test_a_stuck_step_moves_its_request(make_pair, monkeypatch):
    engine = make_pair()
    held = engine.speak(Typist())
    [idle] = [index for index, link in engine._core.router.replicas.items() if not link.serials]
    with actor_of(engine, idle).replica._core.loop._step_lock:
        speech = engine.speak(TEXT)
        monkeypatch.setattr("workbench.engine.replicas.replica.STUCK_S", 4)
        assert speech.result().duration_s > 0
    assert replicas_of(engine, speech) == {1 - idle}
    held.abort()


def test_a_restart_takes_new_settings_and_waits_for_no_other_replica(make_pair):
    engine, loaded = make_pair(), threading.Event()
    actor_of(engine, 1).before["configure"] = loaded.wait
    change = threading.Thread(target=setattr, args=(engine, "memory", "3GiB"))
    change.start()
    wait_until(lambda: not actor_of(engine, 1).before)
    actor_of(engine, 0).kill()
    wait_until(lambda: restarts(engine) == [1, 0])
    assert engine.snapshot().replicas[0].state.budget.total_bytes == 3 << 30
    loaded.set()
    change.join()


def test_the_default_voice_may_be_one_that_only_the_front_has(make_pair, make_toy):
    bank = make_toy().bank
    bank.bake("mine", bank.baker().model.default_voice)
    assert make_pair(voice="mine").speak(TEXT).result().duration_s > 0
    with pytest.raises(WorkbenchError, match="Unknown voice 'yours'"):
        make_pair(voice="yours")


def test_a_load_on_a_replica_stops_when_its_caller_has_gone(make_pair, monkeypatch):
    engine, steps = make_pair(), []

    def download(*_):
        steps.append("began")
        try:
            wait_until(check_cancelled)
        except WorkCancelled:
            steps.append("stopped")
            raise

    def call(actor, name, *arguments, timeout_s=None):
        if name != "open":
            return plain_call(actor, name, *arguments)
        answer = pool.submit(plain_call, actor, name, *arguments)
        wait_until(lambda: answer.done() or check_cancelled())  # as a call through Ray does
        return answer.result()

    plain_call = Actor.call
    monkeypatch.setattr(toy.Toy, "open", download)
    monkeypatch.setattr(Actor, "call", call)
    leaving = cancelled_when(lambda: bool(steps))
    with ThreadPoolExecutor() as pool, leaving, pytest.raises(WorkCancelled):
        engine.speak(TEXT)
    assert steps == ["began", "stopped"]
    assert engine.snapshot().active == 0


def reasons_of(engine, speech):
    steps = [record for record in engine.records()[0] if isinstance(record, StepRecord)]
    return {step.reason for step in steps if step.rows[0].serial == speech.serial}


def test_a_users_policy_reaches_every_replica_and_one_that_restarts(make_pair):
    engine = make_pair(policy=lambda state: Choice("by my rule", state.ready[0]))
    actor_of(engine, 0).kill()
    wait_until(lambda: restarts(engine) == [1, 0])
    speeches = [engine.speak(TEXT) for _ in range(4)]
    assert all(speech.result().duration_s for speech in speeches)
    assert set().union(*(replicas_of(engine, speech) for speech in speeches)) == {0, 1}
    assert all(reasons_of(engine, speech) == {"by my rule"} for speech in speeches)


class Unloadable:
    def __call__(self, state):
        return Choice("never", state.ready[0])

    def __reduce__(self):
        return __import__, ("only_on_the_front",)


@pytest.mark.parametrize(
    ("policy", "says"),
    [(lambda state: 1 / 0, "division by zero"), (Unloadable(), "only_on_the_front")],
)
def test_a_policy_that_fails_on_a_replica_is_dropped_on_all(make_pair, policy, says):
    engine = make_pair(policy=policy)
    assert engine.speak(TEXT).result().duration_s > 0
    assert says in engine.policy_error
    assert engine.policy == "deadline"
    wait_until(lambda: {each.policy for each in engine.snapshot().engines} == {"deadline"})
    engine.policy = "fcfs"
    assert engine.speak(TEXT).result().duration_s > 0
    assert (engine.policy, engine.policy_error, restarts(engine)) == ("fcfs", None, [0, 0])
