"""Simulated hardware, in a browser."""

import re

import pytest
from playwright.sync_api import expect

import workbench
from tests.ui.test_page import speak, traces
from workbench.planning.profiles import choose_profile

HEADINGS = ".wb-view :is(.wb-tile, .wb-chart):visible h2"


def expect_labels(shown, basis="estimated"):
    expect(shown.locator(".wb-simulated")).to_contain_text("Nothing here is measured")
    headings = shown.locator(HEADINGS).all_inner_texts()
    assert len(headings) >= 8
    assert all(basis in heading for heading in headings)
    expect(shown.locator("[data-key=measured]")).to_be_hidden()


def test_a_large_model_is_offered_as_a_simulation_and_heard_in_pipers_voice(open_page, piper):
    page = open_page(1280, 800)
    page.get_by_label("Model", exact=True).select_option("qwen3-tts-1.7b")
    expect(page.locator(".wb-offer")).to_contain_text("downloads gigabytes")
    speak(page, "Hello there.")
    expect(page.locator(".wb-status.error")).to_contain_text("Choose first")

    page.get_by_role("button", name="Simulate an H100").click()
    expect(page.get_by_label("Hardware")).to_have_value("H100")
    expect(page.locator(".wb-load")).to_contain_text("200 listeners")
    expect(page.locator(".wb-speak .wb-note")).to_contain_text("You hear Piper's voice")
    page.get_by_role("slider", name="Crowd").fill("20")
    expect(page.locator(".wb-simulated")).to_contain_text("the middle of a range")
    expect(page.locator("[data-chart=kv]")).to_be_visible()
    expect(page.locator("[data-chart=memory]")).to_contain_text("GPU memory")
    expect_labels(page)
    speak(page, "Hello there.", "Token by token")
    expect(page.get_by_role("link", name="Download")).to_be_visible()
    assert max(note["peak"] for note in page.evaluate("played")) > 0.2
    expect(page.locator("[data-tile=first] b")).to_have_text(re.compile(r"\d m?s"))
    page.wait_for_function(f"{traces('timeline')}.find((t) => t.name == 'your vocoder').x.length")
    assert "qwen3-tts-1.7b" not in [n for n, m in piper.snapshot().models.items() if m.mode]

    page.get_by_label("Hardware").select_option("This machine")
    expect(page.locator("[data-chart=memory]")).to_contain_text("Process RAM")
    expect(page.locator(".wb-view")).not_to_contain_text("estimated", use_inner_text=True)
    page.get_by_role("button", name="Use this CPU anyway").click()
    expect(page.locator(".wb-offer")).to_be_hidden()


@pytest.mark.slow
def test_the_outlook_changes_and_a_card_that_is_too_small_says_so(open_page):
    page = open_page()
    page.get_by_label("Hardware").select_option("T4")
    page.get_by_role("radio", name="Cautious").check()
    expect(page.locator(".wb-simulated")).to_contain_text("the cautious end of a range")
    page.get_by_label("Model", exact=True).select_option("moss-tts")
    expect(page.locator(".wb-status.error")).to_contain_text("cannot serve one request")
    expect(page.get_by_label("Hardware")).to_have_value("")


@pytest.mark.slow
def test_one_click_runs_both_setups_and_shows_their_figures(open_page):
    page = open_page()
    page.get_by_role("button", name="First chunk").click()
    panel = page.locator(".wb-experiment")
    expect(panel).to_contain_text("Watch first audio")
    expect(panel.locator("th").first).to_contain_text("estimated")
    expect(panel.get_by_role("button", name="B:")).to_have_attribute("aria-pressed", "true")
    expect(panel.locator("progress").last).to_have_js_property("value", 1, timeout=90_000)
    firsts = panel.locator("td:nth-child(3)")
    expect(firsts).to_have_text([re.compile(r"^\d+ ms")] * 2)
    large, small = (int(text.split()[0]) for text in firsts.all_inner_texts())
    assert large > 2 * small
    page.get_by_role("button", name="First chunk").click()
    expect(panel).to_be_hidden()


