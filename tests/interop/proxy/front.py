"""nginx with the shipped configuration, and a TLS client for it."""

import gzip
import http.client
import json
import shutil
import socket
import ssl
import subprocess
import tempfile
from pathlib import Path

from harness import PATIENCE_SECONDS, Reply, eventually

DEPLOY = Path(__file__).resolve().parents[3] / "docs/deploy"

# What a distribution's nginx.conf gives, with its logs, so that a request which falls through to them is noticed.
MAIN_CONFIGURATION = """
daemon off;
pid {0}/nginx.pid;
error_log {0}/error.log info;
events {{}}
http {{
    access_log {0}/inherited.log;
    client_body_temp_path {0}/spool;
    proxy_temp_path {0}/spool;
    fastcgi_temp_path {0}/spool;
    uwsgi_temp_path {0}/spool;
    scgi_temp_path {0}/spool;
    include {0}/site.conf;
}}
"""


def localized(path, replacements):
    """A shipped file with only the lines changed that an operator would change."""
    text = path.read_text()
    for shipped, local in replacements.items():
        assert shipped in text, f"{path.name} has no {shipped!r}"
        text = text.replace(shipped, local)
    return text


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Front:
    """nginx in front of `upstream`, for the length of a `with`. Its spool is unusable, so spooling fails a request."""

    def __init__(self, upstream):
        self.folder = Path(tempfile.mkdtemp(prefix="technocore-chat-nginx-"))
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.certificate = self.folder / "fullchain.pem"
        self.access_log = self.folder / "technocore-chat.log"
        site = {
            "127.0.0.1:8080": "{}:{}".format(*upstream),
            "listen 443": f"listen 127.0.0.1:{self.port}",
            "listen [::]:443": "# ",
            "/etc/ssl/technocore-chat": str(self.folder),
            "/var/log/nginx": str(self.folder),
        }
        (self.folder / "site.conf").write_text(localized(DEPLOY / "nginx.conf", site))
        (self.folder / "nginx.conf").write_text(MAIN_CONFIGURATION.format(self.folder))

    def __enter__(self):
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=chat.example"
        request += " -addext subjectAltName=IP:127.0.0.1 -keyout privkey.pem -out fullchain.pem"
        subprocess.run(request.split(), cwd=self.folder, capture_output=True, check=True)
        self.process = subprocess.Popen(["nginx", "-c", self.folder / "nginx.conf"])
        eventually("nginx listens", self._has_started)
        (self.folder / "spool").rmdir()
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()
        shutil.rmtree(self.folder)

    def _has_started(self):
        assert self.process.poll() is None, "nginx did not start"
        return (self.folder / "nginx.pid").exists()

    def connect(self, source="127.0.0.1"):
        context = ssl.create_default_context(cafile=self.certificate)
        return http.client.HTTPSConnection(
            "127.0.0.1", self.port, context=context, timeout=PATIENCE_SECONDS, source_address=(source, 0)
        )

    def begin(self, target, body=None, headers=None, source="127.0.0.1", method=None):
        """Sends a request, and returns its connection for `finish`."""
        connection = self.connect(source)
        payload = json.dumps(body).encode() if isinstance(body, dict) else body
        connection.request(method or ("GET" if body is None else "POST"), target, payload, headers or {})
        return connection

    @staticmethod
    def finish(connection):
        response = connection.getresponse()
        body = response.read()
        connection.close()
        if response.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        return Reply(response.status, response.headers, body.decode())

    def fetch(self, *arguments, **options):
        return self.finish(self.begin(*arguments, **options))

    def logs(self):
        return "".join(path.read_text() for path in self.folder.glob("*.log"))
