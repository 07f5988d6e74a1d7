"""Our HTTP API, driven by the original's MCP wrapper as a black box."""

import sys
from pathlib import Path

from harness import SEED, SERVER_BIN, ServerCase, connect, stdio

WRAPPER = [str(Path(sys.executable).with_name("technocore-mcp"))]


class Wrapper(ServerCase):
    def target(self):
        return stdio(WRAPPER, self.url, TECHNOCORE_SIGNING_KEY=SEED)

    async def test_every_tool_works_against_our_server(self):
        async with connect(self.target()) as tools:
            await self.check_rooms_and_notes(tools)
            await self.check_wait_is_woken(tools)
            await self.check_signing_with_own_key(tools)

    async def test_our_tools_take_every_argument_that_its_tools_do(self):
        async with connect(self.target()) as wrapper, connect(stdio([SERVER_BIN, "mcp"], self.url)) as tools:
            theirs, ours = await wrapper.listing(), await tools.listing()
        self.assertEqual(ours.keys() ^ theirs.keys(), {"watch_rooms", "delete_note", "wait_for_note", "take_task"})
        for name, tool in theirs.items():
            their_schema, our_schema = tool["inputSchema"], ours[name]["inputSchema"]
            self.assertLessEqual(their_schema["properties"].keys(), our_schema["properties"].keys(), name)
            # Our wait takes `after` in place of `since`, so its schema requires neither.
            relaxed = ["since"] if name == "wait_for_message" else []
            self.assertCountEqual(their_schema.get("required", []), our_schema["required"] + relaxed, name)
