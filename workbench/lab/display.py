"""A result in a notebook: a table, a Plotly figure and a DataFrame."""

import math
from collections.abc import Sequence
from html import escape

import pandas
import plotly.graph_objects as go

from workbench.lab.results import Capacity, Result
from workbench.lab.run import Run
from workbench.lab.tables import duration

# A figure cannot tell the notebook's theme, so these read on both light and dark.
_GOOD, _BAD, _MUTED, _GRID = "#12a37f", "#e5383b", "#7d859c", "rgba(125, 133, 156, 0.25)"
_RUN_COLOURS = [_GOOD, "#e59a12", "#9b5cf0", "#1683dc", "#d6409f", "#a8683a", _BAD, _MUTED]
_TICKS_S = [step * 10.0**power for power in range(-3, 3) for step in (1, 2, 5)]
_TIMES = ("planned_s", "first_audio_s", "first_audible_s", "underrun_s", "wait_s", "audio_s")
_FACTS = ("is_smooth", "outcome", "error", "voice", "text")


def show(result: Result) -> None:
    """Two outputs, since a notebook shows only one kind from each."""
    from IPython.display import publish_display_data

    table = {"text/html": to_table(result), "text/plain": repr(result)}
    publish_display_data(table)  # type: ignore[no-untyped-call]
    if any(run.requests for run in result.runs):
        to_figure(result).show()


def to_table(result: Result) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    columns, rows = result.table
    body = "".join(row("td", cells) for cells in rows)
    findings = "<br>".join(map(escape, result.findings))
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(result.verdict)}</b></p>'
        f'<table style="margin-left: 0"><thead>{row("th", columns)}</thead>'
        f"<tbody>{body}</tbody></table><p><small>{findings}</small></p></div>"
    )


def to_dataframe(result: Result) -> pandas.DataFrame:
    rows = [
        (run.name, run.load.rate, *(getattr(served, name) for name in (*_TIMES, *_FACTS)))
        for run in result.runs
        for served in run.requests
    ]
    frame = pandas.DataFrame(rows, columns=["run", "rate", *_TIMES, *_FACTS])
    return frame.astype(dict.fromkeys(["rate", *_TIMES], float))


def to_figure(result: Result) -> go.Figure:
    if isinstance(result, Capacity):
        title, across = "First audio against load", "requests a second (at 0, a request is alone)"
        traces = _curve(result)
    else:
        title, across = "Each listener's wait, with its gaps", "requests, in order of arrival"
        traces = [_waits(run) for run in result.runs]
    axis = {"gridcolor": _GRID, "zeroline": False, "automargin": True}
    ticks = {"tickvals": _TICKS_S, "ticktext": [duration(tick_s) for tick_s in _TICKS_S]}
    layout = {
        "template": "none",
        "title": {"text": title, "x": 0, "xref": "paper", "font": {"size": 14}},
        "xaxis": {**axis, "title": {"text": across}, "rangemode": "tozero"},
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


def _waits(run: Run) -> go.Scatter:
    waits_s = [None if math.isinf(each.wait_s) else each.wait_s for each in run.requests]
    name = escape(run.name, quote=False)  # Plotly reads tags in a name
    return go.Scatter(x=list(range(1, len(waits_s) + 1)), y=waits_s, name=name, mode="markers")


def _curve(result: Capacity) -> list[go.Scatter]:
    rates = [run.load.rate or 0 for run in result.runs]
    p50, p95 = ([run.figures["first_audio_s"][p] for run in result.runs] for p in ("p50", "p95"))
    passes = [result.passes(run) for run in result.runs]
    marker = {
        "size": 9,
        "color": [_GOOD if each else _BAD for each in passes],
        "symbol": ["circle" if each else "x" for each in passes],
    }
    traces = [
        go.Scatter(
            x=rates, y=p95, name="p95", mode="lines+markers", line_color=_GOOD, marker=marker
        ),
        go.Scatter(x=rates, y=p50, name="p50", mode="lines+markers", line_color=_MUTED),
        go.Scatter(
            x=[0, max(rates, default=0)],
            y=[result.target_s] * 2,
            name="target",
            mode="lines",
            line={"color": _BAD, "dash": "dash", "width": 1},
        ),
    ]
    # Where failures fill the percentile, it has no time, so those loads are marked above the rest.
    if lost := [rate for rate, time_s in zip(rates, p95, strict=True) if time_s is None]:
        top_s = 2 * max(filter(None, [result.target_s, *p50, *p95]))
        marker = {"size": 11, "color": _BAD, "symbol": "triangle-up"}
        traces.append(
            go.Scatter(
                x=lost, y=[top_s] * len(lost), name="p95: never", mode="markers", marker=marker
            )
        )
    return traces
