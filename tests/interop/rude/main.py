"""Runs each rude client against a fresh server while an ordinary client keeps writing.

A scenario passes if every ordinary write is answered 200, memory grows by less than GROWTH_MAX, and
afterwards descriptors, waiter slots and memory are back where they began.
"""

import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from harness import MIB, Client, Server, drivers, eventually, raise_own_descriptor_limit
from scenarios import SCENARIOS, Scene, lingering

GROWTH_MAX = 256 * MIB

# What the allocator and the bounded tables may keep once the rude clients have gone.
RESIDUE_MAX = 32 * MIB

# Checkpoints open and close a few files of their own.
DESCRIPTOR_SLACK = 4


class Bystander:
    """Writes twenty times a second, each time on a new connection, for the length of a `with`."""

    def __init__(self, server):
        self.server = server
        self.waits = []
        self.excuses_503 = False
        self.done = threading.Event()

    def __enter__(self):
        self.pool = ThreadPoolExecutor(1)
        self.writing = self.pool.submit(self._write)
        return self

    def __exit__(self, *_):
        self.done.set()
        self.pool.shutdown()
        self.writing.result()

    def _write(self):
        while not self.done.wait(0.05):
            started, excused = time.monotonic(), self.excuses_503
            reply = self.server.fetch(f"/r/lobby/say/bystander/ordinary%20write%20{started}")
            if reply.status == 503 and (excused or self.excuses_503):
                continue
            reply.expect(200)
            self.waits.append(time.monotonic() - started)

    def witness(self):
        """Returns once twenty more writes have been answered 200."""
        target = len(self.waits) + 20
        eventually("ordinary writes are answered", lambda: len(self.waits) >= target or self.writing.done())


def prepare(server):
    """Gives the scenarios a room whose page is about a mebibyte, and lets every core read it once."""
    with Client(server.address) as client:
        for n in range(80):
            client.fetch("/r/large?ack=1", {"from": "filler", "text": f"{n}" + "𝄞" * 4000}).expect(200)
    for n in range(8):
        server.fetch("/r/large?limit=200", headers={"X-Client": f"192.0.2.{n}"}).expect(200)
    eventually("the connections are closed", lambda: server.metric("chat_connections") == 1)


def check(scenario, driver):
    """Returns one row of the report."""
    with Server(IO_DRIVER=driver, **scenario.settings) as server:
        prepare(server)
        memory, descriptors = server.resident_bytes(), server.descriptors()
        with Bystander(server) as bystander:
            with ExitStack() as sockets:
                outcome = scenario(Scene(server, bystander, sockets))
            eventually("descriptors are back", lambda: server.descriptors() <= descriptors + DESCRIPTOR_SLACK)
            eventually("waiter slots are back", lambda: server.waiters() == 0)
            try:
                eventually("memory is back", lambda: server.resident_bytes() - memory <= RESIDUE_MAX, seconds=30)
            except AssertionError as error:
                error.add_note(f"{(server.resident_bytes() - memory) / MIB:.0f} MiB are kept")
                raise
            bystander.witness()
        residue, growth = server.resident_bytes() - memory, server.resident_bytes("VmHWM") - memory
        assert growth < GROWTH_MAX, f"memory grew by {growth / MIB:.0f} MiB"
    return (
        f"peak +{growth / MIB:.0f} MiB, after {residue / MIB:+.0f} MiB, "
        f"slowest of {len(bystander.waits)} ordinary writes {max(bystander.waits) * 1000:.0f} ms; {outcome}"
    )


def passes(scenario, driver):
    try:
        print(f"ok      {scenario.__name__} on {driver}: {check(scenario, driver)}")
    except Exception:  # noqa: BLE001 - one run reports every scenario
        print(f"FAILED  {scenario.__name__} on {driver}:\n{traceback.format_exc()}")
        return False
    return True


def main(names):
    if unknown := set(names) - set(SCENARIOS):
        sys.exit(f"no scenario named {', '.join(unknown)}; the scenarios are: {', '.join(SCENARIOS)}")
    raise_own_descriptor_limit()
    available = drivers()
    runs = [(SCENARIOS[name], driver) for name in names or SCENARIOS for driver in available]
    # `lingering` only sleeps through the server's timeouts, so it runs beside the others.
    with ThreadPoolExecutor() as pool:
        sleepers = [pool.submit(passes, *run) for run in runs if run[0] is lingering]
        results = [passes(*run) for run in runs if run[0] is not lingering]
    sys.exit(not all(results + [sleeper.result() for sleeper in sleepers]))


if __name__ == "__main__":
    main(sys.argv[1:])
