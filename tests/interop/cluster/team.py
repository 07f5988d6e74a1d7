"""A team works through failovers, with its requests sent through the proxy and to every host, standby or not."""

import itertools
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from cluster import in_namespaces
from faults import killed, partitioned, paused, survive
from harness import PATIENCE_SECONDS, eventually
from history import Grant
from load import PATIENT_SECONDS, Caller, Load

PAUSE_SECONDS = 0.1
# No hold ends during the check, so a task must never go to a second worker.
HOLD_SECONDS = 3600
RESERVATION_SECONDS = 1
LARGE_NOTE = "+ a line of one large diff file\n" * (1 << 15)


class Team:
    def __init__(self):
        self.is_working, self.is_watching = True, True
        self.numbers = itertools.count()
        self.holders = defaultdict(set)
        self.grants = []
        # For each watcher, the rev of each note.
        self.copies = {}
        self.resets = 0

    def plan(self, proxy):
        caller = Caller(proxy, PATIENT_SECONDS)
        while self.is_working:
            caller.answer(f"/kv/board/t{next(self.numbers):05}/set/todo?if_absent=1")
            time.sleep(2 * PAUSE_SECONDS)

    def work(self, service):
        caller = Caller(service, PATIENT_SECONDS)
        while self.is_working:
            reply = caller.answer(f"/take/board/{service.name}?ttl={HOLD_SECONDS}&wait=1&format=json")
            if task := reply and reply.json()["task"]:
                self.holders[task["key"]].add((service.name, task["rev"]))
                if finished := caller.answer(f"/kv/board/{task['key']}/set/done?if_rev={task['rev']}"):
                    finished.expect(200)
            self._reserve(caller, service.name)
            time.sleep(PAUSE_SECONDS)

    def _reserve(self, caller, nick):
        """All want the folder or a file in it, and none gives it back before its time."""
        number, sent_at = next(self.numbers), time.monotonic()
        paths = f"own{number}%20" + ("src" if number % 2 else "src%2Fmain.rs")
        reply = caller.answer(f"/kv/files/{nick}-{number}/set/{paths}?if_free=1&ttl={RESERVATION_SECONDS}")
        if reply and reply.expect(200, 409).status == 200:
            self.grants.append(Grant("src", nick, time.monotonic(), sent_at + RESERVATION_SECONDS - 0.001))

    def watch(self, service):
        caller, target = Caller(service, PATIENT_SECONDS), "/watch?kv=board:0"
        while self.is_watching:
            time.sleep(PAUSE_SECONDS)
            if not (reply := caller.answer(f"{target}&wait=1&format=json")):
                continue
            view = reply.json()
            copy = listing(caller) if view["resets"] else self.copies[service.name]
            if copy is not None:
                self.resets += len(view["resets"])
                self.copies[service.name] = copy | {note["key"]: note["rev"] for note in view["notes"]}
                target = view["next"]


def listing(caller):
    """The rev of each note on the board, or None if the host gives no answer."""
    revs, target = {}, "/kv/board?values=1&limit=1000"
    while target:
        if not (reply := caller.answer(f"{target}&format=json")):
            return None
        revs |= {note["key"]: note["rev"] for note in reply.json()["notes"]}
        target = reply.json()["next"]
    return revs


def a_team_works_through_failovers():
    with in_namespaces(NOTE_BYTES=len(LARGE_NOTE)) as cluster:
        team, services = Team(), [cluster.proxy, *cluster.hosts]
        pool = ThreadPoolExecutor(2 * len(services) + 1)
        cluster.proxy.fetch("/kv/diffs/large", {"value": LARGE_NOTE, "lines": True}).expect(200)
        with Load(cluster) as load:
            workers = [pool.submit(team.plan, cluster.proxy), *(pool.submit(team.work, it) for it in services)]
            watchers = [pool.submit(team.watch, service) for service in services]
            for fault in (killed, paused, partitioned):
                taken = len(team.holders)
                survive(cluster, load, fault, "the primary")
                eventually("more tasks are taken", lambda taken=taken: len(team.holders) > taken)
            team.is_working = False
            for worker in workers:
                worker.result(PATIENCE_SECONDS)
            # The load's audit finds any two reservations that overlap, as it does for leases.
            load.history.grants += team.grants

        def copies_equal_the_board():
            board = listing(Caller(cluster.proxy, PATIENT_SECONDS))
            return board and list(team.copies.values()) == [board] * len(services)

        eventually("each watcher's copy equals the board", copies_equal_the_board)
        team.is_watching = False
        for watcher in watchers:
            watcher.result(PATIENCE_SECONDS)
        shared = {key: holders for key, holders in team.holders.items() if len(holders) > 1}
        assert not shared, f"tasks had two holders: {shared}"
        assert len(team.grants) > 1 and team.resets > len(services), "the team did too little"
        for host in cluster.hosts:
            assert host.fetch("/kv/diffs/large?format=raw").text == LARGE_NOTE, f"{host.name} lacks the large note"
        print(f"{len(team.holders)} tasks, {len(team.grants)} reservations, {team.resets} resets")
        cluster.stop_and_verify()


CHECKS = [a_team_works_through_failovers]
