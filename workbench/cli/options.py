"""Options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from workbench.cli.groups import Group

Model = Annotated[
    str | None,
    Option(help="A catalog name, a hub id, a file, a folder or a profile. piper if not given."),
]
Voice = Annotated[
    str | None, Option(help="A name from `workbench voices list`, a blend, or seed:N.")
]
VoicesDir = Annotated[Path | None, Option(help="A folder with more voices.")]
Device = Annotated[
    str | None,
    Option(help="cpu, cuda, cuda:N, or a simulated one such as sim:H100. CUDA if there is one."),
]
RealDevice = Annotated[str | None, Option(help="cpu, cuda or cuda:N. CUDA if there is one.")]
Dtype = Annotated[str | None, Option(help="float32 or bfloat16. Chosen for the device.")]
LoadFormat = Annotated[
    str | None, Option(help="dummy runs random weights, with no download. Its sound is noise.")
]
Backend = Annotated[str | None, Option(help="native or vllm, for autoregressive generation.")]
Profile = Annotated[str | None, Option(help="A YAML file, or a name such as throughput.")]
Policy = Annotated[
    str | None, Option(help="deadline (the default), round-robin, fcfs or a plugin's name.")
]
Memory = Annotated[str | None, Option(help="The budget, such as 8GiB or 0.5. All by default.")]
Force = Annotated[bool, Option("--force", help="Replace what already has that name.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Language = Annotated[str | None, Option(help="An ISO code such as en.")]


@dataclass(frozen=True)
class EngineOptions(Group):
    """Arguments of `Engine`, by their names there."""

    panel = "Engine"
    model: Model = None
    profile: Profile = None
    memory: Memory = None
    voices_dir: VoicesDir = None
    device: Device = None
    dtype: Dtype = None
    load_format: LoadFormat = None
    backend: Backend = None


@dataclass(frozen=True)
class ServingOptions(EngineOptions):
    """The further arguments of `Engine` that matter with many listeners at once."""

    policy: Policy = None
    replicas: Annotated[
        int | None, Option(min=1, help="Run this many engines on Ray, with a GPU each if any.")
    ] = None
    ray_address: Annotated[
        str | None, Option(help="HOST:PORT or auto, for replicas on a Ray cluster that is running.")
    ] = None
