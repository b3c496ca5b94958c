import re

import pytest
from playwright.sync_api import expect

from tests.helpers import wait_until
from tests.planning.starting import serving, speaks
from workbench.planning import runtime
from workbench.planning.profiles import choose_profile
from workbench.sizes import GIB, MIB, show


@pytest.fixture(scope="module", autouse=True)
def _measured():
    """Measuring takes seconds, which would count against the page's time to answer."""
    runtime.server_baseline()


def test_squeezing_the_budget_makes_requests_wait_for_memory(open_page, piper, monkeypatch):
    # A plan's margins grow with this process, so the engine's own least is made the low end.
    monkeypatch.setattr(runtime, "_baseline", runtime.ServerBaseline(0, 2))
    piper.ask("Why?", max_tokens=1).result()  # used last, but it is the voice that must stay
    page, whole = open_page(), piper.memory
    expect(page.locator(".wb-header")).to_contain_text("piper: continuous")
    page.get_by_role("slider", name="Memory budget").fill("0")
    wait_until(lambda: piper.memory < piper.snapshot().budget.least_bytes + 2 * MIB)
    page.get_by_role("slider", name="Crowd").fill("30")
    expect(page.locator("[data-tile=smooth]")).to_contain_text(re.compile(r"\d+ wait for memory"))
    latest = """(chart) => Object.fromEntries(
        document.querySelector(`[data-chart=${chart}] .js-plotly-plot`).data
            .map((t) => [t.name, t.y])
    )"""
    assert page.evaluate(latest, "timeline")["waits for memory"]
    tops = {name: y[-1] for name, y in page.evaluate(latest, "memory").items()}
    stack = [tops[name] for name in ("runtime", "conditioning", "generation", "vocoder", "budget")]
    assert stack == sorted(set(stack))
    assert tops["budget"] * 2**30 == piper.memory
    page.get_by_role("slider", name="Memory budget").fill("100")
    wait_until(lambda: piper.memory == whole)


@pytest.fixture
def download(tmp_path):
    """The settings of the file that a button gives, which is kept as saved.yaml."""

    def download_(page, button):
        with page.expect_download() as file:
            page.get_by_role("button", name=button).click()
        file.value.save_as(tmp_path / "saved.yaml")
        return choose_profile(tmp_path / "saved.yaml").settings

    return download_


def upload(page, text):
    file = {"name": "p.yaml", "mimeType": "", "buffer": text.encode("utf-16")}
    page.get_by_label("Profile", exact=True).set_input_files(file)


@pytest.mark.slow
def test_the_planner_repairs_a_profile_and_the_settings_export(open_page, download, tmp_path):
    page = open_page()
    page.get_by_role("radio", name="fcfs").check()
    page.get_by_role("tab", name="Memory").click()
    verdict = page.locator(".wb-verdict")
    expect(verdict).to_contain_text("qwen3-tts fits in 24.00 GiB")
    page.get_by_label("With memory").fill("<b>lots")
    page.get_by_role("button", name="Plan").click()
    expect(verdict).to_contain_text("Bad memory '<b>lots'")
    page.get_by_label("With memory").fill("24GiB")

    upload(page, f"model: {tmp_path}")
    expect(verdict).to_contain_text("Unknown model")
    upload(page, "models: {kokro: {elastic: true}}")
    expect(verdict).to_contain_text("Nearest: kokoro")
    upload(page, "model: voxtral-tts\nstages: {generation: {engine: {mem_fraction_static: 0.95}}}")
    expect(verdict).to_contain_text("voxtral-tts does not fit")
    expect(page.get_by_role("button", name="Download this profile")).to_be_hidden()
    assert download(page, "Download the repaired profile").pool.mem_fraction_static == 0.7
    now = download(page, "Export the current settings")
    assert (now.model, now.voice, now.policy) == ("piper", "en_US-ljspeech-medium", "fcfs")
    size = "[document.documentElement.scrollWidth, document.documentElement.scrollHeight]"
    assert page.evaluate(size) == [1440, 900]


@pytest.mark.slow
def test_the_fields_the_plan_and_the_download_always_agree(open_page, download, tmp_path):
    page = open_page()
    page.get_by_role("tab", name="Memory").click()
    verdict, memory = page.locator(".wb-verdict"), page.get_by_label("With memory")
    device, fraction = page.get_by_label("Device"), page.get_by_label("mem_fraction_static")
    shown = download(page, "Download this profile")
    assert (shown.memory, shown.device, shown.stages) == (24 * GIB, "cuda", {})
    assert download(page, "Download the advised profile").pool.max_running_requests > 32

    page.get_by_label("Streams of 10 s").fill("500")
    expect(page.get_by_role("button", name="Download this profile")).to_be_hidden()
    page.get_by_role("button", name="Plan").click()
    expect(verdict).to_contain_text("does not fit 500 streams")
    expect(page.get_by_text("468 would wait")).to_be_visible()
    page.get_by_label("Streams of 10 s").fill("")

    pool = "stages: {generation: {engine: {mem_fraction_static: 0.4}}}"
    upload(page, f"model: qwen3-tts\nmemory: 12GB\ndevice: cpu\nvoices_dir: tests\n{pool}")
    expect(verdict).to_contain_text("fits in 11.18 GiB of RAM")
    assert [each.input_value() for each in (memory, device, fraction)] == ["12GB", "cpu", "0.4"]
    shown = download(page, "Download this profile")
    assert (shown.memory, shown.device, shown.pool.mem_fraction_static) == (12e9, "cpu", 0.4)
    assert shown.voices_dir == "tests"  # not the server's own folder of that name

    memory.fill("16GiB")
    fraction.fill("")
    device.select_option("cuda")
    expect(verdict).to_contain_text("fits in 16.00 GiB of GPU memory")
    shown = download(page, "Download this profile")
    assert (shown.memory, shown.device, shown.pool.mem_fraction_static) == (16 * GIB, "cuda", None)

    upload(page, "memory: 9GiB\ndevice: cuda:1")
    expect(verdict).to_contain_text("piper fits in 9.00 GiB of GPU memory")
    page.get_by_role("button", name="Plan").click()
    assert download(page, "Download this profile").device == "cuda:1"


@pytest.mark.slow
def test_the_export_at_the_sliders_low_end_is_what_it_shows_and_starts(
    open_page, download, tmp_path
):
    with serving(tmp_path) as first:
        page = open_page(url=first.url)
        shown = page.locator("[data-ref=budgetValue]")
        expect(shown).not_to_be_empty()
        whole = shown.inner_text()
        page.get_by_role("slider", name="Memory budget").fill("0")
        expect(shown).not_to_have_text(whole)
        low_end = shown.inner_text()
        page.get_by_role("tab", name="Memory").click()
        exported = download(page, "Export the current settings")
        assert (show(exported.memory), exported.memory % MIB) == (low_end, 0)
        page.close()
    with serving(tmp_path, "--profile", "saved.yaml") as second:
        assert speaks(second)
