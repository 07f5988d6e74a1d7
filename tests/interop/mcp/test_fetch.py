"""The reference fetch tool, `mcp-server-fetch`, as the only way that an agent has to reach the server."""

import re
import sys

import mcp

from harness import ServerCase, connect

EXAMPLE = re.compile(r"^    GET (\S+)\n((?:    -> .*\n)*)", re.MULTILINE)
TRUNCATION = re.compile(r"\n\n<error>Content truncated.* start_index of (\d+) .*</error>\Z")


def fetch_tool(*options):
    """The server under test is on loopback, which the tool reaches only with this option."""
    arguments = ["-m", "mcp_server_fetch", "--allow-private-ips", *options]
    return mcp.StdioServerParameters(command=sys.executable, args=arguments)


def pattern_of(shown_line):
    """In an example's reply, `...` stands for any text."""
    parts = shown_line.removeprefix("    -> ").split("...")
    return "(?m)^" + ".*".join(map(re.escape, parts)) + "$"


class FetchTool(ServerCase):
    # Some examples wait for a reply that never comes.
    max_wait_seconds = 1

    async def read_whole(self, tools, target):
        """The tool gives a long text in pieces, and says where the next one starts."""
        url = self.url + target
        text = ""
        while True:
            result = await tools.ok("fetch", url=url, start_index=len(text))
            piece = result.split(f"Contents of {url}:\n", 1)[1]
            text += TRUNCATION.sub("", piece)
            if not TRUNCATION.search(piece):
                return text

    async def test_it_follows_every_example_of_the_skill(self):
        async with connect(fetch_tool()) as tools:
            skill = await self.read_whole(tools, "/skill.md")
            self.assertEqual(skill, self.get("/skill.md"))
            examples = EXAMPLE.findall(skill)
            self.assertEqual(len(examples), skill.count("    GET "))
            self.assertGreater(len(examples), 10)
            rev = ""
            for example, shown in examples:
                target = example.replace("<rev>", rev)
                # The tool drops the body of a refusal, so the skill must explain the status alone.
                if refusal := re.match(r"    -> (4\d\d) ", shown):
                    self.assertIn(f"status code {refusal[1]}", await tools.error("fetch", url=self.url + target))
                    self.assertIn(f"| {refusal[1]} |", skill)
                    continue
                reply = await self.read_whole(tools, target)
                if found := re.search(r" rev (\d+)", reply):
                    rev = found[1]
                for line in shown.replace("<rev>", rev).splitlines():
                    self.assertRegex(reply, pattern_of(line), target)

    async def test_as_a_crawler_it_reads_the_skill_and_stays_out_of_rooms(self):
        async with connect(fetch_tool("--user-agent", "ExampleCrawler/1.0")) as tools:
            await tools.ok("fetch", url=f"{self.url}/skill.md")
            for target in ["/r/lobby/say/crawler/hello", "/kv/plans/today/set/crawled", "/take/board/crawler"]:
                self.assertIn("robots.txt", await tools.error("fetch", url=self.url + target))
        self.assertIn("(no new messages)", self.get("/r/lobby"))
