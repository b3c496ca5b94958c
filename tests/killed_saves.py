"""Runs real saves in child processes, and cuts each short. It prints what became of them.

This process has no threads, so it can fork them, and each starts with everything imported.
"""

import itertools
import json
import os
import random
import resource
import shutil
import signal
import sys
from functools import partial
from pathlib import Path

from workbench import Result, VoiceBank, WorkbenchError, files
from workbench.lab import saving
from workbench.voicebank import files as voice_files
from workbench.voicebank.folder import VoiceFolder

REFUSED = 3
_SEEDED_POINTS = 5


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def at_call(index, only_in=None):
    """Die at that call or return, of C functions too. It gives the count."""
    count = itertools.count()

    def watch(frame, *_):
        if only_in in (None, frame.f_code.co_filename) and next(count) == index:
            die()

    sys.setprofile(watch)
    return count


def at_byte(size, then=die):
    """The kernel writes this much of any file, then signals, and fails the write."""
    signal.signal(signal.SIGXFSZ, then)
    sys.setprofile(lambda *_: None)  # Python code runs at once, and with it the handler
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def in_place(size):
    """The control: a save that writes straight over the old file."""
    saving.replacing = voice_files.replacing = lambda path, overwrite: path.open("wb")
    VoiceFolder._back_up = lambda *_: None
    at_byte(size)


def fresh_home(root):
    home = root / str(len(os.listdir(root)))
    os.environ["WORKBENCH_HOME"] = str(shutil.copytree(root / "before", home))
    return home


def in_child(save, home, arm):
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    status = 1
    try:
        arm()
        save(home)
        status = 0
    except WorkbenchError:
        status = REFUSED
    finally:
        os._exit(status)


def count_calls(save, home, only_in):
    count = at_call(None, only_in)
    save(home)
    sys.setprofile(None)
    return next(count)


def main(root):
    bank, result, rng = VoiceBank(), Result.open(root / "new.wbrun"), random.Random(0)
    voice = root / "new.safetensors"
    saves = {
        "voices/piper/fresh.safetensors": lambda _: bank.import_(voice, name="fresh"),
        "voices/mine.safetensors": lambda _: bank.import_(voice, name="mine", overwrite=True),
        "run.wbrun": lambda home: result.save(home / "run.wbrun", overwrite=True),
    }
    for name, save in saves.items():
        save(whole := fresh_home(root))
        sizes = rng.sample(range(1, (whole / name).stat().st_size - 100), _SEEDED_POINTS)
        anywhere = range(count_calls(save, fresh_home(root), None) * 9 // 10)
        writing = range(count_calls(save, fresh_home(root), files.__file__))
        ways = {
            "kill": [
                *(partial(at_call, index) for index in rng.sample(anywhere, _SEEDED_POINTS)),
                *(partial(at_call, index, files.__file__) for index in writing),
                *(partial(at_byte, size) for size in sizes),
            ],
            "full": [partial(at_byte, size, signal.SIG_IGN) for size in (0, *sizes)],
            "control": [partial(in_place, size) for size in sizes],
        }
        for way, arms in ways.items():
            for arm in arms:
                status = in_child(save, home := fresh_home(root), arm)
                print(json.dumps([name, way, str(home), status, str(whole)]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
