"""Who gets a copy from the peer port, and when a host needs one."""

import socket
import subprocess
from pathlib import Path

from cluster import SECRET, on_loopback
from harness import MIB, PATIENCE_SECONDS, eventually
from services import PEER_PORT
from vouching import await_vouching

TEXT = "only-for-members"
CHALLENGE_BYTES = 32


def bytes_given_for(host, sent):
    with socket.create_connection((host.machine.back, PEER_PORT), PATIENCE_SECONDS) as caller:
        caller.sendall(sent)
        caller.shutdown(socket.SHUT_WR)
        return len(caller.makefile("rb").read())


def assert_gets_no_copy(host, **changes):
    """Starts the host with `changes`, and leaves it stopped and empty, with its settings as they were."""
    settings, host.settings = host.settings, host.settings | changes
    host.start().await_log("both hosts need the same CHAT_CLUSTER_SECRET, and certificates or none")
    assert host.status_of("/r/lobby") is None
    host.kill()
    assert not host.has_on_disk(TEXT)
    host.wipe()
    host.log_path.write_text("")
    host.settings = settings


def only_the_secret_gets_a_copy():
    with on_loopback(hosts=2) as cluster:
        giver, taker = cluster.hosts
        cluster.found([giver])
        giver.say("lobby", TEXT)

        # A caller with no proof, or with a wrong one, gets the challenge and nothing more.
        assert bytes_given_for(giver, b"GET / HTTP/1.0\r\n\r\n") == 0
        assert bytes_given_for(giver, bytes(CHALLENGE_BYTES)) == CHALLENGE_BYTES
        assert bytes_given_for(giver, bytes(2 * CHALLENGE_BYTES)) == CHALLENGE_BYTES
        taker.refuses(saying="set CHAT_CLUSTER_SECRET", CLUSTER_SECRET=None)
        assert_gets_no_copy(taker, CLUSTER_SECRET="another")
        assert "gave a copy" not in giver.log()

        assert taker.start().await_ready().texts("lobby") == [TEXT]
        eventually("the copy has the text on its disk", lambda: taker.has_on_disk(TEXT))
        in_etcd = cluster.members[0].etcdctl("get", "--prefix", "technocore/hosts").stdout
        assert taker.peer_address in in_etcd and SECRET not in in_etcd + giver.log() + taker.log()

        giver.stop()
        giver.settings["CLUSTER_SECRET"] = None
        giver.start().await_ready()
        with socket.socket() as caller:
            assert caller.connect_ex((giver.machine.back, PEER_PORT)), "the peer port is open with no secret"


def issue(name, authority=None, addresses=()):
    """Writes NAME.pem and NAME.key. With no `authority` the certificate is one itself."""
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    request += f" -subj /CN={name} -keyout {name}.key -out {name}.pem"
    if authority:
        request += f" -CA {authority}.pem -CAkey {authority}.key -addext basicConstraints=CA:FALSE"
        request += " -addext extendedKeyUsage=serverAuth,clientAuth"
        request += " -addext subjectAltName=" + ",".join(f"IP:{address}" for address in addresses)
    subprocess.run(request.split(), capture_output=True, check=True)


def tls_guards_etcd_and_the_peer_port():
    issue("authority")
    issue("etcd", "authority", ["127.0.0.11"])
    issue("hosts", "authority", ["127.0.0.1", "127.0.0.2"])
    issue("other-authority")
    issue("stranger", "other-authority", ["127.0.0.2"])
    flags = ["--cert-file=etcd.pem", "--key-file=etcd.key", "--trusted-ca-file=authority.pem", "--client-cert-auth"]
    files = {"CA": "authority.pem", "CERT": "hosts.pem", "KEY": "hosts.key"}
    settings = {f"{port}_{kind}": Path(file) for port in ("ETCD", "PEER") for kind, file in files.items()}

    with on_loopback(hosts=2, scheme="https", etcd_flags=flags, **settings) as cluster:
        giver, taker = cluster.hosts
        cluster.found([giver])
        giver.say("lobby", TEXT)

        taker.refuses("cluster", "status", saying="UnknownIssuer", ETCD_CA="other-authority.pem")
        taker.refuses("cluster", "status", saying="etcd at https://", ETCD_CERT=None, ETCD_KEY=None)
        taker.refuses(saying="CHAT_ETCD_CA", ETCD_CA=None)
        taker.refuses(saying="cannot read missing.pem", ETCD_CA="missing.pem")
        assert_gets_no_copy(taker, PEER_CERT="stranger.pem", PEER_KEY="stranger.key")
        assert_gets_no_copy(taker, PEER_CA="other-authority.pem")
        assert_gets_no_copy(taker, PEER_CA=None, PEER_CERT=None, PEER_KEY=None)
        assert "gave a copy" not in giver.log()

        taker.start().await_ready()
        giver.say("lobby", "followed")
        assert taker.texts("lobby") == [TEXT, "followed"]
        await_vouching(cluster, taker)

        # Everything is renewed under a new authority, so a host that kept what it read at its start gets nowhere.
        issue("authority")
        issue("etcd", "authority", ["127.0.0.11"])
        issue("hosts", "authority", ["127.0.0.1", "127.0.0.2"])
        taker.kill()
        taker.wipe()
        cluster.members[0].kill()
        cluster.members[0].start()
        taker.start()
        cluster.await_whole()
        assert taker.texts("lobby") == [TEXT, "followed"] and not giver.exits


def a_host_behind_the_logs_start_copies_itself_anew():
    """One finds that out at its start, and the other while it runs."""
    with on_loopback(ETCD_LOG_BYTES=MIB) as cluster:
        primary, stopped, paused = cluster.found().hosts
        stopped.stop()
        paused.pause()
        texts = [f"{n} ".ljust(4000, "x") for n in range(400)]
        for text in texts:
            primary.say("lobby", text)
        for host in (stopped, paused):
            cluster.await_role(host, "dropped")
        eventually("the log is within its budget", lambda: cluster.status()["log_bytes"] <= MIB)

        stopped.start()
        paused.resume()
        paused.await_log("the log has moved on without this host")
        cluster.await_whole()
        for host in (stopped, paused):
            assert host.texts("lobby") == texts
            assert host.log().count("fetching a copy") >= 2
        cluster.stop_and_verify()


CHECKS = [
    a_host_behind_the_logs_start_copies_itself_anew,
    tls_guards_etcd_and_the_peer_port,
    only_the_secret_gets_a_copy,
]
