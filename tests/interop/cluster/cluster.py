"""Hosts, etcd and the proxy, put together."""

import json
from contextlib import contextmanager

from harness import eventually
from network import Bridges, Loopback
from services import EtcdMember, Host, Proxy

SECRET = "secret-of-the-checks"


class Cluster:
    """etcd runs for the length of a `with`. The hosts are made but not started, and host n has n cores."""

    def __init__(self, network, members, hosts=3, scheme="http", etcd_flags=(), **settings):
        self.members = [
            EtcdMember(f"etcd{n}", network.machine(10 + n), scheme, etcd_flags) for n in range(1, members + 1)
        ]
        for member in self.members:
            member.flags.append("--initial-cluster=" + ",".join(f"{it.name}={it.peer_url}" for it in self.members))
        shared = {"ETCD": ",".join(member.url for member in self.members), "CLUSTER_SECRET": SECRET} | settings
        self.hosts = [Host(f"host{n}", network.machine(n), CORES=n, **shared) for n in range(1, hosts + 1)]
        self.proxy = None

    def __enter__(self):
        for member in self.members:
            member.start()
        self.await_etcd()
        return self

    def __exit__(self, failure, *_):
        """The processes end with the check's namespace."""
        if failure:
            for service in filter(None, [*self.members, self.proxy, *self.hosts]):
                lines = service.log().splitlines()[-12 if service in self.hosts else -2 :]
                print(f"-- {service.name}, which exited {service.exits}:", *(line[:300] for line in lines), sep="\n")
            return
        for host in self.hosts:
            assert "panicked" not in host.log() and set(host.exits) <= {1}, (host.exits, host.log()[-3000:])

    def found(self, hosts=None):
        """Makes the first of `hosts` the primary, and has the others join."""
        first, *others = hosts or self.hosts
        first.run("cluster", "init")
        first.start()
        eventually("the first host is the primary", first.is_primary)
        for host in others:
            host.start()
        self.await_whole()
        return self

    def start_proxy(self):
        self.proxy = Proxy().start()
        self.await_proxy()

    def await_proxy(self):
        # The proxy takes every host for healthy until its first look, so one answer proves nothing.
        eventually("the proxy finds the primary", lambda: all(self._reaches_primary() for _ in self.hosts))

    def _reaches_primary(self):
        return self.proxy.status_of("/primaryz") == 200

    def running_hosts(self):
        return [host for host in self.hosts if host.process]

    def await_etcd(self):
        eventually("etcd has a leader", lambda: all(member.is_ready() for member in self.members))

    def await_whole(self):
        """Waits until every host that runs can serve, and counts as a copy."""
        self.await_etcd()
        hosts = self.running_hosts()
        for host in hosts:
            host.await_ready()
        self.primary()
        eventually("every host counts as a copy", lambda: self.status()["copies"] == len(hosts))

    def primary(self):
        def find():
            return next((host for host in self.running_hosts() if host.is_primary()), None)

        return eventually("there is a primary", find)

    def standbys(self):
        primary = self.primary()
        return [host for host in self.running_hosts() if host is not primary]

    def leader(self):
        return eventually("etcd has a leader", lambda: next(filter(EtcdMember.is_leader, self.members), None))

    def status(self):
        return json.loads(self.hosts[0].run("cluster", "status", "--json"))

    def roles(self):
        """The role of each host that the cluster knows, by its name here."""
        names = {host.peer_address: host.name for host in self.hosts}
        return sorted((names.get(row["name"], row["name"]), row["role"]) for row in self.status()["hosts"])

    def await_role(self, host, role):
        eventually(f"{host.name} is {role}", lambda: (host.name, role) in self.roles())

    def stop_and_verify(self):
        """Stops the hosts gracefully, and has the binary check every checksum in their data directories."""
        for host in self.running_hosts():
            assert host.stop() == 0, f"{host.name} did not stop cleanly"
            host.run("verify")


def on_loopback(hosts=3, **options):
    """One member of etcd, and no host started yet."""
    return Cluster(Loopback(), members=1, hosts=hosts, **options)


@contextmanager
def in_namespaces(**options):
    """Three hosts and three members of etcd on a machine each, all running, behind the proxy."""
    # No ring is trimmed, so every answered write must still be there.
    options = {"ROOM_RING_BYTES": 1 << 30, "CLIENT_IP_HEADER": "X-Real-IP"} | options
    with Cluster(Bridges(), members=3, **options) as cluster:
        cluster.found()
        cluster.start_proxy()
        yield cluster
