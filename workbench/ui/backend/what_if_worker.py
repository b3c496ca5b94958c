"""The process that answers one "What would have helped?": a file and a serial in, a line out.

A replay is seconds of pure Python. In the server's process it would hold up everyone's speech.
"""

import json
import os
import sys


def main() -> None:
    if hasattr(os, "nice"):
        os.nice(10)
    from workbench.errors import WorkbenchError
    from workbench.lab.results import Result
    from workbench.scheduler.policies import POLICIES

    path, serial = sys.argv[1:]
    try:
        result = Result.open(path)
        for run in result.runs:
            if (policy := run.settings.get("policy", "deadline")) not in POLICIES:
                raise WorkbenchError(
                    f"The page replays in another process, which lacks the policy {policy}. "
                    "Install it as a plugin, or use `engine.history().what_if(id)`."
                )
        reply = {"type": "answer", "answer": result.what_if(int(serial)).view()}
    except WorkbenchError as error:
        reply = {"type": "error", "message": str(error)}
    print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
