"""`LiveView` and `SpeechPlayer` in other people's Gradio apps."""

import runpy
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import gradio as gr
import httpx
import pytest
from fastapi import FastAPI
from playwright.sync_api import expect
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

import workbench
from benchmarks.harness import free_port
from tests.helpers import wait_until
from tests.server.clients import SPEAK, read_until, send, under_uvicorn
from tests.ui.conftest import LISTEN
from workbench.components import LiveView, SpeechPlayer
from workbench.ui.embedded import session

EXAMPLE = Path(__file__).parents[2] / "examples" / "talking_chatbot.py"
HEARD = "played.some(({peak}) => peak > 0.1)"
THEME = gr.themes.Base(font=["sans-serif"], font_mono=["monospace"])  # the default's are remote


@pytest.fixture
def launch(piper):
    with ExitStack() as stack:

        def launch_(demo, port=None, **options):
            stack.callback(demo.close, verbose=False)
            options |= {"prevent_thread_lock": True, "quiet": True, "theme": THEME}
            return demo.launch(server_port=port or free_port(), **options)[1]

        yield launch_
    wait_until(lambda: piper.snapshot().active == 0)


@pytest.fixture
def visit(browser, launch):
    faults = []
    with ExitStack() as stack:

        def visit_(url, before=lambda page: None):
            page = stack.enter_context(browser.new_context()).new_page()
            page.add_init_script(LISTEN)
            page.route(lambda other: not other.startswith(url), lambda route: route.abort())
            page.on("pageerror", lambda error: faults.append(error))
            before(page)
            page.goto(url)
            return page

        yield visit_
    assert not faults


def echo_app(engine, function=lambda text: text, has_view=True):
    with gr.Blocks(analytics_enabled=False) as demo:
        box = gr.Textbox(label="Say")
        box.submit(function, box, SpeechPlayer(engine))
        if has_view:
            LiveView(engine)
    return demo


def say(page, text):
    page.get_by_label("Say").fill(text)
    page.get_by_label("Say").press("Enter")


def open_socket(web, component, **options):
    call = {"session_hash": "a", "component_id": component._id, "fn_name": "connect", "data": []}
    path = web.post("gradio_api/component_server", json=call).json()
    cookies = "; ".join(f"{name}={value}" for name, value in web.cookies.items())
    url = f"{web.base_url}{path}/live".replace("http", "ws")
    return connect(url, additional_headers={"cookie": cookies}, **options)


@pytest.mark.slow
def test_a_generator_is_heard_before_it_ends_and_its_lane_is_marked(
    piper, launch, visit, monkeypatch
):
    may_end, positions = threading.Event(), []
    monkeypatch.setattr(workbench.Speech, "report_played", lambda _, at_s: positions.append(at_s))

    def reply(text):
        yield text
        yield f"{text} Here is <b>more. And"
        may_end.wait(60)
        yield f"{text} Here is <b>more. And the end"

    page = visit(launch(echo_app(piper, reply)))
    expect(page.locator("[data-tile=first] b")).to_have_text("–")
    before = len(piper.history().runs and piper.history().to_dataframe())
    say(page, "Hello there.")
    page.wait_for_function(HEARD)
    expect(page.locator("[data-tile=first] b")).to_contain_text("s")
    assert page.locator("[data-chart=queue] .wb-plot").bounding_box()["height"] >= 100
    wait_until(lambda: any(positions))
    may_end.set()
    expect(page.locator(".wb-token.heard").last).to_have_text("end")
    expect(page.locator(".wb-strip")).to_have_text("Hello there. Here is <b>more. And the end")
    expect(page.get_by_role("button", name="Stop")).to_be_disabled()
    assert len(piper.history().to_dataframe()) == before + 1


