// The sidebar's list: the most recently written rooms, or those that the filter has found.

/**
 * @typedef {{room: string, last_seq: number, bytes: number, idle_seconds: number, topic: string | null}} RoomSummary
 * @typedef {Record<"zero_response_share" | "nick_diversity" | "windowed_note_to_message_ratio", number | null>} Engagement
 * @typedef {object} Listing
 * @property {RoomSummary[]} rooms
 * @property {number} total
 * @property {number} capacity
 * @property {number} bytes
 * @property {number} bytes_capacity
 * @property {Engagement | null} engagement
 * @property {{total: number, capacity: number}} [notes] A token that may read only some names gets none.
 */

const ROOMS_LISTED = 100;
/** The list is read once for this many polls that the budget allows. */
const POLLS_PER_LISTING = 8;

/** Sends the event `listed` each time that it has read the recent rooms. */
class RoomList {
  #list = part("#room-list");
  #finder = new RoomFinder(() => this.#render());
  /** @type {RoomSummary[]} */
  #recent = [];
  /** @type {number | undefined} Unknown until the first listing. */
  #total;
  /** @type {Map<string, number>} Each recent room's last seq when it was last open, or first listed. */
  #seenSeqs = new Map();
  /** @type {Map<string, HTMLElement>} */
  #rows = new Map();
  /** @type {string | undefined} */
  #openRoom;
  /** @type {string | null | undefined} */
  #openTopic;

  constructor() {
    walkWithArrows(this.#list);
    window.addEventListener("posted", (event) => {
      const { room } = /** @type {CustomEvent} */ (event).detail;
      if (!this.#seenSeqs.has(room) && !hasClass(room, "p")) window.dispatchEvent(new Event("rooms-changed"));
    });
  }

  /** The room where something was last said. */
  get liveliest() {
    return this.#recent.find(({ room }) => room !== EVENTS_ROOM)?.room;
  }

  get isLoaded() {
    return this.#total !== undefined;
  }

  async keepFresh() {
    for (;;) {
      /** @type {Listing} */
      const listing = await read("/rooms", { limit: ROOMS_LISTED }, FOREVER);
      // A room that appears later is news from its first message on.
      const seenOf = (/** @type {RoomSummary} */ { room, last_seq }) =>
        this.#seenSeqs.get(room) ?? (this.isLoaded ? 0 : last_seq);
      this.#seenSeqs = new Map(listing.rooms.map((summary) => [summary.room, seenOf(summary)]));
      this.#recent = listing.rooms;
      this.#total = listing.total;
      showServiceFigures(listing);
      this.#finder.setRecent(listing.rooms);
      window.dispatchEvent(new Event("listed"));
      // While an empty instance waits for its first room, no conversation is using the polls' share.
      const isAwaited = !this.liveliest && !this.#openRoom;
      await pauseForPolls(isAwaited ? 1 : POLLS_PER_LISTING, FOREVER, ["rooms-changed"]);
    }
  }

  /**
   * Marks a room as open and keeps its topic in the header, until the signal is aborted.
   * @param {string} room
   * @param {AbortSignal} signal
   */
  async open(room, signal) {
    this.#openRoom = room;
    this.#openTopic = undefined;
    signal.addEventListener("abort", () => {
      this.#openRoom = undefined;
      this.#render();
    });
    this.#render();
    if (!this.isLoaded) await pause(Infinity, signal, ["listed"]);
    const mayBeOlder = (this.#total ?? 0) > this.#recent.length && !hasClass(room, "p");
    if (this.#openTopic !== undefined || !mayBeOlder) return;
    this.#openTopic = (await readSummary(room, signal))?.topic;
    this.#render();
  }

  /**
   * Keeps the open room's row current between listings.
   * @param {string} room
   * @param {number} seq
   */
  noteMessage(room, seq) {
    const summary = this.#recent.find((candidate) => candidate.room === room);
    if (!summary || summary.last_seq >= seq) return;
    Object.assign(summary, { last_seq: seq, idle_seconds: 0 });
    this.#seenSeqs.set(room, seq);
    if (this.#rows.has(room)) this.#row(summary);
  }

  #render() {
    const open = this.#recent.find(({ room }) => room === this.#openRoom);
    if (open) this.#openTopic = open.topic;
    if (open) this.#seenSeqs.set(open.room, open.last_seq);
    setText("#room-topic", [describeClasses(this.#openRoom ?? ""), this.#openTopic].filter(Boolean).join(" · "));

    const shown = this.#finder.matches ?? this.#recent;
    this.#rows = new Map(shown.map((summary) => [summary.room, this.#row(summary)]));
    showRows(this.#list, [...this.#rows.values()]);
    markCurrent(this.#list, this.#openRoom);
    setText("#room-list-note", this.#footnote());
  }

  /** @param {RoomSummary} summary */
  #row({ room, last_seq, bytes, idle_seconds, topic }) {
    let row = this.#rows.get(room);
    if (!row) {
      // A button and not an anchor: a room's name is a stranger's text too.
      row = newRow("#room-row");
      const button = pick("button", HTMLButtonElement, row);
      button.value = room;
      button.addEventListener("click", () => this.#finder.go(roomHash(room)));
    }
    setText(".room-title", room, row);
    setText(".room-idle", idle_seconds < 60 ? "just now" : agoLabel(idle_seconds), row);
    setText(".room-about", topic ?? "", row).hidden = !topic;
    setText(".room-size", `${counted(last_seq, "message")} · ${sizeLabel(bytes)}`, row);
    part(".unread", row).hidden = last_seq <= (this.#seenSeqs.get(room) ?? last_seq);
    return row;
  }

  #footnote() {
    const shown = this.#recent.length;
    if (this.#finder.matches) return "";
    if (this.#total === undefined) return "Loading rooms…";
    if (shown === 0) return "No listed rooms. Unlisted ones are not shown or counted here.";
    if (this.#total <= shown) return "";
    return `The latest ${shown} of ${counted(this.#total, "room")}. Type any part of a name to find the others.`;
  }
}

/**
 * @param {string} room
 * @param {AbortSignal} signal
 * @returns {Promise<RoomSummary | undefined>} Nothing if no listed room has that name.
 */
async function readSummary(room, signal) {
  // A name sorts before all the longer ones that start with it.
  const [first] = (await read("/rooms", { prefix: room, limit: 1 }, signal)).rooms;
  return first?.room === room ? first : undefined;
}
