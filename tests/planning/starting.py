"""The `workbench` command, in a process of its own."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import numpy as np

from benchmarks.harness import free_port
from tests.helpers import TEXT


class DidNotStartError(Exception):
    pass


@contextmanager
def serving(folder, *arguments, **environment):
    """Gives its `pid`, its `port`, and the `url` that it printed."""
    port, log = free_port(), []
    command = [sys.executable, "-m", "workbench", "--port", str(port), *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=folder, env=os.environ | environment, **pipes) as process:
        try:
            for line in process.stdout:
                log.append(line)
                if url := re.search(r"is at (http\S+)", line):
                    yield SimpleNamespace(pid=process.pid, port=port, url=url[1])
                    return
            raise DidNotStartError("".join(log))
        finally:
            process.kill()


def speaks(server, text=TEXT, least_s=3):
    reply = httpx.post(
        f"http://127.0.0.1:{server.port}/v1/audio/speech",
        json={"model": "tts-1", "voice": "alloy", "input": text, "response_format": "pcm"},
        timeout=250,
    )
    samples = np.frombuffer(reply.raise_for_status().content, "<i2")
    return len(samples) > least_s * 24_000 and np.abs(samples).max() > 3000
