"""A large download is asked about, shows its progress, can be stopped, and unloads nothing."""

import re

import pytest
from playwright.sync_api import expect

import workbench
from tests.helpers import wait_until
from tests.models.qwen3_tts import tiny
from tests.server.clients import post
from tests.ui.test_voices import press
from workbench import downloads
from workbench.engine import loaded_models
from workbench.models.catalog import CATALOG
from workbench.models.loading import hub

pytestmark = pytest.mark.slow
REPO, BIG = "someone/voices", "big.onnx"


@pytest.fixture
def engine(voice_files, fake_hub, monkeypatch):
    """`ann` is loaded, and any other load unloads her. The download of `big` stalls halfway."""
    monkeypatch.setattr(downloads, "LARGE_BYTES", 10_000_000)
    monkeypatch.setattr(loaded_models, "_MOST_IDLE", 1)
    for name in ("ann", "big"):
        fake_hub.publish_voice(REPO, name, *voice_files)
    fake_hub.stalled.add(BIG)
    with workbench.Engine(REPO, voice="ann", device="cpu") as engine:
        yield engine
        fake_hub.stalled.clear()


@pytest.fixture
def address(engine, serve):
    return serve(engine)


def loaded(engine):
    return [network for _, network in engine._core.loaded_models.loaded]


def has_asked_for(fake_hub, suffix):
    return any(method == "GET" and path.endswith(suffix) for method, path in fake_hub.requests)


def test_a_large_download_waits_for_a_yes_shows_progress_and_stops(open_page, engine, fake_hub):
    page = open_page()
    panel, status = page.locator(".wb-downloads"), page.locator(".wb-speak .wb-status")
    page.get_by_label("Text", exact=True).fill("Hello there.")
    page.get_by_label("Voice", exact=True).select_option("big")
    for refusal in ("Not now", "Stop"):
        press(page, "Speak")
        expect(panel).to_contain_text(f"This needs 64 MB from {REPO}")
        press(page, refusal)
        expect(panel).to_be_hidden()
        expect(status).to_contain_text("Stopped")
    assert not has_asked_for(fake_hub, BIG)

    for stop in ("Stop", "Cancel the download"):
        press(page, "Speak")
        press(page, "Download 64 MB")
        expect(panel).to_contain_text(re.compile(r": [23]\d MB of 64 MB"))
        assert 0.3 < panel.get_by_role("progressbar").evaluate("bar => bar.value") <= 0.5
        assert fake_hub.sending[BIG]
        press(page, stop)
        expect(panel).to_be_hidden()
        wait_until(lambda: not fake_hub.sending[BIG])
        assert not [*hub.cache_folder(REPO).rglob("*.incomplete")]
        assert loaded(engine) == ["ann"]

    fake_hub.stalled.clear()
    press(page, "Speak")
    press(page, "Download 64 MB")
    page.wait_for_function("played.some(({peak}) => peak > 0.1)")
    expect(panel).to_be_hidden()
    assert loaded(engine) == ["big"]


def test_a_question_that_nobody_answers_holds_up_no_other_caller(open_page, address, fake_hub):
    page = open_page(width=320, height=640)
    page.get_by_role("tab", name="Voices").click()
    press(page, "Preview big")
    expect(page.get_by_role("button", name="Download 64 MB")).to_be_in_viewport()
    fake_hub.stalled.clear()
    assert post(address, voice="big").status_code == 200


def test_the_question_counts_all_of_a_models_weights(open_page, fake_hub, tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "LARGE_BYTES", 2_000_000)
    folder = tiny.build(tmp_path, "0.6B-CustomVoice")
    (folder / "model.safetensors").unlink()
    shards = {"a": "one.safetensors", "b": "two.safetensors"}
    fake_hub.publish_folder(repo := CATALOG["qwen3-tts"].hub_id, folder)
    fake_hub.publish(
        repo,
        {
            "model.safetensors.index.json": {"weight_map": shards},
            "one.safetensors": bytes(3_000_000),
            "two.safetensors": bytes(4_000_000),
            "speech_tokenizer/model.safetensors": b"small",
        },
    )
    monkeypatch.setattr(loaded_models.LoadedModels, "_check_fits_alone", lambda *_: None)
    page = open_page()
    page.get_by_label("Model", exact=True).select_option("qwen3-tts")
    press(page, "Use this CPU anyway")
    expect(page.get_by_label("Voice", exact=True)).to_have_value("ryan")
    press(page, "Speak")
    expect(page.locator(".wb-downloads")).to_contain_text(f"This needs 7 MB from {repo}")
    assert not has_asked_for(fake_hub, "one.safetensors")


def test_a_failed_download_unloads_nothing_in_python_or_over_http(engine, address, fake_hub):
    def refuse_weights(name):
        if name == BIG:
            fake_hub.refusals.append(403)
            raise ConnectionError

    fake_hub.stalled.clear()
    fake_hub.before_sending = refuse_weights
    with pytest.raises(workbench.WorkbenchError, match=f"Could not download {BIG}"):
        engine.speak("Hello.", voice="big")
    assert f"Could not download {BIG}" in post(address, voice="big").text
    assert loaded(engine) == ["ann"]

    fake_hub.before_sending = lambda _: None
    engine.speak("Hello.", voice="big").result()
    assert loaded(engine) == ["big"]


def test_the_lab_asks_too_and_its_cancel_stops_the_download(open_page, fake_hub):
    page = open_page()
    page.get_by_label("Voice", exact=True).select_option("big")
    page.get_by_role("tab", name="Lab").click()
    press(page, "Run")
    press(page, "Download 64 MB")
    expect(panel := page.locator(".wb-downloads")).to_contain_text(re.compile(r": [23]\d MB of"))
    press(page, "Cancel")
    expect(panel).to_be_hidden()
    wait_until(lambda: not fake_hub.sending[BIG])
