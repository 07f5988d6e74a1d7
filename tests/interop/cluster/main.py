"""Checks clusters of $SERVER_BIN, which must be built with `--features cluster`."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import team

import behind
import copies
import faults
import history
import long_runs
import membership
import outages
import procedures
import roles
import rollbacks
import through_haproxy
import tokens
import trims
import vouching
from harness import finish
from network import ip

# The longest come first, so that the others run beside them.
MODULES = [faults, team, outages, behind, procedures, through_haproxy, roles, copies, rollbacks, trims, membership]
MODULES += [tokens, vouching, history]
CHECKS = {check.__name__: check for module in MODULES for check in module.CHECKS}

# Each check has a network of its own, so addresses can be fixed. It has its own mounts and processes too, so the
# kernel removes all that it has made when it ends, however it ends.
SANDBOX = ["unshare", "--net", "--mount", "--pid", "--mount-proc", "--kill-child"]

CHECK_SECONDS_MAX = 600


def parse_arguments():
    parser = argparse.ArgumentParser(prog="run", description=__doc__, epilog=f"checks: {', '.join(CHECKS)}")
    parser.add_argument("checks", nargs="*", help="the checks to run; all by default")
    parser.add_argument("--jobs", type=int, default=3, help="how many run at once (default 3)")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--failovers", type=int, nargs="?", const=20, help="instead, time this many (default 20)")
    instead.add_argument(
        "--soak", type=float, nargs="?", const=10, metavar="MINUTES", help="instead, watch etcd's size (default 10)"
    )
    instead.add_argument(
        "--trim", type=int, nargs="?", const=2_000_000, metavar="RECORDS", help="instead, time a trim (default 2000000)"
    )
    instead.add_argument(
        "--upgrade-from", type=os.path.abspath, metavar="BINARY", help="instead, upgrade hosts of an older format"
    )
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.checks) - set(CHECKS):
        parser.error(f"no check named {', '.join(unknown)}; see --help")
    arguments.is_long_run = bool(arguments.failovers or arguments.soak or arguments.trim or arguments.upgrade_from)
    return arguments


def run_in_sandbox(arguments, **options):
    with tempfile.TemporaryDirectory(prefix="technocore-chat-") as scratch:
        command = [*SANDBOX, sys.executable, "-u", __file__, "--inside", scratch, *arguments]
        return subprocess.run(command, check=False, **options)


def run_check(name):
    started = time.monotonic()
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "timeout": CHECK_SECONDS_MAX}
    outcome = run_in_sandbox([name], **options)
    passed = outcome.returncode == 0
    details = "".join(f"\n        {line}" for line in outcome.stdout.splitlines())
    print(f"{'ok    ' if passed else 'FAILED'}  {name} ({time.monotonic() - started:.0f} s){details}\n", end="")
    return passed


def fail_at_once(*failure):
    """An ordinary exit would wait for the clients' threads to give up."""
    traceback.print_exception(*failure)
    os._exit(1)


def mount_memory(path):
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", path], check=True)


def inside_sandbox(arguments):
    """The scratch folder is the working directory, so every relative path is the check's own."""
    sys.excepthook = fail_at_once
    # `ip netns` keeps its names under /run.
    mount_memory("/run")
    if not arguments.is_long_run:
        # All machines of all checks would share one disk, and a slow sync there looks to etcd like one more fault.
        mount_memory(arguments.inside)
    os.chdir(arguments.inside)
    ip("link set lo up")
    if arguments.failovers:
        long_runs.time_failovers(arguments.failovers)
    elif arguments.soak:
        long_runs.soak(arguments.soak * 60)
    elif arguments.trim:
        trims.time_trim(arguments.trim)
    elif arguments.upgrade_from:
        tokens.upgrade_from(arguments.upgrade_from)
    else:
        CHECKS[arguments.checks[0]]()


def main():
    os.environ["SERVER_BIN"] = os.path.abspath(os.environ["SERVER_BIN"])
    arguments = parse_arguments()
    if arguments.inside:
        inside_sandbox(arguments)
    elif arguments.is_long_run:
        finish(run_in_sandbox(sys.argv[1:]).returncode == 0)
    else:
        with ThreadPoolExecutor(arguments.jobs) as pool:
            outcomes = list(pool.map(run_check, arguments.checks or CHECKS))
        finish(all(outcomes))


if __name__ == "__main__":
    main()
