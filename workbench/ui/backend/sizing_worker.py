"""The process that answers one sizing: a question in, and lines of JSON out.

A search is seconds of pure Python. In the server's process it would hold up everyone's speech.
"""

import json
import os
import sys
import time

_PROGRESS_S = 0.25


def main() -> None:
    if hasattr(os, "nice"):
        os.nice(10)
    from workbench.errors import WorkbenchError
    from workbench.lab.sizing import size

    reported_s = 0.0

    def report(share: float, note: str) -> None:
        nonlocal reported_s
        if time.monotonic() - reported_s > _PROGRESS_S:
            reported_s = time.monotonic()
            _say({"type": "sizing progress", "share": share, "note": note})

    try:
        _say({"type": "sized", **size(**json.loads(sys.argv[1]), progress=report).view()})
    except WorkbenchError as error:
        _say({"type": "not sized", "message": str(error)})


def _say(message: dict[str, object]) -> None:
    print(json.dumps(message), flush=True)


if __name__ == "__main__":
    main()
