import httpx
import openai
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import workbench
from tests.server.clients import ASK, post

KEY = "s3cret key"
BEARER = {"authorization": f"Bearer {KEY}"}
SOCKETS = ["/v1/audio/speech/stream", "/workbench/live"]
PATHS = ["/", "/config", "/metrics", "/v1/models", "/v1/audio/voices", "/workbench/static/page.js"]


def test_a_key_guards_the_page_the_routes_and_the_sockets(serve):
    address = serve(api_key=KEY)
    with httpx.Client(base_url=f"http://{address}") as web:
        for path in PATHS:
            for wrong in (
                {},
                {"authorization": "Bearer s3cret"},
                {"authorization": b"Bearer \xe9"},
            ):
                assert web.get(path, headers=wrong).status_code == 401, path
            assert web.get(path, headers=BEARER).status_code == 200, path
        assert web.post("/workbench/live").status_code == 401
        assert web.get("/health").json() == {"status": "ok"}
        assert "device" in web.get("/health", headers=BEARER).json()
    for path in SOCKETS:
        with pytest.raises(InvalidStatus, match="403"):
            connect(f"ws://{address}{path}?api_key=wrong")
        with connect(f"ws://{address}{path}", additional_headers=BEARER):
            pass
        with connect(f"ws://{address}{path}?api_key=s3cret+key"):
            pass
    with pytest.raises(openai.AuthenticationError):
        openai.OpenAI(base_url=f"http://{address}/v1", api_key="no").audio.speech.create(**ASK)
    assert post(address, BEARER | {"origin": "http://other.example"}).is_success


def test_a_browser_logs_in_and_other_sites_cannot_use_its_cookie(serve):
    with httpx.Client(base_url=f"http://{serve(api_key=KEY)}", follow_redirects=True) as web:
        assert "not the key" in web.post("/", data={"key": "no"}).text
        assert "gradio_config" in web.post("/", data={"key": KEY}).text
        assert "s3cret" not in str(web.cookies)
        assert web.get("/v1/models").status_code == 200
        assert web.get("/v1/models", headers={"origin": "http://other.example"}).status_code == 403


@pytest.mark.parametrize("key", ["", " a", "clé", "a\nb", 5])
def test_a_key_that_no_client_could_send_is_refused(piper, key):
    with pytest.raises(workbench.WorkbenchError, match="API key"):
        workbench.launch(piper, api_key=key)


def test_pages_of_other_origins_cannot_make_it_speak(address):
    assert post(address, {"origin": "http://other.example"}).status_code == 403
    assert post(address, {"origin": f"http://{address}"}).is_success


def test_gradios_routes_for_files_and_addresses_are_shut(address):
    with httpx.Client(base_url=f"http://{address}") as web:
        for route in ("file=README.md", f"file=http://{address}/", f"proxy=http://{address}/"):
            assert "Check the address" in web.get(f"/gradio_api/{route}").text
        assert web.post("/gradio_api/upload", files={"files": b"x"}).status_code == 404
        for folder in ("static", "assets", "workbench/static"):
            assert web.get(f"/{folder}/..%2Fapp.py").status_code in (403, 404)


def test_the_pages_scripts_are_compressed_and_audio_is_not(address):
    for path in ("plotly.min.js", "static/page.js"):
        assert httpx.get(f"http://{address}/workbench/{path}").headers["content-encoding"] == "gzip"
    assert "content-encoding" not in post(address).headers


def test_a_tunnel_that_fails_leaves_the_local_address(piper, monkeypatch, caplog):
    def fail(**_):
        raise RuntimeError("No tunnel.")

    monkeypatch.setattr("gradio.networking.setup_tunnel", fail)
    with workbench.launch(piper, share=True) as app:
        assert (app.share_url, httpx.get(app.url).status_code) == (None, 200)
    assert "Cannot make a public link: No tunnel." in caplog.text


def test_launching_again_takes_the_place_of_the_last(piper):
    first = workbench.launch(piper, metrics=False)
    with workbench.launch(piper) as second:
        assert httpx.get(f"{first.url}metrics").status_code == 200
        assert f'<iframe src="{second.url}#token=' in second._repr_html_()
    with pytest.raises(httpx.ConnectError):
        httpx.get(second.url)
