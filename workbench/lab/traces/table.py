"""Finds a trace's columns in CSV or JSON Lines, under the names that logs give them."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product, tee
from operator import itemgetter
from typing import Any

from workbench.errors import WorkbenchError

MAX_ROWS = 5_000_000
_TITLE_ROWS, _LINE_CHARS = 30, 20_000
_SEPARATORS = ",;\t|"
# For each field, the names that it may have, in order of preference. Case and spacing are ignored.
_NAMES = {
    "time": "timestamp datetime arrival arrivaltime arrivedat starttime startedat "
    "createdat time timelocal timeiso8601 planned at ts start started created epoch unixtime "
    "offset when t seconds second requesttime elapsed date",
    "date": "date day",
    "text": "text input inputtext prompt sentence utterance content message",
    "chars": "chars characters textlength textlen textchars inputlength inputchars numchars "
    "nchars charcount charactercount length len",
    "voice": "voice voicename voiceid speaker",
    "language": "language lang",
    "model": "model modelname modelid",
    "priority": "priority prio",
    "tags": "tags tag labels",
    "hangs_up_s": "hangup hangsup hungup hangupafter hangsupafter hungupafter",
    "text_s": "texts",
    "realtime": "realtime",
    "speaks": "speaks",
    "outcome": "outcome",
    "planned": "planneds",
    "run": "run",
    "id": "id",
    "audio_s": "audios",
}
_IN_EXPORTS_ONLY = ("id", "audio_s")
_LOG_MESSAGES = ("content", "message")  # beside a length, these are a log's own words
_MOMENT = re.compile(r"(?!.*\b00:00:00\b).*\d:\d\d|\d{9}")  # a time of day, or an epoch
_UNIT = re.compile(r"(s|secs?|seconds|ms|millis|milliseconds|us|ns|utc|iso)?")
_TAG_COLUMN = re.compile(r"tags?[._: ]+(.+)", re.IGNORECASE)
TAG_PREFIX = "tag "
_Fields = dict[str, tuple[int, str]]  # each one's position among the titles, and its unit
_JSON_GAP = re.compile(r"(?:[\s,\[\]\ufeff]|(?:#|//|```).*)*+")  # comment lines too


@dataclass(frozen=True, slots=True)
class Column:
    source: str
    title: str
    unit: str  # as its title gives it, such as "ms"
    cells: Sequence[str]
    row_numbers: Sequence[int]
    separator: str  # the file's, which says something about its decimal mark

    def bad(self, index: int, problem: str) -> WorkbenchError:
        cell = f"{self.title[:40]} is {repr(self.cells[index])[:60]}"
        return WorkbenchError(f"Row {self.row_numbers[index]} of {self.source}: {cell}. {problem}")

    def bad_cell(self, cell: str, problem: str) -> WorkbenchError:
        return self.bad(self.cells.index(cell), problem)


@dataclass(frozen=True, slots=True)
class Table:
    columns: dict[str, Column]  # by field. A column of one tag has `TAG_PREFIX` and the tag's name
    ignored: list[str]


def read_table(text: str, source: str) -> Table:
    text = text.lstrip("\ufeff")
    is_json = text.startswith("{", _end_of_gap(text, 0))
    table = _read_json(text, source) if is_json else _read_csv(text, source)
    if not table.columns["time"].cells:
        raise WorkbenchError(f"{source} has no requests under its header.")
    return table


def _find_fields(titles: Sequence[str], first_row: Sequence[str] = ()) -> _Fields:
    """A column named for a time may hold latencies, so one that holds moments is preferred."""
    plain = [re.sub(r"[\W_]", "", title.lower()) for title in titles]
    moments = {position for position, cell in enumerate(first_row) if _MOMENT.match(cell)}
    found: _Fields = {}
    for field, names in _NAMES.items():
        if field in _IN_EXPORTS_ONLY and "planned" not in found:
            continue
        taken, matches = {position for position, _ in found.values()}, []
        for name, (position, title) in product(names.split(), enumerate(plain)):
            unit = title.removeprefix(name)
            has_unit = field in ("time", "hangs_up_s") and _UNIT.fullmatch(unit)
            if title.startswith(name) and (has_unit or not unit) and position not in taken:
                matches.append((position, unit))
        if matches:
            found[field] = max(matches, key=lambda match: field == "time" and match[0] in moments)
    if "chars" in found and "text" in found and plain[found["text"][0]] in _LOG_MESSAGES:
        del found["text"]
    for position, title in enumerate(titles):
        if match := _TAG_COLUMN.fullmatch(title.strip()):
            found[TAG_PREFIX + match[1]] = position, ""
    return found


def _is_enough(fields: _Fields) -> bool:
    return "time" in fields and ("text" in fields or "chars" in fields)


def _lacks_columns(source: str, titles: Sequence[str]) -> WorkbenchError:
    lacks = "a text or its length" if "time" in _find_fields(titles) else "the time"
    return WorkbenchError(
        f"{source} has no column for {lacks}. Its columns are {repr(', '.join(titles))[:120]}. "
        "Name one `time`, and one `text` or `chars`."
    )


def _table(
    source: str,
    titles: Sequence[str],
    fields: _Fields,
    cells: Iterable[Sequence[str]],
    row_numbers: Sequence[int],
    separator: str,
) -> Table:
    columns = {
        field: Column(source, titles[position].strip(), unit, own, row_numbers, separator)
        for (field, (position, unit)), own in zip(fields.items(), cells, strict=True)
    }
    used = {position for position, _ in fields.values()}
    return Table(columns, [t.strip() for n, t in enumerate(titles) if n not in used and t.strip()])


def _check_count(count: int, source: str) -> None:
    if count > MAX_ROWS:
        raise WorkbenchError(f"{source} has over {MAX_ROWS:,} rows. Give a part of it.")


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _find_header(text: str, source: str) -> tuple[int, str, list[str]]:
    """The number of lines up to and with the header, its separator, and its titles."""
    lines = [line[:_LINE_CHARS] for line in text.split("\n", _TITLE_ROWS)[:_TITLE_ROWS]]
    tried = [
        (number, separator, _split(line, separator))
        for (number, line), separator in product(enumerate(lines, start=1), _SEPARATORS)
        if line.strip()
    ]
    if not tried:
        raise WorkbenchError(f"{source} is empty. Give a CSV, JSON Lines or .wbrun file.")
    for each in tried:
        if _is_enough(_find_fields(each[2])):
            return each
    nearest = max(tried, key=lambda each: (len(_find_fields(each[2])), -each[0], len(each[2])))
    raise _lacks_columns(source, nearest[2])


def _read_csv(text: str, source: str) -> Table:
    number, separator, titles = _find_header(text, source)
    ahead, lines = tee(islice(io.StringIO(text), number, None))
    first = next(filter(str.strip, ahead), "")[:_LINE_CHARS]
    del ahead  # or it would hold on to every line
    fields = _find_fields(titles, _split(first, separator))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    positions = [position for position, _ in fields.values()]
    pick, width, rows, row_numbers = itemgetter(*positions), len(titles), [], []
    try:
        for row in islice(reader, MAX_ROWS + 1):
            number += 1
            if len(row) != width:
                if "".join(row[width:]).strip():
                    raise WorkbenchError(
                        f"Row {number} of {source} has {len(row)} cells, and its header has "
                        f"{width}. Put quotes around a cell that has {separator!r} in it."
                    )
                row += [""] * (width - len(row))
            if (row[0].strip() or "".join(row).strip()) and row != titles:  # logs may be joined
                rows.append(pick(row))
                row_numbers.append(number)
    except csv.Error as error:
        raise WorkbenchError(
            f"Row {number + 1} of {source} cannot be read: {error}. Check its quotes."
        ) from None
    _check_count(number, source)
    cells = ([row[n].strip() for row in rows] for n in range(len(positions)))
    return _table(source, titles, fields, cells, row_numbers, separator)


def _read_json(text: str, source: str) -> Table:
    records, row_numbers = [], []
    for number, record in _json_records(text, source):
        if not isinstance(record, dict):
            raise WorkbenchError(f"Row {number} of {source} is not a JSON object.")
        records.append(record)
        row_numbers.append(number)
    titles = list(dict.fromkeys(key for record in records for key in record))
    firsts = {key: value for record in reversed(records[:100]) for key, value in record.items()}
    first_row = [str(firsts.get(title)) for title in titles]
    if not _is_enough(fields := _find_fields(titles, first_row)):
        raise _lacks_columns(source, titles)
    cells = (_json_cells(records, titles[position]) for position, _ in fields.values())
    return _table(source, titles, fields, cells, row_numbers, ",")


def _json_records(text: str, source: str) -> Iterator[tuple[int, object]]:
    """The objects, which may each span lines, or be in one array. Numbers stay text."""
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)
    _check_count(text.count("\n"), source)
    at, ended, number = 0, 0, 1
    while (start := _end_of_gap(text, ended)) < len(text):
        number += text.count("\n", at, at := start)
        try:
            record, ended = decoder.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            problem = getattr(error, "msg", "it is nested too deeply").lower().removesuffix(" at")
            raise WorkbenchError(f"Row {number} of {source} is not JSON: {problem}.") from None
        yield number, record


def _end_of_gap(text: str, start: int) -> int:
    gap = _JSON_GAP.match(text, start)
    assert gap
    return gap.end()


def _json_cells(records: list[dict[str, Any]], key: str) -> list[str]:
    values = (record.get(key) for record in records)
    encode = json.JSONEncoder().encode
    return [v.strip() if isinstance(v, str) else "" if v is None else encode(v) for v in values]
