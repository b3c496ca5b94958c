import csv
import io
import json
import random
import time
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench import Load, WorkbenchError
from workbench.lab.prompts import PROMPTS, text_of_length
from workbench.lab.traces import files, table
from workbench.lab.traces.log import read_log


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        (path := tmp_path / "calls.csv").write_bytes(text.encode(encoding))
        return Load.from_file(path, **options)

    return read


def with_times(*cells, title="time"):
    return f"{title};text\n" + "".join(f"{cell};Hi.\n" for cell in cells)


def test_every_column_reaches_its_request_in_order_of_time(read):
    load = read(
        "Timestamp,Input Text,Text length,Voice,Model,Priority,Tags,tag.team,Hang-up (ms),Cost\n"
        '12.5,"Later, then.",,amy,kokoro,2,"plan=paid, note=a,b",red,1500,3\n'
        "10,,40,,,,,,,3\n"
        '10,Second.,,NULL,,-1,"{""n"": 1}",,,3\n'
    )
    sized, second, later = load.request_specs()
    assert (load.arrivals_s(), load.requests) == ([0, 0, 2.5], 3)
    assert (len(sized.text), sized.priority, sized.tags, sized.hangs_up_s) == (40, 0, {}, None)
    assert (second.text, second.voice, second.priority) == ("Second.", None, -1)
    assert (later.text, later.voice, later.model) == ("Later, then.", "amy", "kokoro")
    assert (later.priority, later.hangs_up_s, second.tags) == (2, 1.5, {"n": "1"})
    assert later.tags == {"plan": "paid", "note": "a,b", "team": "red"}
    assert load.trace.notes == ("These columns are not used: Cost.",)
    assert load.describe() == "3 requests in 2.5 s of calls.csv, seed 0"


@pytest.mark.parametrize("as_array", [False, True])
def test_json_rows_may_differ_in_their_keys(read, as_array):
    rows = [
        {"ts": 1700000001.5, "chars": 9, "hung_up": True, "realtime": False, "tags": ["vip"]},
        {"ts": 1700000000, "text": "Hi\u2028you.", "tags": {"n": 1, "a": None}, "text_s": 2},
    ]
    lines = "# From the gateway\n" + "\n\n".join(
        json.dumps(row, ensure_ascii=False) for row in rows
    )
    load = read(json.dumps(rows, indent=2) if as_array else lines)
    first, second = load.request_specs()
    assert (load.arrivals_s(), first.text, first.tags) == ([0, 1.5], "Hi\u2028you.", {"n": "1"})
    assert (first.tokens()[-1][0], first.realtime, first.hangs_up_s) == (2, True, None)
    assert (second.tags, second.realtime, second.hangs_up_s) == ({"vip": ""}, False, 1)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "0", "1.000,25"], [0, 1.5, 1000.25]),
        (["1,250", "2,500"], [0, 1.25]),
        (["\u22121,5", "2"], [0, 3.5]),
        (["1,000.5", "999"], [0, 1.5]),
        (["1700000000250", "1700000000000"], [0, 0.25]),
        (["1700000000000000000", "1700000002000000000"], [0, 2]),
        (["2025-01-31T14:03:22.5Z", "2025-01-31T15:03:23+01:00"], [0, 0.5]),
        (["2025-01-31 23:59:59,750", "2025-02-01 00:00:00,000"], [0, 0.25]),
        (["1/31/2025 11:59:59 PM", "2/1/2025 12:00:01 AM"], [0, 2]),
        (["31/01/25 23:59:59", "01/02/25 00:00:01"], [0, 2]),
        (["01.02.2025 23:59:59", "02.02.2025 00:00:01"], [0, 2]),
        (["01/02/2025 10:00:00", "01/02/2025 10:00:03"], [0, 3]),
        (["31/Jan/2025:14:03:22 +0000", "31/Jan/2025:09:03:24 -0500"], [0, 2]),
        (["Fri, 31 Jan 2025 23:59:59 GMT", "Sat, 01 Feb 2025 00:00:00 GMT"], [0, 1]),
        (["January 31, 2025 at 12:59:59 PM", "January 31, 2025 at 1:00:00 PM"], [0, 1]),
        (["23:59:58", "0:00:01"], [0, 3]),
        (["8:00:00", "21:00:00"], [0, 13 * 3600]),
        (["1/31/2025 14:03"] * 3 + ["1/31/2025 14:04"], [0, 20, 40, 60]),
    ],
)
def test_times_are_read_as_they_were_meant(read, cells, expected):
    assert read(with_times(*cells)).arrivals_s() == expected


def test_a_title_can_give_the_unit_and_a_date_can_have_its_own_column(read):
    assert read(with_times(0, 1500, title="Time (ms)")).arrivals_s() == [0, 1.5]
    assert read(with_times(45321.5, 45322.123456, title="time_s")).requests == 2
    text = "date,time,chars\n2025-01-30,14:00:00,5\n2025-01-31,14:00:01,5\n"
    assert read(text).arrivals_s() == [0, 86_401]


