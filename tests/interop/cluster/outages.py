"""While etcd can store nothing, no write is answered and no read lies. Afterwards all goes on by itself."""

import json
import time
from contextlib import contextmanager, suppress

from cluster import in_namespaces
from faults import killed, partitioned
from harness import MIB, eventually
from history import ROOMS
from load import Load, text_of

QUOTA_BYTES = 16 * MIB
TRIM_AGE = "chat_cluster_trim_age_seconds"


@contextmanager
def no_write_is_answered(load):
    """An earlier write may have been stored before the outage, so only those that begin within it count."""
    first = next(load.numbers)
    yield
    begun = {text_of(number) for number in range(first, next(load.numbers))}
    with load.history.lock:
        answered = {text for _, _, text in load.history.answered}
    assert not begun & answered, "a write was answered that etcd cannot have stored"


def no_quorum():
    with in_namespaces() as cluster, Load(cluster) as load:
        # The leader is the one that is left, since it is the one that could go on granting leases.
        leader, primary = cluster.leader(), cluster.primary()
        with killed([member for member in cluster.members if member is not leader]):
            for host in cluster.hosts:
                eventually(f"{host.name} is not ready", lambda host=host: host.status_of("/readyz") == 503, seconds=10)
            for host in cluster.hosts:
                for target in ["/primaryz", "/r/lobby", "/rooms", "/kv/leases/long0", "/r/lobby/say/alice/refused"]:
                    host.fetch(target).expect(503)
                for target in ["/healthz", "/llms.txt"]:
                    host.fetch(target).expect(200)
            with no_write_is_answered(load):
                time.sleep(2)
                for target in ["/r/lobby", "/r/lobby/say/alice/refused"]:
                    cluster.proxy.fetch(target).expect(503)
            eventually("the missed trims show in the metrics", lambda: primary.metric(TRIM_AGE) >= 4)
        print(f"writes resumed {load.assert_writes_resume(time.monotonic()):.1f} s after the members were started")
        cluster.await_whole()
        assert cluster.primary().texts("lobby") == []
        eventually("the trims work again", lambda: max(host.metric(TRIM_AGE) for host in cluster.hosts) < 3)


def stale_reads():
    with in_namespaces(STALE_READS=1) as cluster:
        primary, (behind, _) = cluster.primary(), cluster.standbys()
        primary.say("lobby", "old")
        primary.fetch("/kv/plans/today/set/old").expect(200)
        assert "stale" not in behind.fetch("/r/lobby").expect(200).text
        assert "stale" not in behind.fetch("/r/lobby?format=json").json()

        with partitioned([behind]):
            primary.say("lobby", "new")
            with killed(cluster.members[:2]):
                for host in (primary, behind):
                    eventually(f"{host.name} is not ready", lambda host=host: host.status_of("/readyz") == 503)
                for host, texts in ((primary, ["old", "new"]), (behind, ["old"])):
                    reply = host.fetch("/r/lobby").expect(200)
                    assert "\n# stale: " in reply.text and reply.headers["Cache-Control"] == "no-store", reply
                    view = host.fetch("/r/lobby?format=json").json()
                    assert view["stale"] is True and [record["text"] for record in view["messages"]] == texts, view
                    # A note may be a lock, so it is never read stale.
                    host.fetch("/kv/plans/today").expect(503)
                    host.fetch("/r/lobby/say/alice/refused").expect(503)
                assert behind.fetch("/r/lobby?since=1&format=json").json()["last_seq"] == 1
                for target in ["/r/lobby?since=2", "/r/lobby?after=2", "/r/lobby?since=2&wait=1", "/watch?r=lobby:2"]:
                    behind.fetch(target).expect(503)
        cluster.await_whole()
        view = behind.fetch("/r/lobby?since=2&format=json").json()
        assert view["last_seq"] == 2 and "stale" not in view, view


def fill(member):
    """Stores another program's keys until etcd raises its alarm."""
    for n in range(2 * QUOTA_BYTES // MIB):
        outcome = member.etcdctl("put", f"filler/{n}", given="x" * MIB, may_fail=True)
        if "database space exceeded" in outcome.stderr:
            return eventually("etcd raises its alarm", lambda: "NOSPACE" in member.etcdctl("alarm", "list").stdout)
    raise AssertionError("etcd took twice its quota")


def free(members):
    """etcd's own procedure. The primary compacts too, and may have come first."""
    first = members[0]
    revision = json.loads(first.etcdctl("del", "--prefix", "filler/", "--write-out=json").stdout)["header"]["revision"]
    compacted = first.etcdctl("compact", "--physical", str(revision), may_fail=True)
    assert compacted.returncode == 0 or "has been compacted" in compacted.stderr, compacted

    def has_shrunk(member):
        member.etcdctl("defrag")
        return member.metric("etcd_mvcc_db_total_size_in_bytes") < QUOTA_BYTES / 2

    for member in members:
        eventually(f"{member.name} has shrunk", lambda member=member: has_shrunk(member))
    first.etcdctl("alarm", "disarm")


def await_reads(service, rooms):
    eventually(f"{service.name} serves reads", lambda: all(service.status_of(f"/r/{room}") == 200 for room in rooms))


def full_quota():
    with in_namespaces(etcd_flags=[f"--quota-backend-bytes={QUOTA_BYTES}"]) as cluster, Load(cluster) as load:
        primary = cluster.primary()
        primary.say("quiet", "before")
        fill(cluster.members[0])
        primary.await_log("database space exceeded")
        is_refused = False
        with no_write_is_answered(load), suppress(ConnectionError):
            # This one is numbered, and may yet be stored. So no status would be true, and its connection is closed.
            reply = primary.fetch("/r/lobby/say/alice/unknown", seconds=15)
            assert reply.status == 503, reply
            is_refused = True
        # On the primary, a read waits for its room's write in flight. So the proxy sends reads to the standbys.
        eventually("the primary is not ready", lambda: primary.status_of("/readyz") == 503)
        await_reads(primary, ["quiet"])
        for service in [*cluster.standbys(), cluster.proxy]:
            await_reads(service, ROOMS)
        free(cluster.members)
        print(f"writes resumed {load.assert_writes_resume(time.monotonic()):.1f} s after the alarm was disarmed")
        assert not (is_refused and cluster.primary().texts("lobby"))


CHECKS = [no_quorum, full_quota, stale_reads]
