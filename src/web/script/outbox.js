// Messages on their way. Each is kept in the browser until the server is known to have it, and those for one room
// go in order, one at a time.

/** Each message has a storage key of its own, so two tabs cannot overwrite each other's. */
const OUTBOX_STORAGE_PREFIX = "technocore-chat.outbox.";
/** A tab that is sending to a room keeps writing the time under this prefix. Once it stops, another takes over. */
const SENDER_STORAGE_PREFIX = "technocore-chat.sender.";
const SENDER_BEAT_MS = 1000;
const SENDER_SILENCE_MS_MAX = 4000;
const OUTBOX_MESSAGES_MAX = 100;
/** An older message may no longer be wanted, so it waits to be sent by hand. */
const OUTBOX_AGE_MS_MAX = 60 * 60_000;
/** A refusal that asks for a longer wait than this is left to the writer. */
const OUTBOX_WAIT_MS_MAX = 2 * 60_000;
/** The server knows a write id for ten minutes and 1,000 messages. These leave a margin for a slow request. */
const ID_TRUSTED_MS = 5 * 60_000;
const ID_TRUSTED_MESSAGES = 200;

/**
 * @typedef {object} Outgoing
 * @property {string} id The write id, which is the same in every attempt.
 * @property {string} room
 * @property {string} from A nick, or the DID that is to sign.
 * @property {string} text Already swept.
 * @property {number} queuedAt By the wall clock, which goes on while a laptop sleeps. No two are equal.
 * @property {"waiting" | "sending" | "unconfirmed" | "refused" | "undecided"} state The last two wait for the writer.
 * @property {string} [cause] Why it has not gone yet.
 * @property {boolean} [lacksSignature] It was refused for being sent under a nick.
 * @property {number} [afterSeq] If the message is stored, its seq is above this.
 * @property {number} [doubtedSince] When the first attempt began that may have been stored.
 * @property {{nonce: string, sig: string}} [signature]
 */

/** Sends the event `outbox` on every change, and `posted` with the room's view when a message has been stored. */
class Outbox {
  /** @type {Set<string>} The rooms that this tab is sending to. */
  #activeRooms = new Set();
  /** @type {Map<string, number>} The newest seq that this tab has seen in each room. */
  #headSeqs = new Map();
  /** @type {Map<string, bigint>} By room, a nonce that the key has used from somewhere else. */
  #foreignNonces = new Map();

  constructor() {
    window.addEventListener("storage", () => window.dispatchEvent(new Event("outbox")));
    setInterval(() => this.#beat(), SENDER_BEAT_MS);
  }

  /** @returns {Outgoing[]} Oldest first. */
  get messages() {
    const messages = browserStore.recallAll(OUTBOX_STORAGE_PREFIX).map((json) => JSON.parse(json));
    return messages.sort((one, other) => one.queuedAt - other.queuedAt);
  }

  /**
   * @param {string} room
   * @param {number} seq
   */
  noteHead(room, seq) {
    this.#headSeqs.set(room, seq);
  }

  /** @param {Pick<Outgoing, "id" | "room" | "from" | "text">} message It goes to the end of the queue, afresh. */
  add({ id, room, from, text }) {
    const queuedAt = Math.max(Date.now(), (this.messages.at(-1)?.queuedAt ?? 0) + 1);
    this.#save({ id, room, from, text, queuedAt, state: "waiting" });
    spawn(this.#drain(room));
  }

  /** @param {Outgoing} message It stays in the outbox, for the writer to decide on. */
  stop(message) {
    this.#update(message, { state: "undecided", cause: "You stopped it, and it may have arrived." });
  }

  /** @param {Outgoing} message */
  remove({ id }) {
    browserStore.keep(OUTBOX_STORAGE_PREFIX + id, "");
    window.dispatchEvent(new Event("outbox"));
  }

  /** Sends what was left before this page was loaded. If another tab is sending it too, the write id stores it once. */
  resume() {
    for (const { room } of this.messages) spawn(this.#drain(room));
  }

  /** Tells the other tabs which rooms this one is sending to, and takes over those of a tab that has gone. */
  #beat() {
    for (const room of this.#activeRooms) this.#claim(room);
    for (const { room } of this.messages.filter(isDue)) {
      const silenceMs = Date.now() - Number(browserStore.recall(SENDER_STORAGE_PREFIX + room));
      if (silenceMs > SENDER_SILENCE_MS_MAX) spawn(this.#drain(room));
    }
  }

  /** @param {string} room */
  #claim(room) {
    browserStore.keep(SENDER_STORAGE_PREFIX + room, String(Date.now()));
  }

  /** @param {Outgoing} message */
  #save(message) {
    browserStore.keep(OUTBOX_STORAGE_PREFIX + message.id, JSON.stringify(message));
    window.dispatchEvent(new Event("outbox"));
  }

  /**
   * @param {Outgoing} message
   * @param {Partial<Outgoing>} changes
   * @returns {boolean} False if the writer or another tab has meanwhile stopped it, queued it afresh or taken it out.
   */
  #update(message, changes) {
    const stored = this.messages.find(({ id }) => id === message.id);
    if (!stored || !isDue(stored) || stored.queuedAt !== message.queuedAt) return false;
    this.#save(Object.assign(message, changes));
    return true;
  }

  /** @param {string} room */
  async #drain(room) {
    if (this.#activeRooms.has(room)) return;
    const findNext = () => this.messages.find((message) => message.room === room && isDue(message));
    this.#activeRooms.add(room);
    this.#claim(room);
    try {
      await identity.ready;
      let failures = 0;
      for (let message = findNext(); message; message = findNext()) {
        const failure = await this.#deliver(message);
        if (failure) await pause(retryDelayMs(failure, failures++), FOREVER, earlyRetryEvents(failure));
        else failures = 0;
      }
    } finally {
      this.#activeRooms.delete(room);
      browserStore.keep(SENDER_STORAGE_PREFIX + room, "");
    }
  }

  /**
   * Takes a message one step on.
   * @param {Outgoing} message
   * @returns {Promise<Reply | void>} A failure that may pass, and so is to be waited out.
   */
  async #deliver(message) {
    const failure = await (message.doubtedSince ? this.#investigate(message) : this.#findStart(message));
    if (failure) return this.#fail(message, failure);
    if (message.state === "undecided") return;
    if (Date.now() - message.queuedAt > OUTBOX_AGE_MS_MAX)
      return this.#hold(message, "It has waited for over an hour.");
    if (DID.test(message.from) && !message.signature) return this.#sign(message);
    return this.#post(message);
  }

  /**
   * Notes where the room ended before the first attempt, so that the message can be looked for later.
   * @param {Outgoing} message
   * @returns {Promise<Reply | void>} A failure.
   */
  async #findStart(message) {
    if (!this.#headSeqs.has(message.room)) {
      const reply = await request(`/r/${message.room}`, { limit: 1, format: "json" });
      if (reply.status !== 200) return reply;
      this.noteHead(message.room, reply.json.head_seq);
    }
    message.afterSeq ??= this.#headSeqs.get(message.room);
  }

