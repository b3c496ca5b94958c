"""A calibration: step times that were measured on one machine. These fields are its format."""

import os
from pathlib import Path
from statistics import pstdev
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from workbench.files import as_path, replacing
from workbench.models.footprint import Footprint
from workbench.planning.yaml_files import to_yaml
from workbench.scheduler.work import Phase
from workbench.simulation.costs import LinearCost, StepSize
from workbench.simulation.description import Count, FileSection, ModelDescription
from workbench.sizes import MOST_BYTES

_MOST_S = 3600
_Seconds = Annotated[float, Field(ge=0, le=_MOST_S)]
_Line = Annotated[str, Field(max_length=1000, pattern=r"^\P{Cc}*$")]
_Factors = Annotated[tuple[Annotated[float, Field(ge=0, le=1000)], ...], Field(min_length=1)]


class MeasuredCost(FileSection):
    seconds: LinearCost
    spread: _Factors  # measured over predicted time: the mean of each equal share of the steps
    steps: Count  # that were measured
    largest_batch: Count

    @property
    def deviation(self) -> float:
        """Of a step's time from its prediction, as a share of that."""
        return pstdev(self.spread)

    def draw_s(self, size: StepSize, chance: float) -> float:
        return self.seconds.of(size) * self.spread[int(chance * len(self.spread))]

    @model_validator(mode="after")
    def _is_plausible(self) -> Self:
        if any(term_s > _MOST_S for _, term_s in self.seconds):
            raise ValueError("a time is over an hour")
        return self


class CalibratedModel(FileSection):
    voice: _Line
    caveat: _Line = ""  # if its weights were dummies
    description: ModelDescription
    footprint: Footprint
    steps: dict[Phase, MeasuredCost]
    between_steps: MeasuredCost  # its units are the unfinished requests
    text_s: _Seconds
    request_s: _Seconds
    graphed: tuple[Phase, ...] = ()
    starts_early: ClassVar[bool] = False  # what that saves is in the measured times

    def step_s(self, phase: Phase, size: StepSize, chance: float) -> float:
        return self.steps[phase].draw_s(size, chance)

    def between_steps_s(self, batch: int, unfinished: int, chance: float) -> float:
        return self.between_steps.draw_s(StepSize(batch, unfinished), chance)

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        footprint, model = self.footprint, self.description
        phases = set(Phase) if model.text else {Phase.CONDITIONING, Phase.GENERATION}
        sizes = footprint.weights, footprint.unit_bytes, footprint.limits
        if not phases <= self.steps.keys() or any(each.keys() != set(Phase) for each in sizes):
            raise ValueError("a phase is missing")
        has_prompt = model.passages is not None or model.text is None
        if not (has_prompt == bool(model.prompt) == bool(footprint.kv)):
            raise ValueError("its description and its footprint disagree about a KV cache")
        rules = dict(model.prompt or ()) | dict(model.passages or ())
        for key in ("fixed_tokens", "delay_steps", "lookahead_frames", "lead_tokens"):
            if footprint.kv and (rules.get(key) or 0) > footprint.kv.most_tokens:
                raise ValueError(f"its {key} is more than its KV cache's most_tokens")
        counts = [footprint.segment_chars, 1000 * footprint.frame_s]
        counts += [model.text.max_chars, *model.text.opening_chars] if model.text else []
        counts += [kv.token_bytes, kv.usual_tokens, kv.least_tokens] if (kv := footprint.kv) else []
        counts += [kv.most_tokens, 1000 * kv.tokens_per_s] if kv else []
        amounts = [*footprint.weights.values(), *footprint.unit_bytes.values()]
        amounts += [footprint.audio_bytes_per_s, footprint.frame_bytes, footprint.stream_bytes]
        amounts += [footprint.voices_bytes, footprint.loading_bytes, footprint.head_cache_bytes]
        if not all(0 <= each <= MOST_BYTES for each in (*amounts, kv.state_bytes if kv else 0)):
            raise ValueError("a number of bytes in its footprint is out of range")
        for most in footprint.limits.values():
            counts += most.sizes
            counts += [most.max_requests, most.max_units, most.max_units_each]
            counts.append(1 + most.context_units)
        if not all(1 <= count <= 1e9 for count in counts) or footprint.frame_s > 10:
            raise ValueError("a size in its footprint or its text rules is out of range")
        return self


class Calibration(FileSection):
    """What `calibrate` measured. Save it, and give it to an engine as `device="sim:FILE"`."""

    format: Literal[1] = 1
    machine: _Line
    is_gpu: bool
    dtype: Literal["float32", "bfloat16"]
    memory_bytes: Annotated[int, Field(ge=1, le=2**50)]
    runtime_bytes: Annotated[int, Field(ge=0, le=2**50)]
    workbench: _Line  # the release that measured it
    models: Annotated[dict[_Line, CalibratedModel], Field(min_length=1)]

    def to_yaml(self) -> str:
        return to_yaml(
            {"format": self.format} | self.model_dump(mode="json", exclude_defaults=True)
        )

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Write it as YAML. Raises `WorkbenchError` for an existing file without `overwrite`."""
        with replacing(target := as_path(path, "The path"), overwrite=overwrite) as file:
            file.write(self.to_yaml().encode())
        return target
