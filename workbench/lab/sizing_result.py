"""What `size` found: its figures, its sentences and its graph."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from workbench.lab.formatting import counted, duration
from workbench.lab.tables import SIMULATED_NOTES, ResultTable

if TYPE_CHECKING:
    import plotly.graph_objects as go


@dataclass(frozen=True, slots=True)
class CurvePoint:
    listeners: float  # on one device
    p50_s: float | None  # of first audio
    p95_s: float | None
    meets_target: bool


@dataclass(frozen=True, slots=True)
class DeviceSizing:
    """The answer for one kind of device. A count is None if no number of them would do."""

    name: str
    basis: Literal["calibrated", "estimated"]
    devices: int | None = None
    devices_range: tuple[int | None, int | None] = (None, None)  # hopeful, and cautious
    has_range: bool = False  # false for a calibration, and for one end of an estimate's range
    listeners_each: float = 0.0  # the most that one device holds
    listeners_each_range: tuple[float, float] = (0.0, 0.0)
    first_audio_s: dict[str, float | None] | None = None  # with the listeners spread over `devices`
    p95_range_s: tuple[float, float] | None = None
    binds: Literal["time", "memory"] = "time"
    price: float | None = None  # of one device, an hour
    profile: str = ""  # YAML
    curve: list[CurvePoint] = field(default_factory=list)
    problem: str = ""
    caveat: str = ""
    listeners: float = 0.0  # on all the devices
    classes: dict[str, dict[str, Any]] = field(default_factory=dict)  # as in a run's figures
    notes: list[str] = field(default_factory=list)  # about a trace

    @property
    def cost(self) -> float | None:
        """Of all the devices, an hour."""
        return None if self.price is None or self.devices is None else self.price * self.devices

    def with_range(
        self, middle: Any, ends: tuple[Any, Any] | None, show: Callable[[Any], str]
    ) -> str:
        def shown(value: Any) -> str:
            return "no number" if value is None else show(value)

        if not self.has_range or ends is None or ends == (None, None):
            return shown(middle)
        return f"{shown(middle)} ({shown(ends[0])} to {shown(ends[1])})"


@dataclass(frozen=True, repr=False)
class Sizing:
    """`cards` has an answer for each GPU. `devices` and `devices_range` are those of the `best`."""

    model: str
    listeners: int
    speech_share: float
    target_s: float
    cards: list[DeviceSizing]
    traffic: str = ""  # the trace that it is for, whose busiest stretch has that many `listeners`
    is_simulated = True

    def __repr__(self) -> str:
        return f"<Sizing: {self.verdict}>"

    @property
    def best(self) -> DeviceSizing:
        """The cheapest, or without prices the one that takes the fewest devices."""
        able = [card for card in self.cards if card.devices]
        return min(able, key=lambda card: (card.cost or 0, card.devices), default=self.cards[0])

    @property
    def devices(self) -> int | None:
        return self.best.devices

    @property
    def devices_range(self) -> tuple[int | None, int | None]:
        return self.best.devices_range

    @property
    def basis(self) -> str:
        return " and ".join(dict.fromkeys(card.basis for card in self.cards))

    @property
    def figures(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "verdict": self.verdict,
            "is_simulated": self.is_simulated,
            "basis": self.basis,
            "gpu": self.best.name,
            "devices": self.devices,
            "devices_range": [*self.devices_range],
            **asdict(self),
            "cards": [asdict(card) | {"cost": card.cost} for card in self.cards],
        }

    @property
    def verdict(self) -> str:
        best, crowd = self.best, f"{counted(self.listeners, 'listener')} of {self.model}"
        if self.traffic:
            peak = f" ({counted(self.listeners, 'listener')} at its busiest)" * bool(self.listeners)
            crowd = f"the traffic of {self.traffic}{peak} on {self.model}"
        opening = f"Simulated ({best.basis})."
        if best.devices is None or best.first_audio_s is None:
            names = " or ".join(card.name for card in self.cards)
            hopes = [f"{n:,} × {c.name}" for c in self.cards if (n := c.devices_range[0])]
            hope = f" At the hopeful end, {' or '.join(hopes)} would." if hopes else ""
            return f"{opening} No number of {names} serves {crowd} within the target.{hope}"
        count = best.with_range(best.devices, best.devices_range, "{:,}".format)
        return (
            f"{opening} For {crowd}, take {count} × {best.name}. "
            f"Expect p95 first audio of about {duration(best.first_audio_s['p95'])}."
        )

    @property
    def table(self) -> ResultTable:
        columns = [self._cells(card) for card in self.cards]
        labels = dict.fromkeys(label for each in sorted(columns, key=len)[::-1] for label in each)
        rows = [[label, *(each.get(label, "–") for each in columns)] for label in labels]
        return ResultTable(["", *(f"{card.name}, {card.basis}" for card in self.cards)], rows)

    @staticmethod
    def _cells(card: DeviceSizing) -> dict[str, str]:
        cells = {"Devices": card.with_range(card.devices, card.devices_range, "{:,}".format)}
        if first_s := card.first_audio_s:
            each = card.listeners_each, card.listeners_each_range
            cells["Listeners that each holds"] = card.with_range(*each, "{:,.0f}".format)
            cells["First audio p50"] = duration(first_s["p50"])
            cells["First audio p95"] = card.with_range(first_s["p95"], card.p95_range_s, duration)
        for name, own in card.classes.items():
            cells[f"{name}: first audio p95"] = duration(own["first_audio_s"]["p95"])
        cells["What binds"] = card.binds
        if (price := card.price) is not None and card.devices:
            counts = card.devices, card.devices_range
            cells["Price an hour"] = card.with_range(*counts, lambda n: f"{n * price:,.2f}")
        return cells

    @property
    def findings(self) -> list[str]:
        lines = [f"{c.name}: {note}" for c in self.cards for note in (c.problem, c.caveat) if note]
        lines += self.best.notes
        target = f"p95 first audio within {duration(self.target_s)} and 99% of streams smooth"
        if self.traffic:
            lines.append(f"The target is {target}. The counts allow for no spare.")
        else:
            lines.append(
                f"The target is {target}, with speech in {100 * self.speech_share:g}% of each "
                "call. The counts allow for no peak and no spare."
            )
        lines += [SIMULATED_NOTES[basis] for basis in dict.fromkeys(c.basis for c in self.cards)]
        if any(card.has_range for card in self.cards):
            lines.append("Each range spans the hopeful and the cautious assumptions.")
        return lines

    def view(self) -> dict[str, Any]:
        """The JSON that the Memory tab shows."""
        return self.figures | {"table": self.table._asdict(), "findings": self.findings}

    def plot(self) -> "go.Figure":
        """First audio against the listeners on one device, for each card."""
        from workbench.lab.display import plot_sizing

        return plot_sizing(self.figures["cards"], self.target_s)

    def _repr_html_(self) -> str:
        from workbench.lab.display import to_html_table

        return to_html_table(self.verdict, self.table, self.findings)

    def _ipython_display_(self) -> None:
        from IPython.display import publish_display_data

        table = {"text/html": self._repr_html_(), "text/plain": repr(self)}
        publish_display_data(table)  # type: ignore[no-untyped-call]
        self.plot().show()
