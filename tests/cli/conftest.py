import os
import subprocess
import sys

import pytest


@pytest.fixture
def start(tmp_path):
    """Start the command in a process of its own, in an empty folder."""
    processes = []

    def start_(*arguments, **environment):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = [sys.executable, "-m", "workbench", *map(str, arguments)]
        processes.append(
            subprocess.Popen(command, cwd=tmp_path, env=os.environ | environment, **pipes)
        )
        return processes[-1]

    yield start_
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def run(start):
    """Run the command, which must succeed, and return its output and its log."""

    def run_(*arguments, stdin=b"", **environment):
        process = start(*arguments, **environment)
        output, log = process.communicate(stdin)
        assert process.returncode == 0, log
        return output.decode(), log.decode()

    return run_


@pytest.fixture
def refusal(start):
    """Run the command, which must fail, and return its one line of error."""

    def refusal_(*arguments, stdin=b"", **environment):
        process = start(*arguments, **environment)
        output, log = process.communicate(stdin)
        assert (process.returncode, output) == (2, b"")
        [line] = log.decode().splitlines()
        return line

    return refusal_
