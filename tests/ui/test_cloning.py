import wave
from unittest.mock import patch

import numpy as np
import pytest
from playwright.sync_api import expect

import workbench
from tests.models.drawn import write_clip
from tests.models.qwen3_tts import tiny
from tests.ui.test_chat import highest
from workbench.models.families.qwen3_tts.model import Qwen3Tts
from workbench.voicebank import store
from workbench.voicebank.files import read_voice


@pytest.fixture
def address(tmp_path, request, serve):
    tiny.write_settings(tmp_path / "model", *tiny.configs(request.param))
    with workbench.Engine(tmp_path / "model", load_format="dummy", device="cpu") as engine:
        yield serve(engine)


@pytest.mark.slow
@pytest.mark.parametrize("address", ["1.7B-VoiceDesign"], indirect=True)
def test_the_page_offers_what_the_model_has_and_says_that_it_is_noise(open_page):
    page = open_page()
    expect(page.locator(".wb-speak .wb-note")).to_contain_text("the sound is noise")
    expect(page.get_by_role("slider", name="Speed")).to_be_enabled()
    page.get_by_label("Instructions").fill("x " * 3000)
    page.get_by_role("button", name="Speak").click()
    expect(page.locator(".wb-speak .error")).to_contain_text("The instructions")
    page.get_by_label("Instructions").fill("An old sailor.")
    page.get_by_role("button", name="Speak").click()
    expect(page.get_by_role("link", name="Download")).to_be_visible()
    assert highest(page, "kv", "generation") > 20

    page.get_by_label("Model", exact=True).select_option("piper")
    expect(page.locator(".wb-speak .wb-note")).to_contain_text("Tested on real weights")
    expect(page.get_by_label("Instructions")).to_be_hidden()


@pytest.mark.slow
@pytest.mark.parametrize("address", ["0.6B-Base"], indirect=True)
def test_a_voice_is_cloned_from_a_file_and_from_the_microphone(open_page, tmp_path):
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
    expect(status).to_contain_text("'big.wav' is not audio")
    upload.set_input_files(write_clip(tmp_path / "clip.wav"))
    page.get_by_label("Transcript").fill("The tide.")
    save("me")
    expect(page.get_by_label("Voice", exact=True)).to_have_value("me")
    assert len(read_voice(store.find("me")).data.tensors["codes"]) == 22

    page.get_by_role("button", name="Record").click()
    expect(status).to_have_text("Recording…")
    page.wait_for_timeout(2500)
    page.get_by_role("button", name="End recording").click()
    save("spoken")
    expect(page.get_by_label("Voice", exact=True)).to_have_value("spoken")
    page.get_by_label("Preview spoken").click()
    page.wait_for_function("played.length")


class Form:
    """The Voices tab, with a clip and its transcript already given."""

    def __init__(self, page, clip):
        self.page, self.status = page, page.locator(".wb-blend .wb-status")
        self.transcript = page.get_by_label("Transcript")
        page.get_by_role("tab", name="Voices").click()
        page.get_by_label("Name", exact=True).fill("me")
        self.give(clip)

    def give(self, clip):
        expect(self.transcript).to_be_visible()
        self.choose(clip)
        expect(self.status).to_contain_text(f"to clone {clip.name}")
        self.transcript.fill("The tide.")

    def choose(self, file):
        self.page.get_by_label("Clip", exact=True).set_input_files(file)

    def click(self, label):
        self.page.get_by_role("button", name=label, exact=True).click()

    def assert_nothing_to_save(self):
        expect(self.transcript).to_have_value("")
        expect(self.page.get_by_label("The clip to clone")).to_be_hidden()
        assert not self.page.locator(".wb-blend").evaluate("form => form.checkValidity()")


