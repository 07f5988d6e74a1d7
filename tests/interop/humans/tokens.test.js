// What the page makes of a token's name and of its scope.

import { eventually, scenario } from "./support/harness.js";

const PRIVATE = { CHAT_REQUIRE_TOKEN: "1" };

async function addToken(server, ...words) {
  return (await server.admin("token", "add", ...words)).split(/\s/).at(-1);
}

scenario(
  "the nick is the token's name, and a message under another nick shows its token",
  { settings: PRIVATE },
  async ({ server, page, send, texts }) => {
    await server.addToken();
    await server.say("plans", "ada", "approved");
    await page.goto(`${server.url}/t/${await addToken(server, "ada")}/humans#r/plans`);
    await eventually(() => page.getByLabel("Your nick").inputValue(), "ada");
    await send("that was not me");
    await eventually(() => texts("#messages li:not(.continued) .author"), ["~ada", "~ada"]);
    await eventually(() => texts("#messages .by"), ["by team"]);
  },
);

scenario(
  "a scoped token sees its own rooms, and is told why it cannot write to one",
  { settings: PRIVATE, failures: /403/ },
  async ({ server, page, send, text, texts }) => {
    await server.addToken();
    for (const room of ["all-news", "red-plans"]) await server.say(room, "team", `in ${room}`);
    await page.goto(`${server.url}/t/${await addToken(server, "blue", "--read", "all-*")}/humans`);
    await eventually(() => texts("#messages .text"), ["in all-news"]);
    await eventually(() => text("#capacity-rooms"), /^1\s/);
    await send("hello");
    await eventually(() => text("#room-view"), /token does not allow this here/);
  },
);
