// An open room, or a search of one: which of its messages belong in the timeline, and when to fetch them.

/** Shown on each side of a message that is gone to. This many of the longest still fit in one reply with it. */
const CONTEXT_MESSAGES = 40;
const ANNOUNCED_CHARS = 200;
/** The stream says nothing of removals, so the messages on show are read again after this many polls. */
const POLLS_PER_RECHECK = 4;

class Conversation {
  #route;
  #signal;
  #feed;
  #place;
  #timeline;
  /** The timeline lacks nothing from the first of these seqs through the second. */
  #fromSeq = 0;
  #throughSeq = 0;
  /** Nothing below this seq is retained. */
  #oldestSeq = 1;
  /** How many messages have come since the reader was last at the end. */
  #unseen = 0;
  /** Where the next check for removals starts, if the rows were too large for the last one to read them all. */
  #recheckedSeq = 0;
  #isLoaded = false;
  /** @type {AbortController | undefined} The one load that is under way. */
  #loading;
  /** @type {Bookmark | "end" | undefined} Where to open the room, if not where the address says. */
  #start;

  /**
   * @param {RoomRoute} route
   * @param {AbortSignal} signal Aborted when the reader leaves.
   */
  constructor(route, signal) {
    this.#route = route;
    this.#signal = signal;
    this.#feed = new Feed(route, signal, {
      onNews: (news) => this.#onNews(news),
      onRestart: () => this.#onRestart(),
      onState: () => this.#showState(),
    });
    const isAtEnd = () => this.#isAtEnd;
    this.#place = new Place(signal, isAtEnd, () => this.#settle());
    this.#timeline = new Timeline(route, this.#place);
    setText("#room-name", route.room).title = route.room;
    setText("#room-notice", "");
    this.#listen();
    this.#settle();
    // A reader who leaves before the room has loaded keeps the place that they had.
    this.#start = keepPlace("log", signal, () => (this.#isLoaded ? (this.#place.bookmark ?? "end") : this.#start));
    spawn(this.#open());
  }

  jumpToLatest() {
    // A reload should not go back to a message that the reader has moved on from.
    history.replaceState(history.state, "", roomHash(this.#route.room, this.#route.filter));
    setText("#room-notice", "");
    this.#start = "end";
    this.#loading?.abort();
    this.#loading = undefined;
    this.#place.pin();
    this.#settle();
  }

  /** @param {Outgoing} outgoing */
  shows({ from, text, afterSeq = Infinity }) {
    return this.#timeline.messages.some((shown) => shown.seq > afterSeq && shown.from === from && shown.text === text);
  }

  get #isAtEnd() {
    return this.#throughSeq >= this.#feed.headSeq;
  }

  get #hasOlder() {
    return this.#fromSeq > this.#oldestSeq;
  }

  #listen() {
    const { room, filter } = this.#route;
    const signal = this.#signal;
    const jump = () => {
      part("#log").focus({ preventScroll: true });
      this.jumpToLatest();
    };
    const onKey = (/** @type {KeyboardEvent} */ event) => {
      // The browser's own End would stop at the last row that is loaded.
      if (event.key !== "End" || event.shiftKey) return;
      event.preventDefault();
      jump();
    };
    const onPosted = (/** @type {Event} */ event) => {
      const view = /** @type {CustomEvent} */ (event).detail;
      if (view.room === room && !filter && this.#isLoaded) this.#feed.takePosted(view);
    };
    part("#room-copy").addEventListener("click", () => copyPermalink(roomHash(room, filter)), { signal });
    part("#jump").addEventListener("click", jump, { signal });
    part("#log").addEventListener("keydown", onKey, { signal });
    window.addEventListener("posted", onPosted, { signal });
    for (const event of ["nick", "identity"]) window.addEventListener(event, () => this.#timeline.remark(), { signal });
    window.addEventListener("trouble", () => this.#showState(), { signal });
  }

  async #open() {
    const view = (await this.#openAround()) ?? (await this.#loadLatest(this.#signal));
    this.#isLoaded = true;
    spawn(this.#feed.follow(view.head_seq));
    this.#noteHead();
    this.#settle();
    for (;;) {
      await pauseForPolls(POLLS_PER_RECHECK, this.#signal);
      await this.#recheck();
    }
  }

  /** Goes to where the reader was, or else to the linked message. It returns nothing if they belong at the end. */
  async #openAround() {
    const start = this.#start;
    this.#timeline.markedSeq = this.#route.seq ?? 0;
    const seq = start === "end" ? undefined : (start?.seq ?? this.#route.seq);
    if (seq === undefined) return undefined;
    const after = Math.max(0, seq - CONTEXT_MESSAGES - 1);
    const view = await this.#feed.read({ after, limit: 2 * CONTEXT_MESSAGES + 1 });
    // A post that was made meanwhile has taken the reader to the end.
    if (this.#start !== start) return undefined;
    const nearest = view.messages.find((message) => message.seq >= seq);
    if (!nearest || (!start && nearest.seq !== seq)) {
      const fate = seq > view.head_seq ? "has not been posted in this room" : "is no longer retained";
      setText("#room-notice", `Message #${seq} ${fate}.${view.oldest_seq ? " These are the latest messages." : ""}`);
      return undefined;
    }
    this.#timeline.replace(view.messages);
    this.#noteStart(view);
    this.#throughSeq = view.last_seq;
    if (typeof start === "object") this.#place.returnTo({ ...start, seq: nearest.seq });
    else this.#place.show(part("#messages .marked"), 1 / 2);
    return view;
  }

  /** @param {AbortSignal} signal */
  async #loadLatest(signal) {
    const view = await this.#feed.read({}, signal);
    this.#timeline.replace(view.messages);
    this.#noteStart(view);
    this.#throughSeq = view.head_seq;
    this.#place.pin();
    return view;
  }

  /** @param {AbortSignal} signal */
  async #loadOlder(signal) {
    const before = this.#fromSeq;
    const view = await this.#feed.read({ before }, signal);
    // Older rows push the newest ones out, and the reader may have gone back to those meanwhile.
    if (before !== this.#fromSeq || !this.#place.isNearTop) return;
    const { lastSeq } = this.#timeline;
    this.#timeline.prepend(view.messages);
    this.#noteStart(view);
    if (lastSeq && lastSeq !== this.#timeline.lastSeq) this.#throughSeq = this.#timeline.lastSeq ?? 0;
  }

  /** @param {AbortSignal} signal */
  async #loadNewer(signal) {
    const after = this.#throughSeq;
    const view = await this.#feed.read({ after }, signal);
    if (after === this.#throughSeq) this.#append(view.messages, view.last_seq);
  }

  /** @param {RoomView} view The one that the timeline now starts with. */
  #noteStart(view) {
    // A search may have looked further back than its first match.
    this.#fromSeq = view.searched?.[0] ?? view.first_seq ?? 0;
    this.#oldestSeq = view.oldest_seq ?? view.head_seq + 1;
  }

  /**
   * Adds as many messages as fit without disturbing the reader.
   * @param {Message[]} messages All that there are between `#throughSeq` and `throughSeq`.
   * @param {number} throughSeq
   */
  #append(messages, throughSeq) {
    const fitting = this.#place.isPinned ? messages : messages.slice(0, this.#timeline.spareRows);
    const firstSeq = this.#timeline.firstSeq ?? fitting[0]?.seq;
    if (fitting.length > 0) this.#timeline.append(fitting);
    if (firstSeq !== this.#timeline.firstSeq) this.#fromSeq = this.#timeline.firstSeq ?? 0;
    this.#throughSeq = fitting.length === messages.length ? throughSeq : (fitting.at(-1)?.seq ?? this.#throughSeq);
  }

  /** Takes what the timeline lacks from the feed's recent messages, if they are enough. */
  #catchUpWithFeed() {
    const { recent, recentAfterSeq, headSeq } = this.#feed;
    if (this.#throughSeq >= recentAfterSeq) {
      const fresh = recent.filter(({ seq }) => seq > this.#throughSeq);
      this.#append(fresh, headSeq);
    } else if (this.#place.isPinned && recent.length >= PAGE_MESSAGES) {
      this.#timeline.replace(recent);
      this.#fromSeq = recentAfterSeq + 1;
      this.#throughSeq = headSeq;
    }
  }

  /** Drops or changes the rows whose messages have been removed, redacted or have expired. */
  async #recheck() {
    await whenVisible(this.#signal);
    const rest = this.#timeline.messages.filter(({ seq }) => seq > this.#recheckedSeq);
    const messages = rest.length > 0 ? rest : this.#timeline.messages;
    // This read would make the feed forget messages that a load under way will need.
    if (!messages[0] || this.#loading) return;
    const after = messages[0].seq - 1;
    const view = await this.#feed.read({ after, limit: messages.length });
    this.#recheckedSeq = view.last_seq < (messages.at(-1)?.seq ?? 0) ? view.last_seq : 0;
    const stored = new Map(view.messages.map((message) => [message.seq, message]));
    this.#oldestSeq = view.oldest_seq ?? view.head_seq + 1;
    this.#timeline.revise((message) => {
      if (message.seq < this.#oldestSeq) return undefined;
      return message.seq > after && message.seq <= view.last_seq ? stored.get(message.seq) : message;
    });
    this.#settle();
  }

  /** @param {News} news */
  #onNews({ messages, count, wasAway }) {
    const firstUnread = wasAway ? messages[0] : undefined;
    const wasPinned = this.#place.isPinned;
    if (firstUnread) this.#timeline.unread = { seq: firstUnread.seq, count };
    if (firstUnread) this.#place.unpin();
    this.#unseen += count;
    this.#noteHead();
    this.#announce(messages, count);
    this.#settle();

    // A reader who comes back starts at the first message that they missed.
    const unreadRow = firstUnread && wasPinned && this.#timeline.elementOf(firstUnread.seq);
    if (unreadRow) {
      this.#place.show(unreadRow, 1 / 4);
      if (this.#place.isAtBottom && this.#isAtEnd) this.#place.pin();
      this.#settle();
    }
    pendingList.render();
  }

  #onRestart() {
    this.#timeline.replace([]);
    // No seq is this low, so nothing that comes can seem to follow on from the old rows.
    this.#throughSeq = -1;
    this.#noteHead();
    this.jumpToLatest();
    setText("#room-notice", "This room has started afresh: the server no longer has the messages that were here.");
  }

  #noteHead() {
    const { room, filter } = this.#route;
    const { headSeq } = this.#feed;
    // A search shows only some of a room, so the rest stays unread.
    if (!filter) roomList.noteRead(room, headSeq);
    outbox.noteHead(room, headSeq);
    composer.noteHead(headSeq);
  }

  /**
   * @param {Message[]} messages
   * @param {number} count
   */
  #announce(messages, count) {
    const newest = messages.at(-1);
    if (!newest) return;
    const quote = `${authorLabel(newest.from)}: ${newest.text.slice(0, ANNOUNCED_CHARS)}`;
    setText("#announcer", count > 1 ? `${newMessagesLabel(count)}. ${quote}` : quote);
  }

  /** Brings the rows and everything around them up to date, and starts the load that the reader's place calls for. */
  #settle() {
    if (this.#isLoaded && !this.#isAtEnd) this.#catchUpWithFeed();
    this.#timeline.setStart(this.#startWords());
    const seesEnd = this.#isAtEnd && this.#place.isAtBottom;
    if (seesEnd) this.#unseen = 0;
    part("#jump").hidden = seesEnd || !this.#isLoaded;
    const jumpWords = this.#unseen > 0 ? newMessagesLabel(this.#unseen) : "Jump to latest";
    setText("#jump-text", this.#place.isPinned ? "Loading the latest…" : jumpWords);
    this.#showState();
    if (this.#isLoaded && !this.#loading) this.#loadWhatIsNeeded();
  }

  #loadWhatIsNeeded() {
    const { isPinned, isNearTop, isNearBottom } = this.#place;
    // A full timeline that shows both of its ends would otherwise slide back and forth for ever.
    const showsBothEnds = isNearTop && isNearBottom && this.#timeline.isFull;
    if (isPinned && !this.#isAtEnd) spawn(this.#load(this.#loadLatest));
    else if (showsBothEnds) return;
    else if (this.#hasOlder && isNearTop) spawn(this.#load(this.#loadOlder));
    else if (!this.#isAtEnd && isNearBottom && this.#timeline.spareRows > 0) spawn(this.#load(this.#loadNewer));
  }

  /** @param {(signal: AbortSignal) => Promise<unknown>} load */
  async #load(load) {
    this.#loading = new AbortController();
    await load.call(this, AbortSignal.any([this.#signal, this.#loading.signal]));
    this.#loading = undefined;
    this.#settle();
  }

  #startWords() {
    const { room, filter } = this.#route;
    const first = this.#timeline.firstSeq;
    if (filter && (!this.#isLoaded || this.#hasOlder)) return "Searching…";
    if (filter) return first ? "No earlier message matches." : "No message matches yet. New ones will appear here.";
    if (!this.#isLoaded) return "Loading messages…";
    if (this.#hasOlder) return "Loading earlier messages…";
    if (first === 1) return `This is the start of ${room}.`;
    if (first) return "Earlier messages are no longer retained.";
    if (this.#feed.headSeq > 0) return "This room's messages are no longer retained. New ones will appear here.";
    return "Nothing has been said here yet. The first message creates the room.";
  }

  #showState() {
    showStreamState("#room-state", this.#feed.state);
  }
}
