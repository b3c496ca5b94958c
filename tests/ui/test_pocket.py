import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

import workbench
from tests.helpers import snr_db
from tests.models.pocket import tiny


@pytest.fixture
def address(tmp_path, serve):
    with workbench.Engine(tiny.build(tmp_path / "model"), device="cpu") as engine:
        yield serve(engine)


@pytest.mark.slow
def test_a_voice_that_the_page_clones_speaks_there_and_over_http(open_page, address, tmp_path):
    page = open_page()
    page.get_by_role("tab", name="Voices").click()
    page.get_by_label("Clip", exact=True).set_input_files(tiny.write_clip(tmp_path / "clip.wav"))
    expect(page.locator(".wb-blend .wb-status")).to_contain_text("Name the voice")
    page.get_by_label("Name", exact=True).fill("me")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_label("Voice", exact=True)).to_have_value("me")
    page.get_by_label("Preview me", exact=True).click()
    page.wait_for_function("played.length")

    def speak(voice):
        body = {
            "model": "tts-1",
            "input": "Hi.",
            "voice": voice,
            "seed": 1,
            "response_format": "pcm",
        }
        answer = httpx.post(f"http://{address}/v1/audio/speech", json=body).raise_for_status()
        return np.frombuffer(answer.content, "<i2")[:5000] / 32768

    cloned = speak("me")
    assert snr_db(cloned, speak("me")) > 60
    assert snr_db(cloned, speak("alba")) < 30
