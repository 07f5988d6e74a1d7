"""Usage: follow.py URL. Prints what follow.js does, and reconnects as httpx-sse leaves to its caller."""

import contextlib
import sys
import time

import httpx
from httpx_sse import connect_sse

headers = {}
with httpx.Client(timeout=None, trust_env=False) as client:
    while True:
        with (
            contextlib.suppress(httpx.TransportError),
            connect_sse(client, "GET", sys.argv[1], headers=dict(headers)) as source,
        ):
            for event in source.iter_sse():
                # This fails on an event that has no data.
                data = event.json()
                if event.event == "message":
                    print(data["seq"], flush=True)
                elif not headers:
                    print("open", flush=True)
                headers["Last-Event-ID"] = event.id
        time.sleep(2)
