"""What must survive the shipped HAProxy configuration, and the script that starts a cluster to try."""

import json
import os
import pwd
import re
import subprocess
import time
from collections import Counter
from pathlib import Path
from urllib.parse import quote

from cluster import in_namespaces
from curls import Curls
from faults import paused
from harness import DISCONNECTED, PATIENCE_SECONDS, Client, Signer, eventually
from load import events
from services import DEPLOY

KIB = 1024
KILLS_MAX = 15

# Every name and text in these checks holds this word, and no log may.
PRIVATE = "hush"
ROOM = f"p-{PRIVATE}"


class Agent:
    """A client of the proxy, with a token in its path."""

    def __init__(self, cluster):
        self.cluster, self.proxy = cluster, cluster.proxy
        self.token = cluster.primary().run("admin", "token", "add", "agent").split()[-1]

    def fetch(self, target, body=None):
        return self.proxy.fetch(f"/t/{self.token}{target}", body)

    def begin(self, target, method="GET", body=None, headers=None):
        client = self.proxy.connect()
        client.request(method, f"/t/{self.token}{target}", body, headers or {})
        return client

    def call_tool(self, name, **arguments):
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
        result = self.fetch("/mcp", call).json()["result"]
        assert not result.get("isError"), result
        return result["content"][0]["text"]

    def await_waiters(self, count):
        def waiters():
            hosts = self.cluster.running_hosts()
            return sum(host.metric("chat_waiters") for host in hosts)

        eventually(f"{count} requests wait", lambda: waiters() == count, seconds=10)


def urls_and_bodies_arrive_as_sent(agent, room):
    typed = {"a%2Fb": "a/b", "one/../two//three/": "one/../two//three/", "100%2525": "100%25", "a+b%3Fc": "a+b?c"}
    for text in typed:
        agent.fetch(f"/r/{room}/say/alice/{text}").expect(200)
    assert agent.begin(f"/r/{room}/say/alice", "POST", b"plain").getresponse().status == 200
    assert agent.begin(f"/r/{room}/say/alice/head", "HEAD").getresponse().status == 405
    with agent.proxy.connect() as client:
        client.connect()
        client.sock.sendall(f"GET /t/{agent.token}/r/{room}/say/alice/çà HTTP/1.0\r\n\r\n".encode())
        assert b" 200 " in client.sock.makefile("rb").readline()
    exported = agent.fetch(f"/r/{room}/export").expect(200).text.splitlines()
    assert [json.loads(line)["text"] for line in exported] == [*typed.values(), "plain", "çà"]

    widest = "\U0001f600" * 8192
    agent.fetch(f"/kv/{room}/widest/set/{quote(widest)}").expect(200)
    assert agent.fetch(f"/kv/{room}/widest?format=raw").text == widest
    largest = json.dumps({"value": widest}).encode().ljust(256 * KIB)
    assert agent.begin(f"/kv/{room}/largest", "POST", largest).getresponse().status == 200
    agent.proxy.fetch("/healthz?n=".ljust(128 * KIB - len("GET  HTTP/1.1\r\n"), "0")).expect(200)
    for target in ["/rooms", "/llms.txt", "/openapi.json", "/humans", f"/r/{room}?q=plain", f"/kv/{room}?values=1"]:
        agent.fetch(target).expect(200)


def notes_keep_their_conditions(agent, room):
    note = f"/kv/{room}/{PRIVATE}"
    agent.fetch(f"{note}/set/one?if_absent=1&ttl=60").expect(200)
    agent.fetch(f"{note}/set/two?if_absent=1").expect(409)
    rev = agent.fetch(f"{note}?rev=0&format=json").json()["rev"]
    poll = agent.begin(f"{note}?rev={rev}&wait=60&format=json")
    agent.await_waiters(1)
    agent.fetch(f"{note}?if_rev={rev}", {"value": "two"}).expect(200)
    assert json.load(poll.getresponse())["value"] == "two"
    agent.fetch(f"{note}/delete?if=two").expect(200)
    agent.fetch(note).expect(404)


def polls_and_streams_wake_on_every_host(agent, room):
    bearer = {"Authorization": f"Bearer {agent.token}"}
    polls = []
    for service in [agent.proxy, *agent.cluster.running_hosts()]:
        for target in [f"/r/{room}?since=0&wait=60", f"/watch?r={room}:0&wait=60", f"/watch?r={room}:0&format=sse"]:
            polls.append(service.connect())
            polls[-1].request("GET", target, headers=bearer)
    agent.await_waiters(len(polls))
    agent.fetch(f"/r/{room}/say/alice/wake-{PRIVATE}").expect(200)
    for poll in polls:
        with poll, poll.getresponse() as response:
            assert any(b"wake-" in line for line in response)
    agent.await_waiters(0)


