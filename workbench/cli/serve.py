"""`workbench`: serves the page and the API."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import workbench
from workbench.cli import options
from workbench.cli.groups import Group, with_groups
from workbench.cli.server_imports import import_server
from workbench.cli.stopping import fail_promptly, until_stopped

_WATCH_S = 0.5


@dataclass(frozen=True)
class HistoryFlags(Group):
    """Arguments of `launch`, by their names there."""

    panel = "History"
    history: Annotated[
        bool, Option(help="Keep requests' timings on disk, for `workbench why` and the page.")
    ] = True
    history_dir: Annotated[
        Path | None, Option(help="Its folder. `history` in WORKBENCH_HOME if not given.")
    ] = None
    history_size: Annotated[
        str | None, Option(help="The most that it takes, such as 1GiB. 256MiB if not given.")
    ] = None
    history_text: Annotated[
        bool, Option("--history-text", help="Keep each request's text in it too.")
    ] = False


@with_groups
def serve(
    context: typer.Context,
    *,
    host: Annotated[
        str,
        Option(
            envvar="GRADIO_SERVER_NAME",
            help="0.0.0.0 opens the page to other machines: in public mode, if there is no key.",
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int,
        Option(envvar="GRADIO_SERVER_PORT", min=1, max=65535, help="The port to listen on."),
    ] = 7860,
    api_key: Annotated[
        str | None, Option(envvar="WORKBENCH_API_KEY", help="Required by the page and the API.")
    ] = None,
    public: Annotated[bool, Option("--public", help="Limit what each visitor may do.")] = False,
    share: Annotated[bool, Option("--share", help="Make a public link. Implies --public.")] = False,
    trusted_network: Annotated[
        bool, Option("--trusted-network", help="Serve other machines with no key or public mode.")
    ] = False,
    trusted_proxy: Annotated[
        list[str] | None,
        Option(help="The IP address or network of a proxy whose X-Forwarded-For is believed."),
    ] = None,
    allow_origin: Annotated[
        list[str] | None,
        Option(help="Let this origin call the API from a browser, such as http://localhost:3000."),
    ] = None,
    dictionary: Annotated[
        Path | None, Option(help="A file of pronunciations for every request, as for `say`.")
    ] = None,
    page: Annotated[
        bool, Option(help="Serve the page. Without it, only the API is served.")
    ] = True,
    metrics: Annotated[bool, Option(help="Serve /metrics for Prometheus.")] = True,
    log_requests: Annotated[
        bool, Option(help="Print a line for each request, on standard error.")
    ] = True,
    voice: options.Voice = None,
    language_model: Annotated[
        str | None, Option(help="The hub id or folder of the model that answers questions.")
    ] = None,
    max_requests: Annotated[
        int | None, Option(min=1, help="The most unfinished requests. More are refused.")
    ] = None,
    engine_options: options.ServingOptions,
    history_flags: HistoryFlags,
    version: Annotated[bool, Option("--version", help="Print the version.")] = False,
) -> None:
    """Stream speech, and watch the scheduler work. With no command, serve the page."""
    if version:
        print(workbench.__version__)
        raise typer.Exit
    if context.invoked_subcommand:
        given = [n for n in context.params if _source(context, n) == "COMMANDLINE"]
        if given:
            raise workbench.WorkbenchError(
                f"--{given[0].replace('_', '-')} comes before `{context.invoked_subcommand}`, "
                "where it has no effect. Put it after."
            )
        return
    if share and not page:
        raise workbench.WorkbenchError("--share uses Gradio's tunnel, so leave out --no-page.")
    from workbench.server.address import check_address
    from workbench.server.cors import AllowedOrigins
    from workbench.server.origin import parse_proxies
    from workbench.server.pronunciations import load_dictionary

    check_address(host, port)
    parse_proxies(trusted_proxy or ())
    AllowedOrigins(allow_origin or ())
    words = load_dictionary(dictionary)
    # The server's imports come before the engine, so that the memory budget counts them.
    import_server(page)
    from workbench.audio.display import simulated_note
    from workbench.planning.runtime import record_server_baseline
    from workbench.server.app import serve_api
    from workbench.server.history_options import HistoryOptions
    from workbench.server.log_queue import queued_handlers

    history = HistoryOptions(*astuple(history_flags))
    overrides: dict[str, Any] = {
        "voice": voice,
        "language_model": language_model,
        "max_requests": max_requests,
    }
    if page:
        from workbench.ui.app import launch
        from workbench.ui.zerogpu.space import is_zero_gpu

        if is_zero_gpu():
            overrides["device"] = "cpu"
    server_options: dict[str, Any] = {
        "api_key": api_key,
        "public": public,
        "metrics": metrics,
        "trusted_network": trusted_network,
        "trusted_proxies": trusted_proxy or (),
        "allow_origins": allow_origin or (),
        "dictionary": None if words is None else words.entries,
    }
    record_server_baseline()
    with workbench.Engine(**engine_options.given() | overrides) as engine, ExitStack() as stack:
        if log_requests:
            stack.enter_context(_printing_requests())
        if page:
            server_options |= history_flags.given()
            app = stack.enter_context(launch(engine, host, port, share=share, **server_options))
            url = app.owner_url
        else:
            url = stack.enter_context(
                serve_api(engine, host, port, history=history, **server_options)
            )
        # If request lines fill a pipe that nobody reads, a warning must not wait behind them.
        stack.enter_context(queued_handlers(logging.root, logging.getLogger("uvicorn")))
        with until_stopped():
            lines = [f"TTS Workbench is at {url} (Ctrl-C stops it)"]
            lines += [simulated_note(engine.simulated.label)] if engine.simulated else []
            print(*lines, sep="\n", flush=True)
            while engine.is_running:
                time.sleep(_WATCH_S)
            why = engine.failure or "The engine was closed."
            fail_promptly()
            print(f"workbench: The server cannot go on. {why}", file=sys.stderr, flush=True)
            raise typer.Exit(1)


@contextmanager
def _printing_requests() -> Iterator[None]:
    from workbench.server.request_log import logger

    handler, level = logging.StreamHandler(), logger.level
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = True


def _source(context: typer.Context, name: str) -> str:
    source = context.get_parameter_source(name)
    return source.name if source else ""
