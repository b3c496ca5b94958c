"""The server's process: the real engine and app, with failures put into its models.

It writes what happens to stdout, a JSON object a line, and takes a reading for each line of stdin.
A line may name one of `faults.py` to make first.
It ends with its stdin, so it cannot outlive the soak.
"""

import gc
import json
import logging
import os
import queue
import resource
import socket
import sys
import threading
import time
import weakref
from functools import partial
from pathlib import Path

import numpy as np
import psutil

import workbench
from tests.soak import faults
from tests.soak.files import load_cached_kernel
from tests.soak.plan import (
    AFTER_AUDIO,
    FAILURES,
    HANDLES,
    HANG_UPS,
    SCRIPTS,
    SEED_SPAN,
    SPOOLED_S,
    TROUBLE_SEED,
    kind_of,
)
from workbench.audio.encoder import StreamEncoder, to_pcm16
from workbench.models.families.kokoro.model import Kokoro
from workbench.models.families.kokoro.runner import KokoroRunner
from workbench.models.families.piper.model import Piper
from workbench.models.families.piper.runner import PiperRunner
from workbench.models.runtime.memory import give_back_memory
from workbench.scheduler.records import Arrival, Departure
from workbench.scheduler.work import Phase
from workbench.server import connections, omni, service, socket_text

HOLD_S = 5.0  # the longest that a step waits for its hang-up
SEND_BUFFER_BYTES = 32 << 10

events = queue.SimpleQueue()
tickets = weakref.WeakKeyDictionary()  # of streams
speeches = weakref.WeakValueDictionary()  # by ticket
voiced = weakref.WeakSet()  # the streams that have given audio
bakes = []


class InjectedError(Exception):
    pass


class TicketedEngine(workbench.Engine):
    def speak(self, text, **options):
        # The page has no seed to give, so it writes one among its pronunciations.
        if seed := (options.get("pronunciations") or {}).get("soakseed"):
            options["seed"] = int(seed)
        speech = super().speak(text, **options)
        if ticket := (options.get("seed") or 0) // SEED_SPAN:
            speeches[ticket] = speech
            events.put({"is": "taken", "ticket": ticket, "serial": speech.serial})
        elif options.get("seed") == TROUBLE_SEED:
            events.put({"is": "trouble", "serial": speech.serial})
        return speech


def mark_streams(model):
    open_stream = model.open

    def open_marked(self, voice, options, placement):
        stream = open_stream(self, voice, options, placement)
        tickets[stream] = (options.seed or 0) // SEED_SPAN
        return stream

    model.open = open_marked


def count_bakes():
    bake = Kokoro.bake

    def bake_counted(*given):
        bakes.append(None)
        return bake(*given)

    Kokoro.bake = bake_counted


def set_traps(runner, method, phase):
    run = getattr(runner, method)

    def run_trapped(self, batch):
        for stream, _ in batch:
            ticket = tickets.get(stream, 0)
            kind, moment = kind_of(ticket), AFTER_AUDIO if stream in voiced else phase
            if HANG_UPS.get(kind) == moment:
                hold(ticket)
            if FAILURES.get(kind) == moment:
                events.put({"is": "landed", "ticket": ticket})
                raise InjectedError(f"injected into {ticket}")
        result = run(self, batch)
        if phase is Phase.VOCODER:
            voiced.update(stream for stream, _ in batch)
        return result

    setattr(runner, method, run_trapped)


def hold(ticket):
    """Keep the step open until the client's hang-up has reached the engine."""
    events.put({"is": "held", "ticket": ticket})
    until_s = time.monotonic() + HOLD_S
    while time.monotonic() < until_s:
        if getattr(speeches.get(ticket), "finish_reason", None) == "aborted":
            events.put({"is": "landed", "ticket": ticket})
            return
        time.sleep(0.002)


