"""What must hold after a soak. Each check yields a line for whatever breaks it."""

import re
from statistics import median

import numpy as np

from tests.soak.plan import FAILURES, HANG_UPS, KINDS, LEAVERS, ROUTES, SHORT, STALLS
from tests.soak.troubles import OPENING, RECURRING

MAX_SAMPLE_ERROR = 64  # of 32,768: sums round differently in another batch
# Between steps the allocator keeps a varying amount, so RAM is also read once that is given back.
MAX_GROWTH = {
    "ram_mib": 128,
    "trimmed_ram_mib": 16,
    "threads": 2,
    "file_handles": 2,
    "browser_heap_mib": 4,
}
_WHOLE, _REFUSED = ("audio", "finished"), ("refused", None)
# For each kind, the pairs of a client's ending and the engine's that it may come to.
_OUTCOMES = {
    **dict.fromkeys(("whole", "burst"), (_WHOLE,)),
    "bad input": (("error", None), ("error", "failed")),
    **dict.fromkeys(LEAVERS, (_WHOLE, *(("left", why) for why in (None, "aborted", "finished")))),
    **dict.fromkeys(FAILURES, (("error", "failed"), ("cut", "failed"))),
    "failure in mid-speech": (("error", "failed"), ("cut", "failed"), _WHOLE),  # in one chunk
    **dict.fromkeys(STALLS, (_WHOLE, ("cut", "aborted"), ("cut", "finished"))),
    "text without end": (("error", "aborted"),),
    "text that falls silent": (("error", "aborted"), ("error", "failed")),
}
_ERRORS = {
    "bad input": r"^(Bad|Unknown) |has no|is empty|speak",
    **dict.fromkeys(FAILURES, r"failed in \w+: injected into {ticket}\."),
    "text without end": "at most 100,000 characters",
    "text that falls silent": r"No (message|text) came for \d+ s",
}


def compare_audio(heard, reference, is_whole):
    """How it differs from the reference, or from the start of that if it was cut short."""
    if is_whole and len(heard) != len(reference):
        return f"has {len(heard)} samples, not {len(reference)}"
    count = min(len(heard), len(reference))
    error = np.abs(heard[:count].astype(int) - reference[:count]).max(initial=0)
    return f"differs by up to {error} of 32768" if error > MAX_SAMPLE_ERROR else ""


def ends_once(results):
    for call in results.calls:
        if len(call.endings) != 1:
            yield f"{call} ended {len(call.endings)} times: {call.endings}"
    serials = {call.serial for call in results.calls} | results.trouble_serials
    for serial in sorted(results.records.keys() | serials - {None}):
        records = results.records.get(serial, [])
        if [record == "arrived" for record in records] != [True, False]:
            yield f"the engine's records of request {serial} are {records}"
        if serial not in serials:
            yield f"nobody asked for the engine's request {serial}"


def ends_rightly(results):
    for call in (call for call in results.calls if len(call.endings) == 1):
        outcome = ending, reason = call.endings[0], results.reason(call)
        # Plain audio has no way left to name a failure once it has begun.
        is_mute = ending == "cut" and call.route != "http" and call.kind not in STALLS
        if is_mute or outcome not in (_REFUSED, *_OUTCOMES[call.kind]):
            yield f"{call} ended as {ending}, and in the engine as {reason}. {call.error}".strip()
        elif ending in ("error", "refused"):
            wanted = "Try again" if ending == "refused" else _ERRORS[call.kind]
            if not re.search(wanted.format(ticket=call.ticket), call.error):
                yield f"{call} got the wrong error: {call.error!r}"


def own_audio(results):
    return (f"the audio of {call} {call.mismatch}" for call in results.calls if call.mismatch)


def counters_are_zero(results):
    for number, counters in enumerate(results.counters_by_round, 1):
        if left := {name: value for name, value in counters.items() if value}:
            yield f"round {number} left {left}"


def levels(results, gauge):
    """Its medians in the two halves of what follows the first third, which is the warm-up."""
    settled = [gauges[gauge] for gauges in results.gauges[len(results.gauges) // 3 :]]
    half = len(settled) // 2
    return median(settled[:half]), median(settled[-half:])


def stays_flat(results):
    if len(results.gauges) < 3:
        yield f"{len(results.gauges)} rounds are too few to tell"
        return
    for gauge, most in MAX_GROWTH.items():
        early, late = levels(results, gauge)
        if late - early > most:
            yield f"{gauge} grew from {early:.1f} to {late:.1f}, which is more than {most}"


def has_happened(results, call):
    """Whether it met what its kind is there to try."""
    outcome = (*call.endings, results.reason(call))
    if call.kind in (*HANG_UPS, *FAILURES):
        return call.landed and (call.num_samples > 0 or call.kind != "failure in mid-speech")
    if call.kind in ("whole", "burst", "stall and go on"):
        return outcome == _WHOLE
    if call.kind == "stall for good":
        return outcome == ("cut", "aborted")
    return call.endings == ["left" if call.kind in LEAVERS else "error"]


def all_traffic_happened(results):
    happened = [call for call in results.calls if has_happened(results, call)]
    for kind in KINDS:
        if not any(call.kind == kind for call in happened):
            yield f"no call of the kind '{kind}' did what it is for"
    for name, kinds in {"speech": ("whole",), "hang-up": LEAVERS, "failure": FAILURES}.items():
        seen = {x for c in happened if c.kind in kinds for x in (c.route, c.script.model)}
        for place in sorted({*ROUTES, "page", *(script.model for script in SHORT)} - seen):
            yield f"{place} had no {name}"
    if max(results.backlogs, default=0) < 0.5:
        yield "no burst overloaded the server"


def nobody_stops_the_others(results):
    yield from (f"{name}: {harm}" for name, harm in results.troubles if harm)
    for name in sorted((OPENING | RECURRING).keys() - dict(results.troubles).keys()):
        yield f"{name} was not tried"


def nothing_crashed(results):
    yield from results.crashes
    # A traceback's last line is its first that is not indented.
    for line in re.findall(r"Traceback \(most recent call last\):\n(?: .*\n)*(.*)", results.log):
        yield f"the server logged a traceback: {line}"


CHECKS = {
    "Nothing hangs or crashes": nothing_crashed,
    "Every request ends exactly once": ends_once,
    "Each ends with audio or a named error": ends_rightly,
    "Each listener gets their own audio": own_audio,
    "No client or fault stops the others": nobody_stops_the_others,
    "The counters return to zero": counters_are_zero,
    "RAM, threads, handles and heap are flat": stays_flat,
    "Every kind of traffic happened": all_traffic_happened,
}


def broken(results):
    return {name: lines for name, check in CHECKS.items() if (lines := list(check(results)))}
