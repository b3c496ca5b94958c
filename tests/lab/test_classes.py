import random
from collections import Counter
from itertools import islice

import pytest

import workbench
from workbench import Load, WorkbenchError
from workbench.cli.lab_options import TrafficOptions
from workbench.lab.classes import MAX_CLASSES, by_class
from workbench.lab.request_result import RequestResult


def request(priority=0, **tags):
    return RequestResult.model_construct(priority=priority, tags=tags)


def sizes(requests):
    return {name: len(own) for name, own in by_class(requests).items()}


@pytest.mark.parametrize("seed", range(4))
def test_classes_get_their_shares_and_leave_the_rest_of_the_traffic_alone(seed):
    plain = Load(seed=seed, hang_up=0.5)
    mixed = plain.changed(classes=[{"name": "paid", "priority": 2}, {"share": 3, "voice": "b"}])
    specs, before = ([*islice(load.request_specs(), 200)] for load in (mixed, plain))
    counts = Counter((spec.priority, spec.voice, *spec.tags.items()) for spec in specs)
    assert counts[2, None, ("class", "paid")] == pytest.approx(50, abs=1)
    assert counts[0, "b"] == pytest.approx(150, abs=1)
    assert [(s.text, s.hangs_up_s) for s in specs] == [(s.text, s.hangs_up_s) for s in before]


def test_each_class_is_scored_apart_and_reaches_the_engine(make_toy):
    classes = [
        {"name": "chat", "priority": 1, "prompts": ["Hi."]},
        {"name": "book", "prompts": ["A longer text. " * 9]},
    ]
    engine = make_toy()
    result = workbench.bench(engine, Load(requests=8, concurrency=8, classes=classes))
    found = result.figures["classes"]
    assert [*found] == ["chat, priority 1", "book, priority 0"]
    for name, own in found.items():
        waits_s = [r.first_audio_s for r in result.runs[0].requests if r.tags["class"] in name]
        assert (own["requests"], own["first_audio_s"]["p99"]) == (4, max(waits_s))
    assert ["chat, priority 1: requests, failed", "4, 0"] in result.table.rows
    assert any(line.startswith("By class: chat, priority 1 (4)") for line in result.findings)
    recorded = {each.id: (each.priority, each.tags) for each in engine.history().runs[0].everyone}
    assert all(recorded[r.id] == (r.priority, r.tags) for r in result.runs[0].requests)
    assert workbench.bench(engine, Load(requests=2, prompts=["Hi."])).figures["classes"] == {}


def test_a_tag_that_names_each_user_makes_no_classes():
    requests = [request(plan="ab"[n % 2], user=str(n), app="x") for n in range(40)]
    assert sizes(requests) == {"plan=a": 20, "plan=b": 20}
    assert sizes([request(user=str(n)) for n in range(6)]) == {}
    assert sizes([request(), request(plan="a")]) == {"no tag": 1, "plan=a": 1}


@pytest.mark.parametrize("seed", range(10))
def test_classes_are_few_and_hold_every_request_once(seed):
    rng = random.Random(seed)
    widths = {name: rng.choice([1, 2, 3, 50]) for name in ("class", "a", "b")}
    requests = [
        request(
            rng.randrange(2 + 3 * seed), **{n: str(rng.randrange(w)) for n, w in widths.items()}
        )
        for _ in range(300)
    ]
    found = by_class(requests)
    assert 2 <= len(found) <= MAX_CLASSES
    assert sorted(id(each) for own in found.values() for each in own) == sorted(map(id, requests))


def test_the_command_line_gives_the_same_classes():
    given = ["paid:share=0.25,priority=-1,tag.plan=a,b,voice=seed:3", "free", "priority=2"]
    paid = {"name": "paid", "share": 0.25, "priority": -1, "tags": {"plan": "a,b"}}
    expected = Load(classes=[paid | {"voice": "seed:3"}, {"name": "free"}, {"priority": 2}])
    assert TrafficOptions(classes=given).load() == expected


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (["a:share=0"], "Bad share"),
        (["a:priority=high"], "Bad priority"),
        (["a:prority=1"], "Nearest: priority"),
        (["a:3"], "Bad --class"),
        (["a\nb"], "Bad tags"),
        (["a"] * 9, "at most 8"),
    ],
)
def test_a_bad_class_is_refused(given, words):
    with pytest.raises(WorkbenchError, match=words):
        TrafficOptions(classes=given).load()
