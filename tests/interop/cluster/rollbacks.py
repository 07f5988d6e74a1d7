"""etcd goes back in time while a standby is down. That standby cannot tell, so the others must."""

import shutil

from cluster import on_loopback
from harness import eventually

LOST = "so etcd has lost answered writes"


def write_past_a_snapshot(cluster, unaware):
    """Leaves a snapshot of etcd that has all that `unaware` has, and lacks the message "lost"."""
    (member,) = cluster.members
    cluster.primary().say("lobby", "kept")
    assert unaware.texts("lobby") == ["kept"]
    unaware.stop()
    member.kill()
    shutil.copytree(member.root, "older")
    member.start()
    cluster.await_whole()
    cluster.primary().say("lobby", "lost")
    for host in cluster.running_hosts():
        assert host.texts("lobby") == ["kept", "lost"]


def roll_back(member):
    member.kill()
    member.wipe()
    shutil.move("older", member.root)
    member.start()


def recover(cluster, keeper):
    """As docs/cluster.md tells it."""
    for host in cluster.running_hosts():
        host.kill()
    keeper.refuses("cluster", "init", saying=LOST)
    cluster.members[0].etcdctl("del", "--prefix", "technocore/")
    others = [host for host in cluster.hosts if host is not keeper]
    for host in others:
        host.wipe()
    cluster.found([keeper, *others])
    for host in cluster.hosts:
        assert host.texts("lobby") == ["kept", "lost"]


def a_host_that_knows_of_a_rollback_stops_one_that_does_not():
    with on_loopback() as cluster:
        first, second, unaware = cluster.found().hosts
        write_past_a_snapshot(cluster, unaware)
        roll_back(cluster.members[0])
        for host in (first, second):
            host.await_log(LOST)
            host.kill()
        unaware.refuses(saying=LOST)
        unaware.refuses("cluster", "status", saying=LOST)
        recover(cluster, first)


def a_rollback_is_noticed_after_the_log_has_grown_again():
    """No host that could tell was running. The one that returns must not give up its lost writes in silence."""
    with on_loopback(hosts=2) as cluster:
        knowing, unaware = cluster.found().hosts
        write_past_a_snapshot(cluster, unaware)
        knowing.kill()
        roll_back(cluster.members[0])
        unaware.start()
        eventually("the unaware host has taken over", unaware.is_primary)
        for n in range(5):
            unaware.say("lobby", f"other {n}")

        knowing.refuses(saying=LOST)
        unaware.await_log(LOST)
        recover(cluster, knowing)


CHECKS = [
    a_host_that_knows_of_a_rollback_stops_one_that_does_not,
    a_rollback_is_noticed_after_the_log_has_grown_again,
]
