"""A long log is trimmed from etcd without holding up the cluster."""

import base64
import itertools
import json
import sqlite3
import time
from contextlib import closing

from cluster import Cluster
from harness import Client, eventually
from network import Loopback

RECORDS_A_TRANSACTION = 5000
ETCD_FLAGS = [f"--max-txn-ops={RECORDS_A_TRANSACTION}", "--max-request-bytes=4000000"]

# About what the entries of a short message take.
RECORD_BYTES = 120
TRIM_RECORDS_MAX = 2000
WRITE_SECONDS_MAX = 1
TRIM_SECONDS_MAX = 900


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def position(index, checksum):
    return {"index": index, "bytes": index * RECORD_BYTES, "checksum": checksum}


def stored_record(index, checksum):
    """As postcard writes the position that the record follows, and then its entries."""
    return b"".join(map(varint, [*position(index - 1, checksum).values(), RECORD_BYTES])) + bytes(RECORD_BYTES)


def put_all(member, pairs):
    """Through etcd's JSON gateway, which takes thousands of keys at once."""

    def encoded(data):
        return base64.b64encode(data).decode()

    puts = [{"requestPut": {"key": encoded(key.encode()), "value": encoded(value)}} for key, value in pairs]
    with Client((member.machine.back, 2379)) as client:
        client.fetch("/v3/kv/txn", {"success": puts}).expect(200)


def plant_saved_log(cluster, count):
    """Makes the founder's checkpoint the end of a log of `count` records. Writing them would take an hour."""
    founder, member = cluster.hosts[0], cluster.members[0]
    with closing(sqlite3.connect(founder.root / "catalog.db")) as catalog, catalog:
        ((name, text),) = catalog.execute("SELECT name, value FROM state WHERE name LIKE 'ledger%'")
        ledger = json.loads(text)
        checksum = ledger["log"]["checksum"]
        ledger["log"] = position(count, checksum)
        catalog.execute("UPDATE state SET value = ? WHERE name = ?", (json.dumps(ledger), name))
    for first in range(1, count + 1, RECORDS_A_TRANSACTION):
        indexes = range(first, min(first + RECORDS_A_TRANSACTION, count + 1))
        put_all(member, ((f"technocore/log/{index:020}", stored_record(index, checksum)) for index in indexes))
    head = json.dumps(ledger["log"] | {"epoch": 0}, separators=(",", ":"))
    # A host that is down, and has saved nothing, holds the trim back until it is forgotten.
    absent = json.dumps({"name": "absent", "saved": position(0, checksum)})
    put_all(member, [("technocore/head", head.encode()), ("technocore/hosts/absent", absent.encode())])


def trim_beside_writes(count, members):
    """Returns the longest time that a write took, and the most records that any transaction can have deleted."""
    with Cluster(Loopback(), members, hosts=2, etcd_flags=ETCD_FLAGS, ETCD_LOG_BYTES=1 << 30) as cluster:
        primary, standby = cluster.hosts
        primary.run("cluster", "init")
        plant_saved_log(cluster, count)
        primary.start()
        eventually("there is a primary", primary.is_primary)
        standby.start()
        cluster.await_whole()
        assert cluster.status()["log_bytes"] >= count * RECORD_BYTES

        def version_of_start():
            read = cluster.members[0].etcdctl("get", "technocore/start", "--write-out=json").stdout
            return json.loads(read)["kvs"][0]["version"]

        trims_before, started, slowest = version_of_start(), time.monotonic(), 0
        primary.run("cluster", "forget", "absent")
        for n in itertools.count(1):
            sent_at = time.monotonic()
            assert primary.say("lobby", f"write {n}") == n
            slowest = max(slowest, time.monotonic() - sent_at)
            if n % 20 == 0 and primary.metric("chat_cluster_log_bytes") < 1000 * RECORD_BYTES:
                break
            assert time.monotonic() < started + TRIM_SECONDS_MAX, "the trim does not end"
            time.sleep(0.02)
        trims = version_of_start() - trims_before
        print(f"{count} records went in {trims} trims and {time.monotonic() - started:.0f} s;", end=" ")
        print(f"the slowest of {n} writes took {slowest:.2f} s")
        assert not primary.exits and not standby.exits and primary.is_primary(), "the trim deposed a host"
        assert len(standby.texts("lobby")) == n
        left = cluster.members[0].etcdctl("get", "--keys-only", "technocore/log/", f"technocore/log/{count + 1:020}")
        assert not left.stdout.split(), "records were left behind"
        return slowest, count / trims


def a_long_log_is_trimmed_in_small_steps():
    _, records_a_trim = trim_beside_writes(20_000, members=1)
    assert records_a_trim <= TRIM_RECORDS_MAX


def time_trim(count):
    slowest, _ = trim_beside_writes(count, members=3)
    assert slowest < WRITE_SECONDS_MAX


def a_longer_lease_than_was_asked_is_warned_of():
    with Cluster(Loopback(), members=1, hosts=1, etcd_flags=["--election-timeout=3000"]) as cluster:
        cluster.found().hosts[0].await_log('"asked_seconds":3,"granted_seconds":5')


CHECKS = [a_long_log_is_trimmed_in_small_steps, a_longer_lease_than_was_asked_is_warned_of]
