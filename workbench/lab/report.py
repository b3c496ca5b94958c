"""A result for the page's modules to show, and one HTML file that carries both."""

import json
import re
from typing import Any

from workbench.lab.assets import STATIC, data_url, module_url, read_plotly, read_styles
from workbench.lab.clips import pack
from workbench.lab.results import Capacity, Result
from workbench.lab.run import Run
from workbench.lab.tables import duration
from workbench.scheduler.playback import SMOOTH_UNDERRUN_S

_STYLES = ("theme", "page", "live-view", "lab", "narrow")


def view(result: Result) -> dict[str, Any]:
    return {
        "verdict": result.verdict,
        "findings": result.findings,
        "table": result.table._asdict(),
        "curve": _curve(result) if isinstance(result, Capacity) else None,
        "runs": [_run(run) for run in result.notable],
        "smooth_underrun_s": SMOOTH_UNDERRUN_S,
    }


def _curve(result: Capacity) -> dict[str, Any]:
    points = [
        {"rate": run.load.rate or 0, "passes": result.passes(run), **run.figures["first_audio_s"]}
        for run in result.runs
    ]
    return {"points": points, "target_s": result.target_s}


def _run(run: Run) -> dict[str, Any]:
    waits = [None if each.is_failed else each.wait_s for each in run.requests]
    shown = {"name": run.name, "frames": run.frames, "waits": waits, "worst": None}
    if (place := run.worst) is None or (audio := run.worst_audio()) is None:
        return shown
    served = run.requests[place]
    first = duration(served.chunks[0][0] - served.planned_s)
    summary = f"first audio {first}, then {duration(served.underrun_s)} of gaps"
    return shown | {
        "worst": {
            "text": served.text,
            "serial": served.serial,
            "summary": f"{summary}. The sound is noise from dummy weights"
            if run.is_noise
            else summary,
            "spans": list(served.spans()),
            "chunks": served.chunks,
            "audio": data_url("audio/flac", pack(audio)),
        }
    }


def to_html(result: Result) -> bytes:
    """It asks no host for anything. Users' text is only ever in the JSON."""
    data = json.dumps(view(result), separators=(",", ":")).replace("<", "\\u003c")
    parts = {
        "styles": f"<style>{read_styles(*_STYLES)}</style>",
        "scripts": f'<script type="application/json" id="result">{data}</script>'
        f'<script src="{data_url("text/javascript", read_plotly())}"></script>'
        f'<script type="module" src="{module_url("report.js")}"></script>',
    }
    page = (STATIC / "report.html").read_text("utf-8")
    return re.sub(r"<!-- (\w+) -->", lambda match: parts[match[1]], page).encode()
