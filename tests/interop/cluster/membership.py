"""The `cluster` commands, and every start that must be refused."""

import shutil

from cluster import on_loopback
from harness import Server, Signer, eventually


def use_as_single_node(host):
    """Leaves a message, a signed one and a note in the host's directory, some of them only in a journal."""
    with Server(ROOT=host.root.resolve()) as server:
        server.fetch("/r/lobby/say/alice/before").expect(200)
        server.fetch(Signer(1).say_path("lobby", 5, "signed")).expect(200)
        server.fetch("/kv/plans/today/set/ship").expect(200)


def serves_alone(root, texts):
    with Server(ROOT=root.resolve()) as server:
        assert [record["text"] for record in server.fetch("/r/lobby?format=json").json()["messages"]] == texts
        server.fetch("/r/lobby/say/alice/alone").expect(200)
        server.stop_and_verify()


def init_keeps_a_single_nodes_data():
    with on_loopback() as cluster:
        first, second, third = cluster.hosts
        first.refuses("cluster", "status", saying="etcd has no cluster")
        first.refuses("cluster", "init", saying="set CHAT_ETCD", ETCD=None)
        use_as_single_node(first)
        first.refuses(saying="holds a single node's data; run `technocore-chat cluster init`")

        # An empty host founds nothing, and waits.
        second.start().await_log("etcd has no cluster")
        assert "is the first member" in first.run("cluster", "init")
        assert "already" in first.run("cluster", "init")
        third.refuses("cluster", "init", saying="a host joins it by starting with an empty CHAT_ROOT")
        first.start()
        cluster.await_whole()

        assert cluster.primary().say("lobby", "after") == 3
        cluster.primary().fetch(Signer(1).say_path("lobby", 5, "replayed")).expect(400)
        for host in (first, second):
            assert host.texts("lobby") == ["before", "signed", "after"]
            assert host.fetch("/kv/plans/today?format=raw").text == "ship"


def status_forget_and_leave():
    with on_loopback() as cluster:
        first, second, third = cluster.found().hosts
        first.say("lobby", "one")
        assert cluster.roles() == [("host1", "primary"), ("host2", "standby"), ("host3", "standby")]
        eventually("no host lags", lambda: not any(row["lag"] for row in cluster.status()["hosts"]))
        lines = third.run("cluster", "status").splitlines()
        assert "copies 3" in lines[0] and lines[1].split()[:4] == [first.peer_address, "primary", "lag", "0"], lines
        assert [host.metric("chat_cluster_primary") for host in cluster.hosts] == [1, 0, 0]

        first.refuses("cluster", "forget", third.peer_address, saying="is alive; stop it first")
        first.refuses("cluster", "forget", "nobody", saying="has no host")
        third.stop()
        first.say("lobby", "two")
        cluster.await_role(third, "down")
        assert cluster.status()["hosts"][2]["lag"] > 0
        eventually("the metric counts two copies", lambda: first.metric("chat_cluster_copies") == 2)
        first.run("cluster", "forget", third.peer_address)
        assert cluster.roles() == [("host1", "primary"), ("host2", "standby")]
        assert "warning: it lacks the cluster's last" in third.run("cluster", "leave")
        serves_alone(third.root, ["one"])

        assert second.texts("lobby") == ["one", "two"]
        second.refuses("cluster", "leave", saying="in use")
        second.stop()
        assert "warning" not in second.run("cluster", "leave")
        assert cluster.roles() == [("host1", "primary")]
        serves_alone(second.root, ["one", "two"])
        second.refuses("cluster", "leave", saying="belongs to no cluster")

        # What was answered just before a crash is in no checkpoint yet, and etcd is not there to be asked.
        first.say("lobby", "three")
        first.kill()
        assert "the cluster was not told" in first.run("cluster", "leave", ETCD=None)
        serves_alone(first.root, ["one", "two", "three"])


