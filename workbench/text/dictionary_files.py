"""Pronunciations as users write them down: a typed list, a spreadsheet's table, or JSON."""

import csv
import io
import json
from collections.abc import Iterator

import regex

from workbench.errors import WorkbenchError, one_line

_SEPARATORS = "=\t;,:"  # in order of preference
_MAX_HEADER_ROW = 10
_REMARK = r"s?(?: ?\(.*\))?"  # as in "Words (as typed)"
_WORD_HEADING = regex.compile(f"(?i)(?:word|term|phrase|text|name|written|original){_REMARK}")
_RESPELLING_HEADING = regex.compile(
    f"(?i)(?:respelling|pronunciation|ipa|replacement|spoken|alias|sounds like|say as){_REMARK}"
)
_SHORT_HEADINGS = ("say", "said", "reading")  # only beside a word heading: `sed = said` is an entry
# A comment, a Markdown fence, or Excel's note of its separator.
_NO_ENTRY = regex.compile(r'# |// |```\w*$|"?sep=.?"?$')
_EQUALS = regex.compile("(?<=.)(?:=>|=|->|→)")
_QUOTED = regex.compile(r'(?m)(?<=(?:^|[=\t;,:]) ?)(?:"[^"]*")+')

_Row = tuple[int, list[str]]  # the number of its first line, and its cells


def parse_pronunciations(text: str, name: str) -> dict[str, str]:
    """Lines of `word = respelling`, two columns from a spreadsheet, or a JSON object."""
    lines = [
        "\n" if _NO_ENTRY.match(line.strip()) else line for line in io.StringIO(text, newline=None)
    ]
    if (content := "".join(lines)).lstrip().startswith("{"):
        try:
            return dict(json.loads(content))
        except (ValueError, RecursionError) as error:
            raise WorkbenchError(f"{name} is not valid JSON: {one_line(error)}.") from None
    separator = _separator(lines)
    is_table = separator != "="
    typed_rows = enumerate(map(_split_entry, lines), start=1)
    rows = _table_rows(lines, separator, name) if is_table else typed_rows
    entries = {}
    for number, cells in _entry_rows([row for row in rows if any(row[1])], is_table):
        if len(cells) < 2 or (cells[1] and not cells[0]):
            shown = lines[number - 1].strip()[:40]
            raise WorkbenchError(
                f"Line {number} of {name}, {shown!r}, is no entry. Write: word = respelling"
            )
        if cells[1]:  # further columns are the user's notes
            entries[cells[0]] = cells[1]
    return entries


def _separator(lines: list[str]) -> str:
    """The separator that gives a header, or else the one that most lines have outside quotes."""
    top = [line.replace('"', "") for line in lines if line.strip()][:_MAX_HEADER_ROW]
    bare = _EQUALS.sub("=", _QUOTED.sub("_", "".join(lines))).split("\n")

    def rank(mark: str) -> tuple[bool, int]:
        has_header = any(_named_columns([*map(str.strip, line.split(mark))]) for line in top)
        return has_header, sum(mark in line for line in bare)

    return max(_SEPARATORS, key=rank)


def _split_entry(line: str) -> list[str]:
    """A typed `word = respelling`, or a row that was pasted in from a spreadsheet."""
    cells = _EQUALS.split(line, maxsplit=1) if _EQUALS.search(line) else line.split("\t")
    return [cell.strip().strip('"') for cell in cells]


def _table_rows(lines: list[str], separator: str, name: str) -> Iterator[_Row]:
    reader = csv.reader([*lines, ""], delimiter=separator, skipinitialspace=True)
    number = 1
    try:
        for cells in reader:
            if cells and reader.line_num > len(lines):  # the added empty line is inside a cell
                raise csv.Error("a quotation mark is never closed")
            tidy = [" ".join(cell.split()) for cell in cells]
            yield number, _split_entry(cells[0]) if len(cells) == 1 else tidy
            number = reader.line_num + 1
    except csv.Error as error:
        raise WorkbenchError(f"Line {number} of {name} is not valid CSV: {error}.") from None


def _entry_rows(rows: list[_Row], is_table: bool) -> list[_Row]:
    """The rows below any title and header, with the word first and the respelling second."""
    for index, (_, header) in enumerate(rows[: _MAX_HEADER_ROW if is_table else 1]):
        if columns := _named_columns(header):
            return [
                (number, [cells[at] if at < len(cells) else "" for at in columns])
                for number, cells in rows[index + 1 :]
                if cells != header
            ]
    rows = rows[_count_titles(rows, is_table) :]
    if is_table:  # a table may start in any column
        first = min((next(at for at, c in enumerate(cells) if c) for _, cells in rows), default=0)
        rows = [(number, cells[first:]) for number, cells in rows]
    has_header = rows and len(rows[0][1]) > 1 and _RESPELLING_HEADING.fullmatch(rows[0][1][1])
    return rows[1:] if has_header else rows


def _count_titles(rows: list[_Row], is_table: bool) -> int:
    """In a typed list, a title needs a blank line below it. Otherwise it is a mistyped entry."""
    if is_table:
        return next((at for at, (_, cells) in enumerate(rows) if sum(map(bool, cells)) > 1), 0)
    return int(len(rows) > 1 and len(rows[0][1]) == 1 and rows[1][0] > rows[0][0] + 1)


def _named_columns(cells: list[str]) -> tuple[int, int] | None:
    """The columns of the word and of the respelling, if this row is a header that names both."""
    words = [at for at, cell in enumerate(cells) if _WORD_HEADING.fullmatch(cell)]
    respellings = [
        at
        for at, cell in enumerate(cells)
        if _RESPELLING_HEADING.fullmatch(cell) or cell.lower() in _SHORT_HEADINGS
    ]
    return (words[0], respellings[0]) if words and respellings else None