  /**
   * Looks in the room for a message whose reply was lost, and decides whether sending it again could double it.
   * @param {Outgoing} message
   * @returns {Promise<Reply | void>} A failure.
   */
  async #investigate(message) {
    const { room, from, text, afterSeq = 0, doubtedSince = 0, signature } = message;
    this.#update(message, { state: "unconfirmed" });
    const q = [...text].slice(0, SEARCH_CHARS_MAX).join("");
    const reply = await request(`/r/${room}`, { after: afterSeq, from, q, format: "json" });
    if (reply.status !== 200) return reply;

    const { messages, oldest_seq, last_seq, head_seq } = /** @type {RoomView} */ (reply.json);
    const twins = messages.filter((stored) => stored.text === text);
    const isAllRetained = (oldest_seq ?? head_seq + 1) <= afterSeq + 1;
    const isIdKnown = head_seq - afterSeq < ID_TRUSTED_MESSAGES && Date.now() - doubtedSince < ID_TRUSTED_MS;
    if (signature && twins.some(({ sig }) => sig === signature.sig)) {
      this.remove(message);
    } else if (isAllRetained && twins.length === 0 && last_seq >= head_seq) {
      this.#update(message, { state: "waiting", doubtedSince: undefined });
    } else if (!isAllRetained || !isIdKnown) {
      // Anyone can use a nick, so a twin is no proof. Only the writer can say.
      const cause = twins.length > 0 ? "The room has this text under your name, so it most likely arrived." : "";
      this.#update(message, { state: "undecided", cause: cause || "The room has moved on too far to tell." });
    }
  }

  /** @param {Outgoing} message */
  async #sign(message) {
    const { signer } = identity;
    if (signer?.did !== message.from) return this.#hold(message, "Sign in again with the key that wrote it.");
    const ownNonce = nextNonce();
    const foreignNonce = this.#foreignNonces.get(message.room) ?? 0n;
    const nonce = ownNonce > foreignNonce ? ownNonce : foreignNonce + 1n;
    if (nonce > ownNonce) this.#foreignNonces.set(message.room, nonce);
    const sig = await sign(signer, `${message.room}|${nonce}|${message.text}`);
    this.#update(message, { signature: { nonce: String(nonce), sig } });
  }

  /**
   * @param {Outgoing} message
   * @returns {Promise<Reply | void>} A failure that may pass.
   */
  async #post(message) {
    const { id, room, from, text, signature, doubtedSince } = message;
    // The doubt is stored before the request leaves, because the tab may close before any reply.
    const state = doubtedSince ? "unconfirmed" : "sending";
    if (!this.#update(message, { state, doubtedSince: doubtedSince ?? Date.now() })) return;
    const author = signature ? { did: from, ...signature } : { from };
    const reply = await request(`/r/${room}`, { format: "json" }, { body: { ...author, text, id } });
    if (reply.status === 200) {
      this.noteHead(room, reply.json.head_seq);
      window.dispatchEvent(new CustomEvent("posted", { detail: reply.json }));
      return this.remove(message);
    }

    if (!leavesDoubt(reply)) message.doubtedSince = doubtedSince;
    message.lacksSignature = reply.problem?.code === "signature_required";
    const foreignNonce = reply.problem?.last_nonce;
    if (!foreignNonce) return this.#fail(message, reply);
    // The key also signs somewhere else, with higher nonces. The next step signs again above them.
    this.#foreignNonces.set(room, BigInt(foreignNonce));
    this.#update(message, { signature: undefined });
  }

  /**
   * @param {Outgoing} message
   * @param {Reply} reply
   * @returns {Reply | void} The reply, if the failure may pass.
   */
  #fail(message, reply) {
    const mayPass = [0, 408, 429].includes(reply.status) || reply.status >= 500;
    if (!mayPass || reply.retryAfterMs > OUTBOX_WAIT_MS_MAX) return this.#hold(message, refusalAdvice(reply));
    this.#update(message, { state: message.doubtedSince ? "unconfirmed" : "waiting", cause: refusalWords(reply) });
    return reply;
  }

  /**
   * Leaves the next move to the writer.
   * @param {Outgoing} message
   * @param {string} cause
   */
  #hold(message, cause) {
    this.#update(message, { state: message.doubtedSince ? "undecided" : "refused", cause });
  }
}

/** @param {Outgoing} message */
function isDue({ state }) {
  return state !== "refused" && state !== "undecided";
}
