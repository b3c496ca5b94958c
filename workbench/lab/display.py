"""Runs in a notebook: a table and a figure. Import it lazily, since it is slow."""

import math
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from html import escape
from typing import Any

import plotly.graph_objects as go

from workbench.lab.formatting import duration
from workbench.lab.run import Run
from workbench.lab.tables import ResultTable

# A figure cannot tell the notebook's theme, so these read on both light and dark.
_GOOD, _BAD, _MUTED, _GRID = "#12a37f", "#e5383b", "#7d859c", "rgba(125, 133, 156, 0.25)"
_RUN_COLOURS = [_GOOD, "#e59a12", "#9b5cf0", "#1683dc", "#d6409f", "#a8683a", _BAD, _MUTED]
_TARGET_LINE = {"color": _BAD, "dash": "dash", "width": 1}
_RANGE_BAR = {"mode": "lines", "line_width": 8, "opacity": 0.35}
_TICKS_S = [step * 10.0**power for power in range(-3, 3) for step in (1, 2, 5)]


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


def plot_waits(runs: Sequence[Run]) -> go.Figure:
    traces = []
    for run in runs:
        waits_s = [None if math.isinf(each.wait_s) else each.wait_s for each in run.requests]
        name = f"{run.name} ({run.basis})" if run.simulated else run.name
        name = escape(name, quote=False)  # Plotly reads tags in a name
        arrivals = (
            [datetime.fromtimestamp(run.epoch + each.planned_s) for each in run.requests]
            if run.is_history
            else None
        )
        order: Sequence[object] = arrivals or list[object](range(1, len(waits_s) + 1))
        traces.append(go.Scatter(x=order, y=waits_s, name=name, mode="markers"))
    title = _labelled("Each listener's wait, with its gaps", runs)
    if runs and runs[0].is_history:
        return _figure(traces, title, "time of arrival").update_xaxes(rangemode="normal")
    return _figure(traces, title, "requests, in order of arrival")


def plot_capacity(
    runs: Sequence[Run],
    points: Sequence[dict[str, Any]],
    target_s: float,
    rate_range: tuple[float, float] | None,
) -> go.Figure:
    """Each point has a `rate`, whether it `passes`, and the `p50` and `p95` of first audio.

    A bar at the target spans the range of an estimate's capacity.
    """
    rates, passes, p50, p95 = ([p[key] for p in points] for key in ("rate", "passes", "p50", "p95"))
    marker = {
        "size": 9,
        "color": [_GOOD if each else _BAD for each in passes],
        "symbol": ["circle" if each else "x" for each in passes],
    }
    curve = partial(go.Scatter, x=rates, mode="lines+markers")
    ends = [0, max([0, *rates, *(rate_range or ())])]
    traces = [
        curve(y=p95, name="p95", line_color=_GOOD, marker=marker),
        curve(y=p50, name="p50", line_color=_MUTED),
        go.Scatter(x=ends, y=[target_s] * 2, name="target", mode="lines", line=_TARGET_LINE),
    ]
    if rate_range:
        name = "capacity, cautious to hopeful"
        traces.append(
            go.Scatter(x=rate_range, y=[target_s] * 2, name=name, line_color=_GOOD, **_RANGE_BAR)
        )
    # Where failures fill the percentile, it has no time, so those loads are marked above the rest.
    if lost := [point["rate"] for point in points if point["p95"] is None]:
        top_s = [2 * max(filter(None, [target_s, *p50, *p95]))] * len(lost)
        marker = {"size": 11, "color": _BAD, "symbol": "triangle-up"}
        traces.append(go.Scatter(x=lost, y=top_s, name="p95: never", mode="markers", marker=marker))
    x_title = "requests a second (at 0, a request is alone)"
    return _figure(traces, _labelled("First audio against load", runs), x_title)


def plot_sizing(cards: Sequence[dict[str, Any]], target_s: float) -> go.Figure:
    """Each card has a `curve`. A bar at the target spans the range of what an estimate holds."""
    traces, most = [], 1.0
    for card, colour in zip(cards, _RUN_COLOURS, strict=False):
        name, points = escape(f"{card['name']}, {card['basis']}", quote=False), card["curve"]
        x, y = ([point[key] for point in points] for key in ("listeners", "p95_s"))
        marker = {"size": 8, "symbol": ["circle" if p["meets_target"] else "x" for p in points]}
        own = partial(go.Scatter, legendgroup=name, line_color=colour)
        traces.append(own(x=x, y=y, name=name, mode="lines+markers", marker=marker))
        ends = card["listeners_each_range"]
        if ends[0] < ends[1]:
            bar = {**_RANGE_BAR, "showlegend": False}
            traces.append(own(x=ends, y=[target_s] * 2, name=f"{name}: its range", **bar))
        most = max([most, *x, *ends])
    traces.append(
        go.Scatter(x=[0, most], y=[target_s] * 2, name="target", mode="lines", line=_TARGET_LINE)
    )
    basis = " and ".join(dict.fromkeys(card["basis"] for card in cards))
    title = f"p95 first audio against listeners. Simulated ({basis})"
    return _figure(traces, title, "listeners on one device")


def _labelled(title: str, runs: Sequence[Run]) -> str:
    devices = "; ".join(dict.fromkeys(run.simulated.label for run in runs if run.simulated))
    return f"{title}. Simulated ({escape(devices, quote=False)})" if devices else title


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
