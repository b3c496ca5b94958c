"""Summarises a soak's log as figures, and prints them."""

from collections import Counter

from tests.soak.checks import CHECKS, MAX_GROWTH, broken, has_happened, levels
from tests.soak.plan import KINDS

_LINES_SHOWN = 8  # of each broken check


def summarise(results):
    kinds = {kind: [call for call in results.calls if call.kind == kind] for kind in KINDS}
    return {
        "seed": results.seed,
        "minutes": results.minutes,
        "capacity_per_s": results.capacity,
        "routes": Counter(call.route for call in results.calls),
        "kinds": {
            kind: {
                "calls": len(calls),
                "happened": sum(has_happened(results, call) for call in calls),
                "endings": Counter(ending for call in calls for ending in call.endings),
            }
            for kind, calls in kinds.items()
        },
        "troubles": Counter(name for name, _ in results.troubles),
        "levels": {g: levels(results, g) for g in MAX_GROWTH} if len(results.gauges) > 2 else {},
        "rounds": results.gauges,
        "broken": broken(results),
        "log_end": results.log[-2000:] if results.crashes else "",
    }


def describe(summary):
    if summary["broken"]:
        lines = [f"The soak failed, with seed {summary['seed']}."]
        for name, problems in summary["broken"].items():
            lines += [f"BROKEN: {name}", *(f"  - {line}" for line in problems[:_LINES_SHOWN])]
            if len(problems) > _LINES_SHOWN:
                lines.append(f"  - and {len(problems) - _LINES_SHOWN} more")
        if summary["log_end"]:
            lines += ["The end of the server's log:", summary["log_end"]]
        return "\n".join(lines)
    return "\n".join(
        [
            f"{summary['minutes']:.1f} minutes in {len(summary['rounds'])} rounds, with seed "
            f"{summary['seed']}. The capacity was {summary['capacity_per_s']:.1f} calls a second.",
            f"Calls: {_counts(summary['routes'])}.",
            f"Troubles: {_counts(summary['troubles'])}.",
            f"\n{'':26}{'calls':>6}{'as meant':>10}  endings",
            *(
                f"{kind:26}{row['calls']:6}{row['happened']:10}  {_counts(row['endings'])}"
                for kind, row in summary["kinds"].items()
            ),
            f"\n{'after the warm-up':26}{'early':>6}{'late':>10}  may grow by",
            *(
                f"{gauge:26}{early:6.1f}{late:10.1f}  {MAX_GROWTH[gauge]}"
                for gauge, (early, late) in summary["levels"].items()
            ),
            "",
            *(f"ok: {name}" for name in CHECKS),
        ]
    )


def _counts(counter):
    return ", ".join(f"{count} {name}" for name, count in counter.most_common())
