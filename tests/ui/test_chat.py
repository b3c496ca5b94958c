import threading

import pytest
from playwright.sync_api import expect

from tests.helpers import wait_until


def highest(page, chart, name):
    return page.evaluate(
        """([chart, name]) => {
            const { data } = document.querySelector(`[data-chart=${chart}] .js-plotly-plot`);
            return Math.max(0, ...data.filter((t) => t.name === name).flatMap((t) => t.y));
        }""",
        [chart, name],
    )


@pytest.mark.slow
def test_a_question_is_answered_aloud_and_remembered(open_page, piper, monkeypatch):
    asked, ask = [], piper.ask
    monkeypatch.setattr(piper, "ask", lambda q, **how: asked.append(how) or ask(q, **how))
    page = open_page()
    box, turns = page.get_by_label("Text", exact=True), page.locator(".wb-chat li")
    text = box.input_value()
    expect(page.locator("[data-chart=kv]")).to_be_hidden()
    page.get_by_label("Ask", exact=True).check()
    page.get_by_label("System prompt").fill("Be brief.")
    box.fill("What is the capital of France? <b>")
    box.press("Enter")
    expect(page.locator(".wb-strip")).to_contain_text("Paris", timeout=120_000)
    page.wait_for_function("played.some(({peak}) => peak > 0.1)")
    expect(turns.first).to_have_text("What is the capital of France? <b>")
    expect(page.locator("[data-chart=timeline] .ytick")).to_have_text(["you", "LM"])
    wait_until(lambda: highest(page, "kv", "language") > 20)
    assert (highest(page, "batch", "language"), highest(page, "kv", "generation")) == (1, 0)
    size = "[document.documentElement.scrollWidth, document.documentElement.scrollHeight]"
    assert page.evaluate(size) == [1440, 900]

    answer = turns.last.text_content()
    box.fill("Tell a very long story.")
    box.press("Enter")
    wait_until(lambda: len(asked) == 2)
    assert asked[1]["system"] == "Be brief."
    assert asked[1]["history"][1] == {"role": "assistant", "content": answer}
    page.get_by_role("button", name="Stop").click()
    wait_until(lambda: piper.snapshot().active == 0, timeout_s=3)

    page.get_by_role("button", name="New chat").click()
    expect(turns).to_have_count(0)
    box.fill(" ")
    box.press("Enter")
    expect(page.locator(".wb-speak .error")).to_contain_text("question is empty")
    page.get_by_label("At once").check()
    expect(box).to_have_value(text)


@pytest.mark.slow
def test_a_question_leaves_the_box_and_returns_if_it_gets_no_answer(open_page, piper, monkeypatch):
    asked, ask, may_answer = [], piper.ask, threading.Event()

    def held(question, **how):
        asked.append((question, how["history"]))
        may_answer.wait(120)
        return ask(question, **how)

    monkeypatch.setattr(piper, "ask", held)
    page = open_page()
    box, turns = page.get_by_label("Text", exact=True), page.locator(".wb-chat li")
    stop, story = page.get_by_role("button", name="Stop"), "Tell a very long story."
    page.get_by_label("Ask", exact=True).check()
    box.fill(story)
    box.press("Enter")
    expect(box).to_be_empty()
    expect(turns).to_have_text([story])
    stop.click()
    expect(box).to_have_value(story)
    expect(turns).to_have_count(0)

    may_answer.set()
    box.press("Enter")
    expect(turns).to_have_count(2, timeout=120_000)
    page.keyboard.type("And then?")
    stop.click()
    expect(box).to_have_value("And then?")
    shown = turns.all_text_contents()
    page.reload()
    expect(turns).to_have_text(shown)
    page.get_by_role("button", name="Speak").click()
    expect(turns).to_have_count(4, timeout=120_000)
    assert asked[-1][0] == "And then?"
    assert [turn["content"] for turn in asked[-1][1]] == shown

    page.get_by_role("button", name="New chat").click()
    expect(stop).to_be_disabled()
    wait_until(lambda: piper.snapshot().active == 0)
    expect(turns).to_have_count(0)
    page.get_by_role("button", name="Speak").click()
    expect(page.locator(".wb-speak .error")).to_have_text("The question is empty. Type one first.")
