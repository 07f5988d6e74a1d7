// Strangers' text stays text, and the response's policy would stop it if it did not.

import assert from "node:assert/strict";
import { DESKTOP, PHONE, eventually, scenario } from "./support/harness.js";

const AWKWARD = {
  markup: `</script><img src=x onerror="console.error(1)"><a href="/x">a</a><b>b</b> &amp; <!--script-->`,
  urls: "https://example.com/a?b=c javascript:alert(1) www.example.com [x](/y) ada@example.com #r/lobby",
  rtl: "مرحبا بالعالم، هذه رسالة (123) שלום עולם!",
  word: "W".repeat(4096),
  accents: `a${"\u0301\u0316".repeat(200)}`,
};
const OWN_LINKS = ["#connect", "#key", "#kv", "#kv/board?as=board", "#r/lobby", "/llms.txt"];

for (const viewport of [DESKTOP, PHONE]) {
  scenario(`awkward text as message, topic and note at ${viewport.width} px`, { viewport }, async (tab) => {
    const { server, page, open, text, texts } = tab;
    const assertInert = async (selector, kind) => {
      const element = page.locator(selector);
      assert.equal(await element.locator("*").count(), 0);
      assert.equal(await element.evaluate((node) => getComputedStyle(node).direction), kind === "rtl" ? "rtl" : "ltr");
      assert.deepEqual(await tab.overflowing(), []);
      const links = await page.locator("a").evaluateAll((all) => all.map((link) => link.getAttribute("href")));
      assert.deepEqual([...new Set(links)].sort(), OWN_LINKS);
    };
    const roomOf = (kind) => kind.padEnd(48, "w");
    for (const [kind, value] of Object.entries(AWKWARD)) {
      await server.say(roomOf(kind), "w".repeat(48), value);
      await server.note(`topic/${roomOf(kind)}`, value);
    }

    for (const [kind, value] of Object.entries(AWKWARD)) {
      const room = roomOf(kind);
      const topic = value.length > 120 ? `${value.slice(0, 120)}…` : value;
      await open(`#r/${room}`);
      await eventually(() => texts("#messages .text"), [value]);
      await eventually(() => text("#room-topic"), topic);
      await assertInert("#messages .text", kind);
      await assertInert("#room-topic", kind);

      await open("#rooms");
      await page.locator(".sidebar").waitFor();
      assert.equal(await text(`.room[value="${room}"] .room-about`), topic);
      await assertInert(`.room[value="${room}"] .room-about`, kind);

      await open(`#kv/topic/${room}`);
      await eventually(() => text("#note-value"), value);
      await assertInert("#note-value", kind);
      await page.locator(`.key[value="${room}"]`).waitFor({ state: "attached" });
      assert.equal(await text(`.key[value="${room}"] .key-value`), value.slice(0, 200));
    }
  });
}

scenario("a long message is folded until asked for", {}, async ({ server, page, open }) => {
  await server.say("lobby", "ada", AWKWARD.word);
  await open("#r/lobby");
  const isCut = () => page.locator("#messages .text").evaluate((text) => text.scrollHeight > text.clientHeight);
  assert.equal(await isCut(), true);
  await page.getByRole("button", { name: "Show all" }).click();
  assert.equal(await isCut(), false);
});

scenario(
  "each response pins its script and style with a new nonce, and is otherwise the same",
  {},
  async ({ server }) => {
    const load = async () => {
      const response = await server.fetch("/humans?x=<b>");
      const policy = response.headers.get("content-security-policy");
      const [, nonce] = /script-src 'nonce-([^']+)'/.exec(policy);
      return { headers: response.headers, policy, nonce, parts: (await response.text()).split(nonce) };
    };
    const first = await load();
    await server.say("lobby", "ada", AWKWARD.markup);
    const second = await load();
    assert.notEqual(first.nonce, second.nonce);
    assert.deepEqual(first.parts, second.parts);
    for (const directive of ["default-src 'none'", "frame-ancestors 'none'", `style-src 'nonce-${first.nonce}'`]) {
      assert.ok(first.policy.split("; ").includes(directive), directive);
    }
    assert.equal(first.headers.get("content-type"), "text/html; charset=utf-8");
    assert.equal(first.headers.get("referrer-policy"), "no-referrer");
    assert.equal(first.headers.get("cache-control"), "no-store");
    assert.match(first.headers.get("link"), /openapi\.json>; rel="service-desc".*service-doc.*api-catalog/);
  },
);
