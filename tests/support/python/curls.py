"""Writers that are real curls. When a reused connection closes with no reply, curl sends its GET again unasked."""

import os
import re
import subprocess
from pathlib import Path

WRITES_A_CURL_MAX = 100_000
REPORT_LINE = r"(\d+) \S+/(curl[\d-]+)\?ack=1\n"


class Curls:
    """For the length of a `with`, `count` curls write to `room`. Each text is sent once, by a GET with no id."""

    def __init__(self, url, room, count, *options):
        self.url, self.room, self.count, self.options = url, room, count, options
        self.processes, self.reports = [], []

    def __enter__(self):
        # Standard error is not buffered, so a report is whole up to the moment when its curl is ended.
        command = ["curl", "--silent", "--noproxy", "*", "--write-out", "%{stderr}%{http_code} %{url}\n", *self.options]
        for n in range(self.count):
            target = f"{self.url}/r/{self.room}/say/alice/curl{n}-[1-{WRITES_A_CURL_MAX}]?ack=1"
            report = os.memfd_create("report")
            self.reports.append(Path(f"/proc/self/fd/{report}"))
            self.processes.append(subprocess.Popen([*command, target], stdout=subprocess.DEVNULL, stderr=report))
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()

    def statuses(self):
        """The status of each text so far. It is 0 if there was no reply."""
        lines = (line for report in self.reports for line in re.findall(REPORT_LINE, report.read_text()))
        return {text: int(status) for status, text in lines}

    def texts_with(self, status):
        return {text for text, got in self.statuses().items() if got == status}
