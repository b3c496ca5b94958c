"""The player that the page, the Gradio component and the notebook's view share."""

import numpy as np
import pytest
from playwright.sync_api import expect

LOAD = """async () => {
  const load = (name) => import(new URL(`workbench/static/${name}.js`, location));
  Object.assign(window, await load("player"), await load("resampler"));
  window.tone = (hz, rate, length) =>
    Int16Array.from({ length }, (_, i) => 16384 * Math.sin((2 * Math.PI * hz * i) / rate));
}"""
# Safari's rules: sound starts only within a click, and there is an audio session.
SAFARI = """() => {
  window.contexts = [];
  navigator.audioSession = { type: "auto" };
  window.AudioContext = class extends AudioContext {
    constructor(options) {
      super(options);
      contexts.push(this);
    }
    resume() {
      return window.event?.type === "click" ? super.resume() : this.suspend();
    }
  };
}"""
CONVERT = """([hz, from, to, isFresh]) => {
  const [resampler, samples, out] = [new Resampler(from, to), tone(hz, from, from / 10), []];
  for (let at = 0, size = 1; at < samples.length; at += size, size = ((size * 7) % 311) + 1) {
    if (isFresh) resampler.reset();
    out.push(...resampler.convert(samples.slice(at, at + size)));
  }
  return out;
}"""


@pytest.fixture
def page(browser, address):
    with browser.new_page() as page:
        page.goto(f"http://{address}/health")
        page.evaluate(LOAD)
        yield page


def fit_tone(samples, hz, rate):
    """The tone's amplitude, and the largest error, once the filter has filled."""
    phase = 2 * np.pi * hz * np.arange(200, len(samples)) / rate
    waves = np.stack([np.sin(phase), np.cos(phase)], axis=1)
    weights = np.linalg.lstsq(waves, samples[200:], rcond=None)[0]
    return np.hypot(*weights), np.abs(waves @ weights - samples[200:]).max()


def test_chunks_of_any_size_are_resampled_with_no_click(page):
    for rates in [(22050, 48000), (24000, 44100), (8000, 48000), (48000, 16000), (44100, 44100)]:
        out = page.evaluate(CONVERT, [3000, *rates, False])
        amplitude, error = fit_tone(out, 3000, rates[1])
        assert len(out) == rates[1] // 10
        assert amplitude == pytest.approx(0.5, abs=1e-3)
        assert error < 1e-3
    each_alone = page.evaluate(CONVERT, [3000, 22050, 48000, True])
    assert fit_tone(each_alone, 3000, 48000)[1] > 0.1
    too_high = page.evaluate(CONVERT, [12000, 48000, 16000, False])
    assert np.abs(too_high[200:]).max() < 1e-3


def test_held_back_sound_has_a_button_and_one_context_plays_every_rate(page):
    page.evaluate(SAFARI)
    button = page.get_by_role("button", name="Turn the sound on")
    page.evaluate("window.player = new Player(); player.prepare(22050)")
    page.wait_for_function("!player.isRunning")
    page.evaluate("player.add(tone(440, 22050, 4410))")
    expect(button).to_be_in_viewport()
    assert page.evaluate("[navigator.audioSession.type, player.positionS]") == ["playback", 0]
    button.click()
    expect(button).to_be_hidden()
    page.wait_for_function("player.bufferedS === 0")
    assert page.evaluate("player.positionS") == pytest.approx(0.2, abs=1e-3)

    page.evaluate("player.reset(); contexts[0].resume = () => {}")
    assert page.evaluate("navigator.audioSession.type") == "auto"  # or there is no microphone
    page.evaluate("player.prepare(8000); player.add(tone(440, 8000, 8000 * 60))")
    page.wait_for_function("player.positionS > 0")
    assert page.evaluate("contexts.length") == 1
    header = "player.clip().arrayBuffer().then((wav) => new DataView(wav).getUint32(24, true))"
    assert page.evaluate(header) == 8000

    page.evaluate("contexts[0].suspend()")  # as a phone call does
    expect(button).to_be_visible()
    page.evaluate("player.reset()")
    expect(button).to_be_hidden()
