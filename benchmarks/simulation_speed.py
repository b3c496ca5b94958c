"""What a simulation costs: searches on a virtual clock, and a page's crowd in real time."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

import workbench
from workbench.lab.frame_types import FRAME_S
from workbench.lab.hardware import describe_machine
from workbench.ui.backend.messages import Simulate
from workbench.ui.backend.simulation import PageSimulation

_MODEL, _LISTENERS, _SETTLING_S, _WATCHED_S = "qwen3-tts-1.7b", 200, 11, 10


def _timed(name: str, work: Callable[[], object]) -> None:
    start_s = time.perf_counter()
    result = work()
    print(f"{name}: {time.perf_counter() - start_s:.1f} s. {result!r}", flush=True)


async def _share_of_a_core(card: str) -> float:
    """Of the engine, the crowd and the frames as JSON. Only the socket is left out."""
    asked = {"type": "simulate", "serial": 1, "model": _MODEL, "card": card}
    simulation = await PageSimulation.start(Simulate.model_validate(asked), [])
    simulation.crowd.resize(_LISTENERS)
    for seconds in (_SETTLING_S, _WATCHED_S):
        cpu_s, start_s = time.process_time(), time.monotonic()
        while time.monotonic() < start_s + seconds:
            await asyncio.sleep(FRAME_S)
            simulation.next_frame()
    share = (time.process_time() - cpu_s) / (time.monotonic() - start_s)
    simulation.close()
    return share


def main() -> None:
    print(describe_machine())
    with workbench.Engine("piper") as real:
        piper = workbench.Engine(device=workbench.calibrate(real, seconds=8), threaded=False)
    _timed("Piper, calibrated, capacity", partial(workbench.capacity, piper))
    _timed("Piper, calibrated, capacity with tuning", partial(workbench.capacity, piper, tune=True))
    for card in ("L4", "H100"):
        engine = workbench.Engine(_MODEL, device=f"sim:{card}", threaded=False)
        _timed(f"{card}, capacity", partial(workbench.capacity, engine))
        _timed(f"{card}, capacity with tuning", partial(workbench.capacity, engine, tune=True))
        share = asyncio.run(_share_of_a_core(card))
        print(f"{card}, {_LISTENERS} listeners on the page: {share:.2f} of a core", flush=True)
    _timed("L4, sizing", partial(workbench.size, _MODEL, "L4", 500))


if __name__ == "__main__":
    main()
