"""What the clients were told, and the properties that must hold between that and what the hosts have."""

import itertools
import threading
from collections import Counter, defaultdict
from dataclasses import dataclass

ROOMS = [f"p-room{n}" for n in range(4)]


@dataclass(frozen=True)
class Grant:
    """A lease began after its request was sent. So it is held at least from the answer to `ttl` after the sending."""

    lease: str
    holder: str
    answered_at: float
    held_until: float


class History:
    """A message is a room, a seq and a text. No two writes have the same text."""

    def __init__(self):
        self.lock = threading.Lock()
        # The messages that writers got a 200 for, and of those the ones that were at first unanswered.
        self.answered = set()
        self.retried = set()
        # The texts that got a 200 whose body nobody read.
        self.acknowledged = set()
        # The texts that got 503, or whose connection was refused.
        self.refused = set()
        # The messages that readers were shown.
        self.seen = set()
        # For each room, the highest seq that any client has been told of.
        self.heads = dict.fromkeys(ROOMS, 0)
        # Each read as its host, the cursor that it had a right to, and the cursor that it got.
        self.reads = []
        self.grants = []

    def note(self, messages, message):
        room, seq, _ = message
        with self.lock:
            messages.add(message)
            self.heads[room] = max(self.heads[room], seq)

    def violations(self, stored):
        """`stored` has, for each host's name, the messages that it holds."""
        found = defaultdict(list)
        for host, messages in stored.items():
            counts = Counter(text for _, _, text in messages)
            found["an answered write is missing"] += [(host, it) for it in self.answered - messages]
            found["an answered write is missing"] += [(host, text) for text in self.acknowledged if not counts[text]]
            found["a message that was read is missing"] += [(host, it) for it in self.seen - messages]
            found["a refused write is stored"] += [(host, text) for text in self.refused if counts[text]]
            found["a write is stored twice"] += [(host, text) for text, count in counts.items() if count > 1]
        told = self.answered.union(self.seen, *stored.values())
        texts_of_seqs = Counter((room, seq) for room, seq, _ in told)
        found["a seq has two texts"] = [seq for seq, count in texts_of_seqs.items() if count > 1]
        found["the hosts differ"] = [(a, b) for a, b in itertools.pairwise(stored) if stored[a] != stored[b]]
        found["a cursor went back"] = [(host, due, got) for host, due, got in self.reads if got < due]
        grants = sorted(self.grants, key=lambda grant: (grant.lease, grant.answered_at))
        held = [grant for grant in grants if grant.answered_at < grant.held_until]
        found["a lease has two holders"] = [
            (a, b) for a, b in itertools.pairwise(held) if a.lease == b.lease and b.answered_at < a.held_until
        ]
        return {what: cases[:5] for what, cases in found.items() if cases}

    def audit(self, hosts):
        stored = {
            host.name: {(room, record["seq"], record["text"]) for room in ROOMS for record in host.export(room)}
            for host in hosts
        }
        violations = self.violations(stored)
        assert not violations, violations
        readers = {host for host, _, _ in self.reads}
        assert readers >= set(stored) and self.answered and self.refused and self.grants, "the load did too little"
        print(
            f"{len(self.answered) + len(self.acknowledged)} answered writes are once on every host,",
            f"{len(self.retried)} of them retried by id;",
            f"{len(self.refused)} refused ones are on none; {len(self.reads)} reads; {len(self.grants)} leases",
        )


def the_audit_catches_each_violation():
    """The control: a check that passes whatever has happened proves nothing."""
    first, second = (ROOMS[0], 1, "first"), (ROOMS[0], 2, "second")

    def violations(on_other=(first,), **told):
        history = History()
        vars(history).update(told)
        return set(history.violations({"one": {first}, "other": set(on_other)}))

    in_turn = [Grant("lease", "alice", 0, 2), Grant("lease", "bob", 2, 4), Grant("another", "bob", 1, 3)]
    assert not violations(answered={first}, seen={first}, refused={"second"}, reads=[("one", 1, 1)], grants=in_turn)
    assert violations(answered={second}) == {"an answered write is missing"}
    assert violations(acknowledged={"second"}) == {"an answered write is missing"}
    assert violations(seen={second}) == {"a message that was read is missing"}
    assert violations(refused={"first"}) == {"a refused write is stored"}
    assert violations(on_other=[first, second]) == {"the hosts differ"}
    assert violations(reads=[("one", 2, 1)]) == {"a cursor went back"}
    assert violations(grants=[*in_turn, Grant("lease", "carol", 3, 5)]) == {"a lease has two holders"}
    assert "a write is stored twice" in violations(on_other=[first, (ROOMS[0], 2, "first")])
    assert "a seq has two texts" in violations(seen={(ROOMS[0], 1, "other")})


CHECKS = [the_audit_catches_each_violation]
