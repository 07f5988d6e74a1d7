// A team's server trusts whoever reaches it, so a page of another site must not write through its visitor's browser.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { browser, eventually, scenario } from "./support/harness.js";
import { Server } from "./support/server.js";

const WAYS = ["image", "get-form", "post-form", "fetch"];

/** Runs in the foreign page, and writes a note in each way. */
async function writeInEveryWay(url) {
  const settled = (element) => new Promise((resolve) => (element.onload = element.onerror = resolve));
  const submit = (method, action) => {
    const frame = Object.assign(document.createElement("iframe"), { name: method });
    const form = Object.assign(document.createElement("form"), { method, action, target: method });
    form.append(Object.assign(document.createElement("input"), { name: "n", value: "1" }));
    document.body.append(frame, form);
    form.submit();
    return settled(frame);
  };
  await settled(Object.assign(new Image(), { src: `${url}/kv/n/image/set/x` }));
  await submit("get", `${url}/kv/n/get-form/set/x`);
  await submit("post", `${url}/kv/n/post-form/set`);
  await fetch(`${url}/kv/n/fetch/set`, { method: "POST", body: "x", mode: "no-cors" });
}

// The public server shows that each way does reach a server.
for (const [audience, written] of [
  ["team", []],
  ["public", WAYS],
]) {
  test(`a page from another loopback origin writes ${written.length} notes to a ${audience} server`, async (t) => {
    const server = await Server.for(t, { CHAT_AUDIENCE: audience });
    const site = createServer((_, response) => response.setHeader("Content-Type", "text/html").end("<body>"));
    await once(site.listen(0, "127.0.0.1"), "listening");
    t.after(() => site.close());
    const page = await browser.newPage();
    await page.goto(`http://localhost:${site.address().port}/`);
    await page.evaluate(writeInEveryWay, server.url);
    await page.close();
    assert.deepEqual((await server.json("/kv/n?format=json")).keys, written.toSorted());
  });
}

scenario("the server's own page writes to a team's server", { settings: { CHAT_AUDIENCE: "team" } }, async (tab) => {
  await tab.open("#r/lobby");
  await tab.send("hello");
  await eventually(async () => (await tab.server.json("/r/lobby?format=json")).count === 1);
});
