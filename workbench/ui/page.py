"""The Gradio app that holds the page, and the files that the page loads."""

import mimetypes
import re
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import FileResponse
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from workbench.lab.assets import PLOTLY, STATIC

# In rising weight.
_STYLES = ("theme", "page", "speaker", "live-view", "bank", "planner", "lab", "narrow")
_STATIC = Path(str(STATIC))
_LOADER = """
const root = window.gradio_config.root.replace(/\\/?$/, "/");
import(`${root}workbench/static/page.js`).then((page) => page.start(element));
"""
# Gradio guesses its address from headers, which say nothing of a proxy's prefix. The browser knows.
# And on a Space, it would load a banner and fonts from other hosts.
_FIND_ROOT = b"""<script>
Object.assign(gradio_config, { root: new URL(".", location).href.slice(0, -1), space_id: null });
</script>"""
STARTUP_PATH = "/gradio_api/startup-events"  # Gradio asks itself for this as it starts
_GRADIO_FILES = r"/(assets|static|svelte)/.*|/(theme\.css|favicon\.ico|manifest\.json|robots\.txt)"
_GRADIO_PATHS = re.compile(rf"{_GRADIO_FILES}|/|/config/?|{STARTUP_PATH}")
FILE_PATHS = re.compile(rf"{_GRADIO_FILES}|/workbench/(static/.*|plotly\.min\.js)")


def make_blocks() -> gr.Blocks:
    blocks: gr.Blocks = gr.Blocks(title="TTS Workbench", analytics_enabled=False, fill_width=True)
    with blocks:
        markup = (_STATIC / "page.html").read_text(encoding="utf-8")
        gr.HTML(markup, js_on_load=_LOADER, apply_default_css=False, elem_id="workbench")
    return blocks


def looks() -> dict[str, Any]:
    """Arguments of `Blocks.launch`."""
    return {
        "theme": gr.themes.Base(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
        "css_paths": [_STATIC / f"{name}.css" for name in _STYLES],
        "favicon_path": _STATIC / "icon.svg",
        "footer_links": [],
    }


def file_routes() -> list[BaseRoute]:
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise

    async def plotly(_: Request) -> FileResponse:
        return FileResponse(str(PLOTLY))

    return [
        Route("/workbench/plotly.min.js", plotly),
        Mount("/workbench/static", StaticFiles(directory=_STATIC)),
    ]


class Switch:
    """Gradio gets only what the page needs. Its other routes take uploads, paths and URLs."""

    def __init__(self, app: ASGIApp, ours: ASGIApp) -> None:
        self._gradio, self._ours = app, ours

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_gradios = scope["type"] == "lifespan" or (
            scope.get("method") in ("GET", "HEAD") and _GRADIO_PATHS.fullmatch(scope["path"])
        )
        if is_gradios and scope.get("path") == "/":
            send = partial(_send_with_root, send)
        await (self._gradio if is_gradios else self._ours)(scope, receive, send)


async def _send_with_root(send: Send, message: Message) -> None:
    if message["type"] == "http.response.start":
        del MutableHeaders(scope=message)["content-length"]
    elif body := message.get("body"):
        message["body"] = body.replace(b"</head>", _FIND_ROOT + b"</head>", 1)
    await send(message)
