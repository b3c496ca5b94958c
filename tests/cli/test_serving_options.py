import httpx
import pytest

from benchmarks.harness import free_port

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("page", ["--page", "--no-page"])
def test_the_server_takes_origins_and_a_dictionary(start, tmp_path, page):
    (tmp_path / "words.txt").write_text("go = go a very long way from here and then come back")
    origin, port = "app://obsidian.md", free_port()
    server = start(page, "--port", port, "--allow-origin", origin, "--dictionary", "words.txt")
    assert b"is at" in server.stdout.readline()
    go, so = (
        httpx.post(
            f"http://127.0.0.1:{port}/v1/audio/speech",
            json={"input": text, "response_format": "pcm"},
            headers={"origin": origin},
            timeout=60,
        ).raise_for_status()
        for text in ("Go.", "So.")
    )
    assert go.headers["access-control-allow-origin"] == origin
    assert len(go.content) > 2 * len(so.content)


def test_a_bad_one_is_refused_before_the_model_is_loaded(refusal):
    options = "--port", free_port(), "--model", "no-such-model"
    assert "Bad origin 'localhost'" in refusal(*options, "--allow-origin", "localhost")
    assert "words.txt" in refusal(*options, "--dictionary", "words.txt")


def test_say_writes_g711_and_refuses_a_rate_that_a_format_lacks(run, refusal, tmp_path):
    run("say", "Hello there.", "--seed", 1, "-o", "a.ulaw")
    run("say", "Hello there.", "--seed", 1, "-o", "b.alaw", "--sample-rate", 16_000)
    narrow, wide = ((tmp_path / name).stat().st_size for name in ("a.ulaw", "b.alaw"))
    assert wide == pytest.approx(2 * narrow, abs=2)
    assert "no sample rate of 9000" in refusal("say", "Hi.", "-o", "c.mp3", "--sample-rate", 9000)
