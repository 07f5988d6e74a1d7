"""A standby's reads are confirmed by the primary where it can be asked, and by etcd where it cannot."""

from cluster import on_loopback
from faults import paused
from harness import eventually

READS = 100


def await_vouching(cluster, standby):
    """Without the primary's word, each of these reads would be a transaction in etcd."""
    (member,) = cluster.members

    def spares_etcd():
        before = member.metric("etcd_debugging_mvcc_range_total")
        for _ in range(READS):
            standby.fetch("/r/lobby").expect(200)
        return member.metric("etcd_debugging_mvcc_range_total") - before < READS

    eventually("the primary vouches for the standby", spares_etcd)


def a_standby_that_is_vouched_for_misses_no_write():
    with on_loopback(hosts=2) as cluster:
        primary, standby = cluster.found().hosts
        await_vouching(cluster, standby)
        for n in range(100):
            for _ in range(3):
                standby.fetch("/r/lobby").expect(200)
            primary.fetch(f"/kv/plans/next/set/{n}").expect(200)
            assert standby.fetch("/kv/plans/next?format=raw").expect(200).text == str(n)

        with paused([primary]):
            for _ in range(10):
                assert standby.fetch("/kv/plans/next?format=raw").expect(200).text == "99"
            eventually("the standby takes over", standby.is_primary)
            standby.fetch("/kv/plans/next/set/later").expect(200)
        # The old primary exits and comes back as a standby, with a link in the other direction.
        eventually("the old primary has exited", lambda: primary.exits)
        cluster.await_whole()
        await_vouching(cluster, primary)
        assert primary.fetch("/kv/plans/next?format=raw").expect(200).text == "later"


CHECKS = [a_standby_that_is_vouched_for_misses_no_write]