@pytest.mark.slow
def test_several_players_and_views_share_a_page_with_the_apps_own_events(piper, launch, visit):
    async def pieces():
        for piece in ("Sec", "ond."):
            yield piece

    with gr.Blocks(analytics_enabled=False) as inner:
        first, second = SpeechPlayer(piper, elem_id="a"), SpeechPlayer(piper, elem_id="b")
        count = gr.Number(0, label="Count")
        gr.Button("Both").click(
            lambda n: (n + 1, iter(["Fir", "st."]), pieces()), count, [count, first, second]
        )
        gr.Button("Bad").click(lambda: gr.update(value="Hi.", voice="nobody"), None, first)
        gr.Button("Good").click(lambda: gr.update(value="Again.", voice=""), None, first)
        LiveView(piper), LiveView(piper)
    other = gr.Interface(str.upper, "text", "text", flagging_mode="never", analytics_enabled=False)
    page = visit(launch(gr.TabbedInterface([inner, other], analytics_enabled=False)))
    expect(page.locator(".wb-listen")).to_have_count(2)
    page.get_by_role("button", name="Both").click()
    expect(page.get_by_label("Count")).to_have_value("1")
    expect(page.locator("#a .wb-token.heard")).to_have_text(["Fir", "st", "."])
    expect(page.locator("#b .wb-strip")).to_have_text("Second.")
    expect(page.locator("[data-tile=first] b").filter(has_text="s")).to_have_count(2)
    page.get_by_role("button", name="Bad").click()
    expect(page.locator("#a .wb-status")).to_contain_text("nobody")
    page.get_by_role("button", name="Good").click()
    expect(page.locator("#a .wb-strip")).to_have_text("Again.")
    expect(page.locator("#a .wb-status")).to_be_empty()


@pytest.mark.slow
@pytest.mark.parametrize("how", ["stop", "close", "none", "failure"])
def test_no_request_is_left_behind(piper, launch, visit, how):
    def reply(text):
        yield None if text == "none" else "Hello there. " * (1 if how == "failure" else 1000)
        if how == "failure":
            raise gr.Error("The model is down.", print_exception=False)

    page = visit(launch(echo_app(piper, reply, has_view=False)))
    say(page, "go")
    page.wait_for_function(HEARD)
    if how == "stop":
        page.get_by_role("button", name="Stop").click()
    elif how == "close":
        page.close()
    elif how == "none":
        say(page, "none")
    if how != "close":
        expect(page.get_by_role("button", name="Stop")).to_be_disabled()
    wait_until(lambda: piper.snapshot().active == 0, timeout_s=10)


@pytest.mark.slow
def test_it_works_mounted_under_a_path_and_without_a_websocket(piper, visit):
    app = gr.mount_gradio_app(FastAPI(), echo_app(piper), "/in/here", theme=THEME)
    with under_uvicorn(app) as address:
        page = visit(
            f"http://{address}/in/here/",
            lambda page: page.route_web_socket("**/live", lambda socket: socket.close()),
        )
        say(page, "Hello there.")
        page.wait_for_function(HEARD)
        expect(page.locator("[data-tile=first] b")).to_contain_text("s")
        page.close()


def test_the_apps_login_guards_everything(piper, launch, monkeypatch):
    monkeypatch.setattr(session, "SIGN_IN_CHECK_S", 0.1)
    with gr.Blocks(analytics_enabled=False) as demo:
        view = LiveView(piper)
    url = launch(demo, auth=("name", "password"))
    routes = f"{url}gradio_api/workbench/0"
    with httpx.Client(base_url=url) as web:
        web.post("login", data={"username": "name", "password": "password"})
        with open_socket(web, view) as visitor:
            send(visitor, type="watch")
            read_until(visitor, "frame")
            assert web.get(f"{routes}/static/components.js").is_success
            for _ in range(2):  # Gradio's compression changes a response in place
                assert "#workbench" in web.get(f"{routes}/styles.css").text
            assert httpx.get(f"{routes}/static/components.js").status_code == 401
            assert httpx.post(f"{routes}/live").status_code == 401
            with pytest.raises(InvalidStatus, match="403"):
                connect(f"{routes}/live".replace("http", "ws"))
            with pytest.raises(InvalidStatus, match="403"):
                open_socket(web, view, origin="http://other.example")
            web.get("logout")
            with pytest.raises(ConnectionClosed):
                read_until(visitor, "never")


