"""Several readers of one speech."""

import asyncio
import random
import wave
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pytest

from tests.helpers import TEXT
from workbench import WorkbenchError
from workbench.engine import chunk_log

LONG = f"{TEXT} " * 20  # over two minutes


def samples(chunks):
    return np.concatenate([chunk.samples for chunk in chunks])


@pytest.mark.parametrize("threaded", [True, False])
@pytest.mark.parametrize("text", [TEXT * 4, LONG], ids=["short", "long"])
def test_a_save_in_a_thread_and_a_playing_loop_each_get_everything(
    make_toy, tmp_path, threaded, text
):
    engine = make_toy(threaded=threaded)
    whole = engine.speak(text, seed=1).result().samples
    speech, played = engine.speak(text, seed=1), []
    with ThreadPoolExecutor() as pool:
        for chunk in speech:
            if not played:
                saving = pool.submit(speech.save, tmp_path / "all.wav")
            if len(played) == 20:
                saving.result()
            played.append(chunk)
    assert np.array_equal(samples(played), whole)
    with wave.open(str(saving.result())) as file:
        assert file.getnframes() == len(whole)


def test_loops_in_threads_and_in_tasks_each_get_everything(make_toy):
    engine = make_toy()
    whole = engine.speak(TEXT * 4, seed=1).result().samples

    async def in_tasks(speech):
        async def listen():
            return [chunk async for chunk in speech]

        return await asyncio.gather(listen(), listen(), asyncio.to_thread(list, speech))

    for _ in range(10):
        with ThreadPoolExecutor(4) as pool:
            heard = [*pool.map(list, [engine.speak(TEXT * 4, seed=1)] * 8)]
        heard += asyncio.run(in_tasks(engine.speak(TEXT * 4, seed=1)))
        assert all(np.array_equal(samples(chunks), whole) for chunks in heard)


@pytest.mark.parametrize("seed", range(5))
def test_readers_in_any_order_each_get_everything(make_toy, seed):
    engine, rng = make_toy(), random.Random(seed)
    whole, speech = engine.speak(LONG, seed=1).result().samples, engine.speak(LONG, seed=1)
    heard = {iter(speech): [] for _ in range(3)}
    for _ in range(300):
        reader = rng.choice([*heard])
        heard[reader] += islice(reader, rng.randrange(9))
    assert all(np.array_equal(samples([*so_far, *rest]), whole) for rest, so_far in heard.items())
    assert not speech._log.kept()


def test_a_loop_goes_on_after_next_or_a_break(make_toy):
    engine = make_toy()
    whole = engine.speak(TEXT * 4, seed=1).result().samples
    speech = engine.speak(TEXT * 4, seed=1)
    heard = [next(speech)]
    while batch := list(islice(speech, 3)):
        heard += batch
    assert np.array_equal(samples(heard), whole)

    async def with_a_break(speech):
        async for first in speech:  # noqa: B007
            break
        return [first, await anext(speech), *[chunk async for chunk in speech]]

    assert np.array_equal(samples(asyncio.run(with_a_break(engine.speak(TEXT * 4, seed=1)))), whole)


def test_a_reader_that_starts_too_late_gets_an_error(make_toy):
    speech = make_toy().speak(LONG)
    assert sum(chunk.duration_s for chunk in speech) > chunk_log.KEPT_S
    for read in (speech.result, lambda: list(speech)):
        with pytest.raises(WorkbenchError, match="start is not kept"):
            read()


def test_a_reader_that_falls_too_far_behind_gets_an_error(make_toy, monkeypatch):
    monkeypatch.setattr(chunk_log, "MAX_LAG_S", 130)
    speech = make_toy().speak(LONG)
    next(slow := iter(speech))
    assert speech.result().duration_s > 135
    assert not speech._log.kept()
    with pytest.raises(WorkbenchError, match="behind another"):
        next(slow)
