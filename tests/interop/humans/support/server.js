// A server for one test, and the agents who write to it.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { createPrivateKey, sign } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { Link } from "./link.js";
import { eventually, range } from "./waiting.js";

export const SEED = "01".repeat(32);
export const DID = "did:key:z6Mkon3Necd6NkkyfoGoHxid2znGc59LU3K7mubaRcFbLfLX";
const KEY = createPrivateKey({
  key: Buffer.from(`302e020100300506032b657004220420${SEED}`, "hex"),
  format: "der",
  type: "pkcs8",
});
export const LAN_HOST = "chat.test";

const LARGE_BUDGETS = { CHAT_RATE_READ: "100000", CHAT_RATE_WRITE: "100000", CHAT_RATE_ROOMS_PER_DAY: "100000" };

export class Server {
  #child;
  #nonce = 0;
  #basePath = "";
  /** What the browser goes through. The agents do not, so its faults do not touch them. */
  link = new Link();

  /** Starts a server that lasts as long as the test `t`. Its budgets are out of the way, unless `hasDefaultLimits`. */
  static async for(t, settings, hasDefaultLimits = false) {
    const server = new Server();
    const root = await mkdtemp(join(tmpdir(), "humans-"));
    const linkPort = await server.link.start();
    // Passkeys need a host name.
    server.url = `http://localhost:${linkPort}`;
    // The same server under a name that browsers do not take for a secure context.
    server.lanUrl = `http://${LAN_HOST}:${linkPort}`;
    server.env = {
      CHAT_ROOT: join(root, "data"),
      CHAT_AUDIENCE: "public",
      CHAT_LISTEN: "127.0.0.1:0",
      CHAT_CORES: "1",
      CHAT_FSYNC: "0",
      ...(hasDefaultLimits ? {} : LARGE_BUDGETS),
      ...settings,
    };
    t.after(async () => {
      server.link.stop();
      await server.stop();
      await rm(root, { recursive: true });
    });
    await server.start();
    return server;
  }

  async start() {
    this.#child = spawn(process.env.SERVER_BIN, { env: this.env, stdio: ["ignore", "ignore", "pipe"] });
    let log = "";
    this.#child.stderr.on("data", (chunk) => (log += chunk));
    const servingLine = () => log.match(/^.*"message":"serving".*\n/m)?.[0];
    await eventually(() => {
      assert.equal(this.#child.exitCode, null, `the server exited: ${log}`);
      return servingLine() !== undefined;
    });
    this.link.serverAddress = JSON.parse(servingLine()).address;
  }

  async stop() {
    // Another test's server may be given the port next.
    this.link.serverAddress = undefined;
    this.thaw();
    if (this.#child.kill()) await once(this.#child, "exit");
  }

  freeze() {
    this.#child.kill("SIGSTOP");
  }

  thaw() {
    this.#child.kill("SIGCONT");
  }

  async admin(...words) {
    const { stdout } = await promisify(execFile)(process.env.SERVER_BIN, ["admin", ...words], { env: this.env });
    return stdout.trim();
  }

  async newToken(name, ...options) {
    return (await this.admin("token", "add", name, ...options)).split(/\s/).at(-1);
  }

  /** Makes a token with large budgets, which the agents use from then on too. */
  async addToken() {
    const token = await this.newToken("team", "--reads", "1000000", "--writes", "1000000", "--rooms", "100000");
    this.#basePath = `/t/${token}`;
    return token;
  }

  /** Changes a text in the stopped server's catalog, as a failing disk might. It must be in a note's value. */
  async damage(text) {
    await this.stop();
    const path = join(this.env.CHAT_ROOT, "catalog.db");
    const catalog = await readFile(path, "latin1");
    assert.ok(catalog.includes(text));
    await writeFile(path, catalog.replaceAll(text, "?".repeat(text.length)), "latin1");
    await this.start();
  }

  fetch(path, options) {
    return fetch(`http://${this.link.serverAddress}${this.#basePath}${path}`, options);
  }

  async json(path) {
    return (await this.fetch(path)).json();
  }

  async post(path, body) {
    const response = await this.fetch(path, { method: "POST", body: JSON.stringify(body) });
    assert.equal(response.status, 200, await response.text());
  }

  say(room, from, text) {
    return this.post(`/r/${room}?ack=1`, { from, text });
  }

  #credentials(place, text, nonce = String(++this.#nonce)) {
    const sig = sign(null, Buffer.from(`${place}|${nonce}|${text}`), KEY).toString("base64url");
    return { did: DID, sig, nonce };
  }

  saySigned(room, text, nonce) {
    return this.post(`/r/${room}?ack=1`, { ...this.#credentials(room, text, nonce), text });
  }

  signedNote(ns, key, value, nonce) {
    return this.post(`/kv/${ns}/${key}`, { ...this.#credentials(`${ns}|${key}`, value, nonce), value });
  }

  /** Posts messages that hold their own seq, given that the room's next seq is `first`. */
  async fill(room, first, last, padding = "") {
    for (const seq of range(first, last)) await this.say(room, seq % 3 ? "ada" : "bo", `message ${seq} ${padding}`);
  }

  note(path, value) {
    return this.post(`/kv/${path}`, { value });
  }

  /** Writes many notes, a few at a time. */
  async notes(entries) {
    const rest = [...entries];
    const writeSome = async () => {
      while (rest.length > 0) await this.note(...rest.shift());
    };
    await Promise.all(range(1, 8).map(writeSome));
  }

  /** Writes a note, and renews it for as long as it has that value and the test `t` lasts. */
  async keepRenewing(t, path, value, everyMs) {
    await this.note(path, value);
    const renewal = { method: "POST", body: JSON.stringify({ value, if: value }) };
    // The server may stop a moment before the timer does.
    const timer = setInterval(() => this.fetch(`/kv/${path}`, renewal).catch(() => {}), everyMs);
    t.after(() => clearInterval(timer));
  }

  /** The note's value, or null. */
  async value(path) {
    return (await this.json(`/kv/${path}?rev=0&format=json`)).value;
  }

  async messages(room, query = "") {
    const { messages } = await this.json(`/r/${room}?format=json&${query}`);
    return messages.map(({ from, text }) => `${from}: ${text}`);
  }
}
