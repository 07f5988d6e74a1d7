"""What must survive the proxy. Each check gets a server and an nginx of its own."""

import json
import subprocess
from urllib.parse import quote

from harness import PATIENCE_SECONDS, STATS_TOKEN, eventually

KIB = 1024

# Four bytes each, and so twelve in a URL.
WIDEST = "\U0001f600"


def texts(server, room):
    return [message["text"] for message in server.fetch(f"/r/{room}?format=json").json()["messages"]]


def urls_arrive_as_typed(server, front):
    typed = {
        "a%2Fb": "a/b",
        "https://example.org//x": "https://example.org//x",
        "one/../two/./three/": "one/../two/./three/",
        "a///////../../../../../../../b": "a///////../../../../../../../b",
        "100%2525": "100%25",
        "a+b%3Fc%23d": "a+b?c#d",
        "line%0Abreak": "line break",
    }
    for text in typed:
        front.fetch(f"/r/paths/say/alice/{text}").expect(200)
    assert texts(server, "paths") == list(typed.values())
    # Decoded by the proxy, this would be a write to the room `a`.
    assert front.fetch("/r/a%2Fsay%2Falice%2Fhello").text.startswith("400 bad name")


def the_longest_url_and_body_pass(server, front):
    note = WIDEST * 8192
    front.fetch(f"/kv/big/url/set/{quote(note)}").expect(200)
    assert server.fetch("/kv/big/url?format=raw").text == note

    longest_target = "/healthz?n=".ljust(128 * KIB - len("GET  HTTP/1.1\r\n"), "0")
    front.fetch(longest_target).expect(200)
    front.fetch("/kv/big/body", json.dumps({"value": note}).encode().ljust(256 * KIB)).expect(200)
    assert server.fetch("/kv/big/body?format=raw").text == note


def http2_carries_the_longest_message(server, front):
    message = WIDEST * 4096
    url = f"{front.url}/r/wide/say/alice/{quote(message)}?ack=1"
    curl = ["curl", "--silent", "--noproxy", "*", "--http2", "--cacert", front.certificate]
    output = subprocess.check_output([*curl, "--write-out", "%{http_version} %{http_code}", url], text=True)
    assert output.endswith("\n2 200"), output
    assert texts(server, "wide") == [message]


def what_nginx_refuses_is_explained(server, front):
    refusals = [
        ("400 bad request", front.fetch("/r/lobby/say/alice/100%")),
        ("400 bad request", front.fetch("/r/lobby/say/alice/../../../../../x")),
        ("400 bad request", front.fetch("/rooms", headers={"Cookie": "x" * 140 * KIB})),
        ("413 body too large", front.fetch("/r/lobby", b"x" * (256 * KIB + 1))),
        ("414 URL too long", front.fetch("/r/lobby/say/alice/" + "x" * 140 * KIB)),
    ]
    server.kill()
    refusals.append(("502 no answer", front.fetch("/r/lobby", {"from": "alice", "text": "hello"})))
    for start, reply in refusals:
        assert reply.text.startswith(start) and start.startswith(str(reply.status)), (start, reply)
        assert reply.headers["Content-Type"] == "text/plain; charset=utf-8", reply.headers


def head_writes_nothing(server, front):
    front.fetch("/r/lobby/say/alice/hello", method="HEAD").expect(405)
    assert texts(server, "lobby") == []


def a_long_poll_is_held_woken_and_released(server, front):
    poll = front.begin("/r/lobby?since=0&wait=60")
    eventually("the poll is held", lambda: server.metric("chat_waiters") == 1)
    front.fetch("/r/lobby/say/alice/wake%20up").expect(200)
    assert "<~alice> wake up" in front.finish(poll).expect(200).text

    assert front.fetch("/r/lobby?since=1&wait=1&format=json").json()["wait_held"] is True

    poll = front.begin("/r/lobby?since=1&wait=600")
    eventually("the poll is held", lambda: server.metric("chat_waiters") == 1)
    poll.close()
    eventually("the hang-up frees its slot", lambda: server.metric("chat_waiters") == 0)


