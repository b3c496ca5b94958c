import pytest
from typer.main import get_command

from workbench.cli import app
from workbench.cli.tables import print_table


def commands(parent):
    for command in getattr(parent, "commands", {}).values():
        yield from (command, *commands(command))


def test_every_argument_of_every_command_has_help():
    found = [(c.name, p.name, p.help) for c in commands(get_command(app)) for p in c.params]
    assert len(found) > 100
    assert [each for each in found if not each[2]] == []


@pytest.fixture
def terminal(monkeypatch):
    for name, value in {"FORCE_COLOR": "1", "COLUMNS": "80", "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)


@pytest.mark.usefixtures("terminal")
def test_a_narrow_terminal_cuts_nothing_short_and_keeps_names_whole(capsys):
    name = "en_GB-southern_english_female-low"
    print_table(["Voice", "Folder", "About"], [[name, "#" * 90, "word " * 30]])
    shown = capsys.readouterr().out
    assert (name in shown, shown.count("#"), shown.count("word")) == (True, 90, 30)
    assert len(shown.splitlines()) > 2


def test_voices_are_filtered_by_whole_codes_and_no_match_is_explained(run):
    output, log = run("voices", "list", "--model", "piper", "--language", "e")
    assert (output, "No voice has the language 'e'" in log, " en es " in log) == ("", True, True)
