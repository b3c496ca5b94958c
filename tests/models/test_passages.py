import logging

import pytest

import workbench
from workbench.models import hub
from workbench.models.catalog import CATALOG
from workbench.models.passages.passage import Passage
from workbench.text.segmenter import Segmenter
from workbench.text.segments import TextRules


def test_a_long_reading_keeps_its_spaces_in_a_passage():
    text, passage = "It is 777,777,777,777 now.", Passage()
    for segment in Segmenter(TextRules("en", 40, by_word=True)).feed(text, last=True):
        passage.add(*segment.words)
    assert len(passage.words) > 5
    assert passage.text.replace("- ", "-") == " ".join(workbench.spoken(text))


@pytest.mark.parametrize("name", [name for name, entry in CATALOG.items() if entry.wants_gpu])
def test_a_licence_that_bars_commercial_use_is_told_before_any_download(name, monkeypatch, caplog):
    def refuse(_):
        told.extend(caplog.messages)
        raise OSError("no connection")

    told = []
    hub._warn_of_licence.cache_clear()
    monkeypatch.setattr(hub.huggingface_hub, "get_hf_file_metadata", refuse)
    with caplog.at_level(logging.WARNING), pytest.raises(workbench.WorkbenchError):
        hub.download(CATALOG[name].hub_id.lower(), "config.json")
    is_barred = name in ("xtts-v2", "chattts", "voxtral-tts", "easymagpie")
    assert ["commercial" in message for message in told] == [True] * is_barred
