"""Writers that record what they were told, and the audit of a server against those records."""

import itertools
import json
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from threading import Event

from harness import DISCONNECTED, Client, Signer

WRITERS = 16


class Ledger:
    """A write that got no reply is in doubt: it may be stored or not."""

    def __init__(self):
        self.numbers = itertools.count(1)
        self.messages = defaultdict(list)  # room: the records that were answered 200
        self.notes = {}  # note: the last value answered 200 (None before any), then those in doubt since
        self.replays = {}  # (room, writer): the last signed write answered 200
        self.refused = set()  # texts and values that were answered 503
        self.answered = 0

    def _send(self, client, target, body, content):
        reply = client.fetch(target + "?format=json", body).expect(200, 503)
        if reply.status == 503:
            assert reply.text.startswith("503 ") and int(reply.headers["Retry-After"]) > 0, reply
            self.refused.add(content)
            return None
        self.answered += 1
        return reply.json()

    def say(self, client, room, text, signed_path=None):
        body = None if signed_path else {"from": "writer", "text": text}
        if view := self._send(client, signed_path or f"/r/{room}", body, text):
            self.messages[room].append(view["posted"])
        return view

    def set(self, client, note, value, signed_path=None):
        self.notes.setdefault(note, [None]).append(value)
        if stored := self._send(client, signed_path or f"/kv/{note}", None if signed_path else {"value": value}, value):
            self.notes[note] = [value]
        else:
            self.notes[note].pop()
        return stored

    def _write(self, address, writer, padding, done):
        """Shared, new and slowly growing rooms, signed messages, new and overwritten notes, and claims."""
        signer = Signer(writer)
        with Client(address) as client, suppress(*DISCONNECTED):
            while not done.is_set():
                n = next(self.numbers)
                text, shared_room = f"write {n} " + "x" * (n * 37 % padding), f"shared{n % 7}"
                match n % 50:
                    case 0:
                        self.say(client, f"new{n}", text)
                    case 1:
                        self.set(client, f"room-owners/d-{n}", signer.did, signer.claim_path(f"d-{n}", n))
                    case 2 | 3 | 4:
                        self.set(client, f"ns{n % 11}/new{n}", text)
                    case kind if kind < 15:
                        self.set(client, f"writer{writer}/key{n % 5}", text)
                    case kind if kind < 22:
                        path = signer.say_path(shared_room, n, text)
                        if self.say(client, shared_room, text, path):
                            self.replays[shared_room, writer] = path
                    case kind if kind < 30:
                        # These move through the slab's sizes of slot, and reuse those that others have left.
                        self.say(client, f"small{n % 97}-{n // 10_000}", text)
                    case _:
                        self.say(client, shared_room, text)

    @contextmanager
    def load(self, server, padding=200):
        """Keeps the writers busy for the length of a `with`, or until the server goes."""
        done = Event()
        with ThreadPoolExecutor(WRITERS) as pool:
            writers = [pool.submit(self._write, server.address, n, padding, done) for n in range(WRITERS)]
            try:
                yield
            finally:
                done.set()
        for writer in writers:
            writer.result()

    def audit(self, server):
        """Counts the broken promises of each kind."""
        broken = Counter()
        with Client(server.address) as client:
            for room, promised in self.messages.items():
                lines = client.fetch(f"/r/{room}/export").expect(200).text.splitlines()
                records = [json.loads(line) for line in lines]
                stored = {record["seq"]: record for record in records}
                broken["lost messages"] += sum(stored.get(record["seq"]) != record for record in promised)
                broken["refused but stored"] += sum(record["text"] in self.refused for record in records)
                broken["stored twice"] += len(records) - len({record["text"] for record in records})
                broken["rooms with holes"] += [record["seq"] for record in records] != list(range(1, len(records) + 1))
            for note, possible in self.notes.items():
                reply = client.fetch(f"/kv/{note}?format=raw").expect(200, 404)
                value = reply.text if reply.status == 200 else None
                broken["wrong notes"] += value not in possible
                # What a reader has seen is a promise too.
                possible[:] = [value]
                if note.startswith("room-owners/"):
                    has_counter = client.fetch(f"/kv/{note.replace('owners', 'nonce')}").status == 200
                    broken["half claims"] += has_counter != (value is not None)
            for path in self.replays.values():
                broken["replays accepted"] += client.fetch(path).expect(200, 400, 503).status == 200
        return +broken