def a_hang_up_frees_its_slot(agent, room):
    for target in [f"/r/{room}?since=0&wait=60", f"/watch?r={room}:0&format=sse"]:
        with agent.begin(target) as client:
            agent.await_waiters(1)
            if "sse" in target:
                # Unread bytes would turn the close into a reset, which any proxy notices.
                client.sock.recv(64 * KIB)
        agent.await_waiters(0)


def mcp_writes_and_reads(agent, room):
    agent.call_tool("say", room=room, text=f"by mcp, {PRIVATE}", nick="alice")
    assert "by mcp" in agent.call_tool("read_room", room=room)
    agent.call_tool("write_note", namespace=room, key="plan", value="by mcp")
    assert "by mcp" in agent.call_tool("read_note", namespace=room, key="plan")


def a_token_is_needed(agent, room):
    for target in [f"/r/{room}", f"/r/{room}/say/alice/hello"]:
        agent.proxy.fetch(target).expect(401)
        agent.proxy.fetch(f"/t/{PRIVATE}{target}").expect(401)
        agent.proxy.fetch(target, headers={"Authorization": f"Bearer {agent.token}"}).expect(200)


def documents_name_the_scheme_that_the_client_used(agent, _room):
    forged = {"X-Forwarded-Proto": "https"}
    text = agent.proxy.fetch(f"/t/{agent.token}/openapi.json", headers=forged).expect(200).text
    assert "http://127.0.0.1" in text and "https://127.0.0.1" not in text


KINDS = [
    documents_name_the_scheme_that_the_client_used,
    urls_and_bodies_arrive_as_sent,
    notes_keep_their_conditions,
    polls_and_streams_wake_on_every_host,
    a_hang_up_frees_its_slot,
    mcp_writes_and_reads,
    a_token_is_needed,
]


def nothing_is_replayed_after_a_takeover(agent):
    cluster, owner, owned = agent.cluster, Signer(1), f"d-p-{PRIVATE}"
    claim, signed = owner.claim_path(owned, 1), owner.say_path(owned, 7, PRIVATE)
    with_id = f"/r/{ROOM}/say/alice/once?id={PRIVATE}&format=json"
    for target in (claim, signed, with_id):
        agent.fetch(target).expect(200)
    with agent.begin(f"/watch?r={ROOM}:0&format=sse") as client, client.getresponse() as stream:
        last_id, _ = next(events(stream))

    cluster.primary().kill()
    cluster.await_proxy()
    assert "nonce 1 was already used" in agent.fetch(claim).expect(403).text
    assert "nonce 7 is not greater" in agent.fetch(signed).expect(400).text
    assert agent.fetch(with_id).json()["already_stored"] is True
    agent.fetch(Signer(2).say_path(owned, 1, PRIVATE)).expect(403)
    assert agent.fetch(owner.say_path(owned, 8, "next") + "?format=json").json()["posted"]["seq"] == 2
    agent.fetch(f"/r/{ROOM}/say/alice/later").expect(200)
    with agent.begin(f"/watch?r={ROOM}:0&format=sse", headers={"Last-Event-ID": last_id}) as client:
        _, record = next(events(client.getresponse()))
    assert (record["seq"], record["text"]) == (2, "later")


def a_client_is_known_by_its_own_address(agent):
    primary = agent.cluster.primary()
    primary.run("admin", "ban", "127.0.0.2")
    for source, claimed, status in [("127.0.0.2", "127.0.0.3", 403), ("127.0.0.3", "127.0.0.2", 200)]:
        with Client(agent.proxy.address, source) as client:
            client.fetch(f"/r/{ROOM}-open/say/alice/hello", headers={"X-Real-IP": claimed}).expect(status)


def refusals_are_explained_and_no_log_holds_a_path(agent):
    proxy = agent.proxy
    # HAProxy 2.6 gives its built-in page for a request that it cannot parse, whatever its configuration says.
    proxy.fetch(f"/r/{ROOM}/say/alice/" + PRIVATE * 42 * KIB).expect(400, 414)
    with proxy.connect() as client:
        client.connect()
        client.sock.sendall(f"GET /r/{ROOM}/say/alice/a {PRIVATE} text HTTP/1.1\r\nHost: chat\r\n\r\n".encode())
        assert b" 400 " in client.sock.makefile("rb").readline()
    for host in agent.cluster.running_hosts():
        host.kill()
    for target in [f"/r/{ROOM}", f"/r/{ROOM}/say/alice/{PRIVATE}"]:
        reply = proxy.fetch(target, headers={"Referer": f"https://chat.example/r/{ROOM}"}).expect(503)
        assert reply.text.startswith("503 busy") and reply.headers["Retry-After"], reply
    stream = f"/watch?r={ROOM}:0&format=sse"
    proxy.fetch(stream).expect(503)
    reply = proxy.fetch(stream, headers={"Accept": "text/event-stream"}).expect(200)
    assert reply.headers["Content-Type"] == "text/event-stream" and "\n\n" not in reply.text, reply
    proxy.fetch("/mcp", {}, headers={"Accept": "application/json, text/event-stream"}).expect(503)

    proxy.stop()
    entries = [json.loads(line) for line in proxy.log().splitlines() if line.startswith("{")]
    assert {200, 400, 401, 403, 404, 409, 503} <= {entry["status"] for entry in entries}
    for service in [proxy, *agent.cluster.hosts]:
        leaks = [line for line in service.log().splitlines() if PRIVATE in line or agent.token in line]
        assert not leaks, (service.name, leaks[:3])


