"""Runs each rude client against a fresh server, while an ordinary client keeps reading and writing.

A scenario passes if every ordinary request is answered 200, memory grows by less than GROWTH_MAX, and
afterwards descriptors, waiter slots and memory are back where they began. Latency is reported and not
judged, since it depends on the machine.
"""

import os
import shutil
import sys
import tempfile
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import within_limits  # noqa: F401 - importing it adds its scenarios
from bystander import Bystander, fill
from harness import MIB, Client, Server, drivers, eventually, finish, raise_own_descriptor_limit
from scenarios import lingering
from scene import SCENARIOS, Scene

GROWTH_MAX = 256 * MIB

# What the allocator and the bounded tables may keep once the rude clients have gone. The cache is apart,
# since it is meant to keep the rooms that they read, up to a bound of its own.
RESIDUE_MAX = 32 * MIB

# Checkpoints open and close a few files of their own.
DESCRIPTOR_SLACK = 4


def cached_bytes(server):
    return server.metric('chat_cap_used{cap="cache_bytes"}')


def warm_up(server):
    """Lets every core read the large room once, so that the cache's copy of it is no growth."""
    for n in range(8):
        with Client(server.address, f"127.2.0.{n + 1}") as client:
            client.fetch("/r/large?limit=200").expect(200)
    eventually("the connections are closed", lambda: server.metric("chat_connections") == 1)


def check(scenario, driver, filled):
    """Returns one row of the report."""
    server = Server(IO_DRIVER=driver, **scenario.settings)
    shutil.copytree(filled, server.root, ignore=shutil.ignore_patterns("*.sock"))
    # Otherwise the bystander's first writes would wait for the disk to take this copy.
    os.sync()
    with server:
        warm_up(server)
        memory, descriptors = server.resident_bytes(), server.descriptors()
        cached = cached_bytes(server)
        with Bystander(server) as bystander:
            with ExitStack() as sockets:
                outcome = scenario(Scene(server, bystander, sockets))
            eventually("descriptors are back", lambda: server.descriptors() <= descriptors + DESCRIPTOR_SLACK)
            eventually("waiter slots are back", lambda: server.waiters() == 0)
            memory_max = memory + RESIDUE_MAX + max(0, cached_bytes(server) - cached)
            try:
                eventually("memory is back", lambda: server.resident_bytes() <= memory_max, seconds=30)
            except AssertionError as error:
                error.add_note(f"{(server.resident_bytes() - memory) / MIB:.0f} MiB are kept")
                raise
            bystander.witness()
        residue, growth = server.resident_bytes() - memory, server.resident_bytes("VmHWM") - memory
        assert growth < GROWTH_MAX, f"memory grew by {growth / MIB:.0f} MiB"
    return f"peak +{growth / MIB:.0f} MiB, after {residue / MIB:+.0f} MiB; {bystander.summary()}; {outcome}"


def passes(scenario, driver, filled):
    try:
        print(f"ok      {scenario.__name__} on {driver}: {check(scenario, driver, filled)}")
    except Exception:  # noqa: BLE001 - one run reports every scenario
        print(f"FAILED  {scenario.__name__} on {driver}:\n{traceback.format_exc()}")
        return False
    return True


def main(names):
    if unknown := set(names) - set(SCENARIOS):
        sys.exit(f"no scenario named {', '.join(unknown)}; the scenarios are: {', '.join(SCENARIOS)}")
    raise_own_descriptor_limit()
    available = drivers()
    with tempfile.TemporaryDirectory(prefix="technocore-chat-") as scratch, ThreadPoolExecutor() as pool:
        filled = Path(scratch, "data")
        fill(filled)
        runs = [(SCENARIOS[name], driver, filled) for name in names or SCENARIOS for driver in available]
        # `lingering` only sleeps through the server's timeouts, so it runs beside the others.
        sleepers = [pool.submit(passes, *run) for run in runs if run[0] is lingering]
        results = [passes(*run) for run in runs if run[0] is not lingering]
        results += [sleeper.result() for sleeper in sleepers]
    finish(all(results))


if __name__ == "__main__":
    main(sys.argv[1:])
