"""The options of the lab's commands, and the loads and targets that they give."""

import json
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import workbench
from workbench.cli import options
from workbench.cli.groups import Group
from workbench.defaults import DEFAULT_WHISPER
from workbench.errors import WorkbenchError
from workbench.text.files import read_stream, read_text

if TYPE_CHECKING:
    from workbench import Endpoint, Engine, Load

_OF_A_TRACE = ("start_s", "duration_s", "date_order", "speed", "copies")


@dataclass(frozen=True)
class TrafficOptions(Group):
    """Fields of `Load`, by their names there. `capacity` chooses the pace itself."""

    panel = "Traffic"
    burst: Annotated[int, Option(help="In an open loop, this many arrive together.")] = 1
    seed: Annotated[int, Option(help="The same seed gives the same traffic.")] = 0
    tokens_per_s: Annotated[float | None, Option(help="Stream each text at this pace.")] = None
    voices: Annotated[list[str] | None, Option("--voice", help="Repeat it to mix voices.")] = None
    language: options.Language = None
    hang_up: Annotated[float, Option(help="The share of listeners who hang up, 0 to 1.")] = 0
    prompts: Annotated[Path | None, Option(help="A file of texts, one a line.")] = None
    timeout_s: Annotated[float, Option(help="Seconds with no audio that fail a request.")] = 60
    classes: Annotated[
        list[str] | None,
        Option("--class", help="Such as paid:share=1,priority=1,tag.plan=pro. Repeat it to mix."),
    ] = None
    trace: Annotated[
        Path | None, Option(help="Real traffic: a .wbrun file, or a log in CSV or JSON Lines.")
    ] = None
    start_s: Annotated[float | None, Option(help="Skip this much of the trace.")] = None
    duration_s: Annotated[
        float | None, Option(help="Take this much of the trace. With no start, its busiest.")
    ] = None
    date_order: Annotated[
        str | None, Option(help="dmy, mdy or ymd, if the trace's dates do not show it.")
    ] = None

    def load(self) -> "Load":
        chosen = self.given()
        chosen["classes"] = [*map(_parse_class, self.classes or ())]
        if path := self.prompts:
            from workbench.lab.prompts import parse_prompts

            if str(path) == "-":
                text = read_stream(sys.stdin.buffer, name := "standard input")
            else:
                text, name = read_text(path), repr(str(path))
            chosen["prompts"] = parse_prompts(text, name)
        if trace := chosen.pop("trace", None):
            return workbench.Load.from_file(trace, **chosen)
        refuse_given({name: chosen.get(name) for name in _OF_A_TRACE}, "needs --trace")
        return workbench.Load(**chosen)


def _parse_class(given: str) -> dict[str, Any]:
    """`NAME:SETTING=VALUE,...`, where either part may be left out."""
    named = re.fullmatch(r"(?:([^=:]*)(?::|$))?(.*)", given, re.DOTALL)
    assert named
    settings: dict[str, Any] = {"name": (named[1] or "").strip(), "tags": {}}
    for part in filter(str.strip, re.split(r",(?=[^,=]+=)", named[2])):
        key, equals, value = map(str.strip, part.partition("="))
        if not equals or key in ("tags", "prompts"):
            raise WorkbenchError(
                f"Bad --class {given[:60]!r}. Give one like paid:share=1,priority=1,tag.plan=pro."
            )
        if key.startswith("tag."):
            settings["tags"][key.removeprefix("tag.")] = value
        else:
            is_whole = key == "priority" and re.fullmatch(r"[+-]?\d{1,9}", value)
            settings[key] = int(value) if is_whole else value
    return settings


@dataclass(frozen=True)
class MultipliedTrafficOptions(TrafficOptions):
    speed: Annotated[float | None, Option(help="Play the trace this many times as fast.")] = None
    copies: Annotated[float | None, Option(help="Multiply the trace's requests by this.")] = None


@dataclass(frozen=True)
class _PaceOptions:
    requests: Annotated[int | None, Option(help="How many are scored (32).")] = None
    concurrency: Annotated[int | None, Option(help="A closed loop: this many at a time.")] = None
    rate: Annotated[float | None, Option(help="An open loop: Poisson arrivals a second.")] = None
    warm_up: Annotated[int | None, Option(help="Further requests that go first, unscored.")] = None


@dataclass(frozen=True)
class PacedTrafficOptions(MultipliedTrafficOptions, _PaceOptions):
    """With its bases in this order, `--help` lists the pace first."""


@dataclass(frozen=True)
class EndpointOptions(Group):
    panel = "Another server"
    api_key: Annotated[
        str | None, Option(help="Sent as a bearer token.", envvar="WORKBENCH_API_KEY")
    ] = None
    sample_rate: Annotated[int | None, Option(help="Of PCM with no stated rate (24000).")] = None
    extra_body: Annotated[
        str | None, Option(help='JSON for each request, such as {"stream": true}.')
    ] = None

    def endpoint(self, url: str, model: str | None) -> "Endpoint":
        try:
            body = json.loads(self.extra_body or "{}")
        except (ValueError, RecursionError):
            body = [None]  # which Endpoint refuses
        rate = {} if self.sample_rate is None else {"sample_rate": self.sample_rate}
        return workbench.Endpoint(url, model=model, api_key=self.api_key, extra_body=body, **rate)

    def check_unused(self, why: str) -> None:
        """An API key is allowed, since it may be in the environment for the app."""
        refuse_given({**vars(self), "api_key": None}, why)


@dataclass(frozen=True)
class TargetOptions(EndpointOptions):
    url: Annotated[
        str | None, Option(help="An OpenAI-compatible server. --model is then its model.")
    ] = None

    @contextmanager
    def open(self, engine: options.ServingOptions) -> "Iterator[Engine | Endpoint]":
        """The server at `--url`, or else a new engine."""
        if self.url is None:
            self.check_unused("needs --url")
            with workbench.Engine(**engine.given()) as ours:
                yield ours
        else:
            refuse_given({**vars(engine), "model": None}, "has no effect on a server")
            yield self.endpoint(self.url, engine.model)


@dataclass(frozen=True)
class CompareServerOptions(EndpointOptions):
    server_model: Annotated[str | None, Option(help="The servers' name for a model.")] = None


@dataclass(frozen=True)
class OutputOptions(Group):
    panel = "Results"
    outputs: Annotated[
        list[Path] | None,
        Option(
            "--output",
            "-o",
            help="Repeatable. .wbrun to replay, .html, .csv, .json, .trace.json for Perfetto, or "
            ".wav for the worst-served request with its gaps.",
        ),
    ] = None
    force: options.Force = False
    listen: Annotated[bool, Option("--listen", help="Get Whisper's word error rate.")] = False
    whisper_model: Annotated[str, Option(help="Whisper's hub id or folder.")] = DEFAULT_WHISPER
    as_json: options.Json = False


def refuse_given(unusable: Mapping[str, object], why: str) -> None:
    """Raise for the first of these options that was given. `why` says why it is unusable."""
    for name, value in unusable.items():
        if value is not None:
            raise WorkbenchError(f"--{name.replace('_', '-')} {why}. Leave it out.")
