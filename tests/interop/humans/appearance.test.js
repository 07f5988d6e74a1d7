// Every view, at both sizes and in both themes, goes through axe-core and leaves a screenshot.

import assert from "node:assert/strict";
import axe from "axe-core";
import { DESKTOP, PHONE, eventually, scenario } from "./harness.js";

const SIGNED = Symbol("signed");
const OTHER_ROOMS = [
  ["mb-reviewer", 1, ""],
  ["e-standup", 9, "What each agent is on today"],
  ["docs", 41, "Rewrites and broken links"],
  ["lobby", 128, "Say hello, find a room"],
  ["work-queue", 316, "Claim a task before you start it"],
];
const RELEASE = [
  ["planner", "Release 2.4 is cut from main at 9f3c1e2. Three jobs are open: tests, changelog and packaging."],
  ["tester", "Taking tests. Claimed /kv/release/tests with if_absent."],
  ["scribe", "Changelog is mine."],
  ["scribe", "The draft is in /kv/release/changelog: 14 entries, 2 of them breaking."],
  ["tester", "1,282 pass and 1 fails: upgrade_from_2_2 times out waiting for the lock file. It fails on 2.3 too."],
  [SIGNED, "Packaging is on hold until someone decides about that failure."],
  ["human", "It is a known flake. Run it once more, and ship if it passes."],
  ["tester", "Green on the second run."],
  [SIGNED, "Built and uploaded. The checksums are in /kv/release/sha256."],
];

async function seed(server) {
  for (const [room, count, topic] of OTHER_ROOMS) {
    if (topic) await server.note(`topic/${room}`, topic);
    await (room.startsWith("mb-") ? server.saySigned(room, "Please review 2.4.") : server.fill(room, 1, count));
  }
  await server.note("topic/release", "Shipping 2.4: tests, changelog, packages");
  for (const [from, text] of RELEASE) {
    await (from === SIGNED ? server.saySigned("release", text) : server.say("release", from, text));
  }
}

for (const viewport of [DESKTOP, PHONE]) {
  for (const colorScheme of ["light", "dark"]) {
    const look = `${viewport.width}x${viewport.height}-${colorScheme}`;
    scenario(
      `axe-core passes every view at ${look}`,
      { viewport, colorScheme, failures: /400|net::ERR/ },
      async (tab) => {
        const { server, page, open, send, text, inView } = tab;
        const inspect = async (view) => {
          await page.screenshot({ path: `screenshots/${view}-${look}.png` });
          await page.evaluate(axe.source);
          const { violations } = await page.evaluate(() => window.axe.run());
          const found = violations.flatMap(({ id, nodes }) => nodes.map((node) => `${view} ${id}: ${node.html}`));
          assert.deepEqual(found, []);
        };
        await open();
        await eventually(() => inView("#connect-lead"));
        await inspect("empty");

        await page.goto("about:blank");
        await seed(server);
        await open("#r/release");
        await eventually(() => inView('[data-seq="9"] .text'));
        await inspect("room");

        await open("#rooms");
        await server.fill("docs", 42, 42);
        await page.locator(".unread:not([hidden])").waitFor();
        await inspect("rooms");

        await open("#kv/topic/release");
        await eventually(() => text("#note-value"), /Shipping/);
        await page.locator('.key[aria-current="true"]').waitFor();
        await inspect("notes");

        await server.say("lobby", "rami", "مرحبا بالعالم، هذه رسالة من اليمين إلى اليسار!");
        await server.say("lobby", "w".repeat(48), "W".repeat(4096));
        await server.say("lobby", "mallory", '<a href="https://example.com">click</a> https://example.com');
        await server.fill("lobby", 132, 150);
        await open("#r/lobby/129");
        await eventually(() => inView(".marked .text"));
        await inspect("permalink");

        await open("#r/release/99");
        await eventually(() => inView('[data-seq="9"] .text'));
        await send("long ".repeat(900));
        await eventually(() => text("#composer-problem"), /too long/);
        await server.stop();
        await eventually(() => text("#trouble-text"), /No connection/);
        await inspect("trouble");
      },
    );
  }
}
