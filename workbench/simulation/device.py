"""A simulated device, from a name such as `sim:H100` or `sim:machine.yaml`."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from workbench.defaults import SIMULATED
from workbench.errors import WorkbenchError, unknown_name
from workbench.models.contract import Placement
from workbench.models.footprint import Footprint
from workbench.planning.profiles import Profile, full_name
from workbench.planning.runtime import GPU_RUNTIME_BYTES, DeviceMemory
from workbench.planning.settings import split_switches
from workbench.simulation.calibration import Calibration
from workbench.simulation.cards import CARDS, Card, find_card
from workbench.simulation.costs import StepTimes
from workbench.simulation.counts import shipped_counts
from workbench.simulation.description import ModelDescription
from workbench.simulation.estimates import EstimatedTimes, Outlook
from workbench.simulation.files import read_device

Basis = Literal["calibrated", "estimated"]


@dataclass(frozen=True, slots=True)
class SimulatedModel:
    description: ModelDescription
    footprint: Footprint
    times: StepTimes
    caveat: str = ""


@dataclass(frozen=True, slots=True)
class SimulatedDevice:
    """`basis` is "calibrated" or "estimated", and `label` says that with the device's name."""

    source: Card | Calibration
    spec: str  # as a `device`, without its switches
    outlook: Outlook = "middle"
    has_graphs: bool = True
    has_raw_voices: bool = False  # each request brings a voice that no other has had
    seed: int = 0  # of the spread of calibrated times

    def __repr__(self) -> str:
        return f"<simulated {self.label}>"

    @property
    def basis(self) -> Basis:
        return "estimated" if isinstance(self.source, Card) else "calibrated"

    @property
    def name(self) -> str:
        return self.source.name if isinstance(self.source, Card) else self.source.machine

    @property
    def switches(self) -> list[str]:
        is_on = {
            self.outlook: self.outlook != "middle",
            "no-graphs": not self.has_graphs,
            "raw-voices": self.has_raw_voices,
        }
        return [name for name, value in is_on.items() if value]

    @property
    def device(self) -> str:
        return ",".join([self.spec, *self.switches])

    @property
    def public_name(self) -> str:
        """As `device`, without the folder of its file."""
        return SIMULATED + Path(self.device.removeprefix(SIMULATED)).name

    @property
    def label(self) -> str:
        return ", ".join([self.name, self.basis, *self.switches])

    @property
    def has_range(self) -> bool:
        return self.basis == "estimated" and self.outlook == "middle"

    @property
    def is_gpu(self) -> bool:
        return isinstance(self.source, Card) or self.source.is_gpu

    @property
    def memory(self) -> DeviceMemory:
        total = self.source.memory if isinstance(self.source, Card) else self.source.memory_bytes
        return DeviceMemory(self.is_gpu, total, 0, total)

    @property
    def runtime_bytes(self) -> int:
        return GPU_RUNTIME_BYTES if isinstance(self.source, Card) else self.source.runtime_bytes

    def placement(self, dtype: str | None, backend: str = "native") -> Placement:
        """Where a family would put its weights, if the device were real."""
        if backend != "native":
            raise WorkbenchError("A simulated device has only the native backend. Leave it out.")
        if isinstance(self.source, Calibration):
            dtypes: list[str] = [self.source.dtype]
        else:
            dtypes = ["bfloat16", "float32"] if self.source.bfloat16_tflops else ["float32"]
        if dtype not in (None, "auto", *dtypes):
            raise WorkbenchError(
                f"The simulated {self.name} has no dtype {str(dtype)[:40]!r}. "
                f"Give {' or '.join(dtypes)}."
            )
        chosen = dtypes[0] if dtype in (None, "auto") else str(dtype)
        return Placement("cuda:0" if self.is_gpu else "cpu", chosen)

    def as_real(self, profile: Profile) -> Profile:
        """The profile for a real device of this kind and size, which the planner takes."""
        given = profile.settings
        return profile.overridden(
            device="cuda" if self.is_gpu else "cpu",
            dtype=self.placement(given.dtype).dtype,
            memory=self.memory.budget(given.memory, self.runtime_bytes).total_bytes,
        )

    def model(
        self, name: str, voice: str, dtype: str, estimate: Callable[[str], Footprint]
    ) -> SimulatedModel:
        """`estimate` gives the model's footprint with a voice. Voices can differ in their costs."""

        def is_alike(other: str) -> bool:
            return other == voice or estimate(other).weights == estimate(voice).weights

        if isinstance(self.source, Calibration):
            known = {full_name(each): own for each, own in self.source.models.items()}
            if (own := known.get(full_name(name))) is None:
                names = ", ".join(Path(each).name for each in self.source.models)
                raise WorkbenchError(
                    f"The calibration has {names}, and not {name}. "
                    "Measure that too, with `workbench calibrate`."
                )
            if own.description.voices_are_networks and not is_alike(own.voice):
                raise WorkbenchError(
                    f"The calibration is of the voice {own.voice}, and {voice} has a network of "
                    "another size. Measure it with `workbench calibrate --voice`."
                )
            return SimulatedModel(own.description, own.footprint, own, own.caveat)
        for counts in shipped_counts():
            if counts.model == name and is_alike(counts.voice):
                footprint = estimate(voice)
                if not self.has_graphs:
                    footprint = replace(footprint, graphed=frozenset())
                steps = next(each for kind, each in counts.steps.items() if kind == dtype)
                times = EstimatedTimes(self.source, steps, footprint, self.outlook, self.has_graphs)
                return SimulatedModel(counts.description.with_real_weights(), footprint, times)
        raise WorkbenchError(
            f"There is no estimate for {name}: only the catalog's models and the default language "
            "model have been counted. Measure it with `workbench calibrate`."
        )


def find_simulated(device: object) -> SimulatedDevice | None:
    """None if the device is a real one."""
    if isinstance(device, SimulatedDevice):
        return device
    if isinstance(device, Calibration):
        return SimulatedDevice(device, f"{SIMULATED}calibration")
    if not (isinstance(device, str) and device.startswith(SIMULATED)):
        return None
    name, switches = split_switches(device)
    card = find_card(name)
    found = SimulatedDevice(card or _read_file(name), SIMULATED + (card.name if card else name))
    if {"hopeful", "cautious"} <= switches:
        raise WorkbenchError(f"The device {device[:200]!r} is hopeful and cautious. Choose one.")
    if found.basis == "calibrated" and (unusable := sorted(switches - {"raw-voices"})):
        raise WorkbenchError(f"{unusable[0]} is for an estimate, and {name} is a calibration.")
    outlook: Outlook = "hopeful" if "hopeful" in switches else "middle"
    return replace(
        found,
        outlook="cautious" if "cautious" in switches else outlook,
        has_graphs="no-graphs" not in switches,
        has_raw_voices="raw-voices" in switches,
    )


def _read_file(name: str) -> Card | Calibration:
    path = Path(os.path.expanduser(name))
    if not (name and (os.path.exists(path) or path.suffix.lower() in (".yaml", ".yml"))):
        hint = (
            "A simulated device can also be a calibration's or a card's YAML file. After a comma "
            "it may have hopeful, cautious, no-graphs or raw-voices."
        )
        raise unknown_name("GPU", name, CARDS, hint)
    return read_device(path)
