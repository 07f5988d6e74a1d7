"""Rude clients whom no rate limit holds back. Each checks what it is told, and says what happened."""

import ipaddress
import resource
import time
from contextlib import suppress

from harness import PATIENCE_SECONDS, Client, Signer, eventually
from scene import CROWD, get, is_established, post_head, reset, scenario, tally_first_replies


@scenario()
def stalled_uploads(scene):
    """Most stop 200 KB into a body. The rest stop 120 KB into a request line."""
    body, line = post_head(250_000) + b" " * 200_000, b"GET /r/rude/say/a/" + b"a" * 120_000
    crowd = [scene.connect(start) for start in [body] * CROWD + [line] * (CROWD // 3)]
    scene.bystander.witness()
    return tally_first_replies(crowd, {"408", "503"})


@scenario()
def unread_replies(scene):
    """Each pipelines twenty reads of a mebibyte, and never reads."""
    targets = ["/r/large?limit=200", "/r/large?after=1&limit=200&format=json", "/r/large/export", "/watch?r=large:0"]
    crowd = [scene.connect(get(targets[n % len(targets)]) * 20, narrow=True) for n in range(CROWD)]
    outcome = tally_first_replies(crowd, {"200", "503"})
    scene.bystander.witness()
    return outcome


@scenario()
def a_byte_a_second(scene):
    starts = [b"GET /r/rude", get("/r/rude")[:-2] + b"X-Slow: ", post_head(1000)]
    crowd = [scene.connect(starts[n % len(starts)]) for n in range(CROWD)]
    scene.bystander.witness()
    deadline = time.monotonic() + PATIENCE_SECONDS
    while trickling := list(filter(is_established, crowd)):
        assert time.monotonic() < deadline, f"{len(trickling)} requests were kept alive by a trickle"
        for connection in trickling:
            with suppress(ConnectionError):
                connection.send(b"a")
        time.sleep(1)
    return tally_first_replies(crowd, {"408"})


@scenario()
def resets_in_mid_reply(scene):
    targets = ["/r/large?limit=200", "/r/large/export", "/r/large?after=1&limit=200"]
    for _ in range(CROWD // 30):
        group = [scene.connect(get(target), narrow=True) for target in targets * 10]
        tally_first_replies(group, {"200", "503"})
        for connection in group:
            reset(connection)
    # The resets must have given back their share of the memory budget.
    for target in targets:
        eventually("large reads are served", lambda target=target: scene.server.fetch(target).status == 200)
    return f"{CROWD} replies cut short"


@scenario(MAX_WAIT=600, MAX_WAITERS_PER_IP=CROWD)
def abandoned_polls(scene):
    """Half poll one room and half watch 32. They leave by FIN and by RST."""
    watch = "/watch?r=" + ",".join(f"quiet{n}" for n in range(32))
    crowd = [scene.connect(get(f"{target}&wait=600")) for target in ["/r/quiet?since=0", watch] * (CROWD // 2)]
    eventually("all are held", lambda: scene.server.metric("chat_waiters") == CROWD)
    scene.bystander.witness()
    for connection in crowd[::3]:
        reset(connection)
    return f"{CROWD} held"


@scenario()
def endless_pipeline(scene):
    answered = scene.flood_until_witnessed([get("/r/empty"), get("/r/void")] * 500, b"(no new messages)")
    return f"{answered} reads answered"


@scenario()
def bad_signatures(scene):
    # Each is well formed and from another key, so it costs a whole verification.
    forgeries = [get(Signer(n).say_path("rude", 1, "signed") + "-not-this") for n in range(200)]
    refused = scene.flood_until_witnessed(forgeries, b"403 signature does not verify")
    assert scene.server.fetch("/r/rude/export").text == ""
    return f"{refused} refused"


@scenario(CLIENT_IP_HEADER="X-Client", RATE_READ=2)
def a_million_addresses(scene):
    """Each spends one of its two tokens, so the table has no full bucket to forget."""
    count = 1_000_000

    def address(n):
        return ipaddress.ip_address("10.0.0.0") + n if n % 2 else f"2001:db8:{n >> 16:x}:{n & 0xFFFF:x}::1"

    def reads(numbers):
        # The bucket is charged before the name is checked, and a refusal needs no other core.
        return [get("/r/BAD", f"X-Client: {address(n)}\r\n") for n in numbers]

    served = scene.flood((reads(range(n, n + 1000)) for n in range(0, count, 1000)), b"400 bad name")
    assert served == count, f"only {served} new clients were given a bucket"
    assert scene.flood([reads([count] * 5)], b"429 rate limited") == 3, "a full table limits nobody"
    remembered = scene.server.operator_fetch("/stats").json()["client_identity"]["distinct_identities"]
    assert remembered < count, "the table of clients has no bound"
    return f"none turned away, {remembered} remembered"


@scenario(descriptor_limit=512)
def more_connections_than_descriptors(scene):
    crowd = []
    for _ in range(CROWD):
        crowd.append(scene.connect(get("/healthz")))
        tally_first_replies(crowd[-1:], {"200"})
    scene.bystander.witness()
    # These need descriptors for files while the connections hold all that they may.
    for n in range(300):
        scene.server.fetch(f"/r/new{n}/say/a/hello").expect(200)
    scene.server.fetch("/r/large/export").expect(200)
    return f"all {CROWD} served, {sum(map(is_established, crowd))} left open"


@scenario()
def descriptors_taken_away(scene):
    """The limit falls under a running server, so `accept` itself fails.

    No client can do this. It takes the descriptors kept for files too, so writes may get 503 meanwhile.
    """
    server = scene.server
    scene.bystander.excuses_503.set()
    established = scene.sockets.enter_context(Client(server.address))
    established.fetch("/healthz").expect(200)
    limits = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (server.descriptors() + 20, limits[1]))
    for _ in range(200):
        scene.connect()
    cpu_seconds = server.cpu_seconds()
    time.sleep(3)
    cpu_seconds = server.cpu_seconds() - cpu_seconds
    assert cpu_seconds < 1, f"the server spins on accept: {cpu_seconds} s of CPU"
    # Closing the longest-idle connection to make room is the server's right.
    if is_established(established.sock):
        established.fetch("/r/lobby").expect(200)
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, limits)
    scene.bystander.witness()
    scene.bystander.excuses_503.clear()
    return f"{cpu_seconds:.2f} s of CPU in 3 s without descriptors"


@scenario()
def lingering(scene):
    """Clients that never hang up are dropped, each kind at its own time and none before."""
    started = time.monotonic()
    expected = {
        "refused but still sending": (scene.connect(post_head(1 << 40)), 0, 2),
        "not reading": (scene.connect(get("/r/large?limit=200"), narrow=True), 30, 30),
        "not reading an export": (scene.connect(get("/r/large/export"), narrow=True), 30, 30),
        "idle": (scene.connect(get("/healthz")), 75, 75),
    }
    dropped = {}
    while len(dropped) < len(expected):
        time.sleep(0.25)
        elapsed = time.monotonic() - started
        for kind, (connection, earliest, latest) in expected.items():
            if kind in dropped:
                continue
            assert elapsed < latest + 15, f"a client that is {kind} is still connected after {elapsed:.0f} s"
            try:
                # A FIN is stuck behind unread bytes, so only sending shows that the server has gone.
                is_open = is_established(connection) if kind == "idle" else connection.send(b"\r\n")
            except ConnectionError:
                is_open = False
            if not is_open:
                assert elapsed > earliest - 1.5, f"a client that is {kind} was dropped after {elapsed:.0f} s"
                dropped[kind] = elapsed
    return ", ".join(f"{kind} dropped after {seconds:.0f} s" for kind, seconds in dropped.items())
