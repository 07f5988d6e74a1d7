"""What the reliability checks share: the server as a measured process, a client and a signer."""

import base64
import http.client
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import base58
from nacl.signing import SigningKey

MIB = 1 << 20

# Only a failing check waits this long.
PATIENCE_SECONDS = 60

STATS_TOKEN = "token-of-the-checks"

# Ports come from the kernel, and rate limits are out of the way.
BASE_SETTINGS = {
    "AUDIENCE": "public",
    "LISTEN": "127.0.0.1:0",
    "CORES": 2,
    "RATE_READ": 10**9,
    "RATE_WRITE": 10**9,
    "RATE_ROOMS_PER_DAY": 10**9,
    "STATS_TOKEN": STATS_TOKEN,
}

# What a request raises when its connection is lost.
DISCONNECTED = (OSError, http.client.HTTPException)

# What this host made the check leave out. `finish` tells tests/interop/run of it by this exit status.
SKIPPED = []
SKIPPED_STATUS = 77

# A check that is told to stop must still kill its server and unmount its volume.
signal.signal(signal.SIGTERM, signal.default_int_handler)


def skip(what):
    print(f"SKIPPED {what}")
    SKIPPED.append(what)


def finish(passed=True):
    """Exits 0 only if everything ran and passed."""
    if not passed:
        sys.exit(1)
    sys.exit(SKIPPED_STATUS if SKIPPED else 0)


def eventually(what, probe, seconds=PATIENCE_SECONDS):
    """Polls until `probe` returns something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.05)
    return result


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str

    def expect(self, *statuses):
        assert self.status in statuses, f"expected {statuses}, got {self.status}: {self.text[:300]}"
        return self

    def json(self):
        return json.loads(self.expect(200).text)


class Client(http.client.HTTPConnection):
    """One keep-alive connection."""

    def __init__(self, address, source="127.0.0.1"):
        super().__init__(*address, timeout=PATIENCE_SECONDS, source_address=(source, 0))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def fetch(self, target, body=None, headers=None):
        """A GET, or a POST of `body` as JSON."""
        method, payload = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        self.request(method, target, payload, headers or {})
        response = self.getresponse()
        return Reply(response.status, response.headers, response.read().decode())


class Signer:
    def __init__(self, seed):
        self.key = SigningKey(seed.to_bytes(32, "little"))
        self.did = "did:key:z" + base58.b58encode(b"\xed\x01" + bytes(self.key.verify_key)).decode()

    def _signed(self, scope, nonce, text):
        signature = self.key.sign(f"{scope}|{nonce}|{text}".encode()).signature
        return f"{self.did}/{base64.urlsafe_b64encode(signature).decode().rstrip('=')}/{nonce}/{quote(text)}"

    def say_path(self, room, nonce, text):
        return f"/r/{room}/say-signed/{self._signed(room, nonce, text)}"

    def claim_path(self, room, nonce):
        return f"/kv/room-owners/{room}/set-signed/{self._signed(f'room-owners|{room}', nonce, self.did)}"


class Server:
    """$SERVER_BIN, for the length of a `with`. Settings are named without `CHAT_`.

    A `listener` is passed on as systemd passes its socket, and outlives the server.
    """

    def __init__(self, descriptor_limit=None, listener=None, **settings):
        self.listener = listener
        self.scratch = Path(tempfile.mkdtemp(prefix="technocore-chat-"))
        self.root = Path(settings.pop("ROOT", self.scratch / "data"))
        self.environment = {f"CHAT_{name}": str(value) for name, value in (BASE_SETTINGS | settings).items()}
        self.environment["CHAT_ROOT"] = str(self.root)
        self.command = [os.environ["SERVER_BIN"]]
        if descriptor_limit:
            self.command[:0] = [shutil.which("prlimit"), f"--nofile={descriptor_limit}"]

    def __enter__(self):
        command = self.command
        if self.listener:
            command = ["/bin/sh", "-c", 'LISTEN_FDS=1 LISTEN_PID=$$ exec "$@" 3<&0 </dev/null', "sh", *command]
        with (self.scratch / "log").open("wb") as log:
            self.process = subprocess.Popen(command, env=self.environment, stdin=self.listener, stdout=log, stderr=log)
        try:
            serving = eventually("the server says that it is serving", self._serving_line)
        except BaseException as error:
            self.__exit__(error)
            raise
        host, port = serving["address"].rsplit(":", 1)
        self.address, self.driver = (host, int(port)), serving["driver"]
        return self

    def __exit__(self, failure, *_):
        if failure:
            print(f"server exit status: {self.process.poll()}; the end of its log:", *self.log()[-15:], sep="\n")
        self.kill()
        shutil.rmtree(self.scratch)

    def _serving_line(self):
        assert self.process.poll() is None, "the server did not start"
        return next((json.loads(line) for line in self.log() if '"message":"serving"' in line), None)

    def log(self):
        """The complete lines so far."""
        return (self.scratch / "log").read_text().split("\n")[:-1]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop_and_verify(self):
        """Stops gracefully, and has the binary check every checksum in the data directory."""
        self.process.terminate()
        assert self.process.wait(PATIENCE_SECONDS) == 0, f"the server exited {self.process.returncode}"
        verdict = subprocess.run([*self.command, "verify"], env=self.environment, capture_output=True, check=False)
        assert verdict.returncode == 0, verdict

    def fetch(self, target, body=None, headers=None):
        """One request, on a connection of its own."""
        with Client(self.address) as client:
            return client.fetch(target, body, headers)

    def operator_fetch(self, target):
        return self.fetch(target, headers={"X-Stats-Token": STATS_TOKEN}).expect(200)

    def metric(self, name):
        """The sum of a metric over its labels."""
        lines = self.operator_fetch("/metrics").text.splitlines()
        samples = [float(line.split()[-1]) for line in lines if line.startswith((name + " ", name + "{"))]
        assert samples, f"/metrics has no {name}"
        return sum(samples)

    def waiters(self):
        return self.metric("chat_waiters") + self.metric("chat_room_waiters")

    def _proc(self, name):
        return Path("/proc", str(self.process.pid), name)

    def resident_bytes(self, field="VmRSS"):
        """The resident set now, or with `VmHWM` the largest that it has been."""
        status = dict(line.split(":", 1) for line in self._proc("status").read_text().splitlines())
        return int(status[field].split()[0]) * 1024

    def descriptors(self):
        return len(os.listdir(self._proc("fd")))

    def cpu_seconds(self):
        user, system = self._proc("stat").read_text().rsplit(")", 1)[1].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def drivers():
    """The I/O drivers that work here: containers often forbid io_uring."""
    with Server(IO_DRIVER="auto") as server:
        if server.driver == "io_uring":
            return ["io_uring", "epoll"]
    skip("io_uring, which this host refuses")
    return ["epoll"]


def raise_own_descriptor_limit():
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
