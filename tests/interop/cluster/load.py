"""Clients that write, read and take leases through the proxy and on every host, and keep a history of it."""

import bisect
import itertools
import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from curls import Curls
from harness import DISCONNECTED, PATIENCE_SECONDS, eventually
from history import ROOMS, Grant, History

PAUSE_SECONDS = 0.04

# A patient client outwaits a fault, and so hears whatever a deposed primary says when it comes back.
PATIENT_SECONDS = 20
IMPATIENT_SECONDS = 1

CURLS, CURL_RATE = 2, "10/s"

# The proxy gives these when the host has not answered.
NO_ANSWER = (502, 504)

SHORT_TTL_SECONDS = 1
LONG_TTL_SECONDS = 24 * 3600
NEW_LONG_LEASE_SECONDS = 0.5

# An outage counts as over once writes have been answered for this long with no gap as long.
STEADY_SECONDS = 1

RESUME_SECONDS_MAX = 10


class Caller:
    """A connection that is opened again after a failure, and that tells a request which was never sent."""

    UNSENT = object()

    def __init__(self, service, seconds):
        self.client = service.connect(seconds)

    def call(self, target, body=None):
        """Returns the reply, `UNSENT`, or None if the request's fate is unknown."""
        try:
            if not self.client.sock:
                self.client.connect()
        except OSError:
            return self.UNSENT
        try:
            reply = self.client.fetch(target, body)
        except DISCONNECTED:
            self.client.close()
            return None
        return None if reply.status in NO_ANSWER else reply

    def answer(self, target, body=None):
        """Returns the reply, or None if there is none or it is a 503."""
        reply = self.call(target, body)
        return None if reply in (None, self.UNSENT) or reply.status == 503 else reply


def text_of(number):
    return f"write-{number}"


def events(response):
    """The id and the data of each message in a stream. Other events have a name."""
    event_id = name = None
    for line in response:
        field, _, value = line.decode().partition(": ")
        if field == "id":
            event_id = value.strip()
        elif field == "event":
            name = value.strip()
        elif field == "data" and value.endswith("\n"):
            if not name:
                yield event_id, json.loads(value)
            name = None


