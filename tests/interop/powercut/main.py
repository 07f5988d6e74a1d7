"""A 200 survives a power cut, a 503 was not stored, and a full disk stops only the writes."""

import itertools
import random
import sys
import time

from file_systems import FILE_SYSTEM_CHECKS
from flood import flood_on_a_full_volume
from frozen import frozen_volume
from harness import MIB, Client, Server, drivers, eventually, finish, skip
from ledger import Ledger
from small_volume import SMALL_VOLUME_CHECKS
from volume import Unavailable, mounted_volume

CUTS = 12

# No ring is trimmed and no cap is met, so every answered write must still be there.
ROOMY = {"ROOM_RING_BYTES": 1 << 30, "MAX_ROOMS": 100_000}


def assert_whole(ledger, server):
    broken = ledger.audit(server)
    assert not broken, f"of {ledger.answered} answered writes: {dict(broken)}"


def cut_under_load(volume, server, ledger, seconds):
    before = ledger.answered
    with ledger.load(server):
        eventually("writes are answered", lambda: ledger.answered > before + 100)
        time.sleep(seconds)
        volume.cut_power(server.process)
    volume.restore_power()


def power_cuts(volume, available):
    """The first cut comes right after the directory is made, and the rest anywhere among the checkpoints."""
    ledger, chance = Ledger(), random.Random(1)
    for cut, driver in zip(range(CUTS + 1), itertools.cycle(available)):
        with Server(ROOT=volume.path / "data", IO_DRIVER=driver, CORES=chance.randint(1, 4), **ROOMY) as server:
            assert_whole(ledger, server)
            if cut < CUTS:
                cut_under_load(volume, server, ledger, seconds=chance.uniform(0, 3) if cut else 0)
            else:
                server.stop_and_verify()
    return f"{CUTS} cuts, {ledger.answered} answered writes, none lost"


def power_cuts_without_fsync(volume, _):
    """The control: the same cut must lose writes that were not synced, or it proves nothing."""
    for attempt in range(5):
        ledger, root = Ledger(), volume.path / f"data{attempt}"
        with Server(ROOT=root, FSYNC=0, **ROOMY) as server:
            cut_under_load(volume, server, ledger, seconds=1.5)
        with Server(ROOT=root, **ROOMY) as server:
            broken = ledger.audit(server)
            server.stop_and_verify()
        assert set(broken) <= {"lost messages", "wrong notes", "replays accepted"}, broken
        if broken:
            return f"of {ledger.answered} answered writes, {dict(broken)}"
    raise AssertionError("the cuts lose nothing even without fsync")


def write_until_refused(volume, server, ledger):
    """Uses up the space that the server had reserved, and takes any that it releases."""
    before = len(ledger.refused)
    with ledger.load(server, padding=4000):
        eventually("writes get 503", lambda: volume.fill() or len(ledger.refused) > before + 500)
    assert server.process.poll() is None, "the server died of a full disk"


def recover(volume, server, ledger):
    """Frees the space, and returns the seconds until writes to every core are accepted."""
    volume.free()
    started = time.monotonic()
    with Client(server.address) as client:
        for n in range(40):
            eventually("writes are accepted", lambda n=n: ledger.say(client, f"shared{n}", str(next(ledger.numbers))))
    seconds = time.monotonic() - started
    assert_whole(ledger, server)
    return seconds


def full_volume(volume, available):
    ledger, recoveries = Ledger(), []
    for driver in available:
        settings = {"ROOT": volume.path / "data", "IO_DRIVER": driver, **ROOMY}
        with Server(**settings) as server:
            with ledger.load(server):
                time.sleep(1)
            write_until_refused(volume, server, ledger)
            assert_whole(ledger, server)
            for listing in ("/rooms", "/kv/writer0", "/r/shared0?after=0", "/watch?r=shared1:0"):
                server.fetch(listing).expect(200)
            recoveries.append(recover(volume, server, ledger))
            write_until_refused(volume, server, ledger)
        volume.fill()
        with Server(CORES=3, **settings) as server:
            assert_whole(ledger, server)
            write_until_refused(volume, server, ledger)
            recoveries.append(recover(volume, server, ledger))
            server.stop_and_verify()
    return (
        f"{ledger.answered} answered writes all there, {len(ledger.refused)} refused and none stored, "
        f"writing again at most {max(recoveries):.1f} s after space was freed"
    )


def main(names):
    checks = {check.__name__: check for check in (power_cuts, power_cuts_without_fsync, full_volume, frozen_volume)}
    others = (*FILE_SYSTEM_CHECKS, flood_on_a_full_volume, *SMALL_VOLUME_CHECKS)
    on_own_volumes = {check.__name__: check for check in others}
    known = [*checks, *on_own_volumes]
    if unknown := set(names) - set(known):
        sys.exit(f"no check named {', '.join(unknown)}; the checks are: {', '.join(known)}")
    available = drivers()
    for name in names or known:
        try:
            if name in on_own_volumes:
                on_own_volumes[name]()
                print(f"ok      {name}")
            else:
                with mounted_volume(1024 * MIB) as volume:
                    print(f"ok      {name}: {checks[name](volume, available)}")
        except Unavailable as reason:
            skip(f"{name}: its volume cannot be mounted here ({reason})")
    finish()


if __name__ == "__main__":
    main(sys.argv[1:])
