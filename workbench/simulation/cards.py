"""GPUs' data sheets."""

from typing import Annotated, Literal

from pydantic import Field

from workbench.planning.settings import Bytes, NotBoolean
from workbench.simulation.description import FileSection
from workbench.sizes import MIB

_Tflops = Annotated[float, Field(ge=0.01, le=1e6), NotBoolean]
_Name = Annotated[
    str, Field(min_length=1, max_length=60, pattern=r"^\P{Cc}*$", coerce_numbers_to_str=True)
]


class Card(FileSection):
    """It is also the format of a user's own card."""

    format: Literal[1] = 1
    name: _Name  # such as 5090, which YAML reads as a number
    memory: Annotated[Bytes, Field(ge=256 * MIB)]
    bandwidth_gb_s: Annotated[float, Field(ge=1, le=1e6), NotBoolean]
    float32_tflops: _Tflops
    bfloat16_tflops: _Tflops | None = None  # dense, with float32 sums. None if it has no bfloat16


def _card(name: str, mib: int, gb_s: float, float32: float, bfloat16: float | None) -> Card:
    sheet = {"bandwidth_gb_s": gb_s, "float32_tflops": float32, "bfloat16_tflops": bfloat16}
    return Card.model_validate({"name": name, "memory": mib * MIB, **sheet})


# Speeds are NVIDIA's and AWS's, without sparsity. Memory is what the driver reports, which ECC
# makes less than the nominal size. The A100 is the 80 GB SXM, and the H100 and H200 are SXM.
CARDS = {
    card.name: card
    for card in [
        _card("T4", 15_360, 320, 8.1, None),
        _card("L4", 23_034, 300, 30.3, 121),
        _card("A10G", 23_028, 600, 31.5, 70),
        _card("L40S", 46_068, 864, 91.6, 362),
        _card("RTX 4090", 24_564, 1008, 82.6, 165),
        _card("A100", 81_920, 2039, 19.5, 312),
        _card("H100", 81_559, 3350, 67, 989),
        _card("H200", 143_771, 4800, 67, 989),
    ]
}


def find_card(name: str) -> Card | None:
    """Case, spaces, hyphens and "RTX" do not matter."""

    def plain(given: str) -> str:
        return "".join(filter(str.isalnum, given.upper())).removeprefix("RTX")

    return next((card for known, card in CARDS.items() if plain(known) == plain(name)), None)
