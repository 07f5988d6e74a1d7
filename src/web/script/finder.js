// The room filter: it searches every listed room by any part of its name, and offers to create one apart from that.

/** The server is asked once typing has paused for this long. */
const TYPING_PAUSE_MS = 300;

class RoomFinder {
  #input = pick("#room-filter", HTMLInputElement);
  #onChange;
  /** @type {RoomSummary[]} */
  #recent = [];
  /** @type {RoomSummary[]} What the server has found so far. */
  #found = [];
  /** @type {string | undefined} The name after which the server's search goes on, if it has not reached the end. */
  #nextAfter;
  /** @type {AbortController | undefined} Present while the server is being asked. */
  #search;
  /** Whether Enter was pressed before the search had its answer. */
  #opensWhenFound = false;

  /** @param {() => void} onChange Called when `matches` may have changed. */
  constructor(onChange) {
    this.#onChange = onChange;
    this.#input.addEventListener("input", () => this.#onInput());
    this.#input.addEventListener("keydown", (event) => {
      if (event.key !== "ArrowDown") return;
      event.preventDefault();
      focusFirst("#room-list button", "#room-create");
    });
    onSubmit("#room-finder", () => this.#onEnter());
    part("#room-create").addEventListener("click", () => this.go(typedHash("r", this.#input.value)));
    part("#room-more").addEventListener("click", () => spawn(this.#showMore()));
  }

  /** @returns {RoomSummary[] | undefined} The best first, or nothing while the filter is empty. */
  get matches() {
    const needle = this.#needle;
    if (!needle) return undefined;
    const known = [...new Map([...this.#recent, ...this.#found].map((summary) => [summary.room, summary])).values()];
    return [
      ...known.filter(({ room }) => room === needle),
      ...known.filter(({ room }) => room !== needle && room.includes(needle)),
      ...known.filter(({ room, topic }) => !room.includes(needle) && topic?.toLowerCase().includes(needle)),
    ];
  }

  /** @param {RoomSummary[]} recent They match at once, and by their topics too. */
  setRecent(recent) {
    this.#recent = recent;
    this.#render();
  }

  /** @param {string} hash */
  go(hash) {
    const wasFiltering = this.#needle !== "";
    this.#input.value = "";
    this.#onInput();
    navigate(hash);
    // Whoever typed a room's name will go on typing, and that is meant for the room.
    if (wasFiltering) focusFirst("#composer-text", "#log");
  }

  /** The room that the text would name, whether or not it exists. */
  get #typedRoom() {
    const route = parseRoute(typedHash("r", this.#input.value));
    return route.view === "room" ? route.room : undefined;
  }

  get #needle() {
    return this.#typedRoom ?? this.#input.value.trim().toLowerCase();
  }

  /** Whether the text is a link, a path or an unlisted name, and so means one room that no search need find. */
  get #isAddress() {
    const room = this.#typedRoom;
    return room !== undefined && (hasClass(room, "p") || /[/#]./.test(this.#input.value.trim()));
  }

  #onInput() {
    this.#search?.abort();
    this.#search = undefined;
    this.#found = [];
    this.#nextAfter = undefined;
    this.#opensWhenFound = false;
    if (/^[\w-]{1,48}$/.test(this.#needle)) spawn(this.#searchServer("", TYPING_PAUSE_MS));
    this.#render();
  }

  #onEnter() {
    const best = this.matches?.[0];
    if (this.#isAddress) this.go(typedHash("r", this.#input.value));
    else if (best && (best.room === this.#needle || !this.#search)) this.go(roomHash(best.room));
    else if (this.#search) this.#opensWhenFound = true;
    else focusFirst("#room-create");
  }

  async #showMore() {
    if (this.#search) return;
    const shown = this.matches?.length ?? 0;
    await this.#searchServer(this.#nextAfter ?? "", 0);
    itemsOf(part("#room-list"))
      .at(Math.min(shown, (this.matches?.length ?? 0) - 1))
      ?.focus();
  }

  /**
   * One request looks at a bounded number of names, so it can take several to find a page of matches.
   * @param {string} start
   * @param {number} delayMs
   */
  async #searchServer(start, delayMs) {
    this.#search = new AbortController();
    const { signal } = this.#search;
    const q = this.#needle;
    const wanted = this.#found.length + ROOMS_LISTED;
    this.#render();
    await pause(delayMs, signal);
    /** @type {string | undefined} */
    let after = start;
    while (after !== undefined && this.#found.length < wanted) {
      /** @type {{rooms: RoomSummary[], next: string | null}} */
      const { rooms, next } = await read("/rooms", { q, after, limit: ROOMS_LISTED }, signal);
      this.#found.push(...rooms);
      after = cursorOf(next);
      this.#render();
    }
    // The room of exactly this name may be on a later page, and must not be offered for creation.
    const exact = after !== undefined && !start ? await readSummary(q, signal) : undefined;
    if (exact) this.#found.push(exact);
    this.#nextAfter = after;
    this.#search = undefined;
    this.#render();
    if (this.#opensWhenFound) {
      this.#opensWhenFound = false;
      this.#onEnter();
    }
  }

  #render() {
    const room = this.#typedRoom;
    const exists = this.matches?.[0]?.room === room;
    const isOffered = room !== undefined && !exists && (this.#isAddress || !this.#search);
    part("#room-create").hidden = !isOffered;
    setText("#room-create", isOffered ? `${this.#isAddress ? "Open" : "Create the room"} ${room}` : "");
    part("#room-more").hidden = this.#nextAfter === undefined;
    part("#room-list").classList.toggle("ranked", Boolean(this.matches) && !this.#search && !this.#isAddress);
    setText("#room-search-status", this.#statusWords());
    this.#onChange();
  }

  #statusWords() {
    const count = this.matches?.length;
    if (count === undefined) return "";
    if (this.#search) return "Searching all listed rooms…";
    if (this.#nextAfter !== undefined) return `${counted(count, "room")} so far, and there may be more.`;
    if (count > 0) return `${counted(count, "room")} found.`;
    return `No listed room matches.${this.#typedRoom ? "" : ` A room's name is ${NAME_RULE}.`}`;
  }
}

/** @param {string | null} next The path of a listing's next page, if it has one. */
function cursorOf(next) {
  return next ? (new URL(next, location.origin).searchParams.get("after") ?? undefined) : undefined;
}
