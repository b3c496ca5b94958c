import argparse
import asyncio
import json
import math
import sys

from tests.soak.report import describe, summarise
from tests.soak.run import MIN_ROUNDS, run_soak


def main(arguments=None):
    parser = argparse.ArgumentParser(
        "python -m tests.soak", description="Put a real server under overload and faults."
    )
    parser.add_argument(
        "--minutes", type=float, default=20, help=f"of traffic, in at least {MIN_ROUNDS} rounds"
    )
    parser.add_argument("--seed", type=int, default=0, help="of the traffic")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    given = parser.parse_args(arguments)
    if not 0 <= given.minutes < math.inf:
        parser.error("--minutes takes a number from 0")
    summary = summarise(asyncio.run(run_soak(given.minutes, given.seed)))
    print(json.dumps(summary, indent=2) if given.json else describe(summary))
    return 1 if summary["broken"] else 0


if __name__ == "__main__":
    sys.exit(main())