@pytest.mark.slow
def test_the_memory_tab_sizes_cards_and_gives_their_profiles(open_page, tmp_path):
    page = open_page()
    page.get_by_role("tab", name="Memory").click()
    sizing = page.locator(".wb-sizing")
    sizing.get_by_role("checkbox", name="A10G").check()
    sizing.get_by_label("Price an hour of L4", exact=True).fill("0.8")
    sizing.get_by_role("button", name="Estimate").click()
    expect(sizing.locator(".error")).to_contain_text("Give a price for each GPU")
    sizing.get_by_label("Price an hour of A10G").fill("1")
    sizing.get_by_role("button", name="Estimate").click()
    verdict = sizing.locator(".wb-conclusion")
    expect(verdict).to_contain_text("Simulated (estimated). For 500 listeners", timeout=240_000)
    expect(sizing.locator("th")).to_have_text(["", "L4, estimated", "A10G, estimated"])
    expect(sizing.locator("table")).to_contain_text("Price an hour")
    expect(sizing.locator(".wb-curve h2")).to_contain_text("estimated")
    drawn = sizing.locator(".js-plotly-plot").evaluate("(p) => p.data.map((t) => [t.name, t.x])")
    low, high = dict(drawn)["L4: range"]
    assert low < high
    assert len(dict(drawn)["A10G"]) > 2
    with page.expect_download() as file:
        sizing.get_by_role("button", name="Profile for L4").click()
    file.value.save_as(tmp_path / "L4.yaml")
    settings = choose_profile(tmp_path / "L4.yaml").settings
    assert (settings.model, settings.device) == ("qwen3-tts", "cuda")


@pytest.mark.slow
def test_a_server_on_a_simulated_device_is_heard_and_labelled_everywhere(
    open_page, serve, browser, tmp_path
):
    with workbench.Engine("qwen3-tts-1.7b", device="sim:H100") as engine:
        page = open_page(url=f"http://{serve(engine)}/")
        expect(page.locator(".wb-speak .wb-note")).to_contain_text("You hear Piper's voice")
        page.get_by_role("slider", name="Crowd").fill("70")
        speak(page, "Hello there.")
        expect(page.get_by_role("link", name="Download")).to_be_visible()
        assert max(note["peak"] for note in page.evaluate("played")) > 0.2
        expect(page.locator("[data-chart=kv]")).to_be_visible()
        expect_labels(page)
        page.get_by_role("slider", name="Memory budget").fill("50")
        expect(page.locator("[data-ref=budgetValue]")).to_have_text(re.compile(r"^1\d\.\d\d GiB"))
        page.get_by_role("slider", name="Memory budget").fill("100")

        page.get_by_role("tab", name="Memory").click()
        expect(page.locator(".wb-verdict")).to_contain_text("qwen3-tts fits")
        expect(page.locator("[data-ref=loadedTitle]")).to_contain_text("estimated")
        with page.expect_download() as file:
            page.get_by_role("button", name="Export the current settings").click()
        file.value.save_as(tmp_path / "now.yaml")
        assert choose_profile(tmp_path / "now.yaml").settings.device == "cuda"
        expect(page.locator("[data-ref=exportNote]")).to_contain_text("H100, estimated")

        page.get_by_role("tab", name="Lab").click()
        lab = page.get_by_role("region", name="Lab")
        lab.get_by_role("radio", name="Bench").check()
        lab.get_by_role("button", name="Run", exact=True).click()
        with page.expect_download() as file:
            lab.get_by_role("button", name="HTML report").click()
        file.value.save_as(tmp_path / "report.html")
        report = browser.new_page(offline=True)
        report.goto((tmp_path / "report.html").as_uri())
        for shown in (lab, report):
            expect(shown.locator(".wb-figures")).to_contain_text("estimated")
            expect(shown.locator(".wb-curve h2")).to_contain_text("estimated")
            expect_labels(shown)
            expect(shown.locator("audio")).to_have_count(0)
        expect(lab.get_by_role("button", name="Listening check")).to_be_hidden()
        report.close()
        page.close()


@pytest.mark.slow
def test_typing_and_an_answer_are_heard_in_a_simulation(open_page):
    page = open_page()
    page.get_by_label("Hardware").select_option("H100")
    page.get_by_label("Model", exact=True).select_option("qwen3-tts")
    expect(page.locator(".wb-header")).to_contain_text("qwen3-tts: continuous")
    page.get_by_label("As I type").check()
    page.keyboard.type("Good morning to you all. And ", delay=10)
    page.wait_for_function("played.length > 0")
    page.keyboard.type("goodbye.\n")
    expect(page.get_by_role("link", name="Download")).to_be_visible()

    page.get_by_role("radio", name="Ask").check()
    page.get_by_role("button", name="Speak").click()
    expect(page.locator(".wb-chat .assistant")).to_contain_text("salt", timeout=120_000)
    expect(page.locator(".wb-strip .heard").first).to_be_visible()
