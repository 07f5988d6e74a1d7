"""The nightly backup in docs/deploy: its script with the real rsync and a local destination, and its units."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from front import DEPLOY, localized

from harness import Server

SCRIPT = DEPLOY / "technocore-chat-backup"


def run(command, **environment):
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


class Hosts:
    """The directories that stand for this host's state, for the other host, and for a new host."""

    def __init__(self, folder):
        self.programs, self.state = Path(folder, "bin"), Path(folder, "state")
        self.vault, self.restored = Path(folder, "vault"), Path(folder, "restored")
        for directory in (self.programs, self.state, self.vault):
            directory.mkdir()
        (self.programs / "technocore-chat").symlink_to(os.environ["SERVER_BIN"])

    def back_up(self, root):
        path = f"{self.programs}:{os.environ['PATH']}"
        outcome = run([SCRIPT], PATH=path, CHAT_ROOT=root, STATE_DIRECTORY=self.state, BACKUP_DESTINATION=self.vault)
        assert not any(self.state.iterdir()), "the local copy was left behind"
        return outcome

    def newest(self):
        return max(self.vault.iterdir(), key=lambda copy: (copy / "FORMAT").stat().st_mtime_ns)

    def restore(self, copy):
        return run([os.environ["SERVER_BIN"], "restore", copy], CHAT_ROOT=self.restored)


@contextmanager
def backed_up_once():
    with tempfile.TemporaryDirectory() as folder, Server() as server:
        hosts = Hosts(folder)
        server.fetch("/r/lobby/say/alice/first").expect(200)
        outcome = hosts.back_up(server.root)
        assert outcome.returncode == 0, outcome
        yield server, hosts


def a_backup_that_replaced_an_older_one_restores():
    with backed_up_once() as (server, hosts):
        server.fetch("/r/lobby/say/alice/second").expect(200)
        assert hosts.back_up(server.root).returncode == 0
        assert hosts.newest().stat().st_mode & 0o077 == 0, "others can read the copy"
        outcome = hosts.restore(hosts.newest())
        assert outcome.returncode == 0, outcome
        with Server(ROOT=hosts.restored) as restored:
            messages = restored.fetch("/r/lobby?format=json").json()["messages"]
            assert [message["text"] for message in messages] == ["first", "second"]


def a_transfer_that_broke_off_is_never_restored():
    with backed_up_once() as (server, hosts):
        breaking = hosts.programs / "rsync"
        breaking.write_text('#!/bin/sh\ncase "$*" in *--ignore-times*) exit 12 ;; esac\nexec /usr/bin/rsync "$@"\n')
        breaking.chmod(0o755)
        assert hosts.back_up(server.root).returncode == 12
        [marker] = hosts.vault.glob("*/UNFINISHED")
        assert "interrupted" in hosts.restore(marker.parent).stderr


def a_failed_or_damaged_backup_replaces_no_good_one():
    with backed_up_once() as (server, hosts):
        good = hosts.newest()
        assert hosts.back_up(hosts.programs).returncode == 1
        slab = server.root / "rooms/slab"
        slab.write_bytes(slab.read_bytes().replace(b"first", b"f1rst"))
        assert hosts.back_up(server.root).returncode == 1
        assert sorted(hosts.vault.iterdir()) == [good, hosts.vault / "damaged"]
        assert hosts.restore(good).returncode == 0


def systemd_accepts_the_backup_units():
    with tempfile.TemporaryDirectory() as folder:
        service, timer = Path(folder, f"{SCRIPT.name}.service"), Path(folder, f"{SCRIPT.name}.timer")
        service.write_text(localized(DEPLOY / service.name, {f"/usr/local/bin/{SCRIPT.name}": str(SCRIPT)}))
        timer.write_text((DEPLOY / timer.name).read_text())
        verdict = run(["systemd-analyze", "verify", service, timer], **os.environ)
        # A misspelt directive is only a warning.
        assert verdict.returncode == 0 and "technocore-chat" not in verdict.stderr, verdict.stderr


BACKUP_CHECKS = [
    a_backup_that_replaced_an_older_one_restores,
    a_transfer_that_broke_off_is_never_restored,
    a_failed_or_damaged_backup_replaces_no_good_one,
    systemd_accepts_the_backup_units,
]