def test_a_visitor_can_only_hear_what_the_app_gave_them(piper, launch):
    with gr.Blocks(analytics_enabled=False) as demo:
        player = SpeechPlayer(piper)
    play = {"type": "play", "player": 0, "utterance": 1, **player.postprocess("A secret.")}
    with (
        httpx.Client(base_url=launch(demo)) as web,
        open_socket(web, player) as first,
        open_socket(web, player) as second,
    ):
        send(second, type="watch")
        send(first, **play)
        serial = read_until(first, "started")[-1]["serial"]
        read_until(first, "ended")
        for message in [
            play,
            SPEAK | {"text": "Mine."},
            {"type": "policy", "name": "fcfs"},
            {"type": "crowd", "size": 5},
            {"type": "budget", "bytes": 1},
            {"type": "history find", "number": 1},
        ]:
            send(second, **message)
            assert {each["type"] for each in read_until(second, "error")} <= {"hello", "error"}
        for visitor in (first, second):
            send(visitor, type="explain", number=1, serial=serial)
        assert "answer" in read_until(first, "answer")[-1]
        assert "someone else's" in read_until(second, "answer")[-1]["error"]
    assert piper.policy == "deadline"


def test_bad_arguments_name_their_cause(piper):
    with pytest.raises(workbench.WorkbenchError, match="needs an Engine"):
        LiveView("piper")
    with pytest.raises(workbench.WorkbenchError, match=r"demo\.load"):
        SpeechPlayer(piper, value="Hello.")
    with (
        workbench.Engine("qwen3-tts", device="sim:L4") as simulated,
        pytest.raises(workbench.WorkbenchError, match="simulated device has no speech"),
    ):
        SpeechPlayer(simulated)
    for value in (5, b"Hello.", {"text": "Hello."}):
        with pytest.raises(workbench.WorkbenchError, match=type(value).__name__):
            SpeechPlayer(piper).postprocess(value)
    assert not list(Path(workbench.__file__).parent.rglob("*.pyi"))


def test_importing_the_package_imports_neither_torch_nor_gradio():
    code = "import sys, workbench; sys.exit(bool({'torch', 'gradio'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert len(EXAMPLE.read_text().splitlines()) < 25


@pytest.mark.slow
def test_the_talking_chatbot_answers_aloud_and_remembers(launch, visit):
    example = runpy.run_path(str(EXAMPLE))
    with example["engine"]:
        page = visit(launch(example["demo"]))
        for question, answer in [
            ("What is the capital of France?", "Paris"),
            ("And of Italy?", "Rome"),
        ]:
            page.evaluate("played.length = 0")
            page.get_by_role("textbox").fill(question)
            page.get_by_role("textbox").press("Enter")
            expect(page.get_by_test_id("bot").last).to_contain_text(answer, timeout=120_000)
            expect(page.locator(".wb-strip")).to_contain_text(answer)
            page.wait_for_function(HEARD)
        expect(page.locator("[data-tile=first] b")).to_contain_text("s")
        page.close()


@pytest.mark.slow
def test_a_hidden_player_speaks_a_generator_once_in_a_chosen_voice(piper, launch, visit):
    def reply(text):
        yield gr.update(voice="en_US-ljspeech-medium")
        yield from (text, f"{text} More.", f"{text} More. The end.")

    with gr.Blocks(analytics_enabled=False) as demo:
        box = gr.Textbox(label="Say")
        box.submit(reply, box, SpeechPlayer(piper, voice="nobody", visible=False))
    page = visit(launch(demo))
    before = len(piper.history().runs and piper.history().to_dataframe())
    say(page, "Hello there.")
    page.wait_for_function(HEARD)
    expect(page.locator(".wb-token.heard").last).to_have_text(".")
    expect(page.locator(".wb-strip")).to_have_text("Hello there. More. The end.")
    expect(page.locator(".wb-strip")).to_be_hidden()
    assert len(piper.history().to_dataframe()) == before + 1
    page.close()
    wait_until(lambda: not any(demo.pending_streams.values()))


@pytest.mark.slow
def test_a_player_that_is_shown_again_does_not_ask_for_its_last_speech(piper, launch, visit):
    with gr.Blocks(analytics_enabled=False) as demo:
        box, shown = gr.Textbox(label="Say"), gr.Checkbox(True, label="Shown")
        with gr.Column() as column:
            box.submit(lambda text: text, box, SpeechPlayer(piper))
        shown.change(lambda is_on: gr.update(visible=is_on), shown, column)
    page = visit(launch(demo))
    say(page, "Hello.")
    page.wait_for_function(HEARD)
    page.get_by_label("Shown").uncheck()
    expect(page.locator(".wb-listen")).to_be_hidden()
    page.get_by_label("Shown").check()
    expect(page.locator(".wb-listen")).to_be_visible()
    page.wait_for_timeout(1000)
    expect(page.locator(".wb-status")).to_be_empty()
