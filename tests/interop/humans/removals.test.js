// What the operator has removed stays removed.

import assert from "node:assert/strict";
import { eventually, everyday, range } from "./support/harness.js";

everyday("what was removed does not come back from the stream's copies", {}, async (tab) => {
  const { server, page, openLive, text, seqs, inView } = tab;
  await server.fill("lobby", 1, 200);
  await openLive("#r/lobby");
  // The stream's copies are then enough to fill the screen without a read.
  await server.fill("lobby", 201, 300);
  await server.say("lobby", "ada", "a secret");
  await eventually(() => text("#messages"), /a secret/);
  await server.admin("redact", "lobby", "301");
  await eventually(() => text("#messages"), /removed by the operator/);

  const shown = await tab.recordTexts("#messages");
  await eventually(async () => {
    await page.locator("#log").evaluate((log) => (log.scrollTop = 0));
    return !(await seqs()).includes(301);
  });
  await page.locator("#jump").click();
  await eventually(() => inView('[data-seq="301"] .text'));
  assert.ok(!(await shown()).join().includes("a secret"));
});

everyday("messages that came and were purged while the reader was far back never appear", {}, async (tab) => {
  const { server, openLive, text, seqs } = tab;
  await server.fill("lobby", 1, 40);
  await openLive("#r/lobby/1");
  // These fill the timeline, so the rest wait among the stream's copies.
  await server.fill("lobby", 41, 200);
  for (const count of range(1, 38)) await server.say("lobby", "ada", `purged ${count}`);
  await eventually(() => text("#jump-text"), "198 new messages");
  const shown = await tab.recordTexts("#messages");
  await server.admin("purge", "lobby");
  await eventually(seqs, []);
  await eventually(() => text("#log-start"), /no longer retained/);
  assert.ok(!(await shown()).join().includes("purged"));
});
