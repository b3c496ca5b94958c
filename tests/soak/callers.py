"""Clients of the speech route and of the Omni socket, which behave as their call's kind says.

Each adds what it hears to `audio`, and every ending that it is told of to `call.endings`.
"""

import asyncio
import base64
import json
import re
import socket
from contextlib import suppress

import httpx
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, ConnectionClosedError

from tests.soak.plan import HANG_UPS, LEAVERS

STALL_S = 4.0
_NARROW = (socket.SOL_SOCKET, socket.SO_RCVBUF, 32 << 10)
_BAD_FIELDS = (
    {"voice": "nobody"},
    {"model": "nothing"},
    {"speed": 1e300},
    {"speed": "fast"},
    {"response_format": "midi"},
    {"instructions": "Whisper."},
    {"voice": "\ud800"},
    {"language": "zz"},
    {"colour": [[["red"]]]},
)


def http_client():
    """It keeps no connection, so that the server's handles can be counted at rest."""
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
    transport = httpx.AsyncHTTPTransport(limits=limits, socket_options=[_NARROW])
    return httpx.AsyncClient(transport=transport, timeout=None, trust_env=False)


async def until_hang_up(server, call, listening):
    """Await `listening`, unless the call's moment to hang up comes first. It says if that did."""
    if call.kind not in LEAVERS:
        await listening
        return False
    moment = server.held[call.ticket].wait() if call.kind in HANG_UPS else None
    work, cue = map(asyncio.ensure_future, (listening, moment or asyncio.sleep(call.chance**3)))
    try:
        await asyncio.wait([work, cue], return_when=asyncio.FIRST_COMPLETED)
    finally:
        cue.cancel()
        work.cancel()
    await asyncio.wait([work])
    return work.cancelled() or bool(work.result())


async def over_http(client, server, call, audio):
    body = _choices(call) | {"input": call.script.text}
    body["stream_format"] = "sse" if call.route == "sse" else "audio"
    url = f"http://{server.address}/v1/audio/speech"
    async with client.stream("POST", url, content=json.dumps(body)) as reply:
        if reply.status_code != 200:
            _note_error(call, json.loads(await reply.aread())["error"])
            return
        await _stall(server, call)
        try:
            if call.route == "sse":
                async for line in reply.aiter_lines():
                    _take_event(call, audio, json.loads(line.removeprefix("data: ") or "{}"))
            else:
                async for part in reply.aiter_bytes():
                    audio += part
                call.endings.append("audio")
        except httpx.TransportError:
            call.endings.append("cut")


def _take_event(call, audio, event):
    match event.get("type"):
        case "speech.audio.delta":
            _add_audio(call, audio, base64.b64decode(event["audio"]))
        case "speech.audio.done":
            call.endings.append("audio")
        case "error":
            _note_error(call, event["error"])


async def over_omni(server, call, audio):
    url = f"ws://{server.address}/v1/audio/speech/stream"
    options = {"compression": None, "max_queue": 1, "ping_interval": None, "proxy": None}
    line = await connect(url, open_timeout=None, **options)
    line.transport.get_extra_info("socket").setsockopt(*_NARROW)
    writing = asyncio.create_task(_write(line, call, audio))
    try:
        async for raw in line:
            message = {"type": "binary"} if isinstance(raw, bytes) else json.loads(raw)
            match message:
                case {"type": "audio.start"}:
                    await _stall(server, call)
                case {"type": "binary"}:
                    _add_audio(call, audio, raw)
                case {"type": "audio.done", "error": False}:
                    call.endings.append("audio")
                # An idle socket is closed with an error too, whatever became of its utterance.
                case {"type": "error"} if "utterance_index" in message or not call.endings:
                    _note_error(call, message)
    except ConnectionClosedError:
        if not call.endings:
            call.endings.append("cut")
    finally:
        writing.cancel()
        line.transport.abort()


async def _write(line, call, audio):
    async def send(kind, **fields):
        await line.send(json.dumps({"type": kind, **fields}))

    text = call.script.text
    with suppress(ConnectionClosed):
        await send("session.config", **_choices(call))
        if call.kind == "text that falls silent":
            await send("input.text", text=text[:100])
            return
        while call.kind == "text without end" and not call.endings:
            await send("input.text", text=f"{text} " * (8 if audio else 1))
            await asyncio.sleep(0.1 if audio else 2)
        for piece in re.findall(r"\S+\s*", text) if call.chance < 0.5 else [text]:
            await send("input.text", text=piece)
            await asyncio.sleep(0.005)
        await send("input.done")
        await send("session.close")


def _choices(call):
    model, voice, _, _ = call.script
    fields = {"model": model, "voice": voice, "seed": call.seed, "response_format": call.format}
    is_bad = call.kind == "bad input"
    return fields | (_BAD_FIELDS[int(call.chance * len(_BAD_FIELDS))] if is_bad else {})


async def _stall(server, call):
    if call.kind == "stall and go on":
        await asyncio.sleep(STALL_S)
    elif call.kind == "stall for good":
        await server.wait_for_end(call)


def _add_audio(call, audio, data):
    if call.endings:
        call.endings.append("more audio")
    audio += data


def _note_error(call, error):
    call.endings.append("refused" if error["code"] == "rate_limit_exceeded" else "error")
    call.error = error["message"]
