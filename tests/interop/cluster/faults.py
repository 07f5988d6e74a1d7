"""The primary, etcd's leader or both are lost under load, and writes resume with nothing lost."""

import time
from contextlib import contextmanager

from cluster import in_namespaces
from harness import eventually
from load import Load


@contextmanager
def killed(services):
    for service in services:
        service.kill()
    yield
    for service in services:
        service.start()


@contextmanager
def paused(services):
    for service in services:
        service.pause()
    yield
    for service in services:
        service.resume()


@contextmanager
def partitioned(services):
    """Clients still reach them, and they reach each other."""
    for service in services:
        service.machine.cut_off()
    yield
    for service in services:
        service.machine.reconnect()


@contextmanager
def powered_off(services):
    """Unlike a kill, this resets no connection."""
    for service in services:
        service.machine.unplug()
    with killed(services):
        yield
        for service in services:
            service.machine.reconnect()


@contextmanager
def wiped(hosts):
    with killed(hosts):
        for host in hosts:
            host.wipe()
        yield


VICTIMS = {
    "the primary": lambda cluster: [cluster.primary()],
    "etcd's leader": lambda cluster: [cluster.leader()],
    "both": lambda cluster: [cluster.primary(), cluster.leader()],
    "a standby": lambda cluster: cluster.standbys()[:1],
}


def survive(cluster, load, fault, whom):
    """The fault lasts until writes have resumed. Returns the longest time for which none was answered."""
    victims = VICTIMS[whom](cluster)
    struck_at = time.monotonic()
    with fault(victims):
        seconds = load.assert_writes_resume(struck_at)
        assert not any(host.is_primary() for host in cluster.hosts if host in victims and fault is partitioned)
        healed_at = time.monotonic()
    cluster.await_whole()
    # What comes back must not cause a long outage either.
    load.assert_writes_resume(healed_at)
    print(f"{whom} {fault.__name__.replace('_', ' ')}: no write for {seconds:.1f} s")
    return seconds


def survive_all(faults):
    with in_namespaces() as cluster:
        with Load(cluster) as load:
            for fault, whom in faults:
                survive(cluster, load, fault, whom)
        assert load.history.retried, "no write was left unanswered"
        cluster.stop_and_verify()


def kills():
    survive_all([(killed, "the primary"), (killed, "etcd's leader"), (killed, "both"), (powered_off, "both")])


def pauses():
    survive_all([(paused, "the primary"), (paused, "etcd's leader"), (paused, "both")])


def partitions():
    survive_all([(partitioned, "the primary"), (partitioned, "etcd's leader"), (partitioned, "both")])


def wipes_and_erasures():
    """One host erases at once, one when it is back, and the copies that are made afterwards have nothing to erase."""
    message, value = "the-message-to-erase", "the-note-to-erase"
    with in_namespaces() as cluster:

        def holders():
            return [(host.name, text) for host in cluster.hosts for text in (message, value) if host.has_on_disk(text)]

        with Load(cluster) as load:
            primary, absent = cluster.primary(), cluster.standbys()[0]
            seq = primary.say("erased", message)
            primary.fetch(f"/kv/erased/note/set/{value}").expect(200)
            eventually("every host has both texts on its disk", lambda: len(holders()) == 6)
            with partitioned([absent]):
                assert f"not yet erased on {absent.peer_address};" in primary.run("admin", "redact", "erased", str(seq))
                primary.run("admin", "delete-note", "erased", "note")
                assert {name for name, _ in holders()} == {absent.name}
            eventually("no host has either text", lambda: not holders())

            survive(cluster, load, wiped, "a standby")
            survive(cluster, load, wiped, "the primary")
        eventually("the wiped hosts' old selves are forgotten", lambda: len(cluster.roles()) == 3)
        cluster.stop_and_verify()
        assert not holders()


CHECKS = [kills, pauses, partitions, wipes_and_erasures]
