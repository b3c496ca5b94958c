"""`workbench`: serves the page and the API."""

import sys
import time
from contextlib import ExitStack
from typing import Annotated, Any

import typer
from typer import Option

import workbench
from workbench.cli import options
from workbench.cli.groups import with_groups
from workbench.cli.stopping import fail_promptly, until_stopped

_WATCH_S = 0.5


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
    page: Annotated[
        bool, Option(help="Serve the page. Without it, only the API is served.")
    ] = True,
    metrics: Annotated[bool, Option(help="Serve /metrics for Prometheus.")] = True,
    voice: options.Voice = None,
    language_model: Annotated[
        str | None, Option(help="The hub id or folder of the model that answers questions.")
    ] = None,
    max_requests: Annotated[
        int | None, Option(min=1, help="The most unfinished requests. More are refused.")
    ] = None,
    engine_options: options.ServingOptions,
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
    from workbench.server.origin import parse_proxies

    check_address(host, port)
    parse_proxies(trusted_proxy or ())
    # The server's imports come before the engine, so that the memory budget counts them.
    from workbench.audio.display import simulated_note
    from workbench.planning.runtime import record_server_baseline
    from workbench.server.app import serve_api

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
    }
    record_server_baseline()
    with workbench.Engine(**engine_options.given() | overrides) as engine, ExitStack() as stack:
        if page:
            app = stack.enter_context(launch(engine, host, port, share=share, **server_options))
            url = app.owner_url
        else:
            url = stack.enter_context(serve_api(engine, host, port, **server_options))
        with until_stopped():
            lines = [f"TTS Workbench is at {url} (Ctrl-C stops it)"]
            lines += [simulated_note(engine.simulated.label)] if engine.simulated else []
            print(*lines, sep="\n", flush=True)
            while engine.is_running:
                time.sleep(_WATCH_S)
            why = engine.failure or "The engine was closed."
            print(f"workbench: The server cannot go on. {why}", file=sys.stderr, flush=True)
            fail_promptly()
            raise typer.Exit(1)


def _source(context: typer.Context, name: str) -> str:
    source = context.get_parameter_source(name)
    return source.name if source else ""
