import asyncio
import queue

import numpy as np
import pytest

from tests.helpers import TEXT, assert_empty, wait_until
from workbench import WorkbenchError
from workbench.engine.aio import speaking


async def trickle(text):
    for word in text.split(" "):
        await asyncio.sleep(0)
        yield f"{word} "


def test_audio_starts_before_the_text_ends(piper):
    pieces = queue.SimpleQueue()
    speech = piper.speak(iter(pieces.get, None))
    pieces.put("The harbour was quiet that morning, and the boats")
    assert next(speech).duration_s > 0
    assert speech.finish_reason is None
    pieces.put(" lay still.")
    pieces.put(None)
    assert speech.result().words[-1].text == "still."
    assert 0 < speech.metrics.first_audio_s < speech.metrics.total_s


def test_every_way_of_reading_gives_the_same_audio(make_toy):
    engine = make_toy()
    speech = engine.speak(TEXT, seed=1)
    chunks = list(speech)
    whole = np.concatenate([chunk.samples for chunk in chunks])
    assert len(chunks) > 1
    assert whole.dtype == np.float32

    async def in_an_event_loop():
        streamed = [chunk.samples async for chunk in engine.speak(trickle(TEXT), seed=1)]
        awaited = await engine.speak(TEXT, seed=1)
        blocking = engine.speak(trickle(TEXT), seed=1).result()
        return [np.concatenate(streamed), awaited.samples, blocking.samples]

    others = [speech.result().samples, engine.speak(trickle(TEXT), seed=1).result().samples]
    assert all(np.array_equal(whole, other) for other in others + asyncio.run(in_an_event_loop()))


def test_blocking_the_loop_that_brings_the_text_is_an_error_not_a_hang(make_toy):
    engine = make_toy()

    async def slow():
        yield "Hello "
        await asyncio.sleep(60)

    async def main():
        speech = engine.speak(slow())
        await asyncio.sleep(0.01)
        with pytest.raises(WorkbenchError, match="async for"):
            speech.result()

    asyncio.run(main())
    assert_empty(engine)


def broken():
    yield "Hello there. "
    raise OSError("the line dropped")


@pytest.mark.parametrize(
    ("make_text", "message"),
    [(broken, "OSError: the line dropped"), (lambda: [1], "not int"), (list, "empty")],
)
def test_a_bad_iterator_fails_its_request(make_toy, make_text, message):
    engine = make_toy()
    with pytest.raises(WorkbenchError, match=message):
        engine.speak(make_text()).result()
    assert_empty(engine)


def test_a_cancelled_task_aborts_its_request(make_toy):
    engine = make_toy(threaded=False)

    async def listen():
        async with speaking(engine, TEXT) as speech:
            await speech

    async def main():
        for delay_s in (0, 0.05):
            task = asyncio.create_task(listen())
            await asyncio.sleep(delay_s)
            task.cancel()
            await asyncio.sleep(0.1)

    asyncio.run(main())
    wait_until(lambda: len(engine.records()[0]) == 4)
    assert_empty(engine)


class Halt(BaseException):
    pass


@pytest.mark.parametrize("error", [Halt, SystemExit, GeneratorExit, asyncio.CancelledError])
def test_async_text_that_raises_any_exception_fails_its_request(make_toy, error):
    engine = make_toy()

    async def text():
        yield "Hello there. "
        raise error

    async def listen():
        await engine.speak(text())

    for read in (lambda: engine.speak(text()).result(), lambda: asyncio.run(listen())):
        with pytest.raises(WorkbenchError, match=f"raised {error.__name__}"):
            read()
    assert_empty(engine)


def test_async_text_whose_task_is_cancelled_before_it_starts_aborts_its_request(make_toy):
    engine = make_toy()

    async def main():
        speech = engine.speak(trickle(TEXT))
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        await speech

    with pytest.raises(WorkbenchError, match="aborted"):
        asyncio.run(main())
