"""The Gradio app that holds the page, and the files that the page loads."""

import mimetypes
import re
from pathlib import Path

import gradio as gr
from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import MutableHeaders
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.routing import BaseRoute, Mount, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from workbench.lab.assets import PLOTLY, STATIC, read_markup, read_styles

# Later ones override earlier ones.
_STYLES = (
    *("theme", "page", "speaker", "live-view", "bank", "planner", "lab"),
    *("simulation", "history", "connection", "narrow"),
)
_STATIC = Path(str(STATIC))
_LOADER = """
const root = window.gradio_config.root.replace(/\\/?$/, "/");
import(`${root}workbench/static/page.js`).then((page) => page.start(element, props));
"""
_SET_ROOT = b"""<script>
Object.assign(gradio_config, { root: new URL(".", location).href.slice(0, -1), space_id: null });
</script>"""
# Gradio gets only these routes and those of `api/routes.py`. Others take uploads, paths and URLs.
_GRADIO_FOLDERS = ("assets", "static", "svelte")
_GRADIO_FILES = ("theme.css", "favicon.ico", "manifest.json", "robots.txt")
STATIC_PATHS = re.compile(
    rf"/({'|'.join(_GRADIO_FOLDERS)}|workbench/static)/.*"
    rf"|/({'|'.join(map(re.escape, _GRADIO_FILES))}|workbench/plotly\.min\.js)"
)


def make_blocks(has_key: bool) -> gr.Blocks:
    blocks: gr.Blocks = gr.Blocks(title="TTS Workbench", analytics_enabled=False, fill_width=True)
    with blocks:
        markup = read_markup("page.html")
        gr.HTML(
            markup, js_on_load=_LOADER, apply_default_css=False, elem_id="workbench", hasKey=has_key
        )
    return blocks


def add_routes(app: FastAPI, blocks: gr.Blocks, has_mcp: bool) -> FastAPI:
    """Return Gradio's app. Its lifespan starts Gradio's queue, which the page does not use."""
    gradio: FastAPI = gr.mount_gradio_app(
        FastAPI(),
        blocks,
        "/",
        theme=gr.themes.Base(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
        favicon_path=str(_STATIC / "icon.svg"),
        footer_links=["api"],
        run_history=False,
        ssr_mode=False,
        mcp_server=has_mcp,
    )
    paths = [*(f"{name}/{{file:path}}" for name in _GRADIO_FOLDERS), *_GRADIO_FILES]
    app.routes.extend(
        Route(f"/{p}", gradio, methods=["GET"]) for p in (*paths, "config", "config/")
    )
    app.routes.append(Route("/", _IndexPage(gradio), methods=["GET"]))
    app.routes.extend(file_routes("/workbench"))
    return gradio


def file_routes(prefix: str) -> list[BaseRoute]:
    """The modules of the page and the components, and plotly.js."""
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise
    gzip = [Middleware(GZipMiddleware, compresslevel=3)]
    return [
        Route(f"{prefix}/plotly.min.js", lambda _: FileResponse(str(PLOTLY)), middleware=gzip),
        Mount(f"{prefix}/static", StaticFiles(directory=_STATIC), middleware=gzip),
    ]


class _IndexPage:
    """Adds the styles, and a script that corrects Gradio's config, for which `head` is too late.

    Gradio guesses its address from headers, which do not show a proxy's prefix. And on a Space, it
    would load a banner and fonts from other hosts. Its `css` option rewrites each selector at its
    commas, those inside `:is()` too, which changes the rule that wins.
    """

    def __init__(self, gradio: ASGIApp) -> None:
        self._gradio = gradio
        self._head = _SET_ROOT + f"<style>{read_styles(*_STYLES)}</style></head>".encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_script(message: Message) -> None:
            if message["type"] == "http.response.start":
                del MutableHeaders(scope=message)["content-length"]
            elif body := message.get("body"):
                message["body"] = body.replace(b"</head>", self._head, 1)
            await send(message)

        await self._gradio(scope, receive, send_with_script)
