import io
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.fuzzing import examples
from workbench import WorkbenchError, spoken
from workbench.text.files import decode_text, read_stream, read_text
from workbench.text.segmenter import MAX_TEXT_CHARS

TEXT = "“Café” costs €5 — it’s naïve.\nSecond line.\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_every_way_of_saving_gives_the_same_text(tmp_path, encoding, line_end):
    (tmp_path / "a.txt").write_bytes(TEXT.replace("\n", line_end).encode(encoding))
    assert read_text(tmp_path / "a.txt") == TEXT


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1250", "Dzień dobry, jak się masz? Zażółć gęślą jaźń."),
        ("cp1250", "Příliš žluťoučký kůň úpěl ďábelské ódy."),
        ("cp1251", "Привет, большой мир"),
        ("koi8-r", "Привет, большой мир"),
        ("cp1252", "He paid £20 for it."),
        ("cp1252", "Le garçon a mangé à l'hôtel."),
        ("cp1252", "Grüße aus München"),
        ("cp1253", "Καλημέρα, τι κάνεις;"),
        ("cp1254", "Günaydın, bugün nasılsınız? Çok teşekkür ederim."),
        ("gbk", "你好，世界。今天天气很好。"),
        ("big5", "今天天氣很好，我們去公園。"),
        ("cp932", "こんにちは、世界。"),
        ("cp949", "안녕하세요 세계"),
    ],
)
def test_a_legacy_code_page_is_read_as_it_was_written(encoding, text):
    assert decode_text(text.encode(encoding), "f") == text


@examples(100)
@given(
    st.text(st.characters(categories=["Ll", "N", "P", "Sc", "So", "Lo", "Zs"]), max_size=12),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
)
def test_unicode_is_exact_however_short(text, encoding):
    assert decode_text(text.encode(encoding), "f") == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_at_the_end_of_a_book(encoding):
    text = "The boats lay still in the harbour. " * 50_000 + TEXT
    assert read_stream(io.BytesIO(text.encode(encoding)), "f")[-100:] == text[-100:]


@pytest.mark.parametrize(
    "data",
    [random.Random(0).randbytes(2000), b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", b"%PDF-1.4\n", bytes(99)],
    ids=["noise", "png", "pdf", "zeros"],
)
def test_a_binary_file_is_refused_by_name(tmp_path, data):
    (tmp_path / "thing.txt").write_bytes(data)
    with pytest.raises(WorkbenchError, match=r"thing\.txt' is a binary file"):
        read_text(tmp_path / "thing.txt")


def test_a_terminals_colours_and_an_end_mark_are_not_binary_data():
    assert spoken(decode_text("\x1b[1mCafé\x1b[0m open.\x1a".encode(), "f")) == ["Café open."]


def test_rich_text_is_refused_and_its_codes_are_not_spoken():
    with pytest.raises(WorkbenchError, match="f is a Rich Text file"):
        decode_text(rb"{\rtf1\ansi Hello.}", "f")


def test_the_limit_counts_characters():
    assert len(read_stream(io.BytesIO("é".encode() * MAX_TEXT_CHARS), "f")) == MAX_TEXT_CHARS
    with pytest.raises(WorkbenchError, match="2,000,000"):
        read_stream(io.BytesIO(b"e" * (MAX_TEXT_CHARS + 1)), "f")
