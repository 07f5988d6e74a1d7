"""The operator can stop and clear a flood that has filled the disk."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

from file_systems import VOLUME_BYTES, run
from harness import Client, Server, eventually
from volume import mounted_volume

# What must stay of these rooms is more than the ballast, so one checkpoint cannot rewrite them all.
ROOMS = 24
KEPT_A_ROOM = 64
JUNK_A_ROOM = 4
KEPT_TEXT = "\U0001f600" * 4000

# Their deletions are more than a journal can take on a full disk.
JUNK_NOTES = 2500
LONG_NAMESPACE = "ads-" + "x" * 44

KEPT_NOTES = 200


def write_room(server, number):
    with Client(server.address) as client:
        for text in ["cheap pills"] * JUNK_A_ROOM + [KEPT_TEXT] * KEPT_A_ROOM:
            client.fetch(f"/r/room{number}?ack=1", {"from": "eve", "text": text}).expect(200)


def write_notes(server, namespace, count, value):
    with Client(server.address) as client:
        for number in range(count):
            client.fetch(f"/kv/{namespace}/{number:048}", {"value": value}).expect(200)


def fill(volume, server):
    """Fills the volume just once, so the ballast is the server's to use, as when its own data fills a disk."""
    # A listing makes a checkpoint, so none is under way when the space goes.
    admin(server, "rooms")
    volume.fill()


def fill_until_refused(volume, server):
    """Also uses up the space that each journal had reserved, on notes that are written over and over."""
    fill(volume, server)
    numbers = itertools.count()
    with Client(server.address) as client:

        def is_refused():
            replies = [client.fetch(f"/kv/pad{next(numbers) % 16}/a", {"value": KEPT_TEXT}) for _ in range(64)]
            return all(reply.status == 503 for reply in replies)

        eventually("writes get 503", is_refused)


def admin(server, *arguments):
    result = run(server.root, "admin", *arguments)
    assert result.returncode == 0, (arguments, result.stderr)
    return result.stdout


def flood_on_a_full_volume():
    with mounted_volume(VOLUME_BYTES) as volume:
        settings = {"ROOT": volume.path / "data", "FSYNC": 0, "DUPE_FILTER_SECONDS": 0}
        with Server(**settings) as server:
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(lambda number: write_room(server, number), range(ROOMS)))
            write_notes(server, LONG_NAMESPACE, JUNK_NOTES, "other wares")
            server.fetch("/r/p-den/say/eve/last%20straw").expect(200)
            write_notes(server, "plans", KEPT_NOTES, KEPT_TEXT)
            fill_until_refused(volume, server)

            for command in ("freeze new-rooms", "pin r/room0", "rooms", "namespaces"):
                admin(server, *command.split())
            report = admin(server, "find", "--text", "cheap pills", "--remove", "--ban")
            assert f"removed {ROOMS * JUNK_A_ROOM} messages in {ROOMS} rooms" in report, report[-200:]

            # Now the server holds its ballast and all that its journals reserve, and nothing else is free.
            for command in (["find", "--text", "last straw", "--remove"], ["purge-ns", LONG_NAMESPACE]):
                volume.free()
                eventually("the server is ready", lambda: server.fetch("/readyz").status == 200)
                fill(volume, server)
                admin(server, *command)

        for path in settings["ROOT"].rglob("*"):
            if path.is_file():
                content = path.read_bytes()
                assert not any(junk in content for junk in (b"cheap pills", b"last straw", b"other wares")), path
        volume.free()
        with Server(**settings) as server:
            assert [ban["target"] for ban in json.loads(admin(server, "bans", "--json"))] == ["127.0.0.1/32"]
            assert admin(server, "pins") == "r/room0\n" and admin(server, "freezes") == "new-rooms\n"
            admin(server, "unban", "127.0.0.1")
            for number in range(ROOMS):
                assert server.fetch(f"/r/room{number}/export").expect(200).text.count("\n") == KEPT_A_ROOM
            sizes = {row["ns"]: row["notes"] for row in json.loads(admin(server, "namespaces", "--json"))}
            assert sizes["plans"] == KEPT_NOTES and LONG_NAMESPACE not in sizes, sizes
            server.stop_and_verify()
