"""Scopes, expiry and authors on standbys, through a failover, and through an upgrade to a new format."""

import os
import time

from cluster import on_loopback
from harness import eventually


def add_token(host, *words):
    """Returns the token as a path's prefix."""
    return "/t/" + host.run("admin", "token", "add", *words).split()[-1]


def authors(host, token, room, note):
    messages = host.fetch(f"{token}/r/{room}?format=json").expect(200).json()["messages"]
    stored = host.fetch(f"{token}/kv/{note}?rev=0&format=json").expect(200).json()
    return [it.get("by") for it in [*messages, stored]]


def scopes_expiry_and_authors_hold_on_every_host():
    with on_loopback(REQUIRE_TOKEN=1) as cluster:
        primary, *standbys = cluster.found().hosts
        everything = add_token(primary, "all")
        blue = add_token(primary, "blue", "--write", "blue-*", "--read", "all-*")
        brief = add_token(primary, "brief", "--for", "1h")
        for room in ("red-plans", "all-news"):
            primary.fetch(f"{everything}/r/{room}/say/all/hello").expect(200)
        primary.fetch(f"{blue}/r/blue-chat/say/alice/approved").expect(200)
        primary.fetch(f"{blue}/kv/blue-board/k/set/v").expect(200)

        def check(host):
            assert authors(host, blue, "blue-chat", "blue-board/k") == ["blue", "blue"]
            assert "out of scope" in host.fetch(f"{blue}/r/red-plans").expect(403).text
            for listing in ("/rooms", "/r/events"):
                text = host.fetch(blue + listing).expect(200).text
                assert "blue-chat" in text and "red-plans" not in text, text

        for host in cluster.hosts:
            check(host)

        # A standby ends the waits of a token that is narrowed, and of one that expires, by itself.
        for token, change, cause in (
            (blue, ["blue", "--write", "blue-*"], "narrowed"),
            (brief, ["brief", "--for", "1s"], "expired"),
        ):
            with standbys[0].connect() as waiter:
                waiter.request("GET", f"{token}/r/all-news?after=1&wait=10")
                eventually("the poll is held", lambda: standbys[0].metric("chat_waiters") == 1)
                started = time.monotonic()
                primary.run("admin", "token", "set", *change)
                reply = waiter.getresponse()
                assert reply.status == 401 and cause in reply.read().decode()
                assert time.monotonic() - started < 8

        primary.kill()
        successor = cluster.primary()
        primary.start()
        cluster.await_whole()
        for host in cluster.hosts:
            check(host)
            host.fetch(f"{blue}/r/all-news").expect(403)
            assert "expired" in host.fetch(f"{brief}/r/all-news").expect(401).text
        successor.fetch(f"{blue}/r/red-plans/say/a/hi").expect(403)
        successor.run("admin", "token", "set", "brief", "--forever")
        primary.fetch(f"{brief}/r/all-news").expect(200)
        cluster.stop_and_verify()


def upgrade_from(old_binary):
    """The steps that docs/cluster.md gives for a new format, on hosts that ran `old_binary`."""
    with on_loopback(REQUIRE_TOKEN=1) as cluster:
        for host in cluster.hosts:
            host.binary = old_binary
        primary, *standbys = cluster.found().hosts
        agent = add_token(primary, "agent", "--reads", "4321")
        removed = add_token(primary, "removed")
        primary.run("admin", "token", "remove", "removed")

        # A host that is upgraded by itself is refused, and can go back.
        early = standbys[0]
        assert early.stop() == 0
        early.binary = os.environ["SERVER_BIN"]
        early.refuses(saying='see "Upgrade" in docs/cluster.md')
        early.binary = old_binary
        early.start()
        cluster.await_whole()

        # These writes are so recent that the stop must save them.
        for n in range(50):
            primary.fetch(f"{agent}/r/plans/say/alice/{n}").expect(200)
        primary.fetch(f"{agent}/kv/board/k/set/old").expect(200)
        reads = [f"{agent}/r/plans/export", f"{agent}/kv/board/k"]
        before = [primary.fetch(path).expect(200).text for path in reads]
        rev = primary.fetch(f"{agent}/kv/board/k?rev=0&format=json").json()["rev"]

        for host in [*standbys, primary]:
            assert host.stop() == 0
        assert "lacks" not in primary.run("cluster", "leave")
        cluster.members[0].etcdctl("del", "--prefix", "technocore/")
        for host in cluster.hosts:
            host.binary = os.environ["SERVER_BIN"]
        for host in standbys:
            host.wipe()
        cluster.found([primary, *standbys])

        for host in cluster.hosts:
            assert [host.fetch(path).expect(200).text for path in reads] == before
            rights = host.fetch(f"{agent}/whoami?format=json").expect(200).json()
            assert (rights["write"], rights["reads"], rights["expires"]) == (["*"], 4321, None), rights
            host.fetch(f"{removed}/r/plans").expect(401)
        primary.kill()
        successor = cluster.primary()
        assert successor.fetch(f"{agent}/r/plans/say/alice/new?format=json").json()["posted"]["seq"] == 51
        successor.fetch(f"{agent}/kv/board/k/set/new?if_rev={rev}").expect(200)
        for host in standbys:
            assert authors(host, agent, "plans", "board/k")[-3:] == [None, "agent", "agent"]
        cluster.stop_and_verify()
        print("upgraded, with every message, note and token")


CHECKS = [scopes_expiry_and_authors_hold_on_every_host]