def test_a_row_with_nothing_to_speak_is_left_out_and_counted(read):
    load = read("time,text,chars,speaks,tags\n0,,0,,\n1,A,,,n=1\n2,,,,\n3,B,,no,\n5,,4,,n=2\n")
    assert load.arrivals_s() == [0, 4]
    assert [each.tags for each in load.request_specs()] == [{"n": "1"}, {"n": "2"}]
    assert load.trace.notes == ("It leaves out 3 requests with nothing to speak.",)


def test_an_unclear_day_and_month_is_never_guessed(read):
    text = with_times("01/02/2025 10:00:00", "02/02/2025 10:00:00")
    with pytest.raises(WorkbenchError, match=r"Row 3 of .*unclear.*date-order.*dmy or mdy"):
        read(text)
    assert read(text, date_order="dmy").arrivals_s() == [0, 86_400]
    assert read(text, date_order="mdy").arrivals_s() == [0, 31 * 86_400]
    with pytest.raises(WorkbenchError, match="Unknown date order"):
        read(text, date_order="us")


@pytest.mark.parametrize(
    ("encoding", "separator", "end"),
    [("utf-8-sig", ",", "\r\n"), ("utf-16", "\t", "\r\n"), ("cp1252", ";", "\r")],
)
def test_a_spreadsheets_file_is_read_like_a_clean_one(read, encoding, separator, end):
    file, text = io.StringIO(), 'Un café très "serré", s\'il vous plaît;\nà côté.'
    rows = [["Calls in May"], [], [" Time ", "TEXT", ""], ["0,5", text, ""], ["", "", ""], [2, "B"]]
    csv.writer(file, delimiter=separator, lineterminator=end, quoting=csv.QUOTE_ALL).writerows(rows)
    load = read(file.getvalue(), encoding)
    assert (load.arrivals_s(), [s.text for s in load.request_specs()]) == ([0, 1.5], [text, "B"])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        ("time,text\n", "no requests"),
        ("when,cost\n1,2\n", "no column for a text or its length. Its columns are 'when, cost'"),
        ("0,Hello\n", "no column for the time"),
        ("time,text\n0,A\n\nsoon,B\n", "Row 4 of .*time is 'soon'"),
        ("time,text\n0,A\n,B\n", "Row 3 of .*time is ''"),
        ("time,text\n0,A\nnan,B\n", "Row 3 of"),
        ("time,text\n0,A\n1e999,B\n", "Row 3 of"),
        ("time,text\n0,Well, hello\n", "Row 2 of .* has 3 cells"),
        ('time,text\n0,A\n1,"B\n2,C\n', "Row 3 of .*quotes"),
        ("time,text\n0,\n1, \n", "no requests for speech"),
        ("run,planned_s,text,time\na,0,A,\nb,0,A,\n", "several runs"),
        ("time,chars\n0,2.5\n", "Row 2 of .*whole number"),
        ("time,chars\n0,100001\n", "Row 2 of .*100,000"),
        ("time,chars,priority\n0,5,1\n0,5,high\n", "Row 3 of .*priority is 'high'"),
        ("time,chars,hang_up\n0,5,-1\n", "Row 2 of .*hang_up"),
        (f"time,chars,tags\n0,5,a=b\n0,5,a={'b' * 101}\n", "Row 3 of .*Bad tags"),
        (with_times("1.5", "2,5"), "Row 3 of .*another decimal mark"),
        (with_times("999", "1.234"), "Row 3 of .*decimal or thousands"),
        (with_times(1700000000, 1700000001, 1700000002000), "Row 4 of .*one unit"),
        (with_times(1700000000, 0, 1700000002), "Row 3 of .*one unit"),
        (with_times("1.7E+12", "1.7E+12"), "Row 2 of .*rounded"),
        (with_times("45321.5", "45321.5000116"), "Row 3 of .*count of days"),
        (with_times("13/01/2025 1:00", "01/13/2025 1:00"), "Row 3 of .*another order"),
        (with_times("2025-02-28 1:00", "2025-02-30 1:00"), "Row 3 of .*Give seconds"),
        (with_times("2025-02-28 1:00Z", "2025-02-28 1:01"), "Row 3 of .*time zone"),
        (with_times("03:25.1", "03:26.0"), "Row 2 of .*dropped its hour"),
        ('{"time": 0, "text": "A"}\n\n{"time": 1, "te', "Row 3 of .*not JSON"),
        ('{"time": 0, "text": "A"}\n7\n', "Row 2 of .*not a JSON object"),
        ('{"time": 0, "text": "A"}\n{"text": "B"}\n', "Row 2 of .*time is ''"),
        ("PK\x03\x04 a workbook", "save it as CSV"),
        ("\0\1\2\3" * 99, "binary"),
    ],
)
def test_a_bad_file_is_refused_by_its_row(read, text, words):
    with pytest.raises(WorkbenchError, match=words):
        read(text)


