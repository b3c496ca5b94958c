"""A small Hugging Face hub on loopback, for the real huggingface_hub client to talk to.

    with FakeHub() as fake:
        fake.publish_voice("someone/voices", "slow", *voice_files)
        fake.bytes_per_s = 1_000_000
        subprocess.run(command, env=os.environ | fake.environment(cache_folder))

For this process, `fake.use(monkeypatch, cache_folder)` does the same.
"""

import hashlib
import json
import re
import select
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

from huggingface_hub import constants

PIPER = "rhasspy/piper-voices"
_PIECE_BYTES = 65_536
_XET_SUFFIXES = (".onnx", ".safetensors", ".pth", ".pt", ".bin")


@dataclass(frozen=True)
class Blob:
    content: bytes
    digest: str

    @classmethod
    def of(cls, content):
        if isinstance(content, Path):
            content = content.read_bytes()
        elif not isinstance(content, bytes):
            content = json.dumps(content).encode()
        return cls(content, hashlib.sha256(content).hexdigest())

    def pieces(self):
        starts = range(0, len(self.content), _PIECE_BYTES)
        return [self.content[start : start + _PIECE_BYTES] for start in starts]

    def xorb(self):
        """As Xet stores it: each uncompressed chunk follows a header that has its size twice."""
        return b"".join(2 * (b"\0" + len(p).to_bytes(3, "little")) + p for p in self.pieces())


class FakeHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits = {}  # repo -> commit -> file name -> Blob; the newest commit is the last
        self.gated = set()  # repos whose files need a token
        self.refusals = []  # statuses with which the next requests are answered; None serves one
        self.stalled = set()  # names of files whose transfer stops halfway while they are here
        self.bytes_per_s = None  # of each transfer
        self.uses_xet = False  # weights are then served as on the real hub
        self.is_silent = False  # it then takes connections and never answers
        self.before_sending = lambda filename: None
        self.requests = []  # (method, path)
        self.sending = Counter()  # file name -> transfers that are under way
        self.sent = []  # names of the files that were transferred whole
        self.is_closed = False

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        """Connections are refused from now on, as with no network."""
        if not self.is_closed:
            self.is_closed = True
            self.shutdown()
            self.server_close()

    def environment(self, cache):
        return {
            "HF_ENDPOINT": self.url,
            "HF_HUB_CACHE": str(cache),
            "HF_XET_CACHE": f"{cache}-xet",
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_XET": "0",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_TOKEN": "",
            "HF_TOKEN_PATH": f"{cache}-token",
        }

    def use(self, monkeypatch, cache):
        """huggingface_hub reads its variables once, when it is imported."""
        for name, value in self.environment(cache).items():
            monkeypatch.setenv(name, value)
        settings = {
            "ENDPOINT": self.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": self.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(cache),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_TOKEN_PATH": f"{cache}-token",
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)

    def publish(self, repo, files):
        """Commit bytes, paths or JSON values by name, and give the commit's hash."""
        history = self.commits.setdefault(repo, {})
        tree = self.newest(repo) | {name: Blob.of(content) for name, content in files.items()}
        digests = sorted((name, blob.digest) for name, blob in tree.items())
        commit = hashlib.sha1(repr((len(history), digests)).encode()).hexdigest()
        history[commit] = tree
        return commit

    def newest(self, repo):
        return next(reversed(self.commits.get(repo, {}).values()), {})

    def publish_folder(self, repo, folder):
        paths = [path for path in folder.rglob("*") if path.is_file()]
        return self.publish(repo, {path.relative_to(folder).as_posix(): path for path in paths})

    def publish_voice(self, repo, name, weights, settings):
        """A Piper voice as NAME.onnx. In the makers' repo it is added to their index too.

        The cache keeps files by their content. So the name is added to the weights, as an ONNX
        doc string, and each voice has to be transferred.
        """
        content = Blob.of(weights).content + b"\x32" + bytes([len(name.encode())]) + name.encode()
        files = {f"{name}.onnx": content, f"{name}.onnx.json": settings}
        if repo == PIPER:
            index = self.newest(repo).get("voices.json", Blob.of({}))
            entry = {
                "language": {"code": name.partition("-")[0]},
                "num_speakers": 1,
                "files": {f"{name}.onnx": {"size_bytes": len(content)}},
            }
            files["voices.json"] = json.loads(index.content) | {name: entry}
        return self.publish(repo, files)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.requests.append((self.command, path))
        with suppress(ConnectionError):
            self._wait_while(lambda: hub.is_silent)
            if hub.refusals and (status := hub.refusals.pop(0)):
                self._answer(status)
            elif match := re.fullmatch(r"/api/models/([^/]+/[^/]+)(?:/(\w+)/([^/]+))?/?", path):
                self._describe(*match.groups())
            elif match := re.fullmatch(r"/([^/]+/[^/]+)/resolve/([^/]+)/(.+)", path):
                self._resolve(*match.groups())
            elif match := re.fullmatch(r"/xet/(token|v1/reconstructions|xorb)/(\w+)", path):
                self._xet(*match.groups())
            else:
                self._answer(404)

    do_HEAD = do_GET

    def _find_commit(self, repo, revision):
        """Without one, the hub's error has been sent."""
        if not (history := self.server.commits.get(repo)):
            return self._answer(401, {"X-Error-Code": "RepoNotFound"})
        if revision in (None, "main"):
            return next(reversed(history))
        if revision not in history:
            return self._answer(404, {"X-Error-Code": "RevisionNotFound"})
        return revision

    def _describe(self, repo, route, revision):
        if not (commit := self._find_commit(repo, revision)):
            return None
        tree = self.server.commits[repo][commit]
        if route == "tree":
            return self._json(
                [
                    {"type": "file", "path": name, "size": len(blob.content), "oid": blob.digest}
                    for name, blob in tree.items()
                ]
            )
        return self._json({"id": repo, "sha": commit, "siblings": [{"rfilename": n} for n in tree]})

    def _resolve(self, repo, revision, name):
        hub = self.server
        if not (commit := self._find_commit(repo, revision)):
            return None
        if repo in hub.gated and "Authorization" not in self.headers:
            return self._answer(401, {"X-Error-Code": "GatedRepo"})
        headers = {"X-Repo-Commit": commit}
        if not (blob := hub.commits[repo][commit].get(name)):
            return self._answer(404, headers | {"X-Error-Code": "EntryNotFound"})
        headers["ETag"] = f'"{blob.digest}"'
        if hub.uses_xet and name.endswith(_XET_SUFFIXES):
            headers["X-Xet-Hash"] = blob.digest
            headers["X-Xet-Refresh-Route"] = f"{hub.url}/xet/token/{commit}"
        return self._send(name, blob.content, headers)

    def _xet(self, route, digest):
        hub = self.server
        if route == "token":
            url, expiry = f"{hub.url}/xet", int(time.time()) + 3600
            headers = {"Cas-Url": url, "Access-Token": "none", "Token-Expiration": expiry}
            body = json.dumps({"casUrl": url, "accessToken": "none", "exp": expiry}).encode()
            return self._answer(200, {f"X-Xet-{k}": v for k, v in headers.items()}, body)
        trees = [tree for history in hub.commits.values() for tree in history.values()]
        name, blob = next((n, b) for tree in trees for n, b in tree.items() if b.digest == digest)
        if route == "xorb":
            return self._send(name, blob.xorb(), {})
        if self._range_start() >= len(blob.content):
            return self._answer(416)
        chunks = {"hash": digest, "range": {"start": 0, "end": len(blob.pieces())}}
        where = {
            "url": f"{hub.url}/xet/xorb/{digest}",
            "url_range": {"start": 0, "end": len(blob.xorb()) - 1},
        }
        return self._json(
            {
                "offset_into_first_range": 0,
                "terms": [chunks | {"unpacked_length": len(blob.content)}],
                "fetch_info": {digest: [chunks | where]},
            }
        )

    def _range_start(self):
        return int(re.match(r"bytes=(\d+)", self.headers.get("Range", "bytes=0"))[1])

    def _json(self, value):
        self._answer(200, {"Content-Type": "application/json"}, json.dumps(value).encode())

    def _answer(self, status, headers=(), body=b""):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | dict(headers)).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def _send(self, name, content, headers):
        hub, first, size = self.server, self._range_start(), len(content)
        if first:
            headers["Content-Range"] = f"bytes {first}-{size - 1}/{size}"
        if self.command == "GET":
            hub.before_sending(name)
        self._answer(206 if first else 200, headers | {"Content-Length": size - first})
        if self.command == "HEAD":
            return
        hub.sending[name] += 1
        try:
            for start in range(first, size, _PIECE_BYTES):
                if start + _PIECE_BYTES > size // 2:
                    self._wait_while(lambda: name in hub.stalled)
                if hub.bytes_per_s:
                    time.sleep(min(_PIECE_BYTES, size) / hub.bytes_per_s)
                if start + _PIECE_BYTES >= size:  # before the client can act on having it
                    hub.sent.append(name)
                self.wfile.write(content[start : start + _PIECE_BYTES])
        finally:
            hub.sending[name] -= 1

    def _wait_while(self, condition):
        while condition():
            if self.server.is_closed or select.select([self.connection], [], [], 0.01)[0]:
                raise ConnectionError("the client has gone")
