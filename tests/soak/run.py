"""Measures the capacity, then runs rounds of traffic with a reading after each."""

import asyncio
import itertools
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.soak import callers
from tests.soak.checks import compare_audio
from tests.soak.page import visiting
from tests.soak.plan import HANDLES, SHORT, Dealer
from tests.soak.results import SoakResults
from tests.soak.server import START_S, serving
from tests.soak.troubles import OPENING, RECURRING
from workbench.errors import one_line

MIN_ROUNDS = 3  # one to warm up, and two to compare
CALL_S = 180  # a call that takes longer has hung
OVERTIME_S = START_S + 900
_BURSTS_S = (7, 2, 3)  # only a long one is met with refusals
_AT_ONCE = 6  # while the capacity is measured


class Soak:
    def __init__(self, results, server, client, visitor):
        self._results, self.server, self.client, self._visitor = results, server, client, visitor
        self._dealer = Dealer(results.seed)

    async def measure_capacity(self):
        async def keep_busy():
            while waiting:
                await self._place(waiting.pop())

        waiting, start_s = self._dealer.mix(), time.monotonic()
        count = len(waiting)
        await asyncio.gather(*(keep_busy() for _ in range(_AT_ONCE)))
        self._results.capacity = count / (time.monotonic() - start_s)

    async def play_round(self, number):
        results, burst_s = self._results, _BURSTS_S[number % len(_BURSTS_S)]
        on_page = self._dealer.page_round(number)
        timed = self._dealer.round(number, results.capacity, burst_s)
        burst, start_s = [call for _, call in timed if call.kind == "burst"], time.monotonic()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._place_in_turn(on_page))
            for at_s, call in timed:
                await asyncio.sleep(start_s + at_s - time.monotonic())
                tasks.create_task(self._place(call))
                if call is burst[-1]:
                    results.backlogs.append(np.mean([c.endings != ["audio"] for c in burst]))
        # The warm-up meets them all, so that what they load does not count as growth.
        for name in [*RECURRING][number % 2 :: 2] if number else OPENING | RECURRING:
            await self._make_trouble(name)
        reading = await self.server.read_at_rest()
        heap_mib = await asyncio.wait_for(self._visitor.heap_mib(), CALL_S)
        results.counters_by_round.append(reading["counters"])
        results.gauges.append(reading["gauges"] | {"browser_heap_mib": heap_mib})

    async def serve_bystander(self, route="http"):
        await self._place(call := self._dealer.call("whole", route, SHORT[0]))
        assert call.endings == ["audio"], f"a bystander's call ended as {call.endings} {call.error}"

    async def _make_trouble(self, name):
        harm = ""
        try:
            await asyncio.wait_for((OPENING | RECURRING)[name](self), CALL_S)
        except* TimeoutError:
            harm = f"it had not ended after {CALL_S} s"
        except* AssertionError as errors:
            harm = repr(errors.exceptions[0])
        self._results.troubles.append((name, harm))

    async def _place_in_turn(self, calls):
        for call in calls:
            await self._place(call)

    async def _place(self, call):
        server, audio = self.server, bytearray()
        server.expect(call)
        try:
            await asyncio.wait_for(self._listen(call, audio), CALL_S)
        except TimeoutError:
            raise RuntimeError(f"{call} had not ended after {CALL_S} s") from None
        samples = np.frombuffer(audio, "<i2", len(audio) // 2)
        call.num_samples = len(samples)
        if call.format == "pcm":
            call.mismatch = compare_audio(samples, server.reference(call), "audio" in call.endings)

    async def _listen(self, call, audio):
        server = self.server
        if call.route == "page":
            await self._visitor.ask(server, call, audio)
            return
        if call.route == "omni":
            listening = callers.over_omni(server, call, audio)
        else:
            listening = callers.over_http(self.client, server, call, audio)
        if await callers.until_hang_up(server, call, listening) and not call.endings:
            call.endings.append("left")


async def run_soak(minutes, seed):
    """Failures are in the results that it returns."""
    results = SoakResults(seed)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2 * HANDLES), hard))
    try:
        with tempfile.TemporaryDirectory(prefix="workbench-soak-") as folder:
            await asyncio.wait_for(_run(results, minutes, Path(folder)), 60 * minutes + OVERTIME_S)
    except* Exception as errors:
        first = errors.exceptions[0]
        results.crashes.append(f"The run ended early: {type(first).__name__}: {one_line(first)}.")
    return results


async def _run(results, minutes, folder):
    async with (
        serving(results, folder) as server,
        callers.http_client() as client,
        visiting(server, results) as visitor,
    ):
        soak, start_s = Soak(results, server, client, visitor), time.monotonic()
        await soak.measure_capacity()
        for number in itertools.count():
            await soak.play_round(number)
            results.minutes = (time.monotonic() - start_s) / 60
            gauges = ", ".join(f"{name} {value:.0f}" for name, value in results.gauges[-1].items())
            print(
                f"{results.minutes:4.1f} min: {len(results.calls)} calls, {gauges}", file=sys.stderr
            )
            if results.minutes >= minutes and number + 1 >= MIN_ROUNDS:
                return
