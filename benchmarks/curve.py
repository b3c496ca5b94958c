"""Latency against load, as an SVG file for the README."""

import math
from collections.abc import Iterator

from workbench.lab.capacity_trials import SMOOTH_SHARE, p95
from workbench.lab.formatting import duration
from workbench.lab.run import Run

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 720, 340, 64, 700, 56, 296
_LOW_S, _HIGH_S = 0.03, 30.0
_COLOURS = ("#0b8a6a", "#9b5cf0", "#e59a12", "#636a80")


def draw_curves(curves: dict[str, list[Run]], target_s: float) -> str:
    most = math.ceil(max(run.load.rate or 0 for runs in curves.values() for run in runs))

    def x(rate: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * rate / most, 1)

    def y(seconds: float) -> float:
        part = math.log(min(_HIGH_S, max(_LOW_S, seconds)) / _LOW_S) / math.log(_HIGH_S / _LOW_S)
        return round(_BOTTOM - (_BOTTOM - _TOP) * part, 1)

    def parts() -> Iterator[str]:
        yield f'<rect width="{_WIDTH}" height="{_HEIGHT}" rx="8" fill="#fff"/>'
        yield _text(
            _LEFT, 20, "Piper: p95 first audio against load. Hollow points stutter", "start"
        )
        for seconds in (0.03, 0.1, 0.3, 1, 3, 10, 30):
            yield f'<path d="M{_LEFT} {y(seconds)}H{_RIGHT}" stroke="#eceef4"/>'
            yield _text(_LEFT - 8, y(seconds) + 4, duration(seconds).replace(".00", ""), "end")
        for rate in range(0, most + 1, -(-most // 12)):
            yield _text(x(rate), _BOTTOM + 18, str(rate), "middle")
        yield _text((_LEFT + _RIGHT) / 2, _BOTTOM + 35, "requests a second", "middle")
        yield f'<path d="M{_LEFT} {y(target_s)}H{_RIGHT}" stroke="#e5383b" stroke-dasharray="5"/>'
        yield _text(_RIGHT, y(target_s) + 14, "target", "end", "#e5383b")
        for index, (name, runs) in reversed(list(enumerate(curves.items()))):
            colour = _COLOURS[index]
            yield _text(_LEFT + 110 * index, 41, f"● {name}", "start", colour)
            points = [(x(run.load.rate or 0), y(p95(run, "first_audio_s"))) for run in runs]
            line = " ".join(f"{across},{down}" for across, down in points)
            yield f'<g stroke="{colour}" stroke-width="2"><polyline points="{line}" fill="none"/>'
            for run, (across, down) in zip(runs, points, strict=True):
                fill = colour if run.figures["smooth_share"] >= SMOOTH_SHARE else "#fff"
                yield f'<circle cx="{across}" cy="{down}" r="4" fill="{fill}"/>'
            yield "</g>"

    size = f'viewBox="0 0 {_WIDTH} {_HEIGHT}" width="{_WIDTH}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([head, *parts(), "</svg>\n"])


def _text(x: float, y: float, words: str, anchor: str, colour: str = "#171a26") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{words}</text>'
