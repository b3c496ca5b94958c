"""As I type speaks each new word once, and nothing else."""

import random

import pytest
from playwright.sync_api import expect

from tests.helpers import wait_until

# A bare box, whose requests are noted in `said`. A bar marks the end of one.
BARE_BOX = """async () => {
  const { Typing } = await import(new URL("workbench/static/typing.js", location));
  const box = document.body.appendChild(document.createElement("textarea"));
  window.begin = (text) => {
    window.said = "";
    typing.turn(true);
    box.value = text;
    box.focus();
    typing.skipAll();
    said = "";
  };
  const send = (text, last) => { said += text + (last ? "|" : ""); };
  const typing = new Typing(box, () => typing.sendTo(send));
}"""
# From now on, notes the most audio that was stopped before it was heard.
NOTE_UNHEARD = """() => {
  played.length = window.unheardS = 0;
  const { stop } = AudioBufferSourceNode.prototype;
  AudioBufferSourceNode.prototype.stop = function () {
    unheardS = Math.max(unheardS, this.note.endS - this.context.currentTime);
    stop.call(this);
  };
}"""
BACK, ENTER, ALL = ("Backspace",), ("Enter",), ("Control+a",)
# The old text, the edits, and what is said. A str is typed, a tuple pressed, and a list pasted.
CASES = [
    ("Old text. ", ["New words ", ENTER], "New words |"),
    ("Old", ["New", ENTER, "Next one", ENTER], "New|Next one|"),
    ("", ["one twa", BACK, "o "], "one two "),
    ("", ["one two ", BACK, " three "], "one two three "),
    ("", ["one two ", BACK * 3, "wo three "], "one two three "),
    ("", ["one two ", BACK * 4, "two three "], "one two three "),
    ("", ["one two ", BACK, ". Three "], "one two . Three "),
    ("", ["a cat ", BACK * 3, "ow "], "a cat cow "),
    ("", ["one two ", BACK * 6, ENTER], "one two |"),
    ("", ["one two ", ALL, ["Pasted over it. "]], "one two Pasted over it. "),
    ("", ["one two ", ALL, ["one more "]], "one two one more "),
    ("", ["one two ", ALL, ["x"], ENTER], "one two x|"),
    ("", ["one two ", ALL, BACK, "three "], "one two three "),
    ("Hello there.", [ALL, BACK, "Hello world", ENTER], "Hello world|"),
    ("", ["Yes", ENTER, ALL, BACK, "Yes", ENTER], "Yes|Yes|"),
    ("", ["It works ", BACK * 9, "I agree "], "It works I agree "),
    ("", ["Anyone ", BACK * 7, "A cat "], "Anyone A cat "),
    ("", ["go on ", ALL, BACK, "go back "], "go on go back "),
    ("Old text. ", [("Home",), "First ", ("End",), "last "], "First last "),
    ("helo there ", [("Home",), ("ArrowRight",) * 3, "l", ("End",), "you "], "you "),
    ("", ["one tw", ("Home",), "zero "], "one tw zero "),
    ("Old text. ", [ALL, BACK, ("Control+z",), ("End",), "new "], "new "),
    ("", [["你好。"], BACK * 2, ["们好。"]], "你好。们好。"),
    ("Old. ", [" ", ENTER], ""),
]


@pytest.fixture
def bare_box(browser, address):
    with browser.new_page() as page:
        page.goto(f"http://{address}/health")
        page.evaluate(BARE_BOX)
        yield page


def said_after(page, old, edits):
    page.evaluate("(old) => begin(old)", old)
    for edit in edits:
        if isinstance(edit, str):
            page.keyboard.type(edit)
        elif isinstance(edit, list):
            page.keyboard.insert_text(*edit)
        else:
            for key in edit:
                page.keyboard.press(key)
    return " ".join(page.evaluate("said").split())


def test_each_kind_of_edit_says_only_what_is_new(bare_box):
    said = [said_after(bare_box, old, edits) for old, edits, _ in CASES]
    assert said == [expected.strip() for *_, expected in CASES]


@pytest.mark.slow
def test_backspacing_within_a_word_and_typing_it_again_never_changes_the_speech(bare_box):
    rng = random.Random(0)
    for _ in range(15):
        words, edits = rng.choices(["a", "the", "then", "it's", "café", "42"], k=5), []
        for word in (f"{word} " for word in words):
            erased = rng.randint(0, len(word))
            edits += [word, BACK * erased, word[len(word) - erased :]]
        assert said_after(bare_box, "Old text. ", edits) == " ".join(words), edits


@pytest.mark.slow
def test_after_stop_or_enter_only_new_words_are_spoken(open_page, piper):
    page = open_page()
    strip = page.locator(".wb-strip")
    page.get_by_label("As I type").check()
    page.keyboard.type(" First words here. ")
    expect(strip).to_have_text("First words here.")
    page.get_by_role("button", name="Stop").click()
    wait_until(lambda: piper.snapshot().active == 0)
    page.evaluate(NOTE_UNHEARD)
    page.get_by_label("Text", exact=True).focus()
    page.keyboard.type("The second line is heard to its end.\nThird.\n")
    expect(strip).to_have_text("Third.")
    expect(page.get_by_role("button", name="Stop")).to_be_disabled()
    assert page.evaluate("played.reduce((sum, n) => sum + n.endS - n.startS, 0)") > 1.5
    assert page.evaluate("unheardS") < 1e-3

    page.get_by_label("Text", exact=True).fill("All of this. ")
    expect(strip).to_have_text("All of this.")
    page.get_by_role("button", name="Speak").click()
    page.keyboard.type("And more.\n")
    expect(strip).to_have_text("All of this. And more.")


@pytest.mark.slow
def test_the_request_ends_with_its_mode(open_page, piper):
    page = open_page()
    page.get_by_label("As I type").check()
    page.keyboard.type(" Typed words")
    wait_until(lambda: piper.snapshot().active == 1)
    page.get_by_label("Ask", exact=True).check()
    page.get_by_label("Text", exact=True).press_sequentially(" Is this read aloud? ")
    expect(page.get_by_role("link", name="Download")).to_be_visible()
    expect(page.get_by_role("button", name="Stop")).to_be_disabled()
    expect(page.locator(".wb-strip")).to_have_text("Typed words")
    assert piper.snapshot().active == 0