def note(record):
    if isinstance(record, Arrival):
        events.put({"is": "arrival", "serial": record.serial})
    elif isinstance(record, Departure):
        events.put({"is": "departure", "serial": record.serial, "reason": record.reason})


def write_references(engine, path):
    """Each script spoken alone, as the page gets it and as the other routes do."""
    found = {}
    for number, (model, voice, text, seed) in enumerate(SCRIPTS):
        audio = engine.speak(text, model=model, voice=voice, seed=seed).result()
        encoder = StreamEncoder("pcm", audio.sample_rate)
        found[f"page {number}"] = to_pcm16(audio.samples)
        found[f"wire {number}"] = np.frombuffer(
            encoder.add(audio.samples) + encoder.finish(), "<i2"
        )
    np.savez(path, **found)


def narrow_buffers():
    """Loopback would swallow minutes of audio for a reader who has stalled."""
    for line in psutil.Process().net_connections():
        if line.status == psutil.CONN_LISTEN:
            with socket.socket(fileno=os.dup(line.fd)) as listener:
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER_BYTES)


def take_reading(engine):
    gc.collect()
    state, process = engine.snapshot(), psutil.Process()
    counters = {
        "active": state.active,
        "waiting_for_memory": state.waiting_for_memory,
        "reserved_bytes": state.reserved_bytes,
        "claimed_bytes": state.budget.parts["requests"],
        "queued": sum(phase.queue_depth for phase in state.phases.values()),
        "loading": sum(thread.name == "workbench-call" for thread in threading.enumerate()),
        "streams_in_memory": sum(map(bool, tickets.values())),
    }
    gauges = {
        "ram_mib": own_mib(process),
        "threads": process.num_threads(),
        "file_handles": process.num_fds(),
    }
    give_back_memory()
    gauges["trimmed_ram_mib"] = own_mib(process)
    return {"is": "reading", "counters": counters, "gauges": gauges, "bakes": len(bakes)}


def make_fault(engine, name):
    """Say what harm it did."""
    try:
        getattr(faults, name)(engine)
    except BaseException as error:
        return repr(error)
    return ""


def own_mib(process):
    """Without the pages of libraries, which the kernel drops and reads again as it sees fit."""
    memory = process.memory_info()
    return (memory.rss - getattr(memory, "shared", 0)) / 2**20


def is_unexpected(record):
    return not (record.exc_info and isinstance(record.exc_info[1], InjectedError))


def tell():
    while True:
        print(json.dumps(events.get()), flush=True)


def main(port, references, voices):
    resource.setrlimit(resource.RLIMIT_NOFILE, (HANDLES, HANDLES))
    logging.basicConfig()
    logging.root.handlers[0].addFilter(is_unexpected)
    # The real limits are minutes, which is longer than a round.
    omni.IDLE_S, socket_text.TEXT_IDLE_S, connections.STALLED_S = 10.0, 12.0, 12.0
    service.ServerLimits = partial(service.ServerLimits, spooled_s=SPOOLED_S)
    load_cached_kernel()
    count_bakes()
    for model, runner in ((Piper, PiperRunner), (Kokoro, KokoroRunner)):
        mark_streams(model)
        for method, phase in zip(("condition", "generate", "vocode"), Phase, strict=True):
            set_traps(runner, method, phase)
    threading.Thread(target=tell, daemon=True).start()
    # Only in float32 is audio the same in any batch.
    with TicketedEngine("piper", voices_dir=voices, device="cpu", dtype="float32") as engine:
        # This one must come before a voice's first use, so it is made now and told when asked for.
        early = {"stall_a_first_step": make_fault(engine, "stall_a_first_step")}
        write_references(engine, references)
        with engine.listening(note), workbench.launch(engine, port=port):
            narrow_buffers()
            for name in map(str.strip, sys.stdin):
                problem = early[name] if name in early else name and make_fault(engine, name)
                events.put(take_reading(engine) | {"problem": problem})


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]))
