"""A disk that hangs costs the writes, and nothing else."""

import json
import socket
import time
from contextlib import ExitStack

from harness import Client, Server, eventually

CONNECTIONS_MAX = 32

# This is the promise, and the server's own timer is a second shorter.
REFUSAL_SECONDS_MAX = 5


def begin_write(server, text):
    connection = socket.create_connection(server.address)
    connection.sendall(f"GET /r/lobby/say/alice/{text}?ack=1 HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    return connection


def assert_all_but_writes_are_served(server):
    for target in ["/healthz", "/r/lobby", "/kv/plans/today", "/kv/plans", "/rooms"]:
        server.fetch(target).expect(200)
    server.operator_fetch("/stats")


def hang(server):
    """Plays clients that time out and retry. Returns the seconds that a new write's refusal took."""
    for n in range(CONNECTIONS_MAX // 2):
        begin_write(server, f"gone{n}").close()
    eventually("the writers that have gone are freed", lambda: server.metric("chat_connections") == 1)

    with ExitStack() as waiting:
        for n in range(2 * CONNECTIONS_MAX):
            waiting.enter_context(begin_write(server, f"waiting{n}"))
        assert_all_but_writes_are_served(server)

    eventually("/readyz says so", lambda: server.fetch("/readyz").status == 503)
    started = time.monotonic()
    server.fetch("/r/lobby/say/alice/refused").expect(503)
    return time.monotonic() - started


def frozen_volume(volume, available):
    refusal_seconds = []
    for driver in available:
        with Server(ROOT=volume.path / driver, IO_DRIVER=driver, MAX_CONNECTIONS=CONNECTIONS_MAX) as server:
            with Client(server.address) as client:
                client.fetch("/r/lobby/say/alice/before").expect(200)
                client.fetch("/kv/plans/today/set/ship").expect(200)
            with volume.frozen():
                refusal_seconds.append(hang(server))
            eventually("writes are stored again", lambda: server.fetch("/r/lobby/say/alice/after").status == 200)
            eventually("/readyz says so", lambda: server.fetch("/readyz").status == 200)
            texts = [json.loads(line)["text"] for line in server.fetch("/r/lobby/export").text.splitlines()]
            assert texts[0] == "before" and texts[-1] == "after" and "refused" not in texts, texts
            server.stop_and_verify()
    assert max(refusal_seconds) < REFUSAL_SECONDS_MAX, refusal_seconds
    return f"reads and health checks answered at the connection cap, a write refused in {max(refusal_seconds):.1f} s"
