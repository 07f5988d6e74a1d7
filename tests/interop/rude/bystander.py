"""An ordinary client, and the data that it and the rude ones work on."""

import itertools
import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

from harness import PATIENCE_SECONDS, Client, Server, eventually

ROUND_INTERVAL_SECONDS = 0.05

# The longest scenario must not use them all, since each is cold only once.
COLD_NOTES = 4000

HEAVY_NOTES = 300
HEAVY_ROOMS = 20


def fill(root):
    """Leaves a data directory at `root`. A server that starts on a copy of it has nothing cached."""
    writes = [("/r/large", {"text": f"{n}" + "𝄞" * 4000}) for n in range(80)]
    writes += [("/r/medium", {"text": f"{n}" + "x" * 2000}) for n in range(50)]
    writes += [(f"/r/heavy{n % HEAVY_ROOMS}", {"text": f"{n}" + "𝄞" * 4000}) for n in range(64 * HEAVY_ROOMS)]
    writes += [(f"/kv/cold/k{n}", {"value": f"note {n}"}) for n in range(COLD_NOTES)]
    writes += [(f"/kv/heavy/k{n}", {"value": "𝄞" * 8192}) for n in range(HEAVY_NOTES)]

    def write(some):
        with Client(server.address) as client:
            for path, fields in some:
                client.fetch(f"{path}?ack=1", {"from": "filler", **fields}).expect(200)

    with Server(ROOT=root, FSYNC=0) as server, ThreadPoolExecutor(4) as pool:
        list(pool.map(write, [writes[n::4] for n in range(4)]))
        server.fetch("/r/lobby/say/filler/hello").expect(200)
        server.stop_and_verify()


def requests_of_round(number):
    assert number < COLD_NOTES, "no cold note is left"
    return {
        "large read": "/r/medium",
        "large write": f"/r/lobby/say/bystander/{number}{quote('語' * 2000)}",
        "cold note": f"/kv/cold/k{number}",
    }


class Bystander:
    """Makes rounds of three requests, each on a new connection, for the length of a `with`.

    It is a process of its own, so that the rude clients' threads do not count in its latency. Each round
    comes from another address, which keeps it within the default rate limits.
    """

    def __init__(self, server):
        self.address = server.address
        context = multiprocessing.get_context("spawn")
        self.excuses_503 = context.Event()
        self.done = context.Event()
        self.rounds = context.Value("i", 0)
        self.outcome, report = context.Pipe(duplex=False)
        arguments = (self.address, self.excuses_503, self.done, self.rounds, report)
        self.process = context.Process(target=make_rounds, args=arguments, daemon=True)

    def __enter__(self):
        self.process.start()
        eventually("the bystander has begun", lambda: self.rounds.value or self.outcome.poll())
        return self

    def __exit__(self, *_):
        self.done.set()
        assert self.outcome.poll(2 * PATIENCE_SECONDS), "the bystander is stuck"
        self.waits, failure = self.outcome.recv()
        self.process.join()
        assert failure is None, f"the bystander's {failure}"

    def witness(self):
        """Returns once twenty more rounds have been answered."""
        target = self.rounds.value + 20
        eventually("ordinary requests are answered", lambda: self.rounds.value >= target or self.outcome.poll())

    def summary(self):
        def p99_ms(waits):
            return sorted(waits)[len(waits) * 99 // 100] * 1000

        figures = ", ".join(f"{kind} {p99_ms(waits):.0f} ms" for kind, waits in self.waits.items())
        return f"p99 of {self.rounds.value} rounds: {figures}"


def make_rounds(address, excuses_503, done, rounds, report):
    """Reports the seconds that each kind of request took, and the first failure if there was one."""
    waits = {}
    kind = None
    try:
        for number in itertools.count():
            if done.wait(ROUND_INTERVAL_SECONDS):
                break
            source = f"127.1.{number // 250}.{number % 250 + 1}"
            for kind, target in requests_of_round(number).items():
                was_excused = excuses_503.is_set()
                started = time.monotonic()
                with Client(address, source) as client:
                    reply = client.fetch(target)
                if reply.status == 503 and (was_excused or excuses_503.is_set()):
                    continue
                reply.expect(200)
                waits.setdefault(kind, []).append(time.monotonic() - started)
            rounds.value += 1
    except Exception as error:  # noqa: BLE001 - the main process reports it
        report.send((waits, f"{kind} failed: {error!r}"))
    else:
        report.send((waits, None))
