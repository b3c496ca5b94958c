"""A small OpenAI-compatible server whose timing and faults are known."""

import base64
import io
import json
import struct
import threading
import time
import wave
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np


def tone(seconds, rate=24_000):
    return (8000 * np.sin(np.arange(round(seconds * rate)) / 5)).astype("<i2").tobytes()


def wav(pcm, rate, channels=1, streamed=False):
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((channels, 2, rate, 0, "NONE", ""))
        writer.writeframes(pcm)
    data = file.getvalue()
    return data[:40] + struct.pack("<I", 0xFFFFFFFF) + data[44:] if streamed else data


def event(**fields):
    if "audio" in fields:
        fields["audio"] = base64.b64encode(fields["audio"]).decode()
    return f"data: {json.dumps(fields)}\n\n".encode()


@contextmanager
def speech_server(script, content_type="audio/pcm"):
    """`script(body)` yields bytes to send, seconds to wait, a status first, or None to crash."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            server.seen.append((self.path, self.headers, body))
            status, has_begun, self.close_connection = 200, False, True
            with suppress(ConnectionError):
                for part in script(body):
                    if part is None:
                        return
                    if isinstance(part, int):
                        status = part
                    elif isinstance(part, float):
                        time.sleep(part)
                    else:
                        if not has_begun:
                            self.begin(status)
                        has_begun = True
                        self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))
                if not has_begun:
                    self.begin(status)
                self.wfile.write(b"0\r\n\r\n")

        def begin(self, status):
            self.send_response(status)
            self.send_header("content-type", content_type)
            self.send_header("transfer-encoding", "chunked")
            self.send_header("connection", "close")
            for name, value in server.reply_headers.items():
                self.send_header(name, value)
            self.end_headers()

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 256

    with Server(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        server.reply_headers = {}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
