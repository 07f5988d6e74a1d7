"""What only the primary does, and when it gives way."""

import errno
import itertools
import os
import re
import subprocess
from pathlib import Path

from cluster import on_loopback
from harness import DISCONNECTED, MIB, eventually


def sigterm_hands_over():
    with on_loopback(hosts=2) as cluster:
        cluster.found()
        (member,) = cluster.members
        texts = []
        for turn in range(3):
            old, (new,) = cluster.primary(), cluster.standbys()
            texts.append(f"turn {turn}")
            old.say("lobby", texts[-1])
            assert old.stop() == 0
            # A lease that was left to run out would still be there.
            assert len(member.etcdctl("get", "--prefix", "--keys-only", "technocore/alive/").stdout.split()) == 1
            assert cluster.primary() is new and new.texts("lobby") == texts
            old.start()
            cluster.await_whole()
        assert not any(host.exits for host in cluster.hosts)


def every_host_feeds_the_alerts():
    alerts = Path(__file__).parents[3] / "docs/deploy/alerts.yml"
    used = set(re.findall(r"\bchat_cluster_\w+", alerts.read_text()))
    assert used
    with on_loopback(hosts=2) as cluster:
        cluster.found()
        for host, name in itertools.product(cluster.hosts, used):
            assert host.metric(name) >= 0


def fill(path):
    with path.open("ab", buffering=0) as filler:
        try:
            while True:
                filler.write(bytes(MIB))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise


def a_primary_with_a_full_disk_gives_way():
    with on_loopback(hosts=2, ROOM_RING_BYTES=1 << 30) as cluster:
        ailing, healthy = cluster.hosts
        volume = ailing.root
        volume.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256m", "tmpfs", volume], check=True)
        ailing.settings["ROOT"] = volume / "data"
        cluster.found()
        numbers, answered, refused = itertools.count(), [], []

        def has_given_way():
            fill(volume / "filler")
            for text in (f"{next(numbers)} ".ljust(4000, "x") for _ in range(20)):
                try:
                    reply = ailing.fetch("/r/lobby?ack=1", {"from": "alice", "text": text}).expect(200, 503)
                except DISCONNECTED:
                    break
                (answered if reply.status == 200 else refused).append(text)
            return healthy.is_primary()

        eventually("the healthy host has taken over", has_given_way)
        ailing.await_log("so a standby takes over")
        healthy.say("lobby", "after")
        stored = healthy.texts("lobby")
        assert refused and set(answered) <= set(stored) and not set(refused) & set(stored)

        os.remove(volume / "filler")
        cluster.await_whole()
        assert ailing.texts("lobby") == stored
        cluster.stop_and_verify()


def admin_changes_run_on_the_primary_and_bind_the_next():
    with on_loopback(hosts=2) as cluster:
        primary, standby = cluster.found().hosts
        primary.say("lobby", "kept")
        primary.fetch("/kv/plans/today/set/kept").expect(200)
        standby.fetch("/r/lobby/say/alice/refused").expect(503)
        standby.fetch("/kv/plans/today/delete").expect(503)
        eventually("the standby knows the primary", lambda: standby.metric("chat_cluster_copies") == 2)
        rules = ["pin r/lobby", "freeze r/lobby", "ban 192.0.2.1", "token add agent"]
        for change in [*rules, "redact lobby 1", "purge lobby", "delete-note plans today", "purge-ns plans"]:
            standby.refuses("admin", *change.split(), saying=f"run this on the primary, {primary.peer_address}")
        assert standby.texts("lobby") == ["kept"] and "lobby" in standby.run("admin", "rooms")

        for change in rules:
            primary.run("admin", *change.split())
        primary.kill()
        assert cluster.primary() is standby
        standby.fetch("/r/lobby/say/alice/frozen").expect(403)
        for listing, entry in {"pins": "lobby", "freezes": "lobby", "bans": "192.0.2.1", "token list": "agent"}.items():
            assert entry in standby.run("admin", *listing.split())


def an_erasure_names_a_host_that_is_down():
    texts = {"redact redacted 1": "text-to-redact", "purge purged": "text-to-purge", "purge-ns gone": "value-to-purge"}
    with on_loopback() as cluster:
        primary, standby, down = cluster.found().hosts
        primary.say("redacted", "text-to-redact")
        primary.say("purged", "text-to-purge")
        primary.fetch("/kv/gone/key/set/value-to-purge").expect(200)
        primary.fetch("/kv/first/key/set/value-to-delete").expect(200)
        for host in cluster.hosts:
            eventually(f"{host.name} has the texts", lambda host=host: host.has_on_disk("value-to-delete"))
        assert "warning" not in primary.run("admin", "delete-note", "first", "key")
        assert not any(host.has_on_disk("value-to-delete") for host in cluster.hosts)

        down.stop()
        for command, text in texts.items():
            assert f"not yet erased on {down.peer_address};" in primary.run("admin", *command.split())
            assert [host.has_on_disk(text) for host in (primary, standby, down)] == [False, False, True], command
        down.start()
        eventually("the host that was down has erased them", lambda: not any(map(down.has_on_disk, texts.values())))


def an_erasure_reaches_what_only_a_standby_still_has():
    """A host that takes many messages in one checkpoint trims more of them than one that took them in two."""
    erasures = {"redacted": "redact redacted 11", "removed": "find --text secret-of-removed --remove"}
    with on_loopback(hosts=2, ROOM_RING_BYTES=64 * 1024) as cluster:
        standby, primary = cluster.found().hosts
        primary.stop()
        for room, numbers in itertools.product([*erasures, "spared"], [range(1, 18), range(18, 24)]):
            for n in numbers:
                standby.say(room, (f"secret-of-{room} " if n == 11 else f"{n} ").ljust(4000, "x"))
            # A listing makes a checkpoint.
            standby.run("admin", "rooms")
        primary.start()
        cluster.await_whole()
        primary.run("admin", "rooms")
        standby.stop()
        assert cluster.primary() is primary
        standby.start()
        cluster.await_whole()

        for room, command in erasures.items():
            secret = f"secret-of-{room}"
            assert secret in "".join(standby.texts(room)) and secret not in "".join(primary.texts(room))
            assert "warning" not in primary.run("admin", *command.split())
            assert not standby.has_on_disk(secret) and standby.texts(room) == primary.texts(room)
            assert room == "removed" or standby.has_on_disk("secret-of-spared")
        primary.refuses("admin", "redact", "redacted", "24", saying="retains no message 24")
        cluster.stop_and_verify()


CHECKS = [
    an_erasure_reaches_what_only_a_standby_still_has,
    every_host_feeds_the_alerts,
    a_primary_with_a_full_disk_gives_way,
    an_erasure_names_a_host_that_is_down,
    admin_changes_run_on_the_primary_and_bind_the_next,
    sigterm_hands_over,
]
