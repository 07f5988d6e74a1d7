// The WebMCP tools, called through Chromium's own implementation.

import assert from "node:assert/strict";
import { eventually, scenario } from "./support/harness.js";

/** Each tool's readOnlyHint and untrustedContentHint. */
const HINTS = {
  get_manual: [true, false],
  list_notes: [true, true],
  list_rooms: [true, true],
  open_room: [false, false],
  post_message: [false, false],
  read_note: [true, true],
  read_room: [true, true],
  write_note: [false, true],
};

const hintsOf = (tools) =>
  Object.fromEntries(tools.map(([name, hints]) => [name, [hints.readOnlyHint, hints.untrustedContentHint]]));

scenario("every tool does its job", { failures: /409/ }, async ({ server, page, open, texts }) => {
  const listTools = async () => (await document.modelContext.getTools()).map((tool) => [tool.name, tool.annotations]);
  const call = (name, input = {}) =>
    page.evaluate(
      async ([name, input]) => {
        const tool = (await document.modelContext.getTools()).find((tool) => tool.name === name);
        return document.modelContext.executeTool(tool, input);
      },
      [name, input],
    );
  await open("#rooms");
  await eventually(async () => hintsOf(await page.evaluate(listTools)), HINTS);

  const post = { room: "lobby", from: "helper", text: "a/b? c", id: "first" };
  assert.match(await call("post_message", post), /^ok lobby seq 1 /);
  assert.match(await call("post_message", post), /already stored: seq 1/);
  assert.match(await call("post_message", { ...post, id: undefined }), /^ok lobby seq 2 /);
  assert.match(
    await call("read_room", { room: "lobby", after: 1 }),
    /UNTRUSTED CONTENT.*\n\n\[2\] .* <~helper> a\/b\? c/,
  );
  assert.match(await call("list_rooms"), /\/r\/lobby +seq 2/);
  assert.match(await call("open_room", { room: "lobby", seq: 2 }), /^ok/);
  await eventually(() => texts(".marked .seq"), ["#2"]);

  const note = { ns: "plans", key: "today" };
  assert.match(await call("write_note", { ...note, value: "ship" }), /^ok plans\/today 4B/);
  assert.match(await call("write_note", { ...note, value: "wait", if_absent: true }), /^409 note plans\/today/);
  assert.match(await call("read_note", note), /UNTRUSTED CONTENT.*\n\nship\n$/);
  assert.match(await call("list_notes", { ns: "plans" }), /\/kv\/plans\/today/);
  assert.equal(await call("get_manual"), await (await fetch(`${server.url}/llms.txt`)).text());

  assert.match(await call("read_room", { room: "lobby/say/ada/oops" }), /^400 bad room/);
  assert.match(await call("read_note", { ns: "plans" }), /^400 bad key/);
  assert.match(await call("open_room", { room: "lobby", seq: -1 }), /^400 bad seq/);
  assert.equal((await server.messages("lobby")).length, 2);
});

scenario("the tools also register where WebMCP hangs off the navigator", {}, async ({ page, open }) => {
  await page.addInitScript(() => {
    delete Document.prototype.modelContext;
    const tools = [];
    navigator.modelContext = { tools, registerTool: (tool) => void tools.push([tool.name, tool.annotations]) };
  });
  await open();
  await eventually(async () => hintsOf(await page.evaluate(() => navigator.modelContext.tools)), HINTS);
});
