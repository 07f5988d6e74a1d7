"""The procedures of docs/cluster.md, step by step as it tells them."""

import os
import shutil
import time
from pathlib import Path

from cluster import in_namespaces, on_loopback
from harness import Signer, eventually
from load import Load


def a_rolling_upgrade_loses_nothing():
    upgraded = Path(shutil.copy(os.environ["SERVER_BIN"], "upgraded")).resolve()
    with in_namespaces() as cluster:
        with Load(cluster) as load:
            started_at = time.monotonic()
            for host in [*cluster.standbys(), cluster.primary()]:
                assert host.stop() == 0
                host.binary = upgraded
                host.start().await_ready()
            print(f"no write for {load.assert_writes_resume(started_at):.1f} s")
        for host in cluster.hosts:
            assert Path(f"/proc/{host.process.pid}/exe").resolve() == upgraded
        cluster.stop_and_verify()


def replace_member(cluster, lost):
    """etcd's own procedure. It refuses a change until the other members have been in touch for five seconds."""
    other = next(member for member in cluster.members if member is not lost)

    def insist(*words):
        eventually(f"etcd accepts {words}", lambda: other.etcdctl(*words, may_fail=True).returncode == 0)

    rows = [line.split(", ") for line in other.etcdctl("member", "list").stdout.splitlines()]
    (lost_id,) = (row[0] for row in rows if row[2] == lost.name)
    insist("member", "remove", lost_id)
    insist("member", "add", lost.name, f"--peer-urls={lost.peer_url}")
    lost.flags.append("--initial-cluster-state=existing")
    lost.start()


def a_lost_machine_is_replaced():
    """It had the primary and a member of etcd. The new host has another peer address, so the old must be forgotten."""
    with in_namespaces() as cluster:
        with Load(cluster) as load:
            host, member = cluster.primary(), cluster.members[0]
            lost_at = time.monotonic()
            for service in (host, member):
                service.kill()
                service.wipe()
            load.assert_writes_resume(lost_at)
            cluster.await_role(host, "down")

            replace_member(cluster, member)
            old_name = host.peer_address
            host.settings["PEER_LISTEN"] = f"{host.machine.back}:9081"
            host.start()
            cluster.await_whole()
            assert (old_name, "down") in cluster.roles()
            host.run("cluster", "forget", old_name)
            assert sorted(role for _, role in cluster.roles()) == ["primary", "standby", "standby"]
            load.await_writes(time.monotonic())
        cluster.stop_and_verify()


def a_cluster_goes_back_to_a_backup():
    """A restore skips very many seqs, which must neither hide the earlier messages nor let one be replayed."""
    with on_loopback(hosts=2, ROOM_RING_BYTES=64 * 1024) as cluster:
        first, second = cluster.found().hosts
        signed = Signer(1).say_path("lobby", 5, "kept")
        first.fetch(signed).expect(200)
        assert second.texts("lobby") == ["kept"]
        second.run("backup", "backup")
        first.say("lobby", "undone")

        cluster.stop_and_verify()
        cluster.members[0].etcdctl("del", "--prefix", "technocore/")
        for host in cluster.hosts:
            host.wipe()
        second.run("restore", "backup")
        cluster.found([second, first])
        second.say("lobby", "next")
        assert first.texts("lobby") == second.texts("lobby") == ["kept", "next"]

        # Another host may trim later than this one, and so still show the message.
        for n in range(20):
            second.say("lobby", f"{n} ".ljust(4000, "x"))
        eventually("the ring is trimmed", lambda: "kept" not in second.texts("lobby"))
        assert "nonce 5 is not greater" in second.fetch(signed).expect(400).text


CHECKS = [a_lost_machine_is_replaced, a_rolling_upgrade_loses_nothing, a_cluster_goes_back_to_a_backup]