def test_limits_are_refused(read, monkeypatch):
    monkeypatch.setattr(table, "MAX_ROWS", 3)
    assert read(with_times(1, 2)).requests == 2
    with pytest.raises(WorkbenchError, match="over 3 rows"):
        read(with_times(*range(9)))
    monkeypatch.setattr(files, "MAX_BYTES", 10)
    with pytest.raises(WorkbenchError, match="MiB"):
        read(with_times(1, 2))


@pytest.mark.parametrize("seed", range(5))
def test_one_traffic_is_the_same_in_every_form_of_time(seed):
    rng = random.Random(seed)
    seconds = [0, *(rng.randrange(40 * 86_400) for _ in range(60))]
    rng.shuffle(seconds)
    start = datetime(2024, rng.randint(1, 12), 20, tzinfo=UTC)
    moments = [start + timedelta(seconds=each) for each in seconds]
    forms = "%Y-%m-%dT%H:%M:%S%z", "%d/%m/%Y %X", "%m/%d/%y %I:%M:%S %p", "%c", "%d-%b-%y %X"
    columns = [[each.strftime(form) for each in moments] for form in forms]
    columns += [[round(each.timestamp() * unit) for each in moments] for unit in (1, 1e3, 1e6)]
    for cells in columns:
        assert read_log(with_times(*cells), "it", None)[0].at_s.tolist() == sorted(seconds)


_CELLS = st.lists(st.sampled_from([*'019:.,-/ eTZ"{[=\n²', "2025", "pm", "nan"]), max_size=7)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.sampled_from(["time", "text_s", "priority", "tags", "hang_up"]), _CELLS, _CELLS)
def test_any_cell_is_read_or_refused_by_name(title, first, second):
    rows = [{"time": 0, "text": "A", title: "".join(cell)} for cell in (first, second)]
    try:
        outcome = len(read_log("\n".join(map(json.dumps, rows)), "it", None)[0])
    except WorkbenchError as error:
        outcome = str(error)[:11]
    assert outcome in (2, "Row 1 of it", "Row 2 of it")


def test_a_length_gets_ordinary_words_of_exactly_that_length():
    texts = [text_of_length(chars, PROMPTS, seed=chars) for chars in range(1, 400)]
    assert [*map(len, texts)] == [*range(1, 400)]
    assert all(text[0].isupper() and text[-1] == "." for text in texts[2:])
    assert text_of_length(20, PROMPTS, 0) == "The harbour was qui."


@pytest.mark.slow
def test_a_million_rows_load_in_seconds_and_a_late_accent_survives(read):
    rows = "".join(f"{1700000000 + n / 8},Hello there.,{n % 2}\n" for n in range(999_999))
    began = time.process_time()
    load = read(f"time,text,priority\n{rows}1800000000,Un café à côté.,0\n")
    assert (load.requests, time.process_time() - began < 20) == (1_000_000, True)
    assert load.trace.rows.row(999_999).text == "Un café à côté."


@pytest.mark.parametrize(
    "text",
    [
        "time,request_time,chars\n2025-01-31T14:00:00,0.1,5\n2025-01-31T15:00:00,0.2,5",
        "time_ms,ts,chars\n\n120,1738332000,5\n95,1738335600,5",
        "time,date,chars\n0.1,2025-01-31 14:00:00,5\n0.2,2025-01-31 15:00:00,5",
        "request_time,time,chars\n0.1,0,5\n0.2,3600,5",
        "date,time,chars\n2025-01-31 00:00:00,0,5\n2025-01-31 00:00:00,3600,5",
        '{"request_time": 0.1, "time_iso8601": "2025-01-31T14:00:00Z", "chars": 5}\n'
        '{"request_time": 0.2, "time_iso8601": "2025-01-31T15:00:00Z", "chars": 5}',
        '{"time_ms": 9, "ts": 1738332000, "chars": 5}{"time_ms": 8, "ts": 1738335600, "chars": 5}',
    ],
)
def test_a_column_of_latencies_is_not_taken_for_the_arrivals(read, text):
    assert read(text).arrivals_s() == [0, 3600]


def test_a_logs_message_is_the_text_only_if_it_gives_no_length(read):
    load = read('{"time": 0, "message": "tts request", "chars": 900}')
    assert [len(spec.text) for spec in load.request_specs()] == [900]
    assert load.trace.notes == ("These columns are not used: message.",)
    assert [spec.text for spec in read("time,message\n0,Hi.").request_specs()] == ["Hi."]
