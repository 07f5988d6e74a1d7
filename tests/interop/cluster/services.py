"""The programs of a cluster, each under a supervisor: hosts, etcd's members and HAProxy."""

import json
import os
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

from harness import BASE_SETTINGS, DISCONNECTED, PATIENCE_SECONDS, STATS_TOKEN, Client, eventually
from network import Machine

DEPLOY = Path(__file__).resolve().parents[3] / "docs/deploy"

RESTART_SECONDS = 0.5

PORT = 8080
PEER_PORT = 8081


class Service:
    """A process that is started again whenever it exits, until it is killed or stopped."""

    def __init__(self, name, machine, port):
        self.name, self.machine = name, machine
        self.address = (machine.front, port)
        self.log_path = Path(f"{name}.log")
        self.log_path.touch()
        self.lock = threading.Lock()
        self.process = None
        # The statuses of the exits that nobody asked for.
        self.exits = []

    def command(self):
        raise NotImplementedError

    def environment(self):
        return {"PATH": os.environ["PATH"]}

    def start(self):
        assert not self.process, f"{self.name} runs already"
        with self.log_path.open("ab") as log:
            command = self.machine.command(*self.command())
            self.process = subprocess.Popen(command, env=self.environment(), stdout=log, stderr=log)
        threading.Thread(target=self._supervise, args=[self.process], daemon=True).start()
        return self

    def _supervise(self, process):
        status = process.wait()
        if self.process is not process:
            return
        self.exits.append(status)
        time.sleep(RESTART_SECONDS)
        with self.lock:
            if self.process is process:
                self.process = None
                self.start()

    def _end(self, how):
        with self.lock:
            process, self.process = self.process, None
        process.send_signal(how)
        return process.wait(PATIENCE_SECONDS)

    def kill(self):
        self._end(signal.SIGKILL)

    def stop(self):
        return self._end(signal.SIGTERM)

    def wipe(self):
        shutil.rmtree(self.root)

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def log(self):
        return self.log_path.read_text()

    def await_log(self, words):
        eventually(f"{self.name} logs {words!r}", lambda: words in self.log())

    def connect(self, seconds=PATIENCE_SECONDS):
        client = Client(self.address, source="")
        client.timeout = seconds
        return client

    def fetch(self, target, body=None, headers=None, seconds=PATIENCE_SECONDS):
        with self.connect(seconds) as client:
            return client.fetch(target, body, headers)

    def status_of(self, target):
        """None if there is no answer within a second."""
        try:
            return self.fetch(target, seconds=1).status
        except DISCONNECTED:
            return None

    def metric(self, name):
        lines = self.fetch("/metrics", headers={"X-Stats-Token": STATS_TOKEN}).expect(200).text.splitlines()
        (sample,) = (line for line in lines if line.startswith(f"{name} "))
        return float(sample.split()[1])


class Host(Service):
    """$SERVER_BIN. Settings are named without `CHAT_`, and one that is None is unset."""

    def __init__(self, name, machine, **settings):
        super().__init__(name, machine, PORT)
        self.binary = os.environ["SERVER_BIN"]
        own = {"ROOT": name, "LISTEN": f"{machine.front}:{PORT}", "PEER_LISTEN": f"{machine.back}:{PEER_PORT}"}
        self.settings = BASE_SETTINGS | own | settings

    @property
    def peer_address(self):
        return self.settings["PEER_LISTEN"]

    @property
    def root(self):
        return Path(self.settings["ROOT"])

    def command(self):
        return [self.binary]

    def environment(self, **changes):
        settings = self.settings | changes
        return super().environment() | {f"CHAT_{name}": str(it) for name, it in settings.items() if it is not None}

    def _execute(self, words, changes):
        command = self.machine.command(*self.command(), *words)
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(command, env=self.environment(**changes), timeout=PATIENCE_SECONDS, check=False, **output)

    def run(self, *words, **changes):
        """Runs a subcommand that must succeed, and returns all that it printed."""
        outcome = self._execute(words, changes)
        assert outcome.returncode == 0, outcome
        return outcome.stdout

    def refuses(self, *words, saying, **changes):
        """Runs a subcommand, or with no words a start, that must fail with this message."""
        outcome = self._execute(words, changes)
        assert outcome.returncode in (1, 2) and saying in outcome.stdout, outcome

    def is_primary(self):
        return self.status_of("/primaryz") == 200

    def is_ready(self):
        return self.status_of("/readyz") == 200

    def await_ready(self):
        eventually(f"{self.name} is ready", self.is_ready)
        return self

    def say(self, room, text):
        return self.fetch(f"/r/{room}?ack=1&format=json", {"from": "alice", "text": text}).json()["posted"]["seq"]

    def export(self, room):
        return [json.loads(line) for line in self.fetch(f"/r/{room}/export").expect(200).text.splitlines()]

    def texts(self, room):
        return [record["text"] for record in self.export(room)]

    def has_on_disk(self, text):
        while True:
            try:
                return any(text.encode() in path.read_bytes() for path in self.root.rglob("*") if path.is_file())
            except FileNotFoundError:
                # A checkpoint has replaced a file, and the text may be in one that was not listed.
                continue


class EtcdMember(Service):
    """With the flags that docs/cluster.md gives."""

    def __init__(self, name, machine, scheme, flags):
        super().__init__(name, machine, 2381)
        self.url = f"{scheme}://{machine.back}:2379"
        self.peer_url = f"http://{machine.back}:2380"
        self.root = Path(name)
        self.flags = list(flags)

    def command(self):
        return [
            "etcd",
            "--pre-vote",
            "--snapshot-count=1000",
            f"--name={self.name}",
            f"--data-dir={self.root}",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={self.peer_url}",
            f"--initial-advertise-peer-urls={self.peer_url}",
            "--listen-metrics-urls=http://{}:{}".format(*self.address),
            *self.flags,
        ]

    def is_ready(self):
        return self.status_of("/metrics") == 200 and self.metric("etcd_server_has_leader") == 1

    def is_leader(self):
        return self.metric("etcd_server_is_leader") == 1

    def etcdctl(self, *words, given=None, may_fail=False):
        command = ["etcdctl", f"--endpoints={self.url}", "--command-timeout=30s", *words]
        outcome = subprocess.run(
            command, env=self.environment(), input=given, capture_output=True, text=True, check=False
        )
        assert outcome.returncode == 0 or may_fail, outcome
        return outcome


class Proxy(Service):
    """HAProxy with the shipped configuration, which names the hosts' front addresses."""

    def __init__(self):
        super().__init__("haproxy", Machine(front="127.0.0.1", back="127.0.0.1"), PORT)
        self.url = "http://{}:{}".format(*self.address)

    def environment(self):
        return super().environment() | {"CHAT_BIND": "{}:{}".format(*self.address), "CHAT_TLS": ""}

    def command(self):
        return ["haproxy", "-db", "-f", DEPLOY / "haproxy.cfg"]
