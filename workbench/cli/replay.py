"""`workbench replay`."""

from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import workbench
from workbench.cli.groups import with_groups
from workbench.cli.lab_options import OutputOptions
from workbench.cli.lab_output import check_outputs, refuse_audio, save_and_print
from workbench.cli.stopping import until_stopped
from workbench.server.address import check_address

_HOST = "127.0.0.1"


@with_groups
def replay(
    file: Annotated[Path, Argument(help="A .wbrun file, from the -o of a lab command.")],
    *,
    port: Annotated[int, Option(min=1, max=65535, help="Where the replay is served.")] = 7861,
    output: OutputOptions,
) -> None:
    """Replay a recorded run in the browser, with no model. -o, --json or --listen skip the page."""
    from workbench.lab.report import to_html

    result = workbench.Result.open(file)
    check_outputs(output, has_profile=True)
    if result.is_simulated and all(run.simulated for run in result.runs):
        refuse_audio(output)
    if output.outputs or output.as_json or output.listen:
        save_and_print(result, output, is_new=False)
    else:
        note = f"It is a simulation, and its figures are {result.basis}."
        _serve(to_html(result.view()), port, note if result.is_simulated else "")


def _serve(page: bytes, port: int, note: str) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            # DNS rebinding: any site can point its own name at 127.0.0.1.
            host = self.headers.get("host", "").partition(":")[0]
            if self.path != "/" or host not in (_HOST, "localhost"):
                self.send_error(404)
                return
            self.send_response(200)
            self.send_header("content-type", "text/html; charset=utf-8")
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(page)

        def log_message(self, *_: object) -> None:
            """Do not log requests."""

    check_address(_HOST, port)
    with ThreadingHTTPServer((_HOST, port), Handler) as server, until_stopped():
        print(
            f"The replay is at http://{_HOST}:{port}/ (Ctrl-C stops it) {note}".strip(), flush=True
        )
        server.serve_forever()
