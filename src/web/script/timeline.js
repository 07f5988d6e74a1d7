// The rows of a conversation: a bounded window on the room.

const ROWS_MAX = 200;
/** An author's messages share a byline while they are this close together. */
const RUN_MS = 5 * 60_000;

class Timeline {
  /** @type {Row[]} */
  #rows = [];
  #log = part("#log");
  #list = part("#messages");
  #route;
  #place;
  /** The message that a permalink names. */
  markedSeq = 0;
  /** The first message that came while the tab was hidden, and how many did. */
  unread = { seq: 0, count: 0 };

  /**
   * @param {RoomRoute} route
   * @param {Place} place
   */
  constructor(route, place) {
    this.#route = route;
    this.#place = place;
    this.#list.replaceChildren();
  }

  get messages() {
    return this.#rows.map((row) => row.message);
  }

  get firstSeq() {
    return this.#rows[0]?.message.seq;
  }

  get lastSeq() {
    return this.#rows.at(-1)?.message.seq;
  }

  get isFull() {
    return this.#rows.length === ROWS_MAX;
  }

  /** How many rows can be appended before ones near the reader would have to go. */
  get spareRows() {
    const line = this.#log.getBoundingClientRect().top - 2 * EDGE_PX;
    const farAbove = this.#rows.findIndex((row) => row.element.getBoundingClientRect().bottom > line);
    return ROWS_MAX - this.#rows.length + Math.max(0, farAbove);
  }

  /** @param {number} seq */
  elementOf(seq) {
    return this.#rows.find((row) => row.message.seq === seq)?.element;
  }

  /** @param {Message[]} messages */
  replace(messages) {
    this.#show(this.#newRows(messages));
  }

  /** @param {Message[]} messages */
  append(messages) {
    this.#show([...this.#rows, ...this.#newRows(messages)].slice(-ROWS_MAX));
  }

  /** @param {Message[]} messages */
  prepend(messages) {
    this.#show([...this.#newRows(messages), ...this.#rows].slice(0, ROWS_MAX));
  }

  /** @param {(message: Message) => Message | undefined} current What has become of a message: nothing, if it has gone. */
  revise(current) {
    const rows = this.#rows.flatMap((row) => {
      const message = current(row.message);
      if (!message) return [];
      const isSame = message.text === row.message.text && message.sig === row.message.sig;
      return isSame ? [row] : this.#newRows([message]);
    });
    if (this.#rows.some((row, index) => row !== rows[index])) this.#show(rows);
  }

  /** Marks the messages afresh, once the reader has another name. */
  remark() {
    this.#place.keepThrough(() => this.#rows.forEach((row) => showText(row, this.#route.filter)));
  }

  /** @param {string} words What stands above the first row. */
  setStart(words) {
    if (part("#log-start").textContent !== words) this.#place.keepThrough(() => setText("#log-start", words));
  }

  /** @param {Message[]} messages */
  #newRows(messages) {
    return messages.map((message) => messageRow(this.#route, message));
  }

  /** @param {Row[]} rows Those that are already shown are not moved, which keeps a selection or the focus in them. */
  #show(rows) {
    this.#place.keepThrough(() => {
      const kept = new Set(rows);
      for (const { element } of this.#rows.filter((row) => !kept.has(row))) {
        if (element.contains(document.activeElement)) this.#log.focus({ preventScroll: true });
        element.remove();
      }
      this.#rows = rows;
      rows.forEach((row, index) => {
        const previous = rows[index - 1];
        if (!row.element.isConnected) this.#list.insertBefore(row.element, this.#list.children[index] ?? null);
        this.#decorate(previous, row);
      });
    });
  }

  /**
   * Sets what depends on a row's neighbour or on the reader.
   * @param {Row | undefined} previous
   * @param {Row} row
   */
  #decorate(previous, row) {
    const { message, sent, element } = row;
    const isMarked = message.seq === this.markedSeq;
    const isFirstUnread = message.seq === this.unread.seq;
    const unreadWords = isFirstUnread && newMessagesLabel(this.unread.count);
    const words = [this.#dividerWords(previous, row), unreadWords].filter(Boolean).join(" · ");
    // A signed message and a redacted one never share a byline, since its badge is true of only one.
    // One nick can come from two tokens, and a continued row would hide the second's name.
    const isSameWriter = previous?.message.from === message.from && previous.message.by === message.by;
    const isSameAuthor = isSameWriter && previous.message.redacted === message.redacted;
    const isRun = isSameAuthor && sent.getTime() - previous.sent.getTime() < RUN_MS;
    setText(".divider", words, element).hidden = !words;
    element.classList.toggle("continued", isRun && !words && !isMarked && !this.#route.filter);
    element.classList.toggle("first-unread", isFirstUnread);
    element.classList.toggle("marked", isMarked);
    element.ariaCurrent = isMarked ? "true" : null;
  }

  /**
   * What to say between two rows: a hole, a new day, or nothing.
   * @param {Row | undefined} previous
   * @param {Row} row
   */
  #dividerWords(previous, row) {
    // Seqs jump where messages were removed, and also after a restore, so the jump is no count of messages.
    const hasHole = previous && row.message.seq > previous.message.seq + 1;
    if (hasHole && !this.#route.filter) return "Any messages between these are no longer retained";
    const isSameDay = previous?.sent.toDateString() === row.sent.toDateString();
    return isSameDay || Number.isNaN(row.sent.getTime()) ? "" : calendarDay.format(row.sent);
  }
}
