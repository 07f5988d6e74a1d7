// The changes in some namespaces, as they come.

/** The server answers this cursor with a reset, which is how a namespace is first read too. */
const UNKNOWN_CURSOR = 0;
const CHANGES_PER_READ = 200;

/**
 * @typedef {object} NoteListener
 * @property {(ns: string) => Promise<void>} onReset What has changed is not known, so the namespace must be read.
 * @property {(notes: Note[]) => void} onChanges
 * @property {(state: StreamState) => void} onState
 */

class NoteFeed {
  /** @type {Map<string, number>} */
  #cursors = new Map();
  #signal;
  #listener;

  /**
   * @param {AbortSignal} signal
   * @param {NoteListener} listener
   */
  constructor(signal, listener) {
    this.#signal = signal;
    this.#listener = listener;
  }

  /** @param {string} ns It may be added before `follow`, or by the listener. */
  add(ns) {
    if (!this.#cursors.has(ns)) this.#cursors.set(ns, UNKNOWN_CURSOR);
  }

  async follow() {
    await this.#catchUp();
    /** @type {Source} */
    const source = {
      params: () => this.#params,
      take: (events) => this.#takeEvents(events),
      catchUp: () => this.#catchUp(),
      onState: this.#listener.onState,
    };
    await follow(source, this.#signal);
  }

  get #params() {
    return { kv: [...this.#cursors].map(([ns, cursor]) => `${ns}:${cursor}`).join(",") };
  }

  get #knowsAll() {
    return ![...this.#cursors.values()].includes(UNKNOWN_CURSOR);
  }

  /** A cursor is taken before its listing is read, so no change can fall between the two. */
  async #catchUp() {
    do {
      /** @type {{notes: Note[], resets: string[], namespaces: {ns: string, cursor: number}[]}} */
      const page = await read("/watch", { ...this.#params, limit: CHANGES_PER_READ }, this.#signal);
      this.#listener.onChanges(page.notes.map(received));
      await Promise.all(page.resets.map(this.#listener.onReset));
      for (const { ns, cursor } of page.namespaces) this.#cursors.set(ns, cursor);
    } while (!this.#knowsAll);
  }

  /** @param {StreamEvent[]} events */
  #takeEvents(events) {
    if (events.some(({ name }) => name === "reset")) return false;
    const changes = events.filter(({ name }) => name === "note");
    // An id holds every cursor, as in `kv/board:12,kv/files:7`. A DID has colons of its own.
    for (const [, ns = "", cursor] of changes.at(-1)?.id.matchAll(/kv\/([^,]+):(\d+)/g) ?? []) {
      this.#cursors.set(ns, Number(cursor));
    }
    if (changes.length > 0) this.#listener.onChanges(changes.map(({ data }) => received(data)));
    return this.#knowsAll;
  }
}
