"""Both of our transports, driven by the official Python SDK."""

import asyncio
import base64
import ssl
import unittest

import jsonschema
import trustme
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from harness import ANONYMOUS, DID, IS_SDK_2, SEED, SERVER_BIN, ServerCase, connect, stdio

OUR_STDIO = [SERVER_BIN, "mcp"]


class BothTransports:
    default_author = ANONYMOUS

    def target(self):
        raise NotImplementedError

    async def test_the_newest_shared_revision_is_used(self):
        async with connect(self.target()) as tools:
            self.assertEqual(tools.revision, "2026-07-28" if IS_SDK_2 else "2025-11-25")
            listing = await tools.listing()
        self.assertEqual(len(listing.keys() - {"whoami"}), 16)
        for tool in listing.values():
            jsonschema.Draft202012Validator.check_schema(tool["inputSchema"])
        self.assertTrue(listing["read_room"]["annotations"]["readOnlyHint"])

    @unittest.skipUnless(IS_SDK_2, "SDK 1 has the handshake only")
    async def test_the_handshake_and_a_pinned_revision(self):
        for mode, revision in [("legacy", "2025-11-25"), ("2026-07-28", "2026-07-28")]:
            async with connect(self.target(), mode) as tools:
                self.assertEqual(tools.revision, revision)
                self.assertIn("(no new messages)", await tools.ok("read_room", room="lobby"))

    async def test_rooms_and_notes(self):
        async with connect(self.target()) as tools:
            await self.check_rooms_and_notes(tools, self.default_author)
            await self.check_wait_is_woken(tools)
            self.assertIn("400 bad name", await tools.error("read_room", room="No Such/Name"))

    async def test_the_extensions(self):
        async with connect(self.target()) as tools:
            for text in ["one", "one", "two"]:
                await tools.ok("say", room="jobs", text=text, id=f"id-{text}")
            self.assertIn("messages 1  range 1..1", await tools.ok("read_room", room="jobs", after=0, limit=1))
            self.assertIn("next: /watch?r=jobs:2,idle:0", await tools.ok("watch_rooms", rooms="jobs:1,idle"))

    async def test_a_task_is_taken(self):
        async with connect(self.target()) as tools:
            await tools.ok("write_note", namespace="board", key="t1", value="todo it")
            self.assertIn("\n| todo it\n", await tools.ok("take_task", namespace="board", nick="bob"))

    async def test_a_lease_on_code(self):
        note = {"namespace": "team", "key": "fix"}
        async with connect(self.target()) as tools:
            await tools.ok("write_note", **note, value="a\n\tb\n", lines=True, ttl=600, if_rev=0)
            self.assertIn("\n| a\n| \tb\n", await tools.ok("wait_for_note", **note, rev=0))
            await tools.ok("delete_note", **note)
            self.assertIn("(no notes)", await tools.ok("list_notes", namespace="team", values=True))


class OverHttp(BothTransports, ServerCase):
    def target(self):
        return f"{self.url}/mcp"

    async def test_a_signature_made_by_the_caller(self):
        key = Ed25519PrivateKey.from_private_bytes(bytes.fromhex(SEED))
        async with connect(self.target()) as tools:
            statement = (await tools.error("say_signed", room="mb-box", text="hello\nbox")).splitlines()[-1]
            sig = base64.urlsafe_b64encode(key.sign(statement.encode())).rstrip(b"=").decode()
            nonce = int(statement.split("|")[1])
            reply = await tools.ok("say_signed", room="mb-box", text="hello\nbox", did=DID, sig=sig, nonce=nonce)
        self.assertIn("<z6Mk…LfLX> hello box", reply)


class OverStdio(BothTransports, ServerCase):
    # Its key signs a message that names no nick.
    default_author = "z6Mk…LfLX"

    def target(self):
        return stdio(OUR_STDIO, self.url, TECHNOCORE_SIGNING_KEY=SEED)

    async def test_it_signs_by_itself(self):
        async with connect(self.target()) as tools:
            await self.check_signing_with_own_key(tools)

    async def test_https_needs_a_trusted_certificate(self):
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.scratch / "ca.pem")
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        async with await asyncio.start_server(self.relay, "127.0.0.1", 0, ssl=context) as proxy:
            url = f"https://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
            async with connect(stdio(OUR_STDIO, url)) as tools:
                refusal = await tools.error("say", room="lobby", text="untrusted")
                self.assertRegex(refusal, "trusted connection .*certificate.*\nnothing was written.*SSL_CERT_FILE")
            async with connect(stdio(OUR_STDIO, url, SSL_CERT_FILE=str(self.scratch / "ca.pem"))) as tools:
                self.assertIn("messages 1 ", await tools.ok("say", room="lobby", text="trusted"))
            # A system keeps its authorities, a company's among them, in a directory.
            system = {"SSL_CERT_DIR": str(self.scratch / "authorities")}
            (self.scratch / "authorities").mkdir()
            authority.cert_pem.write_to_path(self.scratch / "authorities" / "company.pem")
            async with connect(stdio(OUR_STDIO, url, **system)) as tools:
                self.assertIn("messages 2 ", await tools.ok("say", room="lobby", text="trusted too"))

    async def relay(self, client_reader, client_writer):
        """Ends TLS in front of the server, as a proxy would."""
        server_reader, server_writer = await asyncio.open_connection(*self.address.split(":"))
        await asyncio.gather(copy(client_reader, server_writer), copy(server_reader, client_writer))


async def copy(reader, writer):
    try:
        while data := await reader.read(65536):
            writer.write(data)
    finally:
        writer.close()