def the_proxy_has_given_up_root(proxy):
    process = Path(f"/proc/{proxy.process.pid}")
    user = pwd.getpwnam("haproxy")
    status = (process / "status").read_text()
    assert f"Uid:\t{user.pw_uid}\t{user.pw_uid}" in status and f"Gid:\t{user.pw_gid}\t{user.pw_gid}" in status, status
    assert (process / "root").readlink() == Path("/var/lib/haproxy")


def curl_repeats_no_write_when_the_primary_dies():
    """etcd is paused for a moment, so that the primary dies with writes that are then stored and were not answered."""
    with in_namespaces() as cluster:
        with Curls(cluster.proxy.url, "lobby", 8, "--rate", "20/s") as curls:

            def await_writes():
                wanted = len(curls.texts_with(200)) + 40
                eventually("writes are answered", lambda: len(curls.texts_with(200)) >= wanted)

            for _ in range(KILLS_MAX):
                await_writes()
                primary = cluster.primary()
                with paused(cluster.members):
                    time.sleep(0.3)
                    primary.kill()
                await_writes()
                primary.start()
                cluster.await_whole()
                # etcd may drop an append whose sender has gone, and such a kill shows nothing.
                if set(cluster.primary().texts("lobby")) & (curls.texts_with(502) | curls.texts_with(503)):
                    break
        stored = Counter(cluster.primary().texts("lobby"))
        assert max(stored.values()) == 1, "a write was stored twice"
        assert curls.texts_with(200) <= set(stored)
        assert not curls.texts_with(503) & set(stored), "a write that got 503 was stored"
        assert curls.texts_with(502) & set(stored), "no kill caught a write that was then stored"


def every_kind_of_request_passes_the_proxy():
    with in_namespaces(MAX_WAIT=60, MAX_WAITERS_PER_IP=20) as cluster:
        agent = Agent(cluster)
        the_proxy_has_given_up_root(cluster.proxy)
        a_client_is_known_by_its_own_address(agent)
        for host in cluster.hosts:
            host.stop()
            host.settings["REQUIRE_TOKEN"] = 1
            host.start()
            cluster.await_whole()
        cluster.await_proxy()
        for n, kind in enumerate(KINDS):
            kind(agent, f"{ROOM}-before{n}")
        nothing_is_replayed_after_a_takeover(agent)
        for n, kind in enumerate(KINDS):
            kind(agent, f"{ROOM}-after{n}")
        refusals_are_explained_and_no_log_holds_a_path(agent)


def running_programs():
    """The check has a process namespace of its own, so this sees nothing else."""
    statuses = [path.read_text() for path in Path("/proc").glob("[0-9]*/stat") if path.parent.name != "1"]
    return [status for status in statuses if ") Z " not in status]


def the_try_script_does_what_it_prints():
    environment = {name: os.environ[name] for name in ("PATH", "SERVER_BIN")} | {"TMPDIR": os.getcwd()}
    script = subprocess.Popen([DEPLOY / "try-cluster"], env=environment, stdout=subprocess.PIPE, text=True)
    commands = {}
    while len(commands) < 4:
        line = script.stdout.readline()
        assert line, "the script has ended"
        if printed := re.fullmatch(r"([A-Z][\w ]+):  +(.+)\n", line):
            commands[printed[1]] = printed[2]

    def follow(label):
        command = ["bash", "-c", commands[label]]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout

    def writes_again():
        try:
            with Client(("127.0.0.1", 8080)) as client:
                return client.fetch("/r/lobby/say/me/again?id=again").status == 200
        except DISCONNECTED:
            return False

    assert "<~me> hello" in follow("Write")
    assert "<~me> hello" in follow("Read on one host")
    assert "primary" in follow("See the roles")
    follow("Lose host 1")
    eventually("a write is answered", writes_again)
    eventually("host 1 is back", lambda: follow("See the roles").count("standby") == 2)
    assert "<~me> again" in follow("Read on one host")

    script.terminate()
    assert script.wait(PATIENCE_SECONDS) == 0
    eventually("all that it started has ended", lambda: not running_programs(), seconds=5)
    assert not os.listdir(), "it left its data behind"


CHECKS = [
    every_kind_of_request_passes_the_proxy,
    curl_repeats_no_write_when_the_primary_dies,
    the_try_script_does_what_it_prints,
]
