"""One address does its worst within the default limits. The bystander's latency is the figure that matters."""

import json
import selectors
import time
from collections import Counter
from contextlib import suppress

from bystander import HEAVY_ROOMS
from scene import get, post_head, reset, scenario, tally_first_replies

DEFAULT_LIMITS = {"RATE_READ": 120, "RATE_WRITE": 30, "RATE_ROOMS_PER_DAY": 20}
SECONDS = 5


def mcp(body):
    head = f"POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n{body}".encode()


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def hammer(scene, requests, connections=64, ends_in_resets=False):
    """Keeps each connection full of `requests` for a while, and takes every reply at once."""
    selector = selectors.DefaultSelector()
    for n in range(connections):
        connection = scene.connect()
        connection.setblocking(False)
        request = requests[n % len(requests)]
        pipeline = memoryview(request * max(1, 4096 // len(request)))
        selector.register(connection, selectors.EVENT_READ | selectors.EVENT_WRITE, {"all": pipeline, "sent": 0})
    statuses = Counter()
    deadline = time.monotonic() + SECONDS
    while time.monotonic() < deadline:
        for key, events in selector.select(0.1):
            try:
                serve(key, events, statuses)
            except ConnectionError:
                selector.unregister(key.fileobj)
    if ends_in_resets:
        for key in selector.get_map().values():
            reset(key.fileobj)
    assert statuses, "the rude client got no reply"
    return ", ".join(f"at least {count} got {status}" for status, count in sorted(statuses.items()))


def serve(key, events, statuses):
    with suppress(BlockingIOError):
        if events & selectors.EVENT_READ:
            received = key.fileobj.recv(1 << 18)
            if not received:
                raise ConnectionError
            # Searching every byte would take CPU from the server, so only a reply at the start is counted.
            if received.startswith(b"HTTP/1.1 "):
                statuses[received[9:12].decode()] += 1
        if events & selectors.EVENT_WRITE:
            state = key.data
            state["sent"] = (state["sent"] + key.fileobj.send(state["all"][state["sent"] :])) % len(state["all"])


@scenario(**DEFAULT_LIMITS)
def free_requests_without_end(scene):
    requests = [get(path) for path in ("/", "/openapi.json", "/humans", "/healthz", "/nowhere")]
    return hammer(scene, [*requests, mcp(json.dumps(rpc("tools/list")))], connections=600)


@scenario(**DEFAULT_LIMITS)
def costly_mcp_bodies(scene):
    pings = [json.dumps(rpc("ping", padding=[0] * count), separators=(",", ":")) for count in (130_000, 4000)]
    batch = json.dumps([rpc("tools/list")] * 16)
    return hammer(scene, [mcp(body) for body in [*pings, batch]])


@scenario(**DEFAULT_LIMITS)
def the_costliest_reads(scene):
    watch = "/watch?limit=200&r=" + ",".join(f"heavy{n}:0" for n in range(HEAVY_ROOMS))
    targets = ["/kv/heavy", "/rooms?limit=200", watch]
    targets += [f"/r/heavy{n}{rest}" for n, rest in enumerate(["/export", "?limit=200", "?after=1&limit=200"] * 3)]
    return hammer(scene, [get(target) for target in targets], connections=120)


@scenario(**DEFAULT_LIMITS)
def searches_and_streams(scene):
    """The search matches nothing, so it reads all that it may. Two streams are read, and two are not."""
    rooms = ",".join(f"heavy{n}:0" for n in range(HEAVY_ROOMS))
    stream = get(f"/watch?format=sse&r={rooms}")
    unread = [scene.connect(stream, narrow=True) for _ in range(2)]
    tally_first_replies(unread, {"200"})
    targets = [f"/watch?q=absent&r={rooms}", "/r/large?q=absent", "/kv/heavy?values=1&limit=1000"]
    # Its searches are still queued when it leaves, and their connections must not wait for them.
    return hammer(scene, [stream, *map(get, targets)], connections=120, ends_in_resets=True)


@scenario(**DEFAULT_LIMITS)
def everything_held_and_nothing_read(scene):
    pages = [get(f"/r/heavy{n % HEAVY_ROOMS}?limit={64 - n // HEAVY_ROOMS}") for n in range(120)]
    documents = [get("/openapi.json") * 4, get("/humans") * 4, mcp(json.dumps(rpc("tools/list"))) * 20] * 120
    readers = [scene.connect(request, narrow=True) for request in pages + documents]
    for _ in range(266):
        scene.connect(post_head(250_000) + b" " * 200_000)
    time.sleep(SECONDS)
    return tally_first_replies(readers, {"200", "429", "503"})
