// What the reader has not seen: how far they have read each listed room, and who has mentioned them since.

const READ_STORAGE_KEY = "technocore-chat.read";
const READ_ROOMS_KEPT_MAX = 500;
const WATCH_ROOMS_MAX = 32;
/** A search for mentions starts at most this far back, so that a first visit does not search every ring. */
const MENTIONS_LOOKBACK = 1000;
const MENTIONS_COUNTED_MAX = 10;

class Unread {
  #onChange;
  /** @type {Map<string, number>} Each room's last seq when it was last open, in any tab. */
  #readSeqs = recallReadSeqs();
  /** @type {Map<string, number>} Where news starts in a room that has never been open. */
  #firstSeqs = new Map();
  /** @type {Map<string, {throughSeq: number, seqs: number[]}>} How far each room is searched, and what was found. */
  #mentions = new Map();
  #nick = "";

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
    window.addEventListener("storage", ({ key }) => {
      if (key !== READ_STORAGE_KEY) return;
      this.#readSeqs = recallReadSeqs();
      onChange();
    });
  }

  /**
   * @param {RoomSummary[]} rooms
   * @param {boolean} isFirst A room that appears in a later listing is news from its first message on.
   */
  takeListing(rooms, isFirst) {
    const firstSeqOf = (/** @type {RoomSummary} */ { room, last_seq }) =>
      this.#firstSeqs.get(room) ?? (isFirst ? last_seq : 0);
    this.#firstSeqs = new Map(rooms.map((summary) => [summary.room, firstSeqOf(summary)]));
    this.#mentions = new Map([...this.#mentions].filter(([room]) => this.#firstSeqs.has(room)));
  }

  /**
   * @param {string} room
   * @param {number} seq
   */
  markRead(room, seq) {
    if (this.#readSeqs.get(room) === seq || hasClass(room, "p")) return;
    this.#readSeqs.delete(room);
    this.#readSeqs.set(room, seq);
    browserStore.keep(READ_STORAGE_KEY, JSON.stringify([...this.#readSeqs].slice(-READ_ROOMS_KEPT_MAX)));
  }

  /** @param {RoomSummary} summary */
  hasNews({ room, last_seq }) {
    return last_seq > (this.#readSeqs.get(room) ?? this.#firstSeqs.get(room) ?? last_seq);
  }

  /**
   * @param {string} room
   * @returns {number} Up to `MENTIONS_COUNTED_MAX`, which stands for any more too.
   */
  mentionCount(room) {
    const readSeq = this.#readSeqs.get(room) ?? 0;
    return this.#mentions.get(room)?.seqs.filter((seq) => seq > readSeq).length ?? 0;
  }

  /**
   * Searches what is new in these rooms. A stream's filter would apply to the open room too, so this is a read.
   * @param {RoomSummary[]} rooms
   */
  async findMentions(rooms) {
    const { nick } = composer;
    if (nick !== this.#nick) this.#mentions.clear();
    this.#nick = nick;
    const cursors = rooms.flatMap(({ room, last_seq }) => {
      const searchedSeq = this.#mentions.get(room)?.throughSeq ?? 0;
      const after = Math.max(searchedSeq, this.#readSeqs.get(room) ?? 0, last_seq - MENTIONS_LOOKBACK);
      return after < last_seq && room !== EVENTS_ROOM ? [`${room}:${after}`] : [];
    });
    while (cursors.length > 0) {
      const params = { r: cursors.splice(0, WATCH_ROOMS_MAX).join(","), for: nick, limit: MENTIONS_COUNTED_MAX };
      // After a failure, the next listing searches the same messages.
      const { json } = await request("/watch", { ...params, format: "json" }, { signal: await whenVisible(FOREVER) });
      for (const view of json?.rooms ?? []) this.#takeMentions(view);
    }
    this.#onChange();
  }

  /** @param {RoomView} view */
  #takeMentions({ room, messages, last_seq }) {
    const found = messages.filter(({ from }) => !composer.isOwn(from)).map(({ seq }) => seq);
    const seqs = [...(this.#mentions.get(room)?.seqs ?? []), ...found].slice(-MENTIONS_COUNTED_MAX);
    this.#mentions.set(room, { throughSeq: last_seq, seqs });
  }
}

/** @returns {Map<string, number>} */
function recallReadSeqs() {
  return new Map(JSON.parse(browserStore.recall(READ_STORAGE_KEY) || "[]"));
}
