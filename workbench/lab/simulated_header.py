"""The response header with which a server says that its device is simulated."""

from collections.abc import Sequence
from urllib.parse import quote, unquote

from workbench.lab.run import SimulatedOn

SIMULATED_HEADER = "X-Workbench-Simulated"
_MOST_CHARS, _MOST_SWITCHES = 100, 8


def write_header(basis: str, device: str, switches: Sequence[str]) -> str:
    """Such as `estimated; device=RTX%204090; switch=no-graphs`. A user chooses a card's name."""
    name = quote(device[:_MOST_CHARS], safe="", errors="replace")
    return "; ".join([basis, f"device={name}", *(f"switch={each}" for each in switches)])


def read_header(value: str) -> SimulatedOn:
    """Any value means a simulation, and one that is not understood counts as an estimate."""
    basis, *parts = (part.strip() for part in value.split(";"))

    def values(key: str) -> list[str]:
        given = (unquote(part.removeprefix(key)) for part in parts if part.startswith(key))
        return ["".join(filter(str.isprintable, each))[:_MOST_CHARS] for each in given]

    return SimulatedOn(
        basis="calibrated" if basis == "calibrated" else "estimated",
        device=next(filter(None, values("device=")), "an unnamed device"),
        switches=values("switch=")[:_MOST_SWITCHES],
    )
