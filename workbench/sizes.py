"""Parses and formats amounts of memory."""

import math
import re

from workbench.errors import WorkbenchError

MIB, GIB = 2**20, 2**30
_SIZE = re.compile(r"(\d*\.?\d+(?:e\+?\d{1,2})?)\s*(%|b|[kmgt](?:ib?|b)?)?", re.ASCII)
_LEAST_BYTES, MOST_BYTES = MIB, 2**50

Amount = int | float  # bytes, or a fraction of the device


def parse_amount(given: object, what: str = "memory") -> Amount:
    """`24GiB` and `24G` are powers of two, and `24GB` of ten. `0.8` and `80%` are fractions."""
    is_plain = isinstance(given, str | int | float) and len(str(given)) < 40
    if is_plain and (match := _SIZE.fullmatch(str(given).strip().lower())):
        number, unit = float(match[1]), match[2] or ""
        if unit == "%" or (not unit and number <= 1):
            if 0 < (fraction := number / 100 if unit else number) <= 1:
                return fraction
        else:
            base = 1000 if len(unit) == 2 and unit[1] == "b" else 1024
            size: float = number * base ** "bkmgt".index(unit[:1] or "b")
            if _LEAST_BYTES <= size <= MOST_BYTES:
                return round(size)
    shown = repr(given)[:40] if isinstance(given, str | int | float) else type(given).__name__
    raise WorkbenchError(
        f"Bad {what} {shown}. Give a size with its unit, such as 24GiB, or a fraction such as 0.8."
    )


def to_bytes(amount: Amount, whole_bytes: int) -> int:
    return amount if isinstance(amount, int) else round(amount * whole_bytes)


def show(num_bytes: float) -> str:
    if num_bytes >= GIB:
        return f"{num_bytes / GIB:.2f} GiB"
    return f"{num_bytes / MIB:.{0 if num_bytes >= 10 * MIB else 1}f} MiB"


def as_setting(num_bytes: int) -> str:
    """Rounded up, in a form that `parse_amount` reads."""
    if num_bytes >= 4 * GIB:
        return f"{math.ceil(10 * num_bytes / GIB) / 10:g}GiB"
    return f"{math.ceil(num_bytes / MIB)}MiB"
