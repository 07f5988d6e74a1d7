// An open room: which of its messages to fetch, and when.

const PAGE_MESSAGES = 80;
/** A poll takes the newest this many. In a room that outruns it, the rest are a scroll away. */
const POLL_MESSAGES = 100;
/** Shown after a permalink's message. This many of the longest messages still fit in one reply with it. */
const CONTEXT_MESSAGES = 40;
const ANNOUNCED_CHARS = 200;

class Conversation {
  #room;
  #signal;
  #timeline;
  /** The newest seq that is known to exist, and so the poll's cursor. */
  #headSeq = 0;
  /** The window lacks nothing up to this seq. Below `#headSeq`, newer messages are waiting outside it. */
  #throughSeq = 0;
  /** The head when the reader was last at the bottom. */
  #seenSeq = 0;
  /** @type {number | null} */
  #oldestSeq = null;
  #isLoaded = false;
  #isPaging = false;
  #isHeld = true;

  /**
   * @param {RoomRoute} route
   * @param {AbortSignal} signal Aborted when the reader leaves.
   */
  constructor({ room, seq }, signal) {
    this.#room = room;
    this.#signal = signal;
    this.#timeline = new Timeline(room, signal, () => this.#settle());
    setText("#room-name", room);
    setText("#room-notice", "");
    part("#room-copy").addEventListener("click", () => copyPermalink(`#r/${room}`), { signal });
    part("#jump").addEventListener("click", () => spawn(this.#jumpToLatest()), { signal });
    window.addEventListener("trouble", () => this.#showState(), { signal });
    document.addEventListener("visibilitychange", () => this.#noteAbsence(), { signal });
    this.#settle();
    spawn(this.#follow(seq));
  }

  /**
   * Shows the reader's own message from the reply to its write, which costs no read.
   * @param {RoomView} view
   */
  showPosted(view) {
    if (this.#signal.aborted || !this.#isLoaded) return;
    this.#leavePermalink();
    this.#absorb(view, true);
  }

  get #isFollowing() {
    return this.#timeline.isAtBottom && this.#throughSeq >= this.#headSeq;
  }

  get #hasOlder() {
    return (this.#timeline.firstSeq ?? 0) > (this.#oldestSeq ?? Infinity);
  }

  /**
   * @param {Params} params
   * @param {boolean} [poll]
   * @returns {Promise<RoomView>}
   */
  async #read(params, poll) {
    const query = { limit: PAGE_MESSAGES, ...params, format: "json" };
    return (await read(`/r/${this.#room}`, query, this.#signal, { poll })).json;
  }

  /** @param {number | undefined} seq */
  async #follow(seq) {
    await (seq ? this.#loadAround(seq) : this.#loadLatest());
    for (;;) {
      const since = this.#headSeq;
      const view = await this.#read({ since, limit: POLL_MESSAGES }, true);
      this.#isHeld = view.wait_held !== false && settings.max_wait > 0;
      if (view.head_seq >= since) {
        this.#announce(view.messages.filter((message) => message.seq > this.#headSeq));
        this.#absorb(view, this.#isFollowing);
      } else {
        setText("#room-notice", "This room has started afresh: the server no longer has the messages that were here.");
        await this.#loadLatest();
      }
    }
  }

  async #loadLatest() {
    this.#show(await this.#read({}));
    this.#timeline.scrollToBottom();
    this.#settle();
  }

  /** @param {number} seq */
  async #loadAround(seq) {
    const view = await this.#read({ before: seq + CONTEXT_MESSAGES + 1 });
    if (!view.messages.some((message) => message.seq === seq)) {
      const fate = seq > view.head_seq ? "has not been posted in this room" : "is no longer retained";
      setText("#room-notice", `Message #${seq} ${fate}.${view.oldest_seq ? " These are the latest messages." : ""}`);
      return this.#loadLatest();
    }
    this.#timeline.markedSeq = seq;
    this.#show(view);
    this.#timeline.scrollToMarked();
    this.#settle();
  }

  /** @param {RoomView} view Becomes the whole window. */
  #show(view) {
    this.#isLoaded = true;
    this.#headSeq = this.#seenSeq = view.head_seq;
    this.#oldestSeq = view.oldest_seq;
    this.#timeline.replace(view.messages);
    this.#throughSeq = this.#timeline.lastSeq ?? view.head_seq;
    roomList.noteMessage(this.#room, view.head_seq);
  }

  /**
   * Takes in the newest messages, as far as the window has room for them without disturbing the reader.
   * @param {RoomView} view
   * @param {boolean} follow Whether to end at the bottom, whatever that pushes out.
   */
  #absorb(view, follow) {
    const fresh = view.messages.filter((message) => message.seq > this.#throughSeq);
    const joinsOn = fresh[0]?.seq === this.#throughSeq + 1;
    if (joinsOn) this.#timeline.append(follow ? fresh : fresh.slice(0, this.#timeline.spareRows));
    else if (follow && fresh.length > 0) this.#timeline.replace(fresh);
    if (follow) this.#timeline.scrollToBottom();
    this.#throughSeq = Math.max(this.#throughSeq, this.#timeline.lastSeq ?? 0);
    this.#oldestSeq = view.oldest_seq;
    const newest = view.messages.at(-1);
    if (newest && newest.seq > this.#headSeq) {
      this.#headSeq = newest.seq;
      roomList.noteMessage(this.#room, newest.seq);
    }
    this.#settle();
  }

  async #loadOlder() {
    const before = this.#timeline.firstSeq;
    const view = await this.#read({ before });
    if (before !== this.#timeline.firstSeq) return;
    const lastSeq = this.#timeline.lastSeq;
    this.#timeline.prepend(view.messages);
    if (this.#timeline.lastSeq !== lastSeq) this.#throughSeq = this.#timeline.lastSeq ?? 0;
    this.#oldestSeq = view.messages.length > 0 ? view.oldest_seq : null;
  }

  async #loadNewer() {
    const after = this.#throughSeq;
    const view = await this.#read({ after });
    if (after !== this.#throughSeq) return;
    this.#timeline.append(view.messages);
    this.#throughSeq = view.messages.at(-1)?.seq ?? Math.max(this.#headSeq, view.head_seq);
    this.#headSeq = Math.max(this.#headSeq, this.#throughSeq);
  }

  async #jumpToLatest() {
    this.#leavePermalink();
    part("#log").focus({ preventScroll: true });
    if (this.#throughSeq < this.#headSeq) await this.#loadLatest();
    else this.#timeline.scrollToBottom();
  }

  /** Keeps a reload from going back to a message that the reader has moved on from. */
  #leavePermalink() {
    history.replaceState(null, "", `#r/${this.#room}`);
    setText("#room-notice", "");
  }

  #noteAbsence() {
    if (document.hidden && this.#headSeq > 0) this.#timeline.firstUnreadSeq = this.#headSeq + 1;
  }

  /** @param {Message[]} messages */
  #announce(messages) {
    const newest = messages.at(-1);
    if (!newest) return;
    const lead = messages.length > 1 ? `${counted(messages.length, "new message")}, the last from ` : "";
    setText("#announcer", `${lead}${authorLabel(newest.from)}: ${newest.text.slice(0, ANNOUNCED_CHARS)}`);
  }

  /** Brings everything around the rows up to date, and fetches more if the reader is near an end. */
  #settle() {
    this.#timeline.setStart(this.#startWords());
    if (this.#isFollowing) this.#seenSeq = this.#headSeq;
    const unseen = this.#headSeq - this.#seenSeq;
    part("#jump").hidden = this.#isFollowing || !this.#isLoaded;
    setText("#jump-text", unseen > 0 ? counted(unseen, "new message") : "Jump to latest");
    this.#showState();
    if (this.#isPaging) return;
    if (this.#hasOlder && this.#timeline.isNearTop) spawn(this.#page(this.#loadOlder()));
    else if (this.#throughSeq < this.#headSeq && this.#timeline.isNearBottom) spawn(this.#page(this.#loadNewer()));
  }

  /** @param {Promise<void>} loading */
  async #page(loading) {
    this.#isPaging = true;
    await loading;
    this.#isPaging = false;
    this.#settle();
  }

  #startWords() {
    const first = this.#timeline.firstSeq;
    if (!this.#isLoaded) return "Loading messages…";
    if (this.#hasOlder) return "Loading earlier messages…";
    if (first === 1) return `This is the start of ${this.#room}.`;
    if (first) return "Earlier messages are no longer retained.";
    if (this.#headSeq > 0) return "This room's messages are no longer retained. New ones will appear here.";
    return "Nothing has been said here yet. The first message creates the room.";
  }

  #showState() {
    const connected = this.#isHeld ? "Live" : "Polling";
    const state = troubles.size > 0 ? "Waiting" : this.#isLoaded ? connected : "Loading";
    const label = setText("#room-state", state);
    label.dataset.state = state;
    label.title = state === "Polling" ? "The server is not holding this page's requests, so messages can be late." : "";
  }
}
