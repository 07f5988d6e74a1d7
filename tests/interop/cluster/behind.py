"""A host answers nothing from its own copy, not even a refusal, unless it knows that the copy is current."""

from cluster import in_namespaces
from harness import MIB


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


CHECKS = [a_standby_on_a_slow_link_catches_up]
