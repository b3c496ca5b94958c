import json
import sys
from unittest import mock

import pytest

from tests.soak import server
from tests.soak.__main__ import main


@pytest.mark.slow
@pytest.mark.timeout(1800)  # its own bound comes first
def test_a_short_soak(capsys):
    status = main(["--minutes", "1", "--json"])
    assert json.loads(capsys.readouterr().out)["broken"] == {}
    assert status == 0


@pytest.mark.parametrize(
    ("host", "start_s", "words"),
    [("import time; time.sleep(999)", 0.2, "gave no reading"), ("exit(3)", 60, "status 3")],
)
def test_it_ends_and_fails_if_the_server_hangs_or_dies(monkeypatch, capsys, host, start_s, words):
    monkeypatch.setattr(server, "HOST", (sys.executable, "-c", host))
    monkeypatch.setattr(server, "files", mock.Mock())
    monkeypatch.setattr(server, "START_S", start_s)
    assert main([]) == 1
    assert words in capsys.readouterr().out
