"""`LiveView` and `SpeechPlayer`: the page's view and player, as Gradio components."""

from abc import ABCMeta
from collections.abc import AsyncIterable, Iterable, Mapping
from typing import Any, NoReturn

import gradio as gr
from gradio.component_meta import ComponentMeta, updateable
from gradio.components.base import StreamingOutput, server

from workbench.engine.engine import Engine
from workbench.errors import WorkbenchError
from workbench.server.service import check_engine
from workbench.ui.embedded.host import Host
from workbench.ui.embedded.tickets import GrowingText, PendingSpeech, Text, tickets

# Gradio runs this in the browser. `connect` adds our routes to the app, and says where they are.
_LOADER = """
const root = window.gradio_config.root.replace(/\\/?$/, "/");
const connect = () => server.connect();
connect()
  .then((path) => import(`${root}${path}/static/components.js`))
  .then((module) => module.START(element.querySelector("div"), { connect, props, watch }));
"""


class _WithoutStub(ComponentMeta):
    """Gradio's own metaclass writes a .pyi file into the package that defines a component."""

    def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> Any:
        members["__init__"] = updateable(members["__init__"])  # type: ignore[no-untyped-call]
        return ABCMeta.__new__(cls, name, bases, members)


class _EngineComponent(gr.HTML, metaclass=_WithoutStub):
    def __init__(self, engine: Engine, start: str, **options: Any) -> None:
        check_engine(engine)
        if options.get("value") is not None:
            raise WorkbenchError(
                f"{type(self).__name__} takes no first value. To speak as the page opens, make a "
                "SpeechPlayer the output of `demo.load`."
            )
        self._engine = engine
        super().__init__(
            html_template="<div></div>",
            js_on_load=_LOADER.replace("START", start),
            apply_default_css=False,
            **options,
        )

    @property
    def skip_api(self) -> bool:
        return True

    @server  # type: ignore[untyped-decorator]
    async def connect(self, _: object, request: gr.Request) -> str:
        host = Host.of(request.app, self._engine)
        host.has_view |= isinstance(self, LiveView)
        return host.path


class LiveView(_EngineComponent):
    """The engine's tiles, lanes and graphs, with the lanes of this page's players marked.

    `options` are those of any component, such as `visible`, `scale` and `elem_id`.
    """

    def __init__(self, engine: Engine, **options: Any) -> None:
        super().__init__(engine, "startView", **options)


class SpeechPlayer(_EngineComponent, StreamingOutput):
    """An output that speaks its value, and starts before the text or the audio is complete.

        box.submit(lambda text: text, box, SpeechPlayer(engine))

    An event's function returns a text, or an iterator of its pieces. Or it yields the text so far,
    as it would to a `gr.Textbox`. A new value replaces the speech, and None stops it.

    `voice`, `model` and `speed` are those of `engine.speak`, and `gr.update` can change them for
    one visitor. `options` are those of any component, such as `visible` and `elem_id`.
    """

    def __init__(
        self,
        engine: Engine,
        voice: str | None = None,
        model: str | None = None,
        speed: float | None = None,
        **options: Any,
    ) -> None:
        # Gradio sends the browser every attribute that is named after a parameter.
        self._choice = {"voice": voice or None, "model": model, "speed": speed}
        self.streaming = True
        if options.get("visible") is False:  # Gradio would not mount it, so it could not speak
            options["visible"] = "hidden"
        gr.State()  # only in an app with state does Gradio free a closed page's streams
        super().__init__(engine, "startPlayer", **options)
        if engine.simulated:
            raise WorkbenchError("A simulated device has no speech. Give the player a real engine.")

    def preprocess(self, payload: object) -> None:
        return None

    def postprocess(self, value: Text | None) -> dict[str, str] | None:  # type: ignore[override]
        """The browser gets only a ticket, so a visitor cannot have any other text spoken."""
        if isinstance(value, bytes | Mapping) or not isinstance(
            value, Iterable | AsyncIterable | None
        ):
            raise WorkbenchError(
                f"A SpeechPlayer takes a text or an iterator of texts, not {type(value).__name__}."
            )
        if value is None or (isinstance(value, str) and not value.strip()):
            return None
        return {"ticket": tickets.issue(PendingSpeech(value, self._choice))}

    async def stream_output(
        self, value: dict[str, str] | None, output_id: str, first_chunk: bool
    ) -> tuple[None, dict[str, str]]:
        """Gradio calls this after `postprocess` for each yield, and with None after the last."""
        speech = tickets.take(value["ticket"]) if value else None
        text, growing = speech and speech.text, _growing.get(output_id)
        if not (growing and isinstance(text, str) and growing.extend_to(text)):
            self.end_stream_output(output_id)
            if speech is None:
                return None, {}
            if not isinstance(text, str):
                return None, {"ticket": tickets.issue(speech)}
            growing = _growing[output_id] = GrowingText(text)
            growing.ticket = tickets.issue(PendingSpeech(growing, speech.choice))
        return None, {"ticket": growing.ticket}

    def end_stream_output(self, output_id: str) -> None:
        if growing := _growing.pop(output_id, None):
            growing.close()

    async def combine_stream(self, *_: object, **__: object) -> NoReturn:
        raise WorkbenchError("A SpeechPlayer's speech cannot be cached. Set cache_examples=False.")


# By Gradio's name for one run's output. Not on the player, since `gr.update` replaces that.
_growing: dict[str, GrowingText] = {}
