// The rows of a conversation: a bounded window on the room that changes without moving what is being read.

const ROWS_MAX = 200;
/** More is loaded when the reader is this close to an end of the window. */
const EDGE_PX = 500;
/** Within this of the bottom, the reader is following the conversation. */
const BOTTOM_PX = 24;
const FOLD_CHARS = 1000;
/** An author's messages share a byline while they are this close together. */
const RUN_MS = 5 * 60_000;

/** @typedef {{message: Message, sent: Date, element: HTMLElement}} Row */

/**
 * @param {string} room
 * @param {Message} message
 * @returns {Row}
 */
function messageRow(room, message) {
  const { seq, ts, from, text } = message;
  const element = newRow("#message-row");
  const sent = new Date(ts);
  const isSigned = from.startsWith(DID_PREFIX);
  element.dataset.seq = String(seq);
  element.classList.toggle("signed", isSigned);
  element.style.setProperty("--hue", String(authorHue(from)));

  setText(".initial", from.charAt(0), element);
  setText(".author", authorLabel(from), element).title = isSigned ? from : "Unsigned: anyone can use this nick";
  for (const unused of element.querySelectorAll(isSigned ? ".initial" : ".badge, .avatar svg")) unused.remove();
  // An imported record may carry a time that does not parse.
  if (!Number.isNaN(sent.getTime())) {
    setText("time", clockTime.format(sent), element).title = fullTime.format(sent);
    part("time", element).setAttribute("datetime", sent.toISOString());
  }
  setText(".text", text, element);
  setText(".seq", `#${seq}`, element);

  const permalink = part(".permalink", element);
  permalink.setAttribute("aria-label", `Copy link to message #${seq}`);
  permalink.title = "Copy link";
  permalink.addEventListener("click", () => copyPermalink(`#r/${room}/${seq}`));

  const expand = part(".expand", element);
  if (text.length > FOLD_CHARS) element.classList.add("folded");
  else expand.remove();
  expand.addEventListener("click", () => {
    const isFolded = element.classList.toggle("folded");
    expand.setAttribute("aria-expanded", String(!isFolded));
    expand.textContent = isFolded ? "Show all" : "Show less";
    element.scrollIntoView({ block: "nearest" });
  });
  return { message, sent, element };
}

/**
 * What to say between two rows: a new day, a hole, or nothing.
 * @param {Row | undefined} previous
 * @param {Row} row
 */
function dividerWords(previous, row) {
  const lost = previous ? row.message.seq - previous.message.seq - 1 : 0;
  if (lost > 0) return `${counted(lost, "message")} no longer retained`;
  const isSameDay = previous?.sent.toDateString() === row.sent.toDateString();
  return isSameDay || Number.isNaN(row.sent.getTime()) ? "" : calendarDay.format(row.sent);
}

class Timeline {
  /** @type {Row[]} */
  #rows = [];
  #log = part("#log");
  #list = part("#messages");
  #room;
  #isAtBottom = true;
  #scrolledTo = 0;
  /** The message that a permalink names. */
  markedSeq = 0;
  /** The first message that came while the tab was hidden. */
  firstUnreadSeq = 0;

