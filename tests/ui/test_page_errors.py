"""The page's errors are true, are worded for a browser, and go when their cause does."""

import ast
import dataclasses
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

import workbench
from tests.helpers import TEXT
from tests.server.clients import SPEAK, STRANGER, post, read_until, send, visit
from tests.ui.test_page import speak
from workbench.server import limits, service
from workbench.ui.backend.page_socket import for_page

ERROR = ".wb-speak .wb-status.error"
TECHNICAL = re.compile(r"(?<![\w-])--[a-z]|=(True|False)|`workbench |pip install|HF_|HTTP \d")


@pytest.fixture
def public(serve, monkeypatch):
    def public_(**changes):
        monkeypatch.setattr(service, "PUBLIC", dataclasses.replace(limits.PUBLIC, **changes))
        return serve(public=True)

    return public_


def wait_s(message):
    return int(re.search(r"Try again in (\d+) s", message)[1])


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("Too long. Send it in parts, or use `workbench say -f`.", "Too long. Send it in parts."),
        ("Choose another name, or give overwrite=True (--force).", "Choose another name."),
        ("It is full. Try again later, or raise max_requests.", "It is full. Try again later."),
        ("Unknown voice 'a. B --c'. `workbench voices list` has all.", "Unknown voice 'a. B --c'."),
        ("Bad 'x'. Nearest: 'f(x), or --y'.", "Bad 'x'. Nearest: 'f(x), or --y'."),
        ("Access was refused (HTTP 403). Set HF_TOKEN.", "Access was refused."),
        ("It failed: [Errno 111] Connection refused.", "It failed: Connection refused."),
        ('x answered 404: {"error":{"message":"No model.","code":1}}', "x answered 404: No model."),
        ("x answered 502: <html>Bad", "x answered 502, with a web page in place of audio."),
    ],
)
def test_an_error_keeps_its_cause_and_the_advice_that_a_visitor_can_follow(message, shown):
    assert for_page(message, is_owner=False) == shown


def test_the_owner_is_told_how_to_mend_the_server_but_not_to_give_a_flag():
    message = "It is gated. Set HF_TOKEN. Give --model."
    assert for_page(message, is_owner=True) == "It is gated. Set HF_TOKEN."


def as_text(node):
    if isinstance(node, ast.JoinedStr):
        return "".join(map(as_text, node.values))
    return str(node.value) if isinstance(node, ast.Constant) else "X"


@pytest.mark.slow
def test_no_advice_in_any_error_of_the_package_shows_a_visitor_a_flag_or_a_command():
    messages = [
        as_text(node.args[0])
        for path in Path(workbench.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and node.args and ast.unparse(node.func).endswith("Error")
    ]
    technical = [text for text in messages if TECHNICAL.search(text.partition(". ")[2])]
    assert len(technical) > 20
    shown = [for_page(text, is_owner=False) for text in technical]
    assert [text for text in shown if TECHNICAL.search(text.partition(". ")[2])] == []


def test_the_socket_rewords_errors_and_gives_the_wait_for_the_whole_text(public):
    address = public(period_chars=900)  # one character a second
    with visit(address, additional_headers=STRANGER) as visitor:
        send(visitor, **SPEAK, num_chars=2001)
        assert read_until(visitor, "error")[-1]["message"].endswith("Send the text in parts.")
        send(visitor, **SPEAK, num_chars=800)
        send(visitor, type="text", text=" " * 700)
        send(visitor, type="text", text=" " * 400)
        cut = read_until(visitor, "error")[-1]
        assert (cut["utterance"], cut["is_text_cut"]) == (SPEAK["utterance"], True)
        assert 540 < wait_s(cut["message"]) <= 600


@pytest.mark.slow
def test_token_by_token_is_refused_whole_with_the_true_wait_which_runs_out(
    open_page, public, monkeypatch
):
    page = open_page(url=f"http://{public(period_chars=900)}/")
    speak(page, "Hello." + " " * 794)
    first = page.locator("[data-tile=first] b")
    expect(first).to_have_text(re.compile(r"\d m?s"))
    expect(page.get_by_role("button", name="Stop")).to_be_disabled()
    page.evaluate("played.length = 0")
    speak(page, "Word. " * 100, "Token by token")
    error = page.locator(ERROR)
    expect(error).to_contain_text("900 characters in 15 minutes")
    said_s = wait_s(error.text_content())
    assert 400 < said_s <= 500
    page.get_by_label("Text", exact=True).press("a")
    expect(error).not_to_contain_text(f"in {said_s} s")
    expect(error).to_contain_text("Try again in")
    expect(page.get_by_role("link", name="Download")).to_be_hidden()
    expect(first).not_to_have_text(re.compile(r"\d"))
    assert page.evaluate("played") == []

    page.clock.set_fixed_time(page.evaluate("Date.now()") / 1000 + said_s)
    expect(page.locator(".wb-speak .wb-status")).to_be_empty()


@pytest.mark.slow
def test_a_text_that_is_cut_midway_keeps_its_error_and_its_clip_says_so(open_page, public):
    address = public(period_chars=900)
    page = open_page(url=f"http://{address}/")
    page.get_by_role("slider", name="Tokens a second").fill("2")
    speak(page, f"{TEXT} " * 4, "Token by token")
    expect(page.locator(".wb-strip")).to_contain_text(TEXT[:9])
    assert post(address, input="Hi." + " " * 800).is_success  # from the same visitor
    page.get_by_role("slider", name="Tokens a second").fill("100")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.suggested_filename == "speech-incomplete.wav"
    expect(page.locator(".wb-clip strong")).to_be_visible()
    assert wait_s(page.locator(ERROR).text_content()) > 100


@pytest.mark.slow
def test_an_error_goes_when_its_cause_does(open_page, public):
    address = public()
    page = open_page(url=f"http://{address}/")
    error = page.locator(ERROR)
    speak(page, "a" * 2001)
    expect(error).to_have_text(re.compile("at most 2,000 .* has 2,001. Shorten it.$"))
    page.get_by_label("Text", exact=True).press("Backspace")
    expect(error).to_be_hidden()
    with visit(address, additional_headers=STRANGER) as other:
        send(other, type="crowd", size=1)
        send(other, type="voices", model="piper")
        read_until(other, "voices")
        page.get_by_role("button", name="Rush").click()
        expect(error).to_contain_text("Another visitor has the crowd")
    expect(error).to_be_hidden()


@pytest.mark.slow
def test_a_visitor_whose_time_is_up_is_told_when_there_is_more(public):
    with visit(public(period_control_s=0.5), additional_headers=STRANGER) as visitor:
        send(visitor, type="crowd", size=1)
        assert 800 < wait_s(read_until(visitor, "error")[-1]["message"]) < 3600
