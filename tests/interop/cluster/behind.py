"""A host answers nothing from its own copy, not even a refusal, unless it knows that the copy is current."""

import time
from contextlib import closing
from pathlib import Path

from cluster import in_namespaces, on_loopback
from faults import partitioned, paused
from harness import MIB, Server, eventually
from load import Load

NOT_CURRENT = "cannot confirm that it has its cluster's latest writes"

# A wait asks for far longer than this, so only the loss of touch can end it in time.
WAIT_SECONDS, ENDED_SECONDS_MAX = 60, 20

LISTINGS = ["find --text old", "rooms", "namespaces", "token list", "bans", "pins", "freezes"]


def add_token(primary, name):
    return primary.run("admin", "token", "add", name).split()[-1]


def begin(host, target):
    client = host.connect(ENDED_SECONDS_MAX)
    client.request("GET", target)
    return client


def finish(client):
    """Reads the whole reply, so a stream must have ended."""
    with closing(client):
        response = client.getresponse()
        return response.status, response.read().decode()


def waiters(host):
    return host.metric("chat_waiters")


def cut_off_and_asked(cluster, host):
    """Clients and the operator still reach `host`, while the rest of the cluster moves on without it."""
    name, primary = host.name, cluster.primary()
    removed = add_token(primary, f"removed-{name}")
    primary.say(name, "old")
    primary.fetch(f"/kv/{name}/plan/set/old").expect(200)
    rev = host.fetch(f"/kv/{name}/plan?rev=0&format=json").json()["rev"]
    waits = [f"/kv/{name}/plan?rev={rev}", f"/r/{name}?since=1", f"/r/{name}?after=1&q=new", f"/watch?r={name}:1"]
    held = [begin(host, f"{target}&wait={WAIT_SECONDS}") for target in waits]
    stream = begin(host, f"/watch?r={name}:1&format=sse")
    eventually("all of them wait", lambda: waiters(host) >= len(held) + 1)
    if host is not primary:
        # These end by themselves, before the host can know that it is cut off.
        held += [begin(host, f"{target}&wait=2") for target in waits]
        eventually("those wait too", lambda: waiters(host) >= len(held) + 1)

    with partitioned([host]):
        others = [other for other in cluster.hosts if other is not host]
        primary = eventually("another is the primary", lambda: next((it for it in others if it.is_primary()), None))
        primary.say(name, "new")
        primary.fetch(f"/kv/{name}/plan/set/new").expect(200)
        primary.run("admin", "token", "remove", f"removed-{name}")
        added = add_token(primary, f"added-{name}")

        for client in held:
            status, text = finish(client)
            assert status == 503 and NOT_CURRENT in text, (status, text)
        assert finish(stream)[0] == 200
        for token in (added, removed):
            for target in [f"/r/{name}", f"/kv/{name}/absent", f"/r/{name}/say/alice/refused", "/llms.txt"]:
                host.fetch(f"/t/{token}{target}").expect(503)

        for listing in LISTINGS:
            host.refuses("admin", *listing.split(), saying=NOT_CURRENT)
        # Each of these would find nothing here, and say so.
        for change in [f"token remove added-{name}", f"redact {name} 2", "purge absent"]:
            host.refuses("admin", *change.split(), saying="not the primary")
        host.refuses("backup", f"{name}.refused", saying=NOT_CURRENT)
        assert not Path(f"{name}.refused").exists()
        assert "was last known to be current" in host.run("backup", "--stale", f"{name}.stale")

    cluster.await_whole()
    assert host.fetch(f"/t/{added}/kv/{name}/plan?format=raw").expect(200).text == "new"
    host.fetch(f"/t/{removed}/kv/{name}/absent").expect(401)
    assert "warning" not in host.run("backup", f"{name}.current")
    for backup, texts in ((f"{name}.stale", ["old"]), (f"{name}.current", ["old", "new"])):
        with Server(ROOT=Path(backup).resolve(), ROOM_RING_BYTES=host.settings["ROOM_RING_BYTES"]) as server:
            assert [record["text"] for record in server.fetch(f"/r/{name}?format=json").json()["messages"]] == texts


def a_cut_off_host_answers_nothing_from_its_copy():
    with in_namespaces(MAX_WAIT=WAIT_SECONDS, MAX_WAITERS_PER_IP=20) as cluster, Load(cluster) as load:
        for host in (cluster.standbys()[0], cluster.primary()):
            cut_off_and_asked(cluster, host)
            load.await_writes(time.monotonic())


def a_lagging_host_judges_tokens_as_the_primary_does():
    """Each request is in the standby's socket before the standby has read the change."""
    with on_loopback(hosts=2) as cluster:
        primary, standby = cluster.found().hosts
        judged = 0
        removed = add_token(primary, "agent0")
        for n in range(1, 11):
            cluster.await_whole()
            with paused([standby]):
                primary.run("admin", "token", "remove", f"agent{n - 1}")
                added = add_token(primary, f"agent{n}")
                requests = [begin(standby, f"/t/{token}/kv/plans/absent") for token in (added, removed)]
            for_added, for_removed = (finish(request)[0] for request in requests)
            assert for_added in (404, 503) and for_removed in (401, 503), (for_added, for_removed)
            judged += for_added == 404
            removed = added
        assert judged, "the standby refused every time"


def a_restarted_host_gives_no_stale_read_before_it_is_current():
    with in_namespaces(STALE_READS=1) as cluster:
        primary, (standby, _) = cluster.primary(), cluster.standbys()
        token = add_token(primary, "leaked")
        primary.say("lobby", "to-erase")
        assert standby.texts("lobby") == ["to-erase"]
        standby.stop()
        # The backlog comes first, and keeps the standby from learning of the rest for a while.
        for n in range(250):
            primary.say("backlog", f"{n} ".ljust(4000, "x"))
        primary.run("admin", "redact", "lobby", "1")
        primary.run("admin", "token", "remove", "leaked")
        standby.machine.throttle("2mbit")
        standby.start()

        statuses = set()

        def has_caught_up():
            statuses.add(standby.status_of(f"/t/{token}/r/lobby"))
            return 401 in statuses

        eventually("the standby has caught up", has_caught_up)
        assert statuses - {None} == {503, 401}, statuses


def a_standby_on_a_slow_link_catches_up():
    """Its backlog is of large records, 16 of which would take longer than a call to etcd may."""
    with in_namespaces() as cluster:
        primary, (slow, _) = cluster.primary(), cluster.standbys()
        slow.stop()
        for n in range(150):
            primary.fetch(f"/kv/backlog/note{n}", {"value": "\U0001f600" * 8000}).expect(200)
        assert cluster.status()["log_bytes"] > 4 * MIB
        slow.machine.throttle("3mbit")
        slow.start()
        cluster.await_role(slow, "behind")
        assert cluster.status()["copies"] == 2
        cluster.await_whole()
        slow.fetch("/kv/backlog/note149").expect(200)
        assert not slow.exits


CHECKS = [
    a_cut_off_host_answers_nothing_from_its_copy,
    a_standby_on_a_slow_link_catches_up,
    a_restarted_host_gives_no_stale_read_before_it_is_current,
    a_lagging_host_judges_tokens_as_the_primary_does,
]
