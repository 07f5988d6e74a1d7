"""A paced mix of every kind of request, on small rings and short lifetimes.

Names, keys and ids never repeat, so whatever the server fails to forget grows for the whole run. It
passes if the peaks of memory, stored data and descriptors in the last third are level with the middle
third's, and the journal, which fills and is dropped a segment at a time, stays within its bound.
"""

import argparse
import itertools
import os
import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from harness import MIB, Client, Server, Signer, eventually

# Small enough that every bound is reached in the first third of ten minutes.
SETTINGS = {
    "ROOM_RING_BYTES": 65536,
    "IDLE_SECONDS": 5,
    "STILLBORN_SECONDS": 2,
    "EPHEMERAL_TTL_SECONDS": 3,
    "DUPE_FILTER_SECONDS": 5,
    "MAX_ROOMS": 128,
    "MAX_NOTES_PER_NS": 1024,
    "CACHE_BYTES": 8 * MIB,
    "CLIENT_IP_HEADER": "X-Client",
}

WORKERS = 16
BUSY_ROOMS = [f"{prefix}busy{n}" for prefix in ("", "p-", "e-") for n in range(8)]

# The unit of each measure, and how far above the middle third's peak the last third's may be: a share
# of that peak and a fixed allowance.
MEASURES = {"memory": (MIB, 0.05, MIB), "data": (MIB, 0.05, MIB), "descriptors": (1, 0, WORKERS)}

# Each of two cores has a segment with its reserve, and one full segment may await its checkpoint.
JOURNAL_BYTES_MAX = 3 * (32 + 4) * MIB


class Worker:
    """One connection. Each method that MIX names is one action."""

    numbers = itertools.count(1)

    def __init__(self, address, seed):
        self.client, self.chance = Client(address), random.Random(seed)
        self.requests = 0

    def fetch(self, target, body=None, statuses=(200,)):
        self.requests += 1
        source = f"10.0.{self.chance.randrange(16)}.{self.chance.randrange(256)}"
        return self.client.fetch(target, body, {"X-Client": source}).expect(*statuses)

    def room(self):
        return self.chance.choice(BUSY_ROOMS)

    def text(self, n):
        return f"message {n} x" + "x" * int(self.chance.paretovariate(1) * 400 % 4000)

    def say(self, n):
        self.fetch(f"/r/{self.room()}?id={n}", {"from": f"nick{n}", "text": self.text(n)})

    def say_signed(self, n):
        self.fetch(Signer(n).say_path(self.room(), n, self.text(n)))

    def open_a_room(self, n):
        for _ in range(self.chance.choice([1, 1, 1, 1, 2])):
            reply = self.fetch(f"/r/brief{n}/say/a/hello", statuses=(200, 400))
            assert reply.status == 200 or reply.text.startswith("400 room limit reached"), reply.text

    def claim(self, n):
        self.fetch(Signer(n).claim_path(f"d-{n}", 1))

    def set_note(self, n):
        note = self.chance.choice([f"ns{n}/key", f"shared/key{n}", f"topic/brief{n}", "shared/hot"])
        self.fetch(f"/kv/{note}", {"value": self.text(n)})

    def read(self, n):
        room = self.room()
        self.fetch(self.chance.choice([f"/r/{room}", f"/r/{room}?after=0&format=json", f"/r/ghost{n}"]))

    def read_note(self, n):
        self.fetch(f"/kv/shared/key{self.chance.randint(max(n - 3000, 0), n)}", statuses=(200, 404))

    def survey(self, _):
        self.fetch(self.chance.choice(["/rooms", "/rooms?prefix=brief", "/kv/shared", f"/r/{self.room()}/export"]))

    def wait(self, n):
        self.fetch(self.chance.choice([f"/r/ghost{n}?since=0", f"/watch?r={self.room()},ghost{n}"]) + "&wait=0.05")

    def hang_up(self, n):
        self.requests += 1
        self.client.request("GET", self.chance.choice([f"/watch?r=ghost{n},void{n}&wait=10", "/r/busy0/export"]))
        self.client.close()

    MIX = (
        (say, 30),
        (say_signed, 8),
        (open_a_room, 5),
        (claim, 1),
        (set_note, 12),
        (read, 25),
        (read_note, 10),
        (survey, 3),
        (wait, 4),
        (hang_up, 2),
    )

    def run(self, interval, deadline):
        actions, weights = zip(*self.MIX, strict=True)
        due = time.monotonic()
        with self.client:
            while (now := time.monotonic()) < deadline:
                # After a stall it goes on at its pace, with no burst to catch up.
                due = max(due + interval, now - 0.2)
                time.sleep(max(due - now, 0))
                self.chance.choices(actions, weights)[0](self, next(self.numbers))
        return self.requests


