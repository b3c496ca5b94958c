"""The HTML report: one file with a result's data, and the page's modules that show it."""

import json
import re
from typing import Any

from workbench.lab.assets import STATIC, data_url, module_url, read_plotly, read_styles
from workbench.lab.formatting import duration
from workbench.lab.run import Run
from workbench.lab.run_audio import to_flac
from workbench.lab.why.explanation import explain_worst

_STYLES = ("theme", "page", "live-view", "lab", "narrow")


def run_view(run: Run) -> dict[str, Any]:
    """What the page shows of one run: its frames, its waits and its worst-served request."""
    waits = [None if each.is_failed else each.wait_s for each in run.requests]
    shown: dict[str, Any] = {"name": run.name, "frames": run.frames, "waits": waits, "worst": None}
    shown["explanations"] = explain_worst(run)
    if (index := run.worst) is None or (audio := run.worst_audio()) is None:
        return shown
    request = run.requests[index]
    first = duration(request.chunks[0][0] - request.planned_s)
    summary = f"first audio {first}, then {duration(request.underrun_s)} of gaps"
    if run.is_noise:
        summary += ". The sound is noise from dummy weights"
    worst = {"text": request.text, "serial": request.serial, "summary": summary}
    timeline = {"spans": list(request.spans()), "chunks": request.chunks}
    return shown | {"worst": {**worst, **timeline, "audio": data_url("audio/flac", to_flac(audio))}}


def to_html(view: dict[str, Any]) -> bytes:
    """A page that loads nothing from the network. Users' text is only ever in its JSON."""
    data = json.dumps(view, separators=(",", ":")).replace("<", "\\u003c")
    parts = {
        "styles": f"<style>{read_styles(*_STYLES)}</style>",
        "scripts": f'<script type="application/json" id="result">{data}</script>'
        f'<script src="{data_url("text/javascript", read_plotly())}"></script>'
        f'<script type="module" src="{module_url("report.js")}"></script>',
    }
    page = (STATIC / "report.html").read_text("utf-8")
    return re.sub(r"<!-- (\w+) -->", lambda match: parts[match[1]], page).encode()
