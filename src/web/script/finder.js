// The room filter: it searches every listed room by any part of its name, and offers to create one apart from that.
// Enter opens only a room that exists, or an address, so a typo followed by a sentence goes nowhere.

class RoomFinder {
  #input = pick("#room-filter", HTMLInputElement);
  #scroller = part(".room-scroller");
  #onChange;
  /** @type {RoomSummary[]} */
  #recent = [];
  /** @type {RoomSummary[]} What the server has found so far. */
  #found = [];
  /** Whether the text is the name of an unlisted room that has been posted in. */
  #isUnlistedFound = false;
  /** @type {string | undefined} The name after which the server's search goes on, if it has not reached the end. */
  #nextAfter;
  /** @type {AbortController | undefined} Present while the server is being asked. */
  #search;
  /** Whether Enter was pressed before the search had its answer, and the reader has done nothing since. */
  #opensWhenFound = false;

  /** @param {() => void} onChange Called when `matches` may have changed. */
  constructor(onChange) {
    this.#onChange = onChange;
    this.#input.addEventListener("input", () => this.#setText(this.#input.value));
    for (const event of ["focusout", "pointerdown", "hashchange"]) {
      window.addEventListener(event, () => (this.#opensWhenFound = false));
    }
    part(".sidebar").addEventListener("keydown", (event) => this.#onArrow(event));
    onSubmit("#room-finder", () => this.#onEnter());
    part("#room-create").addEventListener("click", () => this.go(this.#address ?? roomHash(this.#name)));
    part("#room-more").addEventListener("click", () => spawn(this.#showMore()));
  }

  /** @returns {RoomSummary[] | undefined} The best first, or nothing while the filter is empty. */
  get matches() {
    const name = this.#name;
    const words = this.#words;
    if (words.length === 0) return undefined;
    const known = [...new Map([...this.#recent, ...this.#found].map((summary) => [summary.room, summary])).values()];
    const hasWords = (/** @type {string} */ text) => words.every((word) => text.includes(word));
    const ranked = [
      ...known.filter(({ room }) => room === name),
      ...known.filter(({ room }) => hasWords(room)),
      ...known.filter(({ topic }) => hasWords(topic?.toLowerCase() ?? "")),
    ];
    return [...new Set(ranked)];
  }

  /** @param {RoomSummary[]} recent They match at once, and by their topics too. */
  setRecent(recent) {
    this.#recent = recent;
    this.#render();
  }

  /**
   * Where the list is a view of its own, Back returns to its search and to the place in it.
   * @param {AbortSignal} signal
   */
  resume(signal) {
    const place = keepPlace("rooms", signal, () => ({ text: this.#input.value, top: this.#scroller.scrollTop }));
    if (!place) return;
    this.#setText(place.text);
    this.#scroller.scrollTop = place.top;
  }

  /** @param {string} hash */
  go(hash) {
    const wasFiltering = this.#words.length > 0;
    navigate(hash);
    if (!wasFiltering) return;
    this.#setText("");
    // Whoever typed a room's name will go on typing, and that is meant for the room.
    if (!composer.takeFocus()) focusView();
  }

  /** The place that the text names, if it is a link or a path and so needs no search. */
  get #address() {
    return addressHash(this.#input.value);
  }

  get #words() {
    const route = parseRoute(this.#address ?? "");
    const text = route.view === "room" ? route.room : this.#input.value.toLowerCase().replace(/^\s*[#/]/, "");
    return text.split(/\s+/).filter(Boolean);
  }

  /** The room that the words would name, whether or not it exists or the name is valid. */
  get #name() {
    return this.#words.join("-");
  }

  /** @param {string} text */
  #setText(text) {
    if (this.#input.value !== text) this.#input.value = text;
    this.#search?.abort();
    this.#search = undefined;
    this.#found = [];
    this.#isUnlistedFound = false;
    this.#nextAfter = undefined;
    this.#opensWhenFound = false;
    if (/^[\w-]{1,48}$/.test(this.#name)) spawn(this.#searchServer("", TYPING_PAUSE_MS));
    this.#render();
    this.#scroller.scrollTop = 0;
  }

  #onEnter() {
    const address = this.#address;
    const best = this.#isUnlistedFound ? this.#name : this.matches?.[0]?.room;
    if (address) this.go(address);
    else if (best && (best === this.#name || !this.#search)) this.go(roomHash(best));
    else this.#opensWhenFound = this.#search !== undefined;
  }

  /**
   * The arrows go round from the filter through the matches and the buttons below them.
   * @param {KeyboardEvent} event
   */
  #onArrow(event) {
    const step = arrowStep(event, "ArrowUp", "ArrowDown");
    if (!step) return;
    const buttons = [...this.#scroller.querySelectorAll("button")].filter((button) => !button.hidden);
    const stops = [this.#input, ...buttons];
    const at = stops.findIndex((stop) => stop === event.target);
    if (at < 0) return;
    event.preventDefault();
    focusInView(stops.at((at + step) % stops.length));
  }

  async #showMore() {
    if (this.#search) return;
    const shown = this.matches?.length ?? 0;
    await this.#searchServer(this.#nextAfter ?? "", 0);
    // The reader may have gone on to write somewhere.
    if (!isFocusLost() && document.activeElement !== part("#room-more")) return;
    const items = itemsOf(part("#room-list"));
    focusInView(items[shown] ?? items.at(-1));
  }

  /**
   * One request looks at a bounded number of names, so it can take several to find a page of matches.
   * @param {string} start
   * @param {number} delayMs
   */
  async #searchServer(start, delayMs) {
    this.#search = new AbortController();
    const { signal } = this.#search;
    const name = this.#name;
    // The server takes one word, and `matches` applies the others.
    const q = this.#words.reduce((longest, word) => (word.length > longest.length ? word : longest));
    const wanted = this.#found.length + ROOMS_LISTED;
    this.#render();
    await pause(delayMs, signal);
    if (NAME.test(name) && hasClass(name, "p") && rights.readsRoom(name)) {
      this.#isUnlistedFound = (await read(`/r/${name}`, { limit: 1 }, signal)).head_seq > 0;
    }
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
    const exact = after !== undefined && !start ? await readSummary(name, signal) : undefined;
    if (exact) this.#found.push(exact);
    this.#nextAfter = after;
    this.#search = undefined;
    this.#render();
    if (this.#opensWhenFound) this.#onEnter();
  }

  #render() {
    const offer = this.#offerWords();
    setText("#room-create", offer).hidden = !offer;
    part("#room-more").hidden = this.#nextAfter === undefined;
    const opensBest = Boolean(this.matches) && !this.#search && !this.#address && !this.#isUnlistedFound;
    part("#room-list").classList.toggle("ranked", opensBest);
    setText("#room-search-status", this.#statusWords(offer));
    this.#onChange();
  }

  /** What the button below the matches does. It is empty if there is nothing to offer. */
  #offerWords() {
    const name = this.#name;
    if (this.matches?.[0]?.room === name) return "";
    if (this.#address) return parseRoute(this.#address).view === "room" ? `Open ${name}` : "Open this link";
    if (this.#isUnlistedFound) return `Open ${name}`;
    return NAME.test(name) && !this.#search && rights.writesRoom(name) ? `Create the room ${name}` : "";
  }

  /** @param {string} offer */
  #statusWords(offer) {
    const count = this.matches?.length;
    if (count === undefined || this.#address) return "";
    if (this.#search) return "Searching all listed rooms…";
    if (this.#isUnlistedFound) return "An unlisted room has this name.";
    if (this.#nextAfter !== undefined) return `${counted(count, "room")} so far, and there may be more.`;
    if (count > 0) return `${counted(count, "room")} found.`;
    if (offer) return "No room matches. To create it, use the button below.";
    return `No room matches.${NAME.test(this.#name) ? "" : ` A room's name is ${NAME_RULE}.`}`;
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
