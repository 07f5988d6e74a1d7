"""Real clients of server-sent events follow a room through a restart, and miss nothing."""

import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import Server, eventually

WORK = Path(sys.argv[1])
FOLLOWERS = {
    "httpx-sse": [sys.executable, Path(__file__).with_name("follow.py")],
    "eventsource-4": ["node", WORK / "follow.js", "eventsource-4"],
    "eventsource-5": ["node", WORK / "follow.js", "eventsource-5"],
}


def start_followers(stack, folder, url):
    for name, command in FOLLOWERS.items():
        output = stack.enter_context((folder / name).open("wb"))
        follower = stack.enter_context(subprocess.Popen([*command, url], stdout=output))
        stack.callback(follower.kill)


def await_printed(folder, expected):
    for name in FOLLOWERS:
        output = folder / name
        eventually(f"{name} prints {expected}", lambda output=output: output.read_text().split() == expected)


def say(server, text):
    server.fetch(f"/r/a/say/a/{text}?ack=1").expect(200)


def main():
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as followers:
        folder = Path(scratch)
        with Server(ROOT=folder / "data") as server:
            say(server, "old")
            address = "{}:{}".format(*server.address)
            # With no cursor in the URL, only the opening event tells a follower where it stands.
            start_followers(followers, folder, f"http://{address}/watch?r=a&format=sse")
            await_printed(folder, ["open"])
        # The followers pause for seconds before they come back, so this message is written in their absence.
        with Server(ROOT=folder / "data", LISTEN=address) as server:
            say(server, "meanwhile")
            await_printed(folder, ["open", "2"])
            say(server, "live")
            await_printed(folder, ["open", "2", "3"])
    print(f"{', '.join(FOLLOWERS)}: each followed a room through a restart")


main()
