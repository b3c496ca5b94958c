"""One client, or one fault, that could stop all the others. Each raises if it did harm.

None is judged by a time. Each trouble lasts until a bystander has been served, so one that
blocks the bystander blocks it for good.
"""

import asyncio
import json
import random
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from websockets.asyncio.client import connect

from tests.soak.files import DOWNLOADED, STALLED
from tests.soak.plan import HANDLES, LONG, SPOOLED_S, TROUBLE_SEED

_BAKES, _DOWNLOADS, _IDLE_TEXTS = 30, 6, 45


async def too_many_connections(soak):
    host, port = soak.server.address.split(":")
    async with AsyncExitStack() as stack:
        for _ in range(HANDLES - 4):
            _, writer = await asyncio.open_connection(host, port)
            stack.callback(writer.close)
        status = await _speak(soak, input="Hello.")
        assert status == 429, f"a newcomer got {status}, not 429"
        await soak.serve_bystander("page")  # it was connected before
    while await _speak(soak, input="Hello.") == 429:
        await asyncio.sleep(0.2)
    await soak.serve_bystander()


async def abandoned_bakes(soak):
    before = (await soak.server.read())["bakes"]
    voices = [f"seed:{random.getrandbits(48)}" for _ in range(_BAKES)]
    async with _abandoning(_speak(soak, model="kokoro", voice=v, input="Hi.") for v in voices):
        while (await soak.server.read())["bakes"] == before:
            await asyncio.sleep(0.2)
        await soak.serve_bystander()
    baked = (await soak.server.read_at_rest())["bakes"] - before
    assert baked <= _BAKES / 2, f"{baked} of {_BAKES} voices were baked, though nobody waited"


async def abandoned_downloads(soak):
    sending, weights = soak.server.hub.sending, f"{STALLED}.onnx"
    async with _abandoning(_speak(soak, voice=STALLED, input="Hi.") for _ in range(_DOWNLOADS)):
        while not sending[weights]:
            await asyncio.sleep(0.1)
        await soak.serve_bystander()
        status = await _speak(soak, voice=DOWNLOADED, input="Hi.")
        assert status == 200, f"another voice's first use got {status}"
    while sending[weights]:
        await asyncio.sleep(0.1)


async def idle_and_long_texts(soak):
    begun = [asyncio.Event() for _ in range(_IDLE_TEXTS + 1)]

    async def idle(has_begun):
        async with _socket(soak, response_format="pcm") as (socket, send):
            await send("input.text", text="Hi. [pause 30s] [pause 30s] And ")
            async with _abandoning([_keep_open(send)]):
                async for message in socket:
                    assert isinstance(message, bytes) or "error" not in message, message
                    has_begun.set()

    async def long(has_begun):
        async with _socket(soak, response_format="pcm") as (socket, send):
            await send("input.text", text=f"{LONG.text} " * 100)
            await send("input.done")
            async for _ in socket:
                has_begun.set()

    clients = [*map(idle, begun[1:]), long(begun[0])]
    async with _abandoning(clients) as tasks:
        for has_begun in begun:
            await has_begun.wait()
        for route in ("http", "omni", "sse"):
            await soak.serve_bystander(route)
        assert not any(task.done() for task in tasks), "they did not last"


async def endless_spooling(soak):
    async with _socket(soak, response_format="wav") as (socket, send):
        await send("input.text", text="[pause 30s]" * 9000)
        await send("input.done")
        await soak.serve_bystander()
        answer = await socket.recv()
    assert f"at most {SPOOLED_S // 60} minutes" in answer, f"the socket was told {answer!r}"


async def in_the_server(fault, soak):
    """One of `faults.py`."""
    problem = (await soak.server.read(fault=fault))["problem"]
    assert not problem, problem
    await soak.serve_bystander()


async def truncated_kernel(soak):
    """The server was started on it."""
    path, size = soak.server.truncated_kernel
    assert path.stat().st_size > size, "it was not built again"


# The server meets these as it starts.
OPENING = {
    "a stall in a first step": partial(in_the_server, "stall_a_first_step"),
    "a truncated kernel": truncated_kernel,
}
RECURRING = {
    "too many connections": too_many_connections,
    "abandoned bakes": abandoned_bakes,
    "abandoned downloads": abandoned_downloads,
    "idle and long texts": idle_and_long_texts,
    "endless spooling": endless_spooling,
    "a fork": partial(in_the_server, "use_the_engine_in_a_fork"),
    "a stopped espeak-ng": partial(in_the_server, "stop_espeak"),
    "async text that raises": partial(in_the_server, "raise_from_async_text"),
}


async def _speak(soak, **fields):
    body = {"model": "piper", "voice": LONG.voice, "seed": TROUBLE_SEED} | fields
    reply = await soak.client.post(f"http://{soak.server.address}/v1/audio/speech", json=body)
    return reply.status_code


@asynccontextmanager
async def _socket(soak, **config):
    async def send(kind, **fields):
        await socket.send(json.dumps({"type": kind, **fields}))

    url = f"ws://{soak.server.address}/v1/audio/speech/stream"
    socket = await connect(url, open_timeout=None, ping_interval=None, proxy=None, compression=None)
    try:
        await send("session.config", seed=TROUBLE_SEED, **config)
        yield socket, send
    finally:
        socket.transport.abort()


async def _keep_open(send):
    """Spaces add no words, and keep the text from timing out."""
    while True:
        await asyncio.sleep(2)
        await send("input.text", text=" ")


@asynccontextmanager
async def _abandoning(clients):
    """Run them during the block, and then hang them all up."""
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(client) for client in clients]
        yield tasks
        for task in tasks:
            task.cancel()
