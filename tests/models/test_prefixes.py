"""The pages of a voice's or an instruction's prompt are computed once."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import cut_snr_db, free_pages, loaded_runner, snr_db
from tests.models.moss import tiny as moss
from tests.models.qwen3_tts import tiny as qwen
from tests.models.voxtral import tiny as voxtral
from tests.models.xtts import tiny as xtts
from workbench.models.decoder.paged import PagedBackend
from workbench.models.decoder.pages import PagePool
from workbench.models.decoder.prompt import NO_ID, Prompt, id_rows
from workbench.models.kernels.attention import PAGE

INSTRUCTIONS = "Speak slowly and low, like the tide that is in at last. " * 3


@pytest.fixture
def prefilled(monkeypatch):
    """The rows of each prefill that was computed."""
    counts, prefill = [], PagedBackend.prefill

    def counting(backend, batch):
        counts.append(sum(count for _, count in batch))
        prefill(backend, batch)

    monkeypatch.setattr(PagedBackend, "prefill", counting)
    return counts


def two_voices(family, make_pooled, folder, clip):
    """An engine, and options for two prompts that differ only in what is shared."""
    if family == "instructions":
        engine = make_pooled(qwen.build(folder, "1.7B-VoiceDesign"))
        return engine, [{"instructions": INSTRUCTIONS.replace("low", w)} for w in ("low", "in")]
    engine = make_pooled({"moss": moss, "voxtral": voxtral, "xtts": xtts}[family].for_rules(folder))
    if family == "voxtral":
        return engine, [{"voice": "hi_female"}, {"voice": "fr_male"}]
    return engine, [{"voice": engine.bank.bake("me", clip).name}, {}]


@pytest.mark.parametrize("family", ["voxtral", "instructions", "xtts", "moss"])
def test_a_prompts_opening_is_reused_and_changes_no_audio(
    family, make_pooled, tmp_path, clip, prefilled
):
    engine, (mine, other) = two_voices(family, make_pooled, tmp_path / "model", clip)

    def speak(text, options):
        prefilled.clear()
        return engine.speak(text, seed=4, max_frames=6, **options).result().samples, sum(prefilled)

    def evict():
        pages = loaded_runner(engine).backend.pages
        pages.release([pages.take() for _ in free_pages(pages)])

    evict()
    first, first_rows = speak("The tide is in.", mine)
    others, _ = speak("The tide is in.", other)
    speak("Some other words, at last.", mine)
    again, rows = speak("The tide is in.", mine)
    assert 0 < rows <= first_rows - PAGE
    assert snr_db(first, again) > 80
    assert cut_snr_db(first, others) < 30

    evict()
    again, rows = speak("The tide is in.", mine)
    assert rows == first_rows
    assert snr_db(first, again) > 80


def test_a_key_covers_every_earlier_row_and_the_voice_itself():
    def keys(tokens, voice, row=PAGE, shared=99):
        return Prompt(id_rows(1, tokens), voice, row, shared).page_keys()

    def agree(one, other):
        return [a == b for a, b in zip(one, other, strict=True)]

    tokens, voice = [1] * PAGE + [NO_ID] * (2 * PAGE + 1), torch.ones(3, 2)
    mine = keys(tokens, voice)
    assert agree(mine, keys(tokens, voice)) == [True, True, True]
    assert agree(mine, keys(tokens, voice.clone())) == [True, False, False]
    assert agree(mine, keys(tokens, voice, PAGE + 1)) == [True, False, False]
    assert agree(mine, keys([2, *tokens[1:]], voice)) == [False, False, False]
    assert len(keys(tokens[:-1], voice)) == 2  # the last row is the first step's
    assert len(keys(tokens, voice, shared=2 * PAGE - 1)) == 1


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), st.booleans()), max_size=40))
def test_no_page_is_lost_or_overwritten_while_in_use(events):
    pool, content, running = PagePool(10), {}, []
    for voice, shared, ends_newest in events:
        keys = [bytes([voice, n]) for n in range(shared)]
        while sum(len(pages) for pages, _ in running) + shared + 1 > 10:  # as the scheduler admits
            pool.release(running.pop(-1 if ends_newest else 0)[0])
        pages, wanted = pool.reuse(keys), [*keys, object()]
        for key in wanted[len(pages) :]:
            pages.append(pool.take())
            content[pages[-1]] = key
        pool.keep(keys, pages)
        running.append((pages, wanted))
        assert all([content[page] for page in pages] == wanted for pages, wanted in running)
        in_use = np.unique([page for pages, _ in running for page in pages]).tolist()
        assert sorted(free_pages(pool) + in_use) == [*range(10)]
