"""A page's own simulation, at its socket: what is heard, who is disturbed, and the limits."""

import base64
import dataclasses
import json
import threading
import time

import numpy as np
import psutil
import pytest

import workbench
from tests.helpers import TEXT, wait_until
from tests.server.clients import SPEAK, read_until, send, visit
from workbench.server import limits, service
from workbench.simulation.runner import SimulatedRunner
from workbench.ui.backend import stand_in

ONE, OTHER, THIRD = ({"x-forwarded-for": f"192.0.2.{n}"} for n in (1, 2, 3))
SIMULATE = {"type": "simulate", "model": "qwen3-tts-1.7b", "card": "H100", "serial": 1}
SIZE = {"type": "size", "model": "qwen3-tts", "gpu": ["L4"], "listeners": 500}
SAY = SPEAK | {"model": SIMULATE["model"], "voice": "ryan"}


@pytest.fixture
def public(serve, monkeypatch):
    def public_(**changes):
        monkeypatch.setattr(service, "PUBLIC", dataclasses.replace(limits.PUBLIC, **changes))
        return serve(public=True, trusted_proxies="127.0.0.1")

    return public_


def simulate(visitor, **changes):
    send(visitor, **SIMULATE | changes)
    return read_until(visitor, "frame", lambda frame: "simulation" in frame)[-1]


def refusal(visitor, kind="not simulating", **message):
    send(visitor, **message)
    return read_until(visitor, kind)[-1]["message"]


def num_simulators():
    return sum(thread.name == "workbench-simulator" for thread in threading.enumerate())


def hear(visitor):
    """Each piece of audio with its time, the simulated chunks of that request, and its end."""
    heard, frames, last = [], [], {}
    while not ("ended" in last and "frame" in last):
        raw = visitor.recv(timeout=60)
        if isinstance(raw, bytes):
            heard.append((time.monotonic(), np.frombuffer(raw[4:], np.int16)))
            continue
        message = json.loads(raw)
        assert message["type"] != "error", message
        if message["type"] == "frame":
            frames.append(message)
        if message["type"] != "frame" or "ended" in last:
            last[message["type"]] = message
    chunks = [
        (event["end_s"], audio_s, underrun_s)
        for frame in frames
        for event in frame["events"]
        for serial, _, audio_s, underrun_s, _ in event.get("rows", [])
        if serial == last["started"]["serial"] and audio_s
    ]
    return heard, chunks, last


def test_piper_is_heard_in_the_sizes_and_at_the_times_of_the_simulated_chunks(address, monkeypatch):
    def stalling(runner, batch, real=SimulatedRunner.vocode):
        runner._spent_s += next(stalls_s, 0)
        return real(runner, batch)

    with visit(address) as visitor:
        simulate(visitor)
        stalls_s = iter([0.5, 0, 1.2])
        monkeypatch.setattr(SimulatedRunner, "vocode", stalling)
        send(visitor, **SAY, text="Good morning to you all, and welcome.")
        heard, chunks, last = hear(visitor)
    rate = last["started"]["sample_rate"]
    assert rate == 22050
    assert max(np.abs(samples).max() for _, samples in heard) > 5000
    assert "Good" in last["ended"]["subtitles"][".srt"]
    assert sum(underrun_s for *_, underrun_s in chunks) > 0.2
    assert len(chunks) > 3
    for (_, samples), (_, audio_s, _) in zip(heard[:3], chunks, strict=False):
        assert len(samples) == pytest.approx(audio_s * rate, abs=3)
    offsets_s = [at_s - end_s for (at_s, _), (end_s, *_) in zip(heard, chunks[:3], strict=False)]
    assert max(offsets_s) - min(offsets_s) < 0.25


@pytest.mark.slow
def test_text_in_pieces_reaches_both_and_a_wait_that_piper_adds_is_told(address, monkeypatch):
    def slowly(copy, text, real=stand_in._copied_to):
        for piece in real(copy, text):
            yield from (time.sleep(0.4) or part for part in (piece[:1], piece[1:]))

    monkeypatch.setattr(stand_in, "_copied_to", slowly)
    with visit(address) as visitor:
        simulate(visitor)
        send(visitor, **SAY)
        send(visitor, type="text", text=TEXT)
        time.sleep(0.3)
        send(visitor, type="text", text="", last=True)
        heard, chunks, last = hear(visitor)
    assert 4 < sum(len(samples) for _, samples in heard) / 22050 < 8
    assert 4 < sum(audio_s for _, audio_s, _ in chunks) < 8
    assert last["ended"]["warnings"][0].startswith("Piper itself added")