def starts_that_would_split_the_data_are_refused():
    with on_loopback() as cluster:
        first, second, third = cluster.hosts
        cluster.found([first, second])
        first.say("lobby", "kept")
        second.stop()

        second.refuses(saying="belongs to a cluster; set CHAT_ETCD", ETCD=None)
        second.refuses("verify", "--repair", saying="a repair would set it apart")
        second.refuses(saying="a cluster that etcd does not have", ETCD_PREFIX="other")
        third.run("cluster", "init", ETCD_PREFIX="other", ROOT="other")
        second.refuses(saying="and etcd has cluster", ETCD_PREFIX="other")
        second.refuses(saying="CHAT_ROOM_RING_BYTES is 65536 here", ROOM_RING_BYTES=65536)
        second.refuses(saying="CHAT_EPHEMERAL_TTL_SECONDS is 5 here", EPHEMERAL_TTL_SECONDS=5)
        use_as_single_node(third)
        third.refuses(saying="holds a single node's data")
        serves_alone(third.root, ["before", "signed"])

        second.settings["EPHEMERAL_TTL_SECONDS"] = 5
        second.run("cluster", "configure")
        second.refuses(saying="is 900 here and 5 in the cluster", EPHEMERAL_TTL_SECONDS=None)
        assert second.start().await_ready().texts("lobby") == ["kept"]


def no_member_opens_a_private_cluster_by_omission():
    opens = "set CHAT_REQUIRE_TOKEN=1 to keep it private"
    with on_loopback() as cluster:
        first, absent, empty = cluster.hosts
        cluster.found([first, absent])
        absent.stop()
        first.stop()
        first.settings["REQUIRE_TOKEN"] = 1
        first.start()
        cluster.await_whole()
        eventually("the host has reported", lambda: '"require_token":true' in reports(cluster))

        # Neither has ever served with a token required, so its own data cannot tell it.
        for host in (absent, empty):
            host.refuses(saying=opens)
            host.settings["REQUIRE_TOKEN"] = 1
            host.start().await_ready().fetch("/r/lobby").expect(401)
        absent.stop()
        absent.refuses(saying=opens, REQUIRE_TOKEN=None)
        absent.refuses(saying=opens, REQUIRE_TOKEN=None, AUDIENCE=None)

        absent.settings["REQUIRE_TOKEN"] = 0
        absent.start().await_ready().fetch("/r/lobby").expect(200)


def reports(cluster):
    return cluster.members[0].etcdctl("get", "--prefix", "technocore/hosts/").stdout


def an_etcd_that_has_lost_data_is_refused_and_replaced():
    with on_loopback(hosts=2) as cluster:
        first, second = cluster.found().hosts
        (member,) = cluster.members
        first.say("lobby", "one")
        member.kill()
        shutil.copytree(member.root, "older")
        member.start()
        cluster.await_whole()
        cluster.primary().say("lobby", "two")
        assert first.texts("lobby") == second.texts("lobby") == ["one", "two"]

        # One host meets the older etcd at its start, and the other while it runs.
        second.kill()
        member.kill()
        member.wipe()
        shutil.move("older", member.root)
        member.start()
        second.refuses(saying="so etcd has lost answered writes")
        first.await_log("so etcd has lost answered writes")
        first.kill()

        member.kill()
        member.wipe()
        member.start()
        first.refuses(saying="run `technocore-chat cluster init` on the host that was the primary")
        second.wipe()
        cluster.found()
        assert first.say("lobby", "three") == 3
        assert second.texts("lobby") == ["one", "two", "three"]


def a_backup_of_a_member_starts_as_a_single_node():
    with on_loopback(hosts=2) as cluster:
        primary, standby = cluster.found().hosts
        primary.say("lobby", "one")
        assert standby.texts("lobby") == ["one"]
        for host in (primary, standby):
            backup = host.root.with_suffix(".backup")
            host.run("backup", backup)
            serves_alone(backup, ["one"])
        standby.kill()
        backup = standby.root.with_suffix(".stopped")
        standby.refuses("backup", backup, saying="take this old copy with `backup --stale`")
        assert not backup.exists()
        assert "was last known to be current" in standby.run("backup", "--stale", backup)
        serves_alone(backup, ["one"])


CHECKS = [
    init_keeps_a_single_nodes_data,
    status_forget_and_leave,
    starts_that_would_split_the_data_are_refused,
    no_member_opens_a_private_cluster_by_omission,
    an_etcd_that_has_lost_data_is_refused_and_replaced,
    a_backup_of_a_member_starts_as_a_single_node,
]