def a_stream_is_neither_buffered_nor_compressed(server, front):
    url = f"{front.url}/watch?r=jobs:0&format=sse"
    curl = ["curl", "--silent", "--no-buffer", "--compressed", "--noproxy", "*", "--cacert", front.certificate]
    for last_seq, version in enumerate(["--http1.1", "--http2"]):
        resumed = ["--header", f"Last-Event-ID: jobs:{last_seq}", "--max-time", str(PATIENCE_SECONDS)]
        with subprocess.Popen([*curl, version, *resumed, url], stdout=subprocess.PIPE, text=True) as stream:
            assert stream.stdout.readline() == f"id: jobs:{last_seq}\n"
            opening = [stream.stdout.readline() for _ in range(3)]
            assert opening[0] == "event: position\n" and opening[2] == "\n", opening
            front.fetch("/r/jobs/say/ci", b"the build passed").expect(200)
            event_id, data = [stream.stdout.readline() for _ in range(2)]
            assert event_id == f"id: jobs:{last_seq + 1}\n"
            assert json.loads(data.removeprefix("data: "))["text"] == "the build passed"
            # A proxy that buffered would give the same bytes, but only once the stream had ended.
            assert server.metric("chat_waiters") == 1
            stream.terminate()
        eventually("the hang-up frees its slot", lambda: server.metric("chat_waiters") == 0)


def an_event_source_is_told_to_come_back(server, front):
    target, accept = "/watch?r=jobs:0&format=sse", {"Accept": "text/event-stream"}
    stream = front.begin(target, headers=accept)
    assert stream.getresponse().readline() == b"id: jobs:0\n"
    stream.close()

    server.kill()
    reply = front.fetch(target, headers=accept).expect(200)
    assert reply.headers["Content-Type"] == "text/event-stream" and reply.text.endswith("\nretry: 2000\n"), reply
    front.fetch(target).expect(502)
    front.fetch("/mcp", {}, headers={"Accept": "application/json, text/event-stream"}).expect(502)


def each_client_has_its_own_budget_and_cannot_forge_another(_server, front):
    def create(room, source, claimed):
        forged = {"X-Real-IP": claimed, "X-Forwarded-For": claimed}
        return front.fetch(f"/r/{room}/say/alice/hello", headers=forged, source=source).status

    assert [create(f"room-{n}", "127.0.0.2", f"192.0.2.{n}") for n in range(4)] == [200, 200, 200, 429]
    assert create("another", "127.0.0.3", "127.0.0.2") == 200


def replies_are_compressed(server, front):
    for n in range(400):
        server.fetch("/r/lobby?ack=1", {"from": "alice", "text": f"{n} {'words ' * 600}"}).expect(200)
    for target in ["/r/lobby", "/r/lobby?format=json", "/r/lobby/export"]:
        reply = front.fetch(target, headers={"Accept-Encoding": "gzip"}).expect(200)
        assert reply.headers["Content-Encoding"] == "gzip", target
        assert "Accept-Encoding" in reply.headers.get_all("Vary")
        assert reply.text == server.fetch(target).text == front.fetch(target).text
    for target in ["/llms.txt", "/openapi.json", "/humans"]:
        assert front.fetch(target, headers={"Accept-Encoding": "gzip"}).headers["Content-Encoding"] == "gzip", target


def documents_give_https_urls(_server, front):
    text = front.fetch("/openapi.json", headers={"X-Forwarded-Proto": "http"}).expect(200).text
    assert "https://127.0.0.1" in text and "http://127.0.0.1" not in text


def metrics_stay_hidden(_server, front):
    assert front.fetch("/metrics").expect(404).text == front.fetch("/nowhere").text
    front.fetch("/metrics", headers={"Authorization": f"Bearer {STATS_TOKEN}"}).expect(200)


def no_log_holds_a_path(server, front):
    referer = {"Referer": "https://chat.example/r/p-secret"}
    front.fetch("/r/p-secret/say/alice/secret?n=secret", headers=referer).expect(200)
    front.fetch("/r/p-secret/say/alice/secret%").expect(400)
    front.fetch("/r/p-secret", b"x" * 300 * KIB).expect(413)
    front.fetch("/r/p-secret/say/alice/" + "secret" * 30 * KIB).expect(414)
    server.kill()
    front.fetch("/r/p-secret").expect(502)

    eventually("nginx has logged every request", lambda: front.access_log.read_text().count("\n") == 5)
    entries = [json.loads(line) for line in front.access_log.read_text().splitlines()]
    assert sorted(entry["status"] for entry in entries) == ["200", "400", "413", "414", "502"]
    assert "secret" not in front.logs(), front.logs()[:2000]


CHECKS = [
    urls_arrive_as_typed,
    the_longest_url_and_body_pass,
    http2_carries_the_longest_message,
    what_nginx_refuses_is_explained,
    head_writes_nothing,
    a_long_poll_is_held_woken_and_released,
    a_stream_is_neither_buffered_nor_compressed,
    an_event_source_is_told_to_come_back,
    each_client_has_its_own_budget_and_cannot_forge_another,
    replies_are_compressed,
    documents_give_https_urls,
    metrics_stay_hidden,
    no_log_holds_a_path,
]
