"""Checks the files in docs/deploy against $SERVER_BIN."""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

from backups import BACKUP_CHECKS
from front import DEPLOY, Front, localized
from restarts import RESTART_CHECKS
from through_nginx import CHECKS

from harness import Server

# On systemd-analyze's scale of 0 to 100, where a unit with no hardening has 96.
EXPOSURE_MAX = 10

IO_URING_CALLS = ["io_uring_setup", "io_uring_enter", "io_uring_register"]


def metrics_pass_promtool_and_feed_the_alerts():
    with Server() as server:
        for target in ["/r/lobby/say/alice/hello", "/r/lobby", "/kv/plans/today/set/ship", "/r/BAD", "/nowhere"]:
            server.fetch(target)
        metrics = server.operator_fetch("/metrics").text
    subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)
    served = set(re.findall(r"^chat_\w+", metrics, re.MULTILINE))
    used = set(re.findall(r"\bchat_\w+", (DEPLOY / "alerts.yml").read_text()))
    # Only a cluster's hosts serve these, and the cluster's own checks look for them there.
    used = {name for name in used if not name.startswith("chat_cluster_")}
    assert used and used <= served, f"the alerts use metrics that are not served: {used - served}"


def analyze(*arguments):
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True, check=False)


def systemd_accepts_the_units():
    with tempfile.TemporaryDirectory() as folder:
        service, socket = Path(folder, "technocore-chat.service"), Path(folder, "technocore-chat.socket")
        binary = {"/usr/local/bin/technocore-chat": os.environ["SERVER_BIN"]}
        service.write_text(localized(DEPLOY / service.name, binary))
        socket.write_text((DEPLOY / socket.name).read_text())
        # Without this, a member's socket fails at boot if its address is not up yet.
        assert "\nFreeBind=yes\n" in socket.read_text()
        verdict = analyze("verify", service, socket)
        # A misspelt directive is only a warning.
        assert verdict.returncode == 0 and "technocore-chat" not in verdict.stderr, verdict.stderr
        rating = analyze("security", "--offline=true", f"--threshold={EXPOSURE_MAX}", service)
        assert rating.returncode == 0, rating.stdout + rating.stderr


def the_seccomp_filter_allows_io_uring_and_nothing_else():
    def profile(*rules):
        syscalls = [{"names": names, "action": f"SCMP_ACT_{action}"} for action, names in rules]
        return {"defaultAction": "SCMP_ACT_ERRNO", "syscalls": syscalls}

    given = profile(("ALLOW", ["read"]), ("ERRNO", ["bpf", "io_uring_enter"]), ("ERRNO", ["io_uring_setup"]))
    made = subprocess.check_output(["jq", "-f", DEPLOY / "allow-io-uring.jq"], input=json.dumps(given), text=True)
    assert json.loads(made) == profile(("ALLOW", ["read"]), ("ERRNO", ["bpf"]), ("ALLOW", IO_URING_CALLS))


def main():
    for check in [
        metrics_pass_promtool_and_feed_the_alerts,
        systemd_accepts_the_units,
        the_seccomp_filter_allows_io_uring_and_nothing_else,
        *RESTART_CHECKS,
        *BACKUP_CHECKS,
    ]:
        check()
        print("ok", check.__name__)
    for check in CHECKS:
        settings = {"CLIENT_IP_HEADER": "X-Real-IP", "MAX_WAIT": 600, "RATE_ROOMS_PER_DAY": 3}
        with Server(**settings) as server, Front(server.address) as front:
            check(server, front)
        print("ok", check.__name__)


main()
