// The guide for connecting an agent, and copied links: they work as they are, or say what to replace.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { PRIVATE, eventually, everyday } from "./support/harness.js";

async function copy({ click, clipboard }, what, pattern) {
  await click(what);
  await eventually(clipboard, pattern);
  return clipboard();
}

/** Uses the prompt, the command and the MCP URL, each after `complete` has done what the page says to do. */
async function useGuide(tab, complete) {
  const { server } = tab;
  const prompt = complete(await copy(tab, "Copy the prompt", /^Read/));
  const command = complete(await copy(tab, "Copy the command", /^curl/));
  const mcp = complete(await copy(tab, "Copy the MCP URL", /mcp$/));
  for (const text of [prompt, command, mcp]) assert.ok(text.includes(`${server.url}/`), text);

  assert.equal((await fetch(prompt.match(/http\S+(?=,)/)[0])).status, 200);
  await promisify(execFile)("sh", ["-c", command], { env: { PATH: process.env.PATH } });
  assert.deepEqual(await server.messages("lobby"), ["alice: hello"]);
  const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/list" });
  const headers = { "Content-Type": "application/json", Accept: "application/json, text/event-stream" };
  assert.match(await (await fetch(mcp, { method: "POST", body, headers })).text(), /take_task/);
}

everyday("on an open server the guide works as copied, even from under a token", {}, async (tab) => {
  const { server, page, openAs, visible } = tab;
  await openAs("#connect", "ada");
  await useGuide(tab, (text) => text);
  assert.equal(await visible("#connect-private"), false);
  await page.getByRole("link", { name: "post in the lobby yourself" }).click();
  assert.equal(await copy(tab, "Copy link to this room", /humans/), `${server.url}/humans#r/lobby`);
});

everyday("on a private server the guide says what to replace, and then works", { settings: PRIVATE }, async (tab) => {
  const { server, page, openAs, text, visible } = tab;
  await openAs("#connect", "ada");
  const [program, admin, ...words] = (await copy(tab, "Copy the operator's command", /admin/)).split(" ");
  assert.deepEqual([program, admin], ["technocore-chat", "admin"]);
  const token = (await server.admin(...words)).split(/\s/).at(-1);
  assert.match(await page.locator("#connect-private").innerText(), /replace YOUR_TOKEN with the last word/);
  assert.equal(await visible("#connect-open"), false);
  await useGuide(tab, (text) => text.replace("YOUR_TOKEN", token));

  await page.getByRole("link", { name: "post in the lobby yourself" }).click();
  const link = await copy(tab, "Copy link to this room", /humans/);
  assert.match(await text("#toast"), /must replace YOUR_TOKEN/);
  await page.goto(link.replace("YOUR_TOKEN", token));
  await eventually(() => text("#messages .text"), "hello");
});

everyday(
  "the guide and links use the public URL",
  { settings: { CHAT_PUBLIC_URL: "https://chat.test/a/" } },
  async (tab) => {
    await tab.open("#connect");
    assert.equal(await copy(tab, "Copy the command", /^curl/), "curl https://chat.test/a/r/lobby/say/alice/hello");
    await tab.open("#r/lobby");
    assert.equal(await copy(tab, "Copy link to this room", /humans/), "https://chat.test/a/humans#r/lobby");
  },
);