class Load:
    """Runs for the length of a `with`, and then audits its history against every host."""

    def __init__(self, cluster):
        self.cluster, self.history = cluster, History()
        self.numbers = itertools.count()
        self.started_at = time.monotonic()
        self.is_over = threading.Event()
        # When each write through the proxy got its 200.
        self.answer_times = []

    def __enter__(self):
        proxy, hosts = self.cluster.proxy, self.cluster.hosts
        clients = [(self._write, proxy, IMPATIENT_SECONDS)] * 3 + [(self._write, proxy, PATIENT_SECONDS)]
        clients += [(self._write, host, PATIENT_SECONDS) for host in hosts]
        clients += [(work, service) for work in (self._read, self._take_leases) for service in [proxy, *hosts]]
        clients += [(self._stream, proxy)]
        self.pool = ThreadPoolExecutor(len(clients))
        self.clients = [self.pool.submit(*client) for client in clients]
        self.curls = Curls(proxy.url, ROOMS[1], CURLS, "--rate", CURL_RATE, "--max-time", str(PATIENT_SECONDS))
        self.curls.__enter__()
        self.await_writes(time.monotonic())
        return self

    def __exit__(self, failure, *_):
        self.is_over.set()
        self.curls.__exit__()
        if failure:
            return
        for client in self.clients:
            client.result(PATIENCE_SECONDS)
        self.cluster.await_whole()
        self.history.acknowledged = self.curls.texts_with(200)
        assert self.history.acknowledged, "curl stored nothing"
        self.history.refused |= self.curls.texts_with(503)
        self.history.audit(self.cluster.hosts)

    def await_writes(self, since):
        """Waits until writes flow steadily, and returns the longest time without one from `since` on."""

        def longest_gap():
            for client in self.clients:
                if client.done():
                    client.result()
            times = [since, *self.answer_times[bisect.bisect(self.answer_times, since) :]]
            gaps = [(later - earlier, later) for earlier, later in itertools.pairwise(times)]
            steady_from = max((end for gap, end in gaps if gap >= STEADY_SECONDS), default=since)
            return times[-1] - steady_from >= STEADY_SECONDS and max(gaps)[0]

        return eventually("writes are answered", longest_gap)

    def assert_writes_resume(self, since):
        seconds = self.await_writes(since)
        assert seconds < RESUME_SECONDS_MAX, f"writes resumed only after {seconds:.1f} s"
        return seconds

    def _goes_on(self):
        return not self.is_over.wait(PAUSE_SECONDS)

    def _write(self, service, seconds):
        caller, history = Caller(service, seconds), self.history
        while self._goes_on():
            room, text = random.choice(ROOMS), text_of(next(self.numbers))
            request = (f"/r/{room}?ack=1&format=json", {"from": "alice", "text": text, "id": text})
            reply = caller.call(*request)
            if reply is Caller.UNSENT or (reply and reply.status == 503):
                history.refused.add(text)
                continue
            is_retried = reply is None
            reply = reply or self._retry(request)
            message = (room, reply.json()["posted"]["seq"], text)
            history.note(history.answered, message)
            if is_retried:
                history.note(history.retried, message)
            elif service is self.cluster.proxy:
                with history.lock:
                    self.answer_times.append(time.monotonic())

    def _retry(self, request):
        """A 503 here says nothing of the first try, so only a 200 settles it."""
        caller = Caller(self.cluster.proxy, IMPATIENT_SECONDS)
        with closing(caller.client):
            return eventually("a retry is answered", lambda: caller.answer(*request))

    def _read(self, service):
        """The cursor is the highest seq that any client had from any host before the read began."""
        caller, history = Caller(service, PATIENT_SECONDS), self.history
        while self._goes_on():
            room = random.choice(ROOMS)
            due = history.heads[room]
            since = max(0, due - random.choice([0, 3]))
            if reply := caller.answer(f"/r/{room}?since={since}&format=json"):
                view = reply.json()
                history.reads.append((service.name, due, view["last_seq"]))
                for record in view["messages"]:
                    history.note(history.seen, (room, record["seq"], record["text"]))

    def _take_leases(self, service):
        """All contend for one short lease, and for a series of long ones that no takeover may forget."""
        caller = Caller(service, PATIENT_SECONDS)
        turn = 0
        while self._goes_on():
            self._take_lease(caller, "short", SHORT_TTL_SECONDS)
            newest = (time.monotonic() - self.started_at) / NEW_LONG_LEASE_SECONDS
            while turn <= newest and self._take_lease(caller, f"long{turn}", LONG_TTL_SECONDS):
                turn += 1
            time.sleep(2 * PAUSE_SECONDS)

    def _take_lease(self, caller, lease, ttl):
        """Returns whether the request was decided, either way."""
        holder, sent_at = f"holder-{next(self.numbers)}", time.monotonic()
        reply = caller.answer(f"/kv/leases/{lease}/set/{holder}?if_absent=1&ttl={ttl}")
        if reply and reply.expect(200, 409).status == 200:
            # The server keeps times in whole milliseconds.
            self.history.grants.append(Grant(lease, holder, time.monotonic(), sent_at + ttl - 0.001))
        return reply is not None

    def _stream(self, service):
        """A stream that reconnects as EventSource does must miss nothing and repeat nothing."""
        room, last_id, last_seq = ROOMS[0], f"{ROOMS[0]}:0", 0
        while self._goes_on():
            with suppress(*DISCONNECTED), service.connect(IMPATIENT_SECONDS) as client:
                client.request("GET", f"/watch?r={room}:0&format=sse", headers={"Last-Event-ID": last_id})
                response = client.getresponse()
                assert response.status in (200, 503, *NO_ANSWER), response.read()
                for event_id, record in events(response):
                    assert record["seq"] == last_seq + 1, f"the stream gave {record} after seq {last_seq}"
                    last_id, last_seq = event_id, record["seq"]
                    self.history.note(self.history.seen, (room, last_seq, record["text"]))
        assert last_seq, "the stream gave nothing"
