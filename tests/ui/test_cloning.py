import pytest
from playwright.sync_api import expect

import workbench
from tests.models.drawn import write_clip
from tests.models.qwen3_tts import tiny
from tests.ui.test_chat import highest
from workbench.voicebank.files import read_voice


@pytest.fixture
def address(tmp_path, request, serve):
    tiny.write_settings(tmp_path / "model", *tiny.configs(request.param))
    with workbench.Engine(tmp_path / "model", load_format="dummy", device="cpu") as engine:
        yield serve(engine)


@pytest.mark.parametrize("address", ["1.7B-VoiceDesign"], indirect=True)
def test_the_page_offers_what_the_model_has_and_says_that_it_is_noise(open_page):
    page = open_page()
    expect(page.locator(".wb-speak .wb-note")).to_contain_text("the sound is noise")
    expect(page.get_by_role("slider", name="Speed")).to_be_disabled()
    page.get_by_label("Instructions").fill("x " * 3000)
    page.get_by_role("button", name="Speak").click()
    expect(page.locator(".wb-speak .error")).to_contain_text("The instructions")
    page.get_by_label("Instructions").fill("An old sailor.")
    page.get_by_role("button", name="Speak").click()
    expect(page.get_by_role("link", name="Download")).to_be_visible()
    assert highest(page, "kv", "generation") > 20

    page.get_by_label("Model", exact=True).select_option("piper")
    expect(page.locator(".wb-speak .wb-note")).to_contain_text("Tested on real weights")
    expect(page.get_by_role("slider", name="Speed")).to_be_enabled()
    expect(page.get_by_label("Instructions")).to_be_hidden()


@pytest.mark.slow
@pytest.mark.parametrize("address", ["0.6B-Base"], indirect=True)
def test_a_voice_is_cloned_from_a_file_and_from_the_microphone(open_page, tmp_path, home):
    page = open_page(permissions=["microphone"])
    page.get_by_role("tab", name="Voices").click()
    status, upload = page.locator(".wb-blend .wb-status"), page.get_by_label("Clip", exact=True)

    def save(name):
        expect(status).to_contain_text("Name the voice")
        page.get_by_label("Name", exact=True).fill(name)
        page.get_by_role("button", name="Save").click()

    upload.set_input_files({"name": "big.wav", "mimeType": "", "buffer": bytes(12_000_001)})
    expect(status).to_contain_text("big.wav has over 12 MB")
    upload.set_input_files({"name": "big.wav", "mimeType": "", "buffer": bytes(12_000_000)})
    save("me")
    expect(status).to_contain_text("'big.wav' is not audio")
    upload.set_input_files(write_clip(tmp_path / "clip.wav"))
    page.get_by_label("Transcript").fill("The tide.")
    save("me")
    expect(page.get_by_label("Voice", exact=True)).to_have_value("me")
    assert len(read_voice(home / "voices" / "me.safetensors").data.tensors["codes"]) == 22

    page.get_by_role("button", name="Record").click()
    expect(status).to_have_text("Recording…")
    page.wait_for_timeout(2500)
    page.get_by_role("button", name="End recording").click()
    save("spoken")
    expect(page.get_by_label("Voice", exact=True)).to_have_value("spoken")
    page.get_by_label("Preview spoken").click()
    page.wait_for_function("played.length")
