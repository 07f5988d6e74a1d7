"""What docs/storage.md says of XFS, btrfs, ext3, FUSE and small blocks, and the guard that only root can trip."""

import errno
import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from harness import MIB, Client, Server, eventually
from ledger import Ledger
from volume import Unavailable, mounted_volume

SMALL_BLOCKS = ("mkfs.ext4", "-q", "-b", "1024", "-m", "0")
EXT3 = ("mkfs.ext3", "-q", "-m", "0")
XFS = ("mkfs.xfs", "-q")
BTRFS = ("mkfs.btrfs", "-q", "--mixed")

# XFS takes no volume under 300 MiB.
VOLUME_BYTES = 320 * MIB

# A checkpoint of more than 16 rooms syncs the whole volume, where it trusts that.
ROOMS = 40

WARNING = "cannot reserve space"


def run(root, *arguments):
    command = [os.environ["SERVER_BIN"], *arguments]
    return subprocess.run(command, env={"CHAT_ROOT": root}, capture_output=True, text=True, check=False)


def has_logged(server, text):
    return any(text in line for line in server.log())


def write_to_each_room(server, ledger):
    with Client(server.address) as client:
        for n in range(ROOMS):
            eventually("writes are accepted", lambda n=n: ledger.say(client, f"room{n}", str(next(ledger.numbers))))
        assert ledger.set(client, "plans/today", str(next(ledger.numbers)))


def assert_whole(ledger, server):
    broken = ledger.audit(server)
    assert not broken, dict(broken)


def take_last_inodes(volume):
    """A full XFS still has the unused inodes of the last chunk that it allocated."""
    try:
        for n in range(1000):
            (volume.path / f"empty{n}").touch()
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise


def start_on_a_full_volume(mkfs, stays_full=True):
    """Returns the log of a server that served reads on the full volume, and all else once it had space."""
    ledger = Ledger()
    with mounted_volume(VOLUME_BYTES, mkfs) as volume:
        root = volume.path / "data"
        with Server(ROOT=root) as server:
            write_to_each_room(server, ledger)
            server.stop_and_verify()
        (root / "admin.sock").unlink(missing_ok=True)
        # The stop has left these empty. A start would free what they reserve, and so find space.
        for segment in root.glob("journal/*"):
            segment.unlink()
        volume.fill()
        take_last_inodes(volume)
        with Server(ROOT=root) as server:
            assert_whole(ledger, server)
            with Client(server.address) as client:
                stored = ledger.say(client, "room0", "on a full volume")
            if stays_full:
                assert not stored, stored
                server.fetch("/readyz").expect(503)
            volume.free()
            write_to_each_room(server, ledger)
            eventually("admin commands work", lambda: run(root, "admin", "bans").returncode == 0)
            assert_whole(ledger, server)
            server.stop_and_verify()
            return "\n".join(server.log())


def start_on_full_small_blocks():
    assert WARNING not in start_on_a_full_volume(SMALL_BLOCKS)


def start_on_full_xfs():
    log = start_on_a_full_volume(XFS)
    assert "cannot make the admin socket" in log, "the volume was not full enough to show anything"
    assert WARNING not in log


def start_on_full_btrfs():
    """btrfs gives blocks back in the background, so the write may find space. The audit holds it to either answer."""
    assert WARNING in start_on_a_full_volume(BTRFS, stays_full=False)


def fill_under_load(mkfs):
    """Checks that no answered write is lost, and returns whether the server lived."""
    ledger = Ledger()
    with mounted_volume(VOLUME_BYTES, mkfs) as volume:
        root = volume.path / "data"
        with Server(ROOT=root) as server:
            with ledger.load(server, padding=4000):
                eventually("writes are answered", lambda: ledger.answered > 100)
                eventually("writes stop", lambda: volume.fill() or len(ledger.refused) > 200 or server.process.poll())
            has_lived = server.process.poll() is None
        volume.free()
        with Server(ROOT=root) as server:
            assert_whole(ledger, server)
            server.stop_and_verify()
    return has_lived


def xfs_fills_up():
    assert fill_under_load(XFS), "the server died of a full disk"


def btrfs_fills_up():
    fill_under_load(BTRFS)


def ext3_gets_a_real_ballast():
    """ext3 has no `fallocate`."""
    with mounted_volume(VOLUME_BYTES, EXT3) as volume, Server(ROOT=volume.path / "data") as server:
        assert has_logged(server, WARNING)
        assert (server.root / "ballast").stat().st_blocks * 512 > VOLUME_BYTES / 20
        server.fetch("/r/lobby/say/alice/hello").expect(200)


@contextmanager
def through_fuse(directory):
    with tempfile.TemporaryDirectory(prefix="technocore-chat-") as view:
        mounted = subprocess.run(["bindfs", directory, view], capture_output=True, text=True, check=False)
        if mounted.returncode != 0:
            raise Unavailable(mounted.stderr.strip())
        try:
            yield Path(view)
        finally:
            subprocess.run(["umount", view], check=True)


def power_cut_under_fuse():
    """The cut follows a checkpoint, and a backup onto the same volume."""
    ledger = Ledger()
    with mounted_volume(VOLUME_BYTES) as volume:
        with through_fuse(volume.path) as view, Server(ROOT=view / "data") as server:
            assert has_logged(server, WARNING)
            write_to_each_room(server, ledger)
            backup = run(server.root, "backup", view / "backup")
            assert backup.returncode == 0, backup
            volume.cut_power(server.process)
        volume.restore_power()
        # bindfs ignores the sync of a directory, so the backup's last step, deleting this mark, can be undone.
        (volume.path / "backup/UNFINISHED").unlink(missing_ok=True)
        for name in ("data", "backup"):
            with Server(ROOT=volume.path / name) as server:
                assert_whole(ledger, server)
                server.stop_and_verify()


def root_does_not_repair_another_users_directory():
    with Server() as server:
        server.fetch("/r/lobby/say/alice/hello").expect(200)
        server.stop_and_verify()
        slab = server.root / "rooms/slab"
        slab.write_bytes(b"")
        os.chown(server.root / "FORMAT", 65533, -1)
        refusal = run(server.root, "verify", "--repair")
        assert refusal.returncode == 1 and "uid 65533" in refusal.stderr, refusal
        assert list(slab.parent.iterdir()) == [slab]


FILE_SYSTEM_CHECKS = [
    start_on_full_small_blocks,
    start_on_full_xfs,
    start_on_full_btrfs,
    xfs_fills_up,
    btrfs_fills_up,
    ext3_gets_a_real_ballast,
    power_cut_under_fuse,
    root_does_not_repair_another_users_directory,
]
