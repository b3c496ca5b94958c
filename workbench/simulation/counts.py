"""What each catalog model's steps ask of a GPU. `make counts` writes `counts.json`."""

from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from workbench.scheduler.work import Phase
from workbench.simulation.costs import LinearCost
from workbench.simulation.description import FileSection, ModelDescription

COUNTS_FILE = Path(__file__).with_name("counts.json")


class StepCounts(FileSection):
    kernels: LinearCost
    launches: LinearCost  # calls that the host makes. A whole graph is one
    bytes: LinearCost  # read and written, apart from the KV cache
    bfloat16_flops: LinearCost
    float32_flops: LinearCost


class ModelCounts(FileSection):
    model: str
    voice: str  # whose weights were counted, in a family whose voices differ in size
    description: ModelDescription
    steps: dict[Literal["bfloat16", "float32"], dict[Phase, StepCounts]]


ALL_COUNTS = TypeAdapter(list[ModelCounts])


@cache
def shipped_counts() -> list[ModelCounts]:
    return ALL_COUNTS.validate_json(COUNTS_FILE.read_bytes())