def test_a_simulation_is_one_visitors_own_and_ends_with_their_page(public, piper):
    address = public(simulated_listeners=40)
    with visit(address, additional_headers=OTHER) as other:
        send(other, type="crowd", size=1)  # so the control lock is taken
        read_until(other, "frame", lambda frame: frame["crowd"] == 1)
        with visit(address, additional_headers=ONE) as one:
            assert simulate(one)["memory"]["simulated"] == "H100, estimated"
            send(one, type="crowd", size=500)
            send(one, type="policy", name="round-robin")
            seen = read_until(one, "frame", lambda f: f["policy"] == "round-robin" and f["active"])
            assert seen[-1]["crowd"] == 40
            assert not [message for message in seen if message["type"] == "error"]
            assert "own hardware" in refusal(
                one, "lab failed", type="lab start", task="bench", model="moss-tts"
            )
            assert (piper.policy, num_simulators()) == ("deadline", 1)
            assert not [
                name for name, own in piper.snapshot().models.items() if own.kv and "qwen" in name
            ]
        wait_until(lambda: num_simulators() == 0)
        send(other, type="crowd", size=2)
        seen = read_until(other, "frame", lambda frame: frame["crowd"] == 2)
        assert not any(m["memory"].get("simulated") for m in seen if m["type"] == "frame")


def test_simulations_are_limited_for_each_visitor_and_for_the_server(public):
    address = public(simulations=2, own_simulations=1, period_chars=10)
    with (
        visit(address, additional_headers=ONE) as one,
        visit(address, additional_headers=ONE) as again,
        visit(address, additional_headers=OTHER) as other,
        visit(address, additional_headers=THIRD) as third,
    ):
        simulate(one)
        assert "A visitor has 1 simulations at once" in refusal(again, **SIMULATE)
        simulate(other)
        assert "The server has 2 simulations at once" in refusal(third, **SIMULATE)
        assert "10 characters" in refusal(one, "error", **SAY, text=TEXT)
        send(one, type="simulate stop")
        wait_until(lambda: num_simulators() == 1)
        simulate(third)


def test_an_unused_simulation_is_closed(public):
    with visit(public(simulation_idle_s=0.5)) as visitor:
        simulate(visitor)
        assert "without use" in read_until(visitor, "not simulating")[-1]["message"]
        assert "simulation" not in read_until(visitor, "frame")[-1]
        assert num_simulators() == 0


def test_a_visitor_names_cards_and_never_files(address, tmp_path):
    card = tmp_path / "card.yaml"
    card.write_text("{name: Mine, memory: 24GiB, bandwidth_gb_s: 900, float32_tflops: 80}")
    workbench.Engine("qwen3-tts", device=f"sim:{card}").close()

    def plan(device):
        data = base64.b64encode(f"model: qwen3-tts\ndevice: {device}".encode()).decode()
        source = {"name": "p.yaml", "data": data}
        fields = {"memory": "", "device": "auto", "is_new_profile": True}
        return {"type": "plan", "source": source, **fields}

    with visit(address) as visitor:
        assert "Unknown GPU" in refusal(visitor, **SIMULATE | {"card": str(card)})
        assert "Unknown model" in refusal(visitor, **SIMULATE | {"model": str(card)})
        assert "Unknown experiment" in refusal(visitor, **SIMULATE, experiment="none")
        assert "cannot serve" in refusal(visitor, **SIMULATE | {"model": "moss-tts", "card": "T4"})
        assert "Unknown GPU" in refusal(visitor, "not sized", **SIZE | {"gpu": [str(card)]})
        assert "only a card" in refusal(visitor, "not planned", **plan(f"sim:{card}"))
        send(visitor, **plan("sim:L4"))
        assert "of GPU memory" in read_until(visitor, "plan")[-1]["verdict"]


def test_one_sizing_runs_at_a_time_and_stops_when_its_page_goes_or_its_time_is_up(public):
    def workers():
        children = psutil.Process().children()
        return [c for c in children if c.is_running() and "sizing_worker" in " ".join(c.cmdline())]

    address = public(sizing_s=1)
    with visit(address, additional_headers=OTHER) as other:
        with visit(address, additional_headers=ONE) as one:
            send(one, **SIZE)
            [worker] = wait_until(workers)
            assert "one sizing at a time" in refusal(other, "not sized", **SIZE)
        wait_until(lambda: not worker.is_running())
        wait_until(lambda: "stopped after 1 s" in refusal(other, "not sized", **SIZE))
        assert not workers()


@pytest.mark.slow
def test_two_hundred_listeners_make_large_batches(address):
    with visit(address) as visitor:
        start_s = simulate(visitor, listeners=200)["now_s"]
        frames = read_until(visitor, "frame", lambda frame: frame["now_s"] > start_s + 14)
    assert max(frame["batch"]["generation"] or 0 for frame in frames) > 32


def test_a_script_that_the_stand_in_cannot_read_is_not_blamed_on_the_model(address):
    with visit(address) as visitor:
        simulate(visitor)
        said = refusal(visitor, "error", **SAY | {"text": "今天天气很好，我们去公园散步吧。"})
    assert said.startswith("In a simulation you hear Piper's English voice")
