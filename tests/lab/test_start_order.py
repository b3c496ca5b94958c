import asyncio
import random
import threading
import time

import httpx
import pytest

import workbench
from tests.speech_server import speech_server, tone
from workbench import Endpoint, Load
from workbench.cancellation import KeyedLock
from workbench.engine import aio

TOGETHER = Load(requests=16, concurrency=16, prompts=[f"Number {n}." for n in range(16)])


def test_requests_that_start_together_reach_each_contender_in_order(make_toy, monkeypatch):
    engine, rng = make_toy(), random.Random(0)
    speak = engine.speak

    def unevenly(*given, **options):
        time.sleep(rng.uniform(0, 0.005))
        return speak(*given, **options)

    def orders():
        runs = workbench.compare(["deadline", "fcfs"], TOGETHER, engine=engine).runs
        return [[each.serial for each in run.requests] for run in runs]

    monkeypatch.setattr(engine, "speak", unevenly)
    assert all(serials == sorted(serials) for serials in orders())
    monkeypatch.setattr(aio._Turn, "take", lambda _, start: start())
    assert not all(serials == sorted(serials) for serials in orders())


def test_a_simulated_engine_gets_them_in_order():
    with workbench.Engine("piper", device="sim:L4", threaded=False) as engine:
        [run] = workbench.bench(engine, TOGETHER).runs
    serials = [each.serial for each in run.requests]
    assert serials == sorted(serials)


def test_a_server_is_sent_them_in_order_however_its_connections_open(monkeypatch):
    send, rng, sent = httpx.AsyncHTTPTransport.handle_async_request, random.Random(0), []

    async def unevenly(self, request):
        inner = request.extensions["trace"]

        async def trace(event, details):
            if event.endswith("send_request_body.started"):
                sent.append(request.content.decode())
            await inner(event, details)

        request.extensions["trace"] = trace
        await asyncio.sleep(rng.uniform(0, 0.02))
        return await send(self, request)

    monkeypatch.setattr(httpx.AsyncHTTPTransport, "handle_async_request", unevenly)
    with speech_server(lambda _: [tone(0.1)]) as server:
        [run] = workbench.bench(Endpoint(server.url), TOGETHER.changed(requests=5)).runs
    assert all(each.text in body for each, body in zip(run.requests, sent[1:], strict=True))


@pytest.mark.parametrize(("says_so", "turn_s"), [(True, 60), (False, 0.05)])
def test_a_slow_start_does_not_hold_up_the_next(make_toy, monkeypatch, says_so, turn_s):
    engine, release, loading = make_toy(), threading.Event(), KeyedLock()
    speak = engine.speak

    def slowly(text):
        if text == "Slow." and says_so:
            with loading.holding("a voice"):
                release.wait(20)
        elif text == "Slow.":
            release.wait(20)
        return speak(text)

    async def start(text):
        async with aio.speaking(engine, text) as speech:
            return speech.serial

    async def race():
        slow = [asyncio.create_task(start("Slow.")) for _ in range(2)]
        try:
            quick = await asyncio.wait_for(asyncio.create_task(start("Quick.")), 5)
        finally:
            release.set()
        return quick, await asyncio.gather(*slow)

    monkeypatch.setattr(engine, "speak", slowly)
    monkeypatch.setattr(aio, "_LONGEST_TURN_S", turn_s)
    quick, slow = asyncio.run(race())
    assert quick < min(slow)