def disk_bytes(root):
    """Blocks in use, by the top-level entry of the data directory that they are under."""
    totals = Counter()
    for directory, _, names in os.walk(root):
        for path in (Path(directory, name) for name in names):
            with suppress(FileNotFoundError):
                totals[path.relative_to(root).parts[0]] += path.stat().st_blocks * 512
    return totals


def sample(server):
    disk = disk_bytes(server.root)
    # The ballast has a fixed size, so large that it would hide any growth.
    data = disk.total() - disk["journal"] - disk["ballast"]
    return {
        "memory": server.resident_bytes(),
        "data": data,
        "journal": disk["journal"],
        "descriptors": server.descriptors(),
    }


def is_bounded(journal):
    bounded = max(journal) <= JOURNAL_BYTES_MAX
    drops = sum(after < before - 16 * MIB for before, after in itertools.pairwise(journal))
    print(f"{'ok    ' if bounded else 'FAILED'}  journal: peaks at {max(journal) / MIB:.0f} MiB, dropped {drops} times")
    return bounded


def is_level(name, samples):
    unit, share, allowance = MEASURES[name]
    third = len(samples) // 3
    first, middle, last = (max(part) for part in (samples[:third], samples[third:-third], samples[-third:]))
    level = last <= middle * (1 + share) + allowance
    peaks = ", ".join(f"{peak / unit:.1f}" for peak in (first, middle, last))
    print(f"{'ok    ' if level else 'FAILED'}  {name}: the thirds peak at {peaks}{' MiB' if unit == MIB else ''}")
    return level


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600, help="a shorter run may end before the bounds are reached")
    parser.add_argument("--rate", type=int, default=500, help="actions a second")
    parser.add_argument("--driver", default="auto", choices=["auto", "io_uring", "epoll"])
    options = parser.parse_args()

    samples = []
    with Server(IO_DRIVER=options.driver, **SETTINGS) as server, ThreadPoolExecutor(WORKERS) as pool:
        deadline = time.monotonic() + options.seconds
        pace = WORKERS / options.rate
        workers = [pool.submit(Worker(server.address, seed).run, pace, deadline) for seed in range(WORKERS)]
        for second in range(options.seconds):
            samples.append(sample(server))
            if second % 30 == 0:
                print(f"{second:4} s  {samples[-1]}")
            time.sleep(max(deadline - options.seconds + second + 1 - time.monotonic(), 0))
            if any(worker.done() and worker.exception() for worker in workers):
                server.kill()
                break
        failures = [worker.exception() for worker in workers if worker.exception()]
        if failures:
            raise ExceptionGroup("requests failed", failures)

        eventually("no waiter is left", lambda: server.waiters() == 0)
        counters = server.operator_fetch("/stats").json()["counters"]
        print(f"{sum(worker.result() for worker in workers)} requests on {server.driver}: {counters}")
        assert counters["reaped_idle"] and counters["reaped_stillborn"], "the run was too short to reap anything"
        verdicts = [is_level(name, [at[name] for at in samples]) for name in MEASURES]
        verdicts.append(is_bounded([at["journal"] for at in samples]))
        server.stop_and_verify()
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
