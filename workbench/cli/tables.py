"""Tables for a terminal."""

import re

from rich.console import Console
from rich.table import Column, Table

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f]")  # a shared file's text must not steer the terminal


def printable(text: str) -> str:
    return _CONTROL.sub(" ", text)


def print_table(columns: list[str], rows: list[list[str]]) -> None:
    """On a terminal that is too narrow for it, cells wrap. None is cut short."""
    table = Table(*(Column(printable(name), overflow="fold") for name in columns), box=None)
    table.columns[0].no_wrap = not any(" " in row[0] for row in rows)  # names stay whole, to copy
    for row in rows:
        table.add_row(*map(printable, row))
    console = Console(markup=False, emoji=False)
    if not console.is_terminal:
        console.width = 400  # a row to a line, for grep
    console.print(table)
