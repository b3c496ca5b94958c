import pytest
from playwright.sync_api import expect

from tests.helpers import TEXT, wait_until
from tests.ui.test_page import speak, traces


@pytest.mark.parametrize("how", ["refused", pytest.param("silent", marks=pytest.mark.slow)])
def test_without_a_websocket_the_page_streams_over_http(open_page, address, piper, how):
    def block_sockets(page):
        page.route_web_socket(
            "**/live", lambda socket: socket.close() if how == "refused" else None
        )
        page.goto(f"http://{address}/")

    page = open_page(before=block_sockets)
    expect(page.locator(".wb-machine")).to_have_attribute(
        "title", "Over plain HTTP: no WebSocket got through"
    )
    page.get_by_role("slider", name="Tokens a second").fill("100")
    speak(page, "One two three four five six seven.", "Token by token")
    expect(page.get_by_role("link", name="Download")).to_be_visible()
    subtitles = page.get_by_role("link", name="SRT").evaluate(
        "async (a) => (await fetch(a.href)).text()"
    )
    assert "One two three four five six seven." in subtitles
    assert page.evaluate("played.some(({peak}) => peak > 0.2)")
    page.wait_for_function(f"{traces('batch')}.some(({{y}}) => Math.max(...y) > 0)")
    speak(page, f"{TEXT} " * 100)
    wait_until(lambda: piper.snapshot().active == 1)
    page.close()
    wait_until(lambda: piper.snapshot().active == 0, timeout_s=10)


@pytest.mark.slow
def test_a_visitor_logs_in_and_finds_their_voice_again_after_a_reload(open_page, serve):
    url = f"http://{serve(api_key='key', public=True)}/"

    def log_in(page):
        page.goto(url)
        page.get_by_label("API key").fill("key")
        page.get_by_role("button", name="Open").click()

    page = open_page(url=url, before=log_in)
    page.get_by_role("tab", name="Voices").click()
    expect(page.get_by_text("This server is public")).to_be_visible()
    page.get_by_label("Recipe").fill("en_US-ljspeech-medium")
    page.get_by_label("Name", exact=True).fill("mine")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved mine")).to_be_visible()
    page.reload()
    page.get_by_label("Voice", exact=True).select_option("mine")
    speak(page, "Hello.")
    expect(page.get_by_role("link", name="Download")).to_be_visible()
