// The reader's place in the log, which is kept through every change of the log's rows or size.

/** More is loaded when the reader is this close to an end of the log. */
const EDGE_PX = 500;
/** Scrolling down to within this of the bottom follows the conversation. */
const BOTTOM_PX = 24;
/** A linked message keeps at least this much of itself in view when the log shrinks. */
const MARKED_PX = 48;

/** @typedef {{seq: number, top: number}} Bookmark A row, and how far below the top of the log its text starts. */

class Place {
  #log = part("#log");
  #isAtEnd;
  /** @type {{seq: string, top: number, isMarked: boolean} | undefined} A row, and where on the screen its text starts. */
  #anchor;
  /** The log's scroll position and size when the script last looked, which tell the reader's scrolling from its own. */
  #scrollTop = 0;
  #size = "";
  /** Whether the log stays at its bottom as messages come. */
  isPinned = true;

  /**
   * @param {AbortSignal} signal
   * @param {() => boolean} isAtEnd Whether the log ends with the room's newest message.
   * @param {() => void} onMove Called when the reader may have come near an end.
   */
  constructor(signal, isAtEnd, onMove) {
    this.#isAtEnd = isAtEnd;
    const onScroll = () => {
      this.#noticeScroll();
      onMove();
    };
    this.#log.addEventListener("scroll", onScroll, { signal, passive: true });
    // Unfolding a message can take the reader off the bottom without any scrolling.
    const onClick = (/** @type {Event} */ { target }) => {
      if (!(target instanceof Element && target.matches(".expand"))) return;
      this.#settleHere();
      onMove();
    };
    this.#log.addEventListener("click", onClick, { signal });
    const sizes = new ResizeObserver(() => {
      this.#noticeScroll();
      // `onMove` may add rows, and an observer must not resize what it observes.
      setTimeout(() => signal.aborted || onMove());
    });
    for (const element of [this.#log, ...this.#log.children]) sizes.observe(element);
    signal.addEventListener("abort", () => sizes.disconnect());
  }

  get isAtBottom() {
    return this.#pixelsBelow() < BOTTOM_PX;
  }

  get isNearTop() {
    return this.#log.scrollTop < EDGE_PX;
  }

  get isNearBottom() {
    return this.#pixelsBelow() < EDGE_PX;
  }

  /** @returns {Bookmark | undefined} Nothing while the reader follows the conversation. */
  get bookmark() {
    if (this.isPinned || !this.#anchor) return undefined;
    return { seq: Number(this.#anchor.seq), top: this.#anchor.top - this.#log.getBoundingClientRect().top };
  }

  /** @param {Bookmark} bookmark Its row must be in the log. */
  returnTo({ seq, top }) {
    this.isPinned = false;
    this.#anchor = { seq: String(seq), top: top + this.#log.getBoundingClientRect().top, isMarked: false };
    this.#restore();
  }

  pin() {
    this.isPinned = true;
    this.#restore();
  }

  /** Stays where the log is now, whatever comes. */
  unpin() {
    this.isPinned = false;
    this.#remember();
  }

  /**
   * Scrolls to a row and stays there.
   * @param {HTMLElement} row
   * @param {number} shareAbove How much of the log's spare height goes above the row.
   */
  show({ offsetTop, offsetHeight }, shareAbove) {
    this.#log.scrollTop = offsetTop - Math.max(0, this.#log.clientHeight - offsetHeight) * shareAbove;
    this.unpin();
  }

  /** @param {() => void} change To the log's content. */
  keepThrough(change) {
    // The reader may have scrolled since the last event.
    this.#noticeScroll();
    change();
    this.#restore();
  }

  #noticeScroll() {
    // A change of size can move the scroll position too, and that is not the reader's doing.
    if (this.#size !== this.#measure()) this.#restore();
    else if (this.#scrollTop !== this.#log.scrollTop) this.#settleHere();
  }

  #settleHere() {
    // The smallest move up must count, or a busy room would pull back a reader who scrolls slowly.
    const isLeaving = this.#log.scrollTop < this.#scrollTop && this.#pixelsBelow() > 1;
    this.isPinned = this.isAtBottom && !isLeaving && this.#isAtEnd();
    this.#remember();
  }

  /** The anchor is the linked message if that is in view, or else the first row that starts in view. */
  #remember() {
    const view = this.#log.getBoundingClientRect();
    const anchors = [...this.#log.querySelectorAll("[data-seq]")].map((row) => ({
      seq: row.getAttribute("data-seq") ?? "",
      top: part(".text", row).getBoundingClientRect().top,
      isMarked: row.classList.contains("marked"),
    }));
    const inView = anchors.filter(({ top }) => top >= view.top && top < view.bottom);
    const covering = anchors.findLast(({ top }) => top < view.top);
    this.#anchor = inView.find(({ isMarked }) => isMarked) ?? inView[0] ?? covering;
    this.#look();
  }

  #restore() {
    const anchor = this.#anchor;
    const text = anchor && this.#log.querySelector(`[data-seq="${anchor.seq}"] .text`);
    if (this.isPinned) {
      this.#log.scrollTop = this.#log.scrollHeight;
    } else if (text) {
      const view = this.#log.getBoundingClientRect();
      const top = anchor.isMarked ? Math.max(view.top, Math.min(anchor.top, view.bottom - MARKED_PX)) : anchor.top;
      const shift = Math.round(text.getBoundingClientRect().top - top);
      // Setting the position, even to what it is, would stop a smooth scroll.
      if (shift !== 0) this.#log.scrollTop += shift;
    } else {
      this.#remember();
    }
    this.#look();
  }

  #look() {
    this.#scrollTop = this.#log.scrollTop;
    this.#size = this.#measure();
  }

  #measure() {
    return `${this.#log.clientWidth} ${this.#log.clientHeight} ${this.#log.scrollHeight}`;
  }

  #pixelsBelow() {
    return this.#log.scrollHeight - this.#log.clientHeight - this.#log.scrollTop;
  }
}
