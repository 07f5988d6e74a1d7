"""The measurements. They want a release binary and a machine with nothing else to do."""

import itertools
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from cluster import in_namespaces
from faults import killed, partitioned, paused, powered_off, survive
from harness import MIB
from load import Load

SOAK_WRITERS = 16
SOAK_TEXT_BYTES = 4000
SOAK_PAUSE_SECONDS = 0.15
SOAK_ROWS = 20

# The checkpoint that trims the rings is the slowest, and the log grows meanwhile. So every third must have such trims.
SOAK_RING_BYTES = MIB

# The peak of the last third may be this much above the peak of the middle third. Steady growth would give 1.5.
GROWTH_MAX = 1.2

GAUGES = {"database": "etcd_mvcc_db_total_size_in_bytes", "memory": "process_resident_memory_bytes"}


def time_failovers(count):
    kinds = itertools.product(["the primary", "both"], [killed, paused, partitioned, powered_off])
    with in_namespaces() as cluster, Load(cluster) as load:
        times = [survive(cluster, load, fault, whom) for whom, fault in itertools.islice(itertools.cycle(kinds), count)]
    print(
        f"over {count} failovers, writes through the proxy resumed after {min(times):.1f} s at the least,",
        f"{statistics.median(times):.1f} s at the median and {max(times):.1f} s at the most",
    )


def write_until(is_over, proxy, room):
    """Returns the seq of its last write, which is also their number."""
    with proxy.connect() as client:
        for seq in itertools.count(1):
            body = {"from": "alice", "text": f"{seq} ".ljust(SOAK_TEXT_BYTES, "x")}
            assert client.fetch(f"/r/{room}?ack=1&format=json", body).json()["posted"]["seq"] == seq
            if is_over.wait(SOAK_PAUSE_SECONDS):
                return seq


def sample(cluster):
    """In MiB, each for the member that has the most."""
    sizes = {name: max(member.metric(gauge) for member in cluster.members) for name, gauge in GAUGES.items()}
    sizes["log"] = cluster.primary().metric("chat_cluster_log_bytes")
    return {name: size / MIB for name, size in sizes.items()}


def soak(seconds):
    rooms = [f"soak{n}" for n in range(SOAK_WRITERS)]
    is_over = threading.Event()
    with in_namespaces(ROOM_RING_BYTES=SOAK_RING_BYTES) as cluster, ThreadPoolExecutor(SOAK_WRITERS) as pool:
        writers = [pool.submit(write_until, is_over, cluster.proxy, room) for room in rooms]
        samples, started = [], time.monotonic()
        try:
            print("The peaks in each stretch, in MiB:\nseconds  etcd's database  etcd's memory  the log")
            for row in range(1, SOAK_ROWS + 1):
                stretch = [sample(cluster)]
                while time.monotonic() < started + seconds * row / SOAK_ROWS:
                    time.sleep(1)
                    stretch.append(sample(cluster))
                database, memory, log = (max(it[name] for it in stretch) for name in ("database", "memory", "log"))
                print(f"{time.monotonic() - started:7.0f}  {database:15.1f}  {memory:13.1f}  {log:7.1f}")
                samples += stretch
        finally:
            is_over.set()
        heads = [writer.result() for writer in writers]
        for host in cluster.hosts:
            assert [host.fetch(f"/r/{room}?limit=1&format=json").json()["head_seq"] for room in rooms] == heads
        assert not any(host.exits for host in cluster.hosts), "a host exited"

    written = sum(heads) * SOAK_TEXT_BYTES / MIB
    print(f"{sum(heads)} writes, {written:.0f} MiB of text")
    third = len(samples) // 3
    for name in GAUGES:
        middle, last = (max(it[name] for it in part) for part in (samples[third:-third], samples[-third:]))
        print(f"etcd's {name} peaked at {middle:.1f} MiB in the middle third, and at {last:.1f} MiB in the last")
        assert last <= middle * GROWTH_MAX, f"etcd's {name} has not levelled off"
        assert written / 3 > middle * (GROWTH_MAX - 1), "too little was written for growth to show; soak for longer"
