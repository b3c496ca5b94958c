"""Runs in a notebook: a table, a figure and a DataFrame. Import it lazily, since it is slow."""

import math
from collections.abc import Sequence
from functools import partial
from html import escape
from typing import Any

import pandas
import plotly.graph_objects as go

from workbench.lab.formatting import duration
from workbench.lab.run import Run
from workbench.lab.tables import ResultTable

# A figure cannot tell the notebook's theme, so these read on both light and dark.
_GOOD, _BAD, _MUTED, _GRID = "#12a37f", "#e5383b", "#7d859c", "rgba(125, 133, 156, 0.25)"
_RUN_COLOURS = [_GOOD, "#e59a12", "#9b5cf0", "#1683dc", "#d6409f", "#a8683a", _BAD, _MUTED]
_TICKS_S = [step * 10.0**power for power in range(-3, 3) for step in (1, 2, 5)]
_TIMES = ("planned_s", "first_audio_s", "first_audible_s", "underrun_s", "wait_s", "audio_s")
_FACTS = ("is_smooth", "outcome", "error", "voice", "text")


def to_html_table(verdict: str, table: ResultTable, findings: Sequence[str]) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    body = "".join(row("td", cells) for cells in table.rows)
    notes = "<br>".join(map(escape, findings))
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(verdict)}</b></p>'
        f'<table style="margin-left: 0"><thead>{row("th", table.columns)}</thead>'
        f"<tbody>{body}</tbody></table><p><small>{notes}</small></p></div>"
    )


def to_dataframe(runs: Sequence[Run]) -> pandas.DataFrame:
    rows = [
        (run.name, run.load.rate, *(getattr(request, name) for name in (*_TIMES, *_FACTS)))
        for run in runs
        for request in run.requests
    ]
    frame = pandas.DataFrame(rows, columns=["run", "rate", *_TIMES, *_FACTS])
    return frame.astype(dict.fromkeys(["rate", *_TIMES], float))


def plot_waits(runs: Sequence[Run]) -> go.Figure:
    traces = []
    for run in runs:
        waits_s = [None if math.isinf(each.wait_s) else each.wait_s for each in run.requests]
        name = escape(run.name, quote=False)  # Plotly reads tags in a name
        order = list(range(1, len(waits_s) + 1))
        traces.append(go.Scatter(x=order, y=waits_s, name=name, mode="markers"))
    return _figure(traces, "Each listener's wait, with its gaps", "requests, in order of arrival")


def plot_capacity(points: Sequence[dict[str, Any]], target_s: float) -> go.Figure:
    """Each point has a `rate`, whether it `passes`, and the `p50` and `p95` of first audio."""
    rates, passes, p50, p95 = ([p[key] for p in points] for key in ("rate", "passes", "p50", "p95"))
    marker = {
        "size": 9,
        "color": [_GOOD if each else _BAD for each in passes],
        "symbol": ["circle" if each else "x" for each in passes],
    }
    curve = partial(go.Scatter, x=rates, mode="lines+markers")
    ends, dashed = [0, max(rates, default=0)], {"color": _BAD, "dash": "dash", "width": 1}
    traces = [
        curve(y=p95, name="p95", line_color=_GOOD, marker=marker),
        curve(y=p50, name="p50", line_color=_MUTED),
        go.Scatter(x=ends, y=[target_s] * 2, name="target", mode="lines", line=dashed),
    ]
    # Where failures fill the percentile, it has no time, so those loads are marked above the rest.
    if lost := [point["rate"] for point in points if point["p95"] is None]:
        top_s = [2 * max(filter(None, [target_s, *p50, *p95]))] * len(lost)
        marker = {"size": 11, "color": _BAD, "symbol": "triangle-up"}
        traces.append(go.Scatter(x=lost, y=top_s, name="p95: never", mode="markers", marker=marker))
    x_title = "requests a second (at 0, a request is alone)"
    return _figure(traces, "First audio against load", x_title)


def _figure(traces: list[go.Scatter], title: str, x_title: str) -> go.Figure:
    axis = {"gridcolor": _GRID, "zeroline": False, "automargin": True}
    ticks = {"tickvals": _TICKS_S, "ticktext": [duration(tick_s) for tick_s in _TICKS_S]}
    layout = {
        "template": "none",
        "title": {"text": title, "x": 0, "xref": "paper", "font": {"size": 14}},
        "xaxis": {**axis, "title": {"text": x_title}, "rangemode": "tozero"},
        "yaxis": {**axis, **ticks, "type": "log", "hoverformat": ".3f", "ticklabelstandoff": 6},
        "colorway": _RUN_COLOURS,
        "font": {"color": _MUTED},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "margin": {"l": 60, "r": 20, "t": 40, "b": 45},
        "height": 340,
        "showlegend": True,
    }
    return go.Figure(traces, layout)
