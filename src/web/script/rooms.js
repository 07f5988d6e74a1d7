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
/** A listing cuts a topic here, so the header does the same to one that it reads by itself. */
const TOPIC_CHARS_SHOWN = 120;

/** Sends the event `listed` each time that it has read the recent rooms. */
class RoomList {
  #list = part("#room-list");
  #unread = new Unread(() => this.#render());
  finder = new RoomFinder(() => this.#render());
  /** @type {RoomSummary[]} */
  #recent = [];
  /** @type {number | undefined} Unknown until the first listing. */
  #total;
  /** @type {Map<string, HTMLElement>} */
  #rows = new Map();
  /** @type {string | undefined} */
  #openRoom;
  /** @type {string | null | undefined} */
  #openTopic;
  /** @type {Access} */
  #openAccess = { allowed: [] };

  constructor() {
    window.addEventListener("nick", () => window.dispatchEvent(new Event("rooms-changed")));
    window.addEventListener("posted", (event) => {
      const { room } = /** @type {CustomEvent} */ (event).detail;
      if (!this.#summaryOf(room) && !hasClass(room, "p")) window.dispatchEvent(new Event("rooms-changed"));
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
    let isStale;
    window.addEventListener("rooms-changed", () => (isStale = true));
    for (;;) {
      isStale = false;
      /** @type {Listing} */
      const listing = await read("/rooms", { limit: ROOMS_LISTED }, FOREVER);
      this.#unread.takeListing(listing.rooms, !this.isLoaded);
      this.#recent = listing.rooms;
      this.#total = listing.total;
      showServiceFigures(listing);
      this.finder.setRecent(listing.rooms);
      window.dispatchEvent(new Event("listed"));
      await this.#unread.findMentions(listing.rooms);
      // While an empty instance waits for its first room, no conversation is using the polls' share.
      const isAwaited = !this.liveliest && !this.#openRoom;
      if (!isStale) await pauseForPolls(isAwaited ? 1 : POLLS_PER_LISTING, FOREVER, ["rooms-changed"]);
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
    for (;;) {
      // A listing brings the topics of its own rooms, and never that of an unlisted or an older one.
      if (!this.#summaryOf(room)) {
        const { value } = await readNote(TOPIC_NAMESPACE, room, signal);
        this.#openTopic = value && shortened(value, TOPIC_CHARS_SHOWN);
        this.#render();
      }
      await pause(Infinity, signal, ["listed"]);
    }
  }

  /** @param {Access} access The open room's. */
  showAccess(access) {
    this.#openAccess = access;
    this.#render();
  }

  /**
   * Notes how far the open room has been read, and keeps its row current between listings.
   * @param {string} room
   * @param {number} seq
   */
  noteRead(room, seq) {
    this.#unread.markRead(room, seq);
    const summary = this.#summaryOf(room);
    if (!summary) return;
    if (summary.last_seq < seq) Object.assign(summary, { last_seq: seq, idle_seconds: 0 });
    if (this.#rows.has(room)) this.#row(summary);
  }

  /** @param {string | undefined} room */
  #summaryOf(room) {
    return this.#recent.find((summary) => summary.room === room);
  }

  #render() {
    const open = this.#summaryOf(this.#openRoom);
    if (open) this.#openTopic = open.topic;
    const about = [describeClasses(this.#openRoom ?? "", this.#openAccess), this.#openTopic]
      .filter(Boolean)
      .join(" · ");
    setText("#room-topic", about).title = about;

    const shown = this.finder.matches ?? this.#recent;
    this.#rows = new Map(shown.map((summary) => [summary.room, this.#row(summary)]));
    showRows(this.#list, [...this.#rows.values()]);
    markCurrent(this.#list, this.#openRoom);
    setText("#room-list-note", this.#footnote());
  }

  /** @param {RoomSummary} summary */
  #row(summary) {
    const { room, last_seq, bytes, idle_seconds, topic } = summary;
    let row = this.#rows.get(room);
    if (!row) {
      // A button and not an anchor: a room's name is a stranger's text too.
      row = newRow("#room-row");
      const button = pick("button", HTMLButtonElement, row);
      button.value = room;
      button.addEventListener("click", () => this.finder.go(roomHash(room)));
    }
    setText(".room-title", room, row);
    setText(".room-idle", idle_seconds < 60 ? "just now" : agoLabel(idle_seconds), row);
    setText(".room-about", topic ?? "", row).hidden = !topic;
    setText(".room-size", `${counted(last_seq, "message")} · ${sizeLabel(bytes)}`, row);
    const mentions = this.#unread.mentionCount(room);
    const badge = setText(".mention-count", `@${mentions < MENTIONS_COUNTED_MAX ? mentions : `${mentions - 1}+`}`, row);
    badge.ariaLabel = counted(mentions, "unread mention");
    badge.hidden = mentions === 0;
    part(".unread", row).hidden = mentions > 0 || room === this.#openRoom || !this.#unread.hasNews(summary);
    return row;
  }

  #footnote() {
    const shown = this.#recent.length;
    if (this.finder.matches) return "";
    if (this.#total === undefined) return "Loading rooms…";
    if (shown === 0) return "No listed rooms. Unlisted ones are not shown or counted here.";
    if (this.#total <= shown) return "";
    return `The latest ${shown} of ${counted(this.#total, "room")}. Type any part of a name to find the others.`;
  }
}