@pytest.mark.parametrize("address", ["0.6B-Base"], indirect=True)
def test_save_never_takes_an_earlier_clip_recipe_or_transcript(open_page, tmp_path):
    first, second = (write_clip(tmp_path / name) for name in ("first.wav", "second.wav"))
    (big := tmp_path / "big.wav").write_bytes(bytes(12_000_001))
    form = Form(page := open_page(), first)
    for earlier in ("clip", "recipe"):
        if earlier == "recipe":
            page.get_by_label("Recipe").fill("default")
        form.choose(big)
        expect(form.status).to_contain_text("big.wav has over 12 MB")
        form.assert_nothing_to_save()

    form.give(first)
    page.evaluate("navigator.mediaDevices.getUserMedia = () => Promise.reject(); 0")
    form.click("Record")
    expect(form.status).to_contain_text("no microphone")
    form.assert_nothing_to_save()

    form.give(first)
    page.evaluate("""() => {
      const dataTransfer = new DataTransfer();
      for (const name of "ab") dataTransfer.items.add(new File([], name));
      const drop = new DragEvent("drop", { dataTransfer, bubbles: true });
      document.querySelector(".wb-blend").dispatchEvent(drop);
    }""")
    expect(form.status).to_contain_text("one clip at a time")
    form.assert_nothing_to_save()

    form.give(first)
    form.choose(second)
    expect(form.status).to_contain_text("to clone second.wav")
    form.click("Save")
    expect(form.status).to_contain_text("Saved me")
    voice = read_voice(store.find("me"))
    assert (voice.details.source, set(voice.data.tensors)) == ("second.wav", {"speaker"})


@pytest.mark.slow
@pytest.mark.parametrize("address", ["0.6B-Base"], indirect=True)
def test_a_change_of_model_drops_the_clip_and_ends_the_recording(open_page, tmp_path):
    form = Form(page := open_page(permissions=["microphone"]), write_clip(tmp_path / "a.wav"))
    model = page.get_by_label("Model", exact=True)
    cloner = model.input_value()
    model.select_option("piper")
    form.assert_nothing_to_save()

    model.select_option(cloner)
    page.evaluate("""() => {
      const { start } = MediaRecorder.prototype;
      MediaRecorder.prototype.start = function () {
        window.recorder = this;
        start.call(this);
      };
    }""")
    form.click("Record")
    expect(form.status).to_have_text("Recording…")
    form.transcript.fill("Read aloud.")
    model.select_option("piper")
    page.wait_for_function("!recorder.stream.active")
    model.select_option(cloner)
    expect(page.get_by_role("button", name="Record", exact=True)).to_be_visible()
    form.assert_nothing_to_save()

    form.transcript.fill("Typed first.")
    form.click("Record")
    expect(form.status).to_have_text("Recording…")
    page.wait_for_timeout(2500)
    page.get_by_role("tab", name="Live").click()  # which hides "End recording"
    page.wait_for_function("!recorder.stream.active")
    page.get_by_role("tab", name="Voices").click()
    expect(form.status).to_contain_text("to clone a recording")
    expect(form.transcript).to_have_value("Typed first.")

    form.click("Record")
    expect(form.status).to_have_text("Recording…")
    page.locator(".wb-chips button").first.dispatch_event("click")  # an experiment sets the model
    page.wait_for_function("!recorder.stream.active")


@pytest.mark.slow
@pytest.mark.parametrize("address", ["0.6B-Base"], indirect=True)
def test_a_bad_clip_is_refused_at_once_and_a_good_one_is_heard_unsaved(open_page, tmp_path):
    form = Form(page := open_page(), good := write_clip(tmp_path / "good.wav"))
    preview = page.get_by_role("button", name="Preview clone")
    for name, samples, problem in [
        ("short.wav", np.sin(np.arange(4000)), "is too short"),
        ("silent.wav", np.zeros(32_000), "is silent"),
    ]:
        with wave.open(str(tmp_path / name), "wb") as file:
            file.setparams((1, 2, 16_000, 0, "NONE", ""))
            file.writeframes((samples * 9000).astype("<i2").tobytes())
        form.choose(tmp_path / name)
        expect(form.status).to_contain_text(f"'{name}' {problem}")
        expect(preview).to_be_disabled()
        form.assert_nothing_to_save()

    form.give(good)
    with patch.object(Qwen3Tts, "bake", autospec=True, side_effect=Qwen3Tts.bake) as bake:
        preview.click()
        page.wait_for_function("played.length")
    assert bytes(bake.call_args.args[1].tensors["transcript"].astype("u1")) == b"The tide."
    assert not store.saved_files()
