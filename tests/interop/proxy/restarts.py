"""The server is killed or restarted behind nginx, on a socket that outlives it, while clients keep writing."""

import itertools
import json
import socket
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial

from front import Front

from curls import Curls
from harness import Server, eventually

WRITERS = 16
RESTARTS = 5


class Writers:
    """Each text is written once, by a GET with no id, so only the proxy could send it again."""

    def __init__(self, front):
        self.front = front
        self.statuses = {}
        self.numbers = itertools.count()
        self.done = threading.Event()

    @contextmanager
    def running(self):
        with ThreadPoolExecutor(WRITERS) as pool:
            writing = [pool.submit(self._write) for _ in range(WRITERS)]
            try:
                yield
            finally:
                self.done.set()
        for writer in writing:
            writer.result()

    def _write(self):
        connection = self.front.connect()
        while not self.done.is_set():
            text = f"m{next(self.numbers)}"
            connection.request("GET", f"/r/lobby/say/alice/{text}?ack=1")
            response = connection.getresponse()
            response.read()
            self.statuses[text] = response.status
        connection.close()

    def await_progress(self):
        target = len(self.statuses) + 10 * WRITERS
        eventually("writes are answered", lambda: len(self.statuses) >= target)


class CurlWriters:
    """Each curl keeps its connection, and would send a GET again if nginx closed that with no reply."""

    def __init__(self, front, version):
        self.curls = Curls(front.url, "lobby", 8, version, "--cacert", front.certificate)

    @property
    def statuses(self):
        return self.curls.statuses()

    def running(self):
        return self.curls

    await_progress = Writers.await_progress


def write_through_restarts(end, make_writers=Writers):
    """Ends each server with `end`. Returns each text's status, and how often each text is stored."""
    with (
        tempfile.TemporaryDirectory(prefix="technocore-chat-") as root,
        socket.create_server(("127.0.0.1", 0), backlog=1024) as listener,
        Front(listener.getsockname()) as front,
        ExitStack() as last_server,
    ):
        writers = make_writers(front)
        settings = {"listener": listener, "ROOT": root, "CLIENT_IP_HEADER": "X-Real-IP"}
        with writers.running():
            for _ in range(RESTARTS):
                with Server(**settings) as server:
                    writers.await_progress()
                    end(server)
            # This one must outlast the writers, whose last requests it answers.
            server = last_server.enter_context(Server(**settings))
            writers.await_progress()
        lines = server.fetch("/r/lobby/export").expect(200).text.splitlines()
    return writers.statuses, Counter(json.loads(line)["text"] for line in lines)


def a_kill_stores_no_write_twice():
    statuses, stored = write_through_restarts(Server.kill)
    doubles = [text for text, copies in stored.items() if copies > 1]
    assert not doubles, f"{len(doubles)} writes were stored twice"
    assert set(statuses.values()) == {200, 502}, "the kills must catch writes in flight"
    assert all(text in stored for text, status in statuses.items() if status == 200)


def curl_repeats_no_write_after_a_kill():
    for version in ["--http1.1", "--http2"]:
        statuses, stored = write_through_restarts(Server.kill, partial(CurlWriters, version=version))
        assert max(stored.values()) == 1, "a write was stored twice"
        assert set(statuses.values()) == {200, 502}, Counter(statuses.values())
        assert all(text in stored for text, status in statuses.items() if status == 200)


def a_graceful_restart_loses_no_request():
    def stop(server):
        server.process.terminate()
        assert server.process.wait() == 0

    statuses, stored = write_through_restarts(stop)
    assert set(statuses.values()) == {200}, Counter(statuses.values())
    assert stored == Counter(statuses.keys())


RESTART_CHECKS = [a_kill_stores_no_write_twice, curl_repeats_no_write_after_a_kill, a_graceful_restart_loses_no_request]
