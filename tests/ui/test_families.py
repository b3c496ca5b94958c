from importlib import import_module

import pytest
from playwright.sync_api import expect

import workbench
from tests.helpers import assert_empty
from tests.models.chattts import tiny as chattts
from tests.server.clients import post
from tests.ui.test_page import speak, traces
from workbench.check import verified
from workbench.lab.hardware import cpu_name
from workbench.models.catalog import CATALOG

LARGE = [name for name, e in CATALOG.items() if e.wants_gpu and e.family_name == name]


@pytest.mark.slow
@pytest.mark.parametrize("name", LARGE)
def test_each_large_family_works_in_the_page_the_route_and_the_lab(
    name, open_page, serve, tmp_path
):
    tiny = import_module(f"tests.models.{CATALOG[name].implementation.split('.')[3]}.tiny")
    with workbench.Engine(tiny.for_rules(tmp_path), device="cpu") as engine:
        page = open_page(url=f"http://{(address := serve(engine))}/")
        expect(page.locator(".wb-speak .wb-note")).to_contain_text("random weights only")
        speak(page, "Hello there, and welcome. " * 4, "Token by token")  # over several frames
        expect(page.get_by_role("link", name="Download")).to_be_visible()
        page.wait_for_function(f"{traces('kv')}.length")
        page.close()
        assert post(address).is_success
        result = workbench.bench(engine, workbench.Load(requests=3, concurrency=3, prompts=["Hi."]))
        assert all(request.chunks for request in result.runs[0].requests)
        assert_empty(engine)


@pytest.mark.slow
def test_the_picker_gives_the_licence_before_anything_is_downloaded(open_page):
    page = open_page()
    page.get_by_label("Model", exact=True).select_option("voxtral-tts")
    note = page.locator(".wb-speak .wb-note.warning")
    expect(note).to_contain_text("CC BY-NC 4.0. Not for commercial use")
    expect(note).to_contain_text("experimental")
    expect(note).not_to_contain_text("This voice")
    page.get_by_label("Model", exact=True).select_option("piper")
    expect(note := page.locator(".wb-speak .wb-note")).to_contain_text("Licence: Public domain.")
    page.get_by_label("Voice", exact=True).select_option("ar_JO-kareem-low")
    expect(note).to_contain_text("This voice is untested. Its weights' licence: differs by voice")


@pytest.mark.slow
def test_refining_is_offered_and_sent_only_for_a_model_that_has_it(
    open_page, serve, tmp_path, monkeypatch
):
    with workbench.Engine(chattts.for_rules(tmp_path), device="cpu") as engine:
        asked, real = [], engine.speak

        def noting(text, **options):
            asked.append(options.get("refine"))
            return real(text, **options)

        monkeypatch.setattr(engine, "speak", noting)
        page = open_page(url=f"http://{serve(engine)}/")
        (refine := page.get_by_label("Add pauses and fillers")).check()
        speak(page, "Hello there.")
        expect(page.get_by_role("link", name="Download")).to_be_visible()
        page.get_by_label("Model", exact=True).select_option("piper")
        expect(refine).to_be_hidden()
        speak(page, "Hello there.")
        expect(page.get_by_role("link", name="Download")).to_be_visible()
        assert asked == [True, None]


def test_the_picker_says_what_a_check_has_verified_here(open_page):
    subject = {"device_name": cpu_name(), "dtype": "float32", "source": verified.source_of("piper")}
    verified.remember(
        verified.Verification(model="piper", voice="ann", word_error_rate=0, **subject)
    )
    note = (page := open_page()).locator(".wb-speak .wb-note")
    expect(note).to_contain_text("Verified on this machine")
    page.get_by_label("Model", exact=True).select_option("qwen3-tts")
    expect(note).to_contain_text("Tested on random weights only")