  /**
   * @param {string} room
   * @param {AbortSignal} signal
   * @param {() => void} onMove Called when the reader may have come near an end.
   */
  constructor(room, signal, onMove) {
    this.#room = room;
    this.#list.replaceChildren();
    const onScroll = () => {
      // The event for the script's own scrolling comes late, when the log may already have changed size.
      if (this.#log.scrollTop !== this.#scrolledTo) this.#scrollTo(this.#log.scrollTop);
      onMove();
    };
    this.#log.addEventListener("scroll", onScroll, { signal, passive: true });
    // Unfolding a message can take the reader off the bottom without any scrolling.
    const onClick = () => {
      this.#scrollTo(this.#log.scrollTop);
      onMove();
    };
    this.#log.addEventListener("click", onClick, { signal });
    // A banner, a growing composer or a phone's keyboard must not push the newest message out of sight.
    const sizes = new ResizeObserver(() => {
      if (this.#isAtBottom) this.scrollToBottom();
      onMove();
    });
    sizes.observe(this.#log);
    signal.addEventListener("abort", () => sizes.disconnect());
  }

  get firstSeq() {
    return this.#rows[0]?.message.seq;
  }

  get lastSeq() {
    return this.#rows.at(-1)?.message.seq;
  }

  get isAtBottom() {
    return this.#isAtBottom;
  }

  get isNearTop() {
    // A full window that shows both of its ends would otherwise slide back and forth for ever.
    return this.#log.scrollTop < EDGE_PX && !(this.#rows.length === ROWS_MAX && this.isNearBottom);
  }

  get isNearBottom() {
    return this.#pixelsBelow() < EDGE_PX;
  }

  /** How many rows can be appended before ones near the reader would have to go. */
  get spareRows() {
    const line = this.#log.getBoundingClientRect().top - 2 * EDGE_PX;
    const farAbove = this.#rows.findIndex((row) => row.element.getBoundingClientRect().bottom > line);
    return ROWS_MAX - this.#rows.length + Math.max(0, farAbove);
  }

  /** @param {Message[]} messages */
  replace(messages) {
    this.#drop(this.#rows.splice(0));
    this.append(messages);
  }

  /** @param {Message[]} messages */
  append(messages) {
    this.#keepingPlace(() => {
      const rows = messages.map((message) => messageRow(this.#room, message));
      this.#rows.push(...rows);
      this.#list.append(...rows.map((row) => row.element));
      this.#drop(this.#rows.splice(0, this.#rows.length - ROWS_MAX));
    });
  }

  /** @param {Message[]} messages */
  prepend(messages) {
    this.#keepingPlace(() => {
      const rows = messages.map((message) => messageRow(this.#room, message));
      this.#rows.unshift(...rows);
      this.#list.prepend(...rows.map((row) => row.element));
      this.#drop(this.#rows.splice(ROWS_MAX));
    });
  }

  /** @param {string} words What stands above the first row. */
  setStart(words) {
    if (part("#log-start").textContent !== words) this.#keepingPlace(() => setText("#log-start", words));
  }

  scrollToBottom() {
    this.#scrollTo(this.#log.scrollHeight);
  }

  scrollToMarked() {
    const { offsetTop, offsetHeight } = part(".marked", this.#list);
    this.#scrollTo(offsetTop - Math.max(0, this.#log.clientHeight - offsetHeight) / 2);
  }

  #pixelsBelow() {
    return this.#log.scrollHeight - this.#log.clientHeight - this.#log.scrollTop;
  }

  /** @param {number} top */
  #scrollTo(top) {
    if (top !== this.#log.scrollTop) this.#log.scrollTop = top;
    this.#scrolledTo = this.#log.scrollTop;
    this.#isAtBottom = this.#pixelsBelow() < BOTTOM_PX;
  }

  /** @param {Row[]} rows */
  #drop(rows) {
    for (const { element } of rows) {
      if (element.contains(document.activeElement)) this.#log.focus({ preventScroll: true });
      element.remove();
    }
  }

  /** @param {() => void} change */
  #keepingPlace(change) {
    const top = this.#log.getBoundingClientRect().top;
    // A row's bottom edge is the fixed point, because its top moves when it gains or loses a byline.
    const anchor = this.#rows.find((row) => row.element.getBoundingClientRect().bottom > top)?.element;
    const before = anchor?.getBoundingClientRect().bottom ?? 0;
    change();
    this.#decorate();
    const shift = anchor?.isConnected ? anchor.getBoundingClientRect().bottom - before : 0;
    this.#scrollTo(this.#log.scrollTop + shift);
  }

  /** Sets what depends on a row's neighbour or on the reader. */
  #decorate() {
    this.#rows.forEach((row, index) => {
      const previous = this.#rows[index - 1];
      const { message, sent, element } = row;
      const isMarked = message.seq === this.markedSeq;
      const isFirstUnread = message.seq === this.firstUnreadSeq;
      const words = [dividerWords(previous, row), isFirstUnread && "New"].filter(Boolean).join(" · ");
      const isRun = previous?.message.from === message.from && sent.getTime() - previous.sent.getTime() < RUN_MS;
      setText(".divider", words, element).hidden = !words;
      element.classList.toggle("continued", isRun && !words && !isMarked);
      element.classList.toggle("first-unread", isFirstUnread);
      element.classList.toggle("marked", isMarked);
      element.ariaCurrent = isMarked ? "true" : null;
    });
  }
}

walkWithArrows(part("#log"), (items) => {
  const { bottom } = part("#log").getBoundingClientRect();
  return items.findLast((item) => item.getBoundingClientRect().bottom <= bottom);
});
