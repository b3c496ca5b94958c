"""The interactive API docs, in a browser that can reach no other host."""

from contextlib import ExitStack

import pytest
from fastapi import FastAPI
from playwright.sync_api import expect

import workbench
from tests.server.clients import under_uvicorn
from tests.ui.hosts import nginx


@pytest.fixture(params=["mounted", "behind a proxy"])
def url(request, piper, serve, tmp_path):
    with ExitStack() as stack:
        if request.param == "mounted":
            (app := FastAPI()).mount("/tts", workbench.create_app(piper, api_key="key"))
            address = stack.enter_context(under_uvicorn(app))
        else:
            address = stack.enter_context(nginx(serve(api_key="key"), tmp_path))
        yield f"http://{address}/tts/"


@pytest.mark.slow
def test_a_user_logs_in_tries_the_speech_route_and_hears_it(browser, url):
    faults = []

    def check_host(route):
        if route.request.url.startswith((url, "blob:", "data:")):
            route.continue_()
        else:
            faults.append(route.request.url)
            route.abort()

    with browser.new_context() as context:
        page = context.new_page()
        page.route("**/*", check_host)
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(f"{url}docs")
        page.get_by_label("API key").fill("key")
        page.get_by_role("button", name="Open").click()
        page.get_by_text("Create Speech").click()
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".request-url pre")).to_have_text(f"{url}v1/audio/speech")
        page.wait_for_function("document.querySelector('audio')?.duration > 0.3")
    assert not faults
