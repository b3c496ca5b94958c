"""Servers in processes of their own, on loopback."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress

import httpx

from benchmarks.harness import free_port
from tests.helpers import need, wait_until

# The first is the proxy of docs/deployment.md. The second passes on no WebSocket and no header.
NGINX = """
daemon off; master_process off; pid pid; error_log stderr; events {}
http {
  access_log off;
  client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
  uwsgi_temp_path uwsgi; scgi_temp_path scgi;
  MORE
  server {
    listen 127.0.0.1:PORT;
    location /tts/ {
      proxy_pass http://BACK/;
      proxy_http_version 1.1;
      proxy_set_header Host $http_host;
      proxy_set_header Upgrade $http_upgrade;
      proxy_set_header Connection "upgrade";
      proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
      client_max_body_size 16m;
    }
    location /plain/proxy/ { proxy_pass http://BACK/; }
    location = /frame {
      default_type text/html;
      return 200 '<iframe src="http://BACK/" width=1400 height=860 allow=autoplay
        sandbox="allow-scripts allow-same-origin allow-forms allow-downloads"></iframe>';
    }
  }
}
"""


@contextmanager
def running(command, port, folder, **environment):
    """Until it answers on `port`. Nothing of the tests' own venv or checkout is on its path."""
    kept = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")}

    def is_up():
        assert process.poll() is None
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/health")

    with subprocess.Popen(command, cwd=folder, env=kept | environment) as process:
        try:
            wait_until(is_up, timeout_s=180)
            yield f"127.0.0.1:{port}"
        finally:
            process.terminate()


def nginx(back, folder, more_servers=""):
    program = need(shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin"), "nginx")
    port = free_port()
    settings = NGINX.replace("MORE", more_servers).replace("PORT", str(port)).replace("BACK", back)
    (folder / "nginx.conf").write_text(settings)
    return running([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"], port, folder)
