// The network between a browser and the server: a proxy on loopback that delays, holds and drops what passes.

import { once } from "node:events";
import { createServer, request as forward } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";

export class Link {
  #proxy = createServer((request, response) => this.#pass(request, response).catch(() => response.destroy()));
  #rules = new Set();
  #stalls = new Set();
  /** @type {string | undefined} The server's host and port, while it runs. */
  serverAddress;
  /** How late each piece of each reply comes. */
  delayMs = 0;
  /** Each request's `line`, such as `GET /rooms`, its `body`, and whether it `isOpen` still. */
  requests = [];

  async start() {
    await once(this.#proxy.listen(0, "127.0.0.1"), "listening");
    return this.#proxy.address().port;
  }

  stop() {
    this.#proxy.close();
    this.#proxy.closeAllConnections();
  }

  matching(pattern) {
    return this.requests.filter(({ line }) => pattern.test(line));
  }

  // Each fault applies to the requests whose line matches. It returns the function that ends it, which says whether
  // the fault was still in force.

  /** The server handles the next such request, and its reply is lost. */
  dropReply(pattern) {
    const end = this.#add({ pattern, dropsReply: () => end() });
    return end;
  }

  /** Each such request loses its reply the first time that it is made, and gets it when it is repeated. */
  dropFirstReplies(pattern) {
    const seen = new Set();
    return this.#add({ pattern, dropsReply: (request) => !seen.has(request) && Boolean(seen.add(request)) });
  }

  /** Such requests never reach the server. */
  block(pattern) {
    return this.#add({ pattern, blocks: true });
  }

  /** The replies wait until the fault ends. */
  hold(pattern) {
    let release;
    const end = this.#add({ pattern, held: new Promise((resolve) => (release = resolve)) });
    return () => {
      end();
      release();
    };
  }

  /** Replies that are under way, such as streams, stop where they are until the fault ends. */
  stall(pattern) {
    let release;
    const stall = { pattern, over: new Promise((resolve) => (release = resolve)) };
    this.#stalls.add(stall);
    return () => {
      this.#stalls.delete(stall);
      release();
    };
  }

  /** The proxy answers by itself. */
  answer(pattern, status, body) {
    return this.#add({ pattern, status, body });
  }

  #add(rule) {
    this.#rules.add(rule);
    return () => this.#rules.delete(rule);
  }

  async #pass(request, response) {
    const { method, url: path, headers } = request;
    const line = `${method} ${path}`;
    const rule = [...this.#rules].find(({ pattern }) => pattern.test(line)) ?? {};
    const body = Buffer.concat(await request.toArray());
    const entry = { line, body: String(body), isOpen: true };
    this.requests.push(entry);
    response.on("close", () => (entry.isOpen = false));
    if (rule.blocks || !this.serverAddress) return breakOff(response);
    if (rule.status) return response.writeHead(rule.status).end(rule.body);

    const upstream = forward(`http://${this.serverAddress}`, { method, path, headers, agent: false });
    upstream.on("error", () => response.destroy());
    response.on("close", () => upstream.destroy());
    const [reply] = await once(upstream.end(body), "response");
    await rule.held;
    if (rule.dropsReply?.(`${line} ${body}`)) return breakOff(response);
    response.writeHead(reply.statusCode, { ...reply.headers, connection: "keep-alive" });
    // Each piece is late by the same time, however many are on their way.
    let sent = Promise.resolve();
    for await (const piece of reply) {
      const stall = [...this.#stalls].find(({ pattern }) => pattern.test(line));
      const delay = this.delayMs && !path.endsWith("/humans") && sleep(this.delayMs);
      sent = Promise.all([sent, delay, stall?.over]).then(() => response.write(piece));
    }
    await sent;
    response.end();
  }
}

/** A browser repeats a request by itself if no byte of the reply came, which would hide the loss from the page. */
function breakOff(response) {
  response.writeHead(200, { "Content-Length": 2 }).write(" ", () => response.destroy());
}
