// What the page's token may do. Every control that writes asks here first, so none offers what would be refused.

/** An operator can change a scope at any time. That also ends the token's streams. Asking costs no budget. */
const RIGHTS_RECHECK_MS = 30_000;
/** The namespaces in which each key is a room's name, and so goes by that room's rights. */
const ROOM_NAMESPACES = ["topic", "room-owners", "room-allow", "room-nonce"];
const CURSORS_NAMESPACE = "cursors";

/** @typedef {{name: string | null, nick: string | null, read: string[], write: string[], expires: string | null}} Grant */

/** Sends the event `rights` when they change. */
class Rights {
  /** @type {Grant} */
  #grant = { name: null, nick: null, read: ["*"], write: ["*"], expires: null };

  /** On a private server, the nick that goes with the token. */
  get nick() {
    return this.#grant.nick;
  }

  get writesAnything() {
    return this.#grant.write.length > 0;
  }

  async load() {
    const { name, nick, read: readable, write, expires } = await read("/whoami", {}, FOREVER);
    const grant = { name, nick, read: readable, write, expires };
    if (JSON.stringify(grant) === JSON.stringify(this.#grant)) return;
    this.#grant = grant;
    this.#render();
    window.dispatchEvent(new Event("rights"));
  }

  async keepFresh() {
    for (;;) {
      await pause(RIGHTS_RECHECK_MS, FOREVER, ["rights-in-doubt"]);
      await this.load();
    }
  }

  /** @param {string} room */
  readsRoom(room) {
    return room === EVENTS_ROOM || coversRoom(this.#readable, room);
  }

  /** @param {string} room */
  writesRoom(room) {
    return coversRoom(this.#grant.write, room);
  }

  /**
   * @param {string} ns
   * @param {string} [key] With none, the question is about the namespace's listing.
   */
  readsNotes(ns, key) {
    // Those listings show a token only its own rooms.
    if (key === undefined && ROOM_NAMESPACES.includes(ns)) return true;
    return this.#coversNotes(this.#readable, ns, key);
  }

  /**
   * @param {string} ns
   * @param {string} [key] With none, the question is about every key.
   */
  writesNotes(ns, key) {
    return this.#coversNotes(this.#grant.write, ns, key);
  }

  /**
   * @param {string} name
   * @returns {string | undefined} The name, or that name behind a prefix of the token's, such as `blue-board`.
   */
  namespaceLike(name) {
    const prefixes = this.#readable.filter((pattern) => pattern.endsWith("*")).map((pattern) => pattern.slice(0, -1));
    return ["", ...prefixes].map((prefix) => prefix + name).find((ns) => NAME.test(ns) && this.readsNotes(ns));
  }

  get #readable() {
    return [...this.#grant.write, ...this.#grant.read];
  }

  /**
   * @param {string[]} patterns
   * @param {string} ns
   * @param {string | undefined} key
   */
  #coversNotes(patterns, ns, key) {
    if (ROOM_NAMESPACES.includes(ns)) return key === undefined ? patterns.includes("*") : coversRoom(patterns, key);
    return covers(patterns, ns) || (ns === CURSORS_NAMESPACE && key === this.#grant.name);
  }

  #render() {
    const { name, read: readable, write, expires } = this.#grant;
    const list = (/** @type {string[]} */ patterns) => (patterns.includes("*") ? "everything" : patterns.join(", "));
    const terms = [
      write.length > 0 && `writes ${list(write)}`,
      readable.length > 0 && !write.includes("*") && `reads ${list(readable)}`,
      expires && `expires ${shortTime.format(new Date(expires))}`,
    ];
    part("#token").hidden = name === null;
    setText("#token-name", name ?? "");
    setText("#token-scope", terms.filter(Boolean).join(" · "));
  }
}

/**
 * @param {string[]} patterns Each is a name, or the start of one and `*`.
 * @param {string} name
 */
function covers(patterns, name) {
  return patterns.some((pattern) => (pattern.endsWith("*") ? name.startsWith(pattern.slice(0, -1)) : name === pattern));
}

/**
 * @param {string[]} patterns
 * @param {string} room It matches with or without its class prefixes.
 */
function coversRoom(patterns, room) {
  return covers(patterns, room) || covers(patterns, room.replace(CLASS_PREFIXES, ""));
}
