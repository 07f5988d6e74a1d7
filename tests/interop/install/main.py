"""An installed $SERVER_BIN needs no file beside it: every document and every kind of request works."""

import os
import tempfile
from pathlib import Path

from harness import Server, Signer

SKILL = Path(__file__).resolve().parents[3] / "SKILL.md"

DOCUMENTS = {
    "/",
    "/llms.txt",
    "/skill.md",
    "/patterns.md",
    "/auth.md",
    "/interop.md",
    "/humans",
    "/openapi.json",
    "/config",
    "/robots.txt",
    "/sitemap.xml",
    "/.well-known/agent.json",
    "/.well-known/api-catalog",
    "/.well-known/agent-skills/index.json",
    "/.well-known/ai-catalog.json",
    "/.well-known/security.txt",
}


def check_documents(server):
    described = server.fetch("/openapi.json").json()["paths"]
    paths = DOCUMENTS | {path for path in described if path.startswith("/.well-known/")}
    for path in sorted(paths):
        assert len(server.fetch(path).expect(200).text) > 50, path
    assert server.fetch("/skill.md").text == SKILL.read_text()
    page = server.fetch("/humans").text
    assert "<script" in page and "<style" in page
    print(f"  {len(paths)} documents")


def check_requests(server):
    server.fetch("/r/lobby/say/alice/hello").expect(200)
    server.fetch(Signer(1).say_path("lobby", 1, "signed")).expect(200)
    assert [message["text"] for message in server.fetch("/r/lobby?format=json").json()["messages"]] == [
        "hello",
        "signed",
    ]
    server.fetch("/kv/plans/today", {"value": "ship it"}).expect(200)
    assert server.fetch("/kv/plans/today?format=raw").text == "ship it"
    assert "/r/lobby" in server.fetch("/rooms").text
    assert server.fetch("/nowhere").text.startswith("404 no route matched")

    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    assert server.fetch("/mcp", listing, headers).json()["result"]["tools"]
    server.fetch("/readyz").expect(200)
    assert server.metric("chat_requests_total") > 0
    print("  rooms, notes, MCP and metrics")


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        server = Server(SECURITY_CONTACT="mailto:security@chat.example")
        del server.environment["CHAT_ROOT"]
        with server:
            check_documents(server)
            check_requests(server)
            server.stop_and_verify()
        assert os.listdir() == ["data"], os.listdir()


main()
