import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.fuzzing import examples
from workbench import WorkbenchError, spoken
from workbench.text.dictionary_files import parse_pronunciations

CLEAN = {"nginx": "engine ex", "New York": "Noo Yawk"}
TABLES = {
    "title": "My words\nWord,Respelling\nnginx,engine ex\nNew York,Noo Yawk",
    "padded title": "My words;;\n;;\nWord;Respelling;Note\nnginx;engine ex;\nNew York;Noo Yawk;",
    "titles with separators": "Words, v2, a=b\nDate;March 3\nWord;Say\n"
    "nginx;engine ex;a, b\nNew York;Noo Yawk;c, d",
    "title and no header": "Glossary: part one\n\nnginx,engine ex\nNew York,Noo Yawk",
    "title over a list": "My words, v2\n\nnginx = engine ex\nNew York = Noo Yawk",
    "blank respelling": "nginx,engine ex\nSQL,\nGIF, ,to do\nNew York,Noo Yawk",
    "blank last cell": "nginx\tengine ex\nSQL\t\nNew York\tNoo Yawk",
    "short row": "Word,Respelling\nnginx,engine ex\nSQL\nNew York,Noo Yawk",
    "blank in a list": "nginx = engine ex\nSQL =\nNew York = Noo Yawk",
    "line breaks": 'nginx,"engine\r\nex\r\n"\r\n"New\nYork",Noo Yawk,"a = b\nc = d\ne = f"',
    "other columns": "No.,Pronunciation (rough),Words\n1,engine ex,nginx\n2,Noo Yawk,New York",
    "empty first column": ",nginx,engine ex\n,New York,Noo Yawk",
    "one known heading": "Product,Respelling\nnginx,engine ex\nNew York,Noo Yawk",
    "two titles": "Words,\nMarch\nProduct,Respelling\nnginx,engine ex\nNew York,Noo Yawk",
    "repeated header": "Word,Say\nnginx,engine ex\nWord,Say\nNew York,Noo Yawk",
    "pasted row in a list": "nginx = engine ex\nNew York\tNoo Yawk",
    "typed line in a table": "Word\tSay\nnginx\tengine ex\nNew York = Noo Yawk",
    "commented JSON": '```json\n// mine\n{"nginx": "engine ex", "New York": "Noo Yawk"}\n```',
}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_an_untidy_table_reads_as_the_clean_one(table):
    assert parse_pronunciations(table, "f") == CLEAN


@pytest.mark.parametrize("table", ["sed = said\na = b", "sed,said\na,b"])
def test_a_first_entry_is_not_taken_for_a_header(table):
    assert parse_pronunciations(table, "f") == {"sed": "said", "a": "b"}


@pytest.mark.parametrize("blank", ["", " \n", None, float("nan")])
def test_a_blank_respelling_in_a_mapping_leaves_its_word_alone(blank):
    entries = {"SQL": blank, "New\nYork": "Noo\nYawk"}
    assert spoken("SQL in New York.", pronunciations=entries) == ["SQL in Noo Yawk."]


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ('a,"b\nc"\nd,e\nnonsense', "Line 4 of f, 'nonsense', is no entry"),
        ("Word,Respelling\n,engine ex", "Line 2 of f, ',engine ex', is no entry"),
        ("a - b\nc = d", "Line 1 of f, 'a - b', is no entry"),
        ('a,b\nc,"d\ne,f\n', "Line 2 of f is not valid CSV: a quotation mark is never closed"),
        ("a," + "b" * 200_000, "Line 1 of f is not valid CSV"),
    ],
    ids=range(5),
)
def test_a_row_that_cannot_be_read_is_refused_by_its_line(table, complaint):
    with pytest.raises(WorkbenchError, match=complaint):
        parse_pronunciations(table, "f")


def test_a_word_with_a_control_character_is_refused_since_it_could_never_match():
    with pytest.raises(WorkbenchError, match="Bad pronunciation"):
        spoken("New York.", pronunciations={"New York\0": "Noo Yawk"})


CELLS = st.text('ab ,;:="\t\n', max_size=8)


@examples(100)
@given(st.dictionaries(CELLS.map(lambda cell: f"x{cell}"), CELLS), st.sampled_from(",;\t"))
def test_whatever_a_spreadsheet_writes_is_read_back(entries, separator):
    file = io.StringIO()
    rows = [["My words"], [], ["Word", "Respelling"], *entries.items()]
    csv.writer(file, delimiter=separator).writerows(rows)
    expected = {" ".join(k.split()): " ".join(v.split()) for k, v in entries.items() if v.strip()}
    assert parse_pronunciations(file.getvalue(), "f") == expected


def test_a_respelling_with_decomposed_accents_is_read_like_a_composed_one():
    assert spoken("Hi Zoe.", pronunciations={"Zoe": "Zoe\u0308"}) == ["Hi Zo\u00eb."]
