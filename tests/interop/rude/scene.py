"""What a rude client has to work with: its connections, and ways to flood them."""

import itertools
import socket
import struct
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from harness import PATIENCE_SECONDS, Server

CROWD = 3000
SCENARIOS = {}


def scenario(**settings):
    def register(function):
        function.settings = settings
        SCENARIOS[function.__name__] = function
        return function

    return register


@dataclass
class Scene:
    server: Server
    bystander: object
    sockets: ExitStack

    def connect(self, first_bytes=b"", narrow=False):
        """A connection that lasts until the scenario ends.

        A `narrow` one has a small window and an internet path's segment size. With loopback's own, the
        kernel would take megabytes a connection off the server's hands.
        """
        connection = self.sockets.enter_context(socket.socket())
        connection.settimeout(PATIENCE_SECONDS)
        if narrow:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1400)
        connection.connect(self.server.address)
        # The server may refuse and close before it has all of them.
        with suppress(ConnectionError):
            connection.sendall(first_bytes)
        return connection

    def flood(self, batches, marker):
        """Pipelines lists of requests on one connection, and counts `marker` in the replies.

        It stays one batch ahead of the replies. The server never runs out of requests, and no
        megabytes of them are left in the kernel to be worked off at the end.
        """
        connection = self.connect()
        sent, replies, count, stream = 0, 0, 0, b""

        def read_until(due):
            nonlocal replies, count, stream
            while replies < due:
                received = connection.recv(1 << 20)
                assert received, f"closed after {replies} of {sent} replies"
                # Every reply ends in a newline, so only whole lines need be searched.
                lines, _, stream = (stream + received).rpartition(b"\n")
                replies += lines.count(b"HTTP/1.1 ")
                count += lines.count(marker)

        for batch in itertools.chain(batches, [[get("/healthz")]]):
            connection.sendall(b"".join(batch))
            read_until(sent)
            sent += len(batch)
        read_until(sent)
        return count

    def flood_until_witnessed(self, batch, marker):
        """Floods four connections for three seconds, and for as long as the bystander needs beside them."""
        sent, witnessed = [], False

        def batches():
            while not witnessed:
                sent.append(len(batch))
                yield batch

        with ThreadPoolExecutor(4) as pool:
            floods = [pool.submit(self.flood, batches(), marker) for _ in range(4)]
            try:
                time.sleep(3)
                self.bystander.witness()
            finally:
                witnessed = True
        answered = sum(flood.result() for flood in floods)
        assert answered == sum(sent), f"{answered} of {sum(sent)} requests got {marker}"
        return answered


def get(target, headers=""):
    return f"GET {target} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n".encode()


def post_head(length):
    return f"POST /r/rude HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def is_established(connection):
    return connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1) == b"\x01"


def tally_first_replies(connections, allowed):
    statuses = Counter(connection.recv(12, socket.MSG_PEEK)[9:].decode() for connection in connections)
    assert set(statuses) <= allowed, f"the first replies were {statuses}"
    return ", ".join(f"{count} got {status}" for status, count in sorted(statuses.items()))
