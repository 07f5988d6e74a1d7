"""Whatever frees space or closes a door works on a full volume, also after a restart."""

import itertools
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from file_systems import has_logged
from flood import admin
from harness import MIB, Client, Server, eventually
from volume import mounted_volume

VOLUME_BYTES = 128 * 1000 * 1000

# docs/operations.md gives this for two cores.
SMALLEST_VOLUME_BYTES = 24 * MIB

TOO_SMALL = "the volume is too small"
LARGE_NOTE = {"value": "\U0001f600" * 8000}
LARGE_MESSAGE = {"from": "eve", "text": "\U0001f600" * 4000}
NAMESPACES = 8
WRITERS = 4


def serve(volume, **settings):
    base = {"ROOT": volume.path / "data", "FSYNC": 0, "DUPE_FILTER_SECONDS": 0, "ROOM_RING_BYTES": 256 * MIB}
    return Server(**base | settings)


def flood(server, target_of, body, count=10_000):
    """Writes until each writer has been refused or `count` are sent. Returns whether one was refused."""
    numbers = itertools.count()

    def write(_):
        with Client(server.address) as client:
            while (number := next(numbers)) < count:
                if client.fetch(target_of(number), body).expect(200, 503).status == 503:
                    return True
        return False

    with ThreadPoolExecutor(WRITERS) as pool:
        return any(list(pool.map(write, range(WRITERS))))


def flood_until_full(server, target_of, body):
    """A refusal may pass once a checkpoint has freed its journals, so this goes on until one lasts."""
    for attempt in range(50):
        assert flood(server, lambda number, attempt=attempt: target_of(attempt * 10_000 + number), body)
        time.sleep(2.5)
        if server.fetch("/readyz").status == 503:
            return
    raise AssertionError("the volume never filled")


def prepare_doors(server):
    for secret in ("first", "second"):
        server.fetch(f"/r/lobby/say/eve/{secret}%20secret").expect(200)
    return [admin(server, "token", "add", name).split()[-1] for name in ("first", "second")]


def close_doors(server, name, token):
    server.fetch(f"/t/{token}/r/lobby").expect(200)
    admin(server, "token", "remove", name)
    server.fetch(f"/t/{token}/r/lobby").expect(401)
    admin(server, "ban", "192.0.2.1")
    admin(server, "freeze", f"r/{name}", "--force")


def redact(server, seq, name):
    admin(server, "redact", "lobby", str(seq))
    assert f"{name} secret" not in server.fetch("/r/lobby").expect(200).text


def assert_writes_resume(server):
    eventually("writes resume", lambda: server.fetch("/r/lobby/say/alice/again").status == 200, seconds=10)


def fill_with_own_data(target_of, body, purges):
    with mounted_volume(VOLUME_BYTES) as volume:
        with serve(volume) as server:
            tokens = prepare_doors(server)
            flood_until_full(server, target_of, body)
            close_doors(server, "first", tokens[0])
            redact(server, 1, "first")
            for command in purges[0]:
                admin(server, *command.split())
            assert_writes_resume(server)
            flood_until_full(server, lambda number: target_of(number + 8_000_000), body)
        with serve(volume) as server:
            close_doors(server, "second", tokens[1])
            redact(server, 2, "second")
            for command in purges[1]:
                admin(server, *command.split())
            assert_writes_resume(server)
            server.stop_and_verify()


def notes_fill_a_small_volume():
    """Most of the notes stay, so each erasure needs space for two copies of them."""
    purges = [["delete-note ads0 k0", "purge-ns ads1"], ["purge-ns ads2"]]
    fill_with_own_data(lambda number: f"/kv/ads{number % NAMESPACES}/k{number}", LARGE_NOTE, purges)


def rooms_fill_a_small_volume():
    purges = [["redact ads0 1", "purge ads1"], ["redact ads0 2", "purge ads2"]]
    fill_with_own_data(lambda number: f"/r/ads{number % 3}?ack=1", LARGE_MESSAGE, purges)


def rings_overflow_together():
    """The volume has space for the eight rings, and not for eight trims beside them."""
    with mounted_volume(VOLUME_BYTES) as volume, serve(volume, ROOM_RING_BYTES=10 * MIB) as server:

        def has_trimmed_all():
            flood(server, lambda number: f"/r/ads{number % 8}?ack=1", LARGE_MESSAGE, count=800)
            return server.metric("chat_trims_total") >= 8

        eventually("every ring is trimmed", has_trimmed_all)
        assert_writes_resume(server)
        server.stop_and_verify()


def leave_a_commit_in_the_log(catalog):
    """A full disk can leave one there. Moving it into the database file would take all that a start frees."""
    writer = f"""
import os, sqlite3
catalog = sqlite3.connect({str(catalog)!r}, isolation_level=None)
catalog.executescript("PRAGMA wal_autocheckpoint = 0; CREATE TABLE pad AS SELECT zeroblob(2000000); DROP TABLE pad")
os._exit(0)
"""
    # Closing the connection would move the commit, so its process ends without that.
    subprocess.run([sys.executable, "-c", writer], check=True)


def another_file_takes_the_space():
    with mounted_volume(VOLUME_BYTES) as volume:
        with serve(volume) as server:
            tokens = prepare_doors(server)
            assert not flood(server, lambda number: f"/kv/ads/k{number}", LARGE_NOTE, count=20)
            volume.fill()
            eventually("the ballast is used", lambda: has_logged(server, "the ballast is released"))
            time.sleep(2)
        volume.fill()
        with serve(volume) as server:
            close_doors(server, "first", tokens[0])
            redact(server, 1, "first")
            assert has_logged(server, TOO_SMALL)

        # Even with no ballast at all, each run hands its journals' space on to the next. A new limit
        # makes each of these starts commit to the catalog.
        (volume.path / "data/ballast").unlink()
        leave_a_commit_in_the_log(volume.path / "data/catalog.db")
        for cores in (2, 4):
            volume.fill()
            with serve(volume, CORES=cores, IDLE_SECONDS=3600 * cores) as server:
                admin(server, "ban", f"192.0.2.{cores}")
            (volume.path / "data/ballast").unlink(missing_ok=True)
        volume.fill()
        with serve(volume) as server:
            close_doors(server, "second", tokens[1])
        volume.free()
        with serve(volume) as server:
            assert admin(server, "token", "list") == "no tokens\n"
            assert admin(server, "bans").count("192.0.2.") == 3
            server.stop_and_verify()


def the_smallest_volume():
    with mounted_volume(SMALLEST_VOLUME_BYTES) as volume, serve(volume) as server:
        assert not has_logged(server, TOO_SMALL)
        flood_until_full(server, lambda number: f"/kv/ads/k{number}", LARGE_NOTE)
        admin(server, "purge-ns", "ads")
        assert_writes_resume(server)
    with mounted_volume(SMALLEST_VOLUME_BYTES // 3) as volume, serve(volume) as server:
        assert has_logged(server, TOO_SMALL)
        server.fetch("/r/lobby/say/alice/hello").expect(503)


SMALL_VOLUME_CHECKS = (
    notes_fill_a_small_volume,
    rooms_fill_a_small_volume,
    rings_overflow_together,
    another_file_takes_the_space,
    the_smallest_volume,
)
