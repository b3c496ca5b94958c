"""How a browser becomes the owner."""

import pytest
from playwright.sync_api import expect

import workbench
from benchmarks.harness import free_port
from tests.ui.hosts import nginx
from tests.ui.test_page import speak

HOW = "To be the owner, open the link"


def expect_owner(page, is_owner=True):
    expect(page.get_by_role("button", name="Speak")).to_be_enabled()
    expect(page.get_by_role("slider", name="Memory budget")).to_be_visible(visible=is_owner)
    expect(page.get_by_text(HOW).first).to_be_visible(visible=not is_owner)


def test_a_visitor_is_told_of_the_link_whose_token_then_leaves_the_address(open_page, piper):
    with workbench.launch(piper, port=free_port()) as app:
        page, later = open_page(url=app.url, is_owner=False), []
        expect_owner(page, False)
        page.on("request", lambda request: later.append(f"{request.url} {request.headers}"))
        page.goto(app.owner_url)
        expect_owner(page)
        assert page.url == app.url
        assert "owner" not in page.evaluate("document.cookie")
    token = app.owner_url.partition("token=")[2]
    assert [each.split()[0] for each in later if token in each] == [app.owner_url]


@pytest.mark.parametrize(
    ("key", "has_socket"),
    [
        (None, True),
        pytest.param(None, False, marks=pytest.mark.slow),
        pytest.param("k", True, marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_a_notebook_on_another_site_shows_the_owners_page(browser, piper, key, has_socket):
    with (
        workbench.launch(piper, port=free_port(), api_key=key) as app,
        browser.new_context(viewport={"width": 1440, "height": 900}) as context,
    ):
        page = context.new_page()
        if not has_socket:
            page.route_web_socket("**/live*", lambda socket: socket.close())
        page.goto(f"{app.url.replace('127.0.0.1', 'localhost')}health")  # any page of that site
        page.set_content(app._repr_html_())
        frame = page.frame_locator("iframe")
        if key:
            frame.get_by_label("API key").fill(key)
            frame.get_by_role("button", name="Open").click()
        expect_owner(frame)
        assert not [cookie for cookie in context.cookies() if "owner" in cookie["name"]]
        speak(frame, "Hello.")
        expect(frame.get_by_role("link", name="Download")).to_be_visible()


@pytest.mark.slow
@pytest.mark.parametrize("prefix", ["tts", "plain/proxy"])
def test_behind_nginx_only_the_link_makes_a_browser_the_owner(open_page, piper, tmp_path, prefix):
    with (
        workbench.launch(piper, port=free_port()) as app,
        nginx(app.url.split("/")[2], tmp_path) as proxy,
    ):
        url = f"http://{proxy}/{prefix}/"
        expect_owner(open_page(url=url, is_owner=False), False)
        link = app.owner_url.replace(app.url, url)
        page = open_page(url=link, is_owner=False)
        expect_owner(page)
        assert page.url == url
        assert {cookie["path"].rstrip("/") for cookie in page.context.cookies()} == {f"/{prefix}"}
