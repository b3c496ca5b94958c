"""Signing out, a changed key, other refusals, and what the Memory tab keeps."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

import workbench
from benchmarks.harness import free_port
from workbench.server import service

pytestmark = pytest.mark.slow


def log_in(page, key):
    page.get_by_label("API key").fill(key)
    page.get_by_role("button", name="Open").click()


def test_after_a_change_of_key_the_page_asks_for_it_and_can_sign_out(open_page, piper):
    url, port = f"http://127.0.0.1:{(port := free_port())}/", port
    with workbench.launch(piper, port=port, api_key="old"):
        page = open_page(url=url, before=lambda page: (page.goto(url), log_in(page, "old")))
        page.get_by_label("Text", exact=True).fill("My draft.")
    with workbench.launch(piper, port=port, api_key="new"):
        expect(page.locator(".wb-offline")).to_contain_text("the server's key has changed")
        expect(page.locator(".wb-machine")).to_have_text("signed out")
        expect(page.get_by_text("Bearer")).to_have_count(0)
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.wait_for_timeout(2500)
        assert not asked
        page.get_by_role("button", name="Sign in").click()
        log_in(page, "new")
        expect(page.get_by_role("button", name="Speak")).to_be_enabled()
        expect(page.locator(".wb-offline")).to_be_hidden()
        expect(page.get_by_label("Text", exact=True)).to_have_value("My draft.")

        assert page.request.get(f"{url}v1/models").ok
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("API key")).to_be_visible()
        assert page.evaluate("fetch('v1/models').then(({status}) => status)") == 401
        assert "owner" not in [cookie["name"] for cookie in page.context.cookies()]
        assert page.evaluate("sessionStorage.length") == 0


def test_a_refusal_is_shown_only_while_it_holds(open_page, serve, monkeypatch):
    monkeypatch.setattr(service, "PUBLIC", replace(service.PUBLIC, sockets=1))
    url = f"http://{serve(public=True)}/"
    first = open_page(url=url)
    expect(first.get_by_role("button", name="Sign out")).to_have_count(0)

    def wait_for_room(page):
        page.goto(url)
        expect(page.locator(".wb-offline")).to_contain_text("1 pages or sockets")
        first.close()

    expect(open_page(url=url, before=wait_for_room).get_by_text("pages or sockets")).to_have_count(
        0
    )


def test_the_memory_tab_keeps_its_choices_and_its_profile(open_page):
    page = open_page()
    page.get_by_role("tab", name="Memory").click()
    verdict = page.locator("[data-ref=verdict]")
    expect(verdict).to_contain_text("qwen3-tts", timeout=120_000)
    page.get_by_label("To run").select_option("kokoro")
    expect(verdict).to_contain_text("kokoro", timeout=120_000)
    typed = {
        "With memory": "3GiB",
        "Streams of 10 s": "7",
        "Listeners": "20",
        "Price an hour of T4": "2.5",
    }
    fields = {name: page.locator("#wb-memory").get_by_label(name) for name in typed}
    page.locator("#wb-memory").get_by_role("checkbox", name="L4", exact=True).uncheck()
    page.locator("#wb-memory").get_by_role("checkbox", name="T4", exact=True).check()
    for name, value in typed.items():
        fields[name].fill(value)
    page.get_by_label("To serve").select_option("piper")
    page.get_by_role("button", name="Estimate", exact=True).click()
    conclusion = page.locator(".wb-sizing .wb-conclusion")
    expect(conclusion).to_be_visible(timeout=120_000)
    sized = conclusion.text_content()
    page.reload()
    expect(page.locator("[data-ref=verdict]")).to_contain_text("kokoro")
    for name, value in (typed | {"To serve": "piper"}).items():
        expect(page.locator("#wb-memory").get_by_label(name)).to_have_value(value)
    expect(
        page.locator("#wb-memory").get_by_role("checkbox", name="T4", exact=True)
    ).to_be_checked()
    expect(conclusion).to_have_text(sized)

    profile = {
        "name": "mine.yaml",
        "mimeType": "text/yaml",
        "buffer": b"model: piper\nmemory: 2GiB",
    }
    page.locator("[data-ref=profileFile]").set_input_files(profile)
    expect(fields["With memory"]).to_have_value("2GiB")
    page.reload()
    expect(page.get_by_label("To run").locator(":checked")).to_have_text("mine.yaml")
    expect(page.locator("[data-ref=verdict]")).to_contain_text("piper")
    expect(fields["With memory"]).to_have_value("2GiB")


@pytest.mark.slow
def test_on_a_public_server_the_next_person_to_sign_in_is_another_visitor(open_page, serve):
    url, token = f"http://{serve(api_key='key', public=True)}/", "localStorage['workbench-visitor']"
    page = open_page(url=url, before=lambda page: (page.goto(url), log_in(page, "key")))
    before = page.evaluate(token)
    page.get_by_role("button", name="Sign out").click()  # its question is dismissed
    assert page.evaluate(token) == before
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Sign out").click()
    log_in(page, "key")
    expect(page.get_by_role("button", name="Speak")).to_be_enabled()
    assert page.evaluate(token) not in (None, before)
