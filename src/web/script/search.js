// The form that searches the open room or follows one author. What it asks for goes into the address.

class SearchForm {
  #toggle = part("#search-toggle");
  #text = pick("#search-text", HTMLInputElement);
  #author = pick("#search-author", HTMLInputElement);
  /** @type {RoomRoute | undefined} */
  #route;

  constructor() {
    this.#toggle.addEventListener("click", () => {
      if (!part("#search").hidden) return this.#close();
      this.#show(true);
      this.#text.focus();
    });
    part("#search-mentions").addEventListener("click", () => this.#go({ for: composer.nick }));
    part("#search-close").addEventListener("click", () => this.#close());
    part("#search").addEventListener("keydown", (event) => event.key === "Escape" && this.#close());
    part("#search").addEventListener("input", () => setText("#search-problem", ""));
    onSubmit("#search", () => this.#search());
  }

  /** @param {RoomRoute} route */
  open(route) {
    this.#route = route;
    this.#text.value = route.filter?.q ?? "";
    this.#author.value = route.filter?.from ?? "";
    this.#show(Boolean(route.filter));
    setText("#search-problem", "");
    // A post would not show among the results, so a search has no composer.
    part("#posting").hidden = Boolean(route.filter);
    setText("#search-summary", route.filter ? describeFilter(route.filter) : "");
  }

  /** @param {boolean} isShown */
  #show(isShown) {
    part("#search").hidden = !isShown;
    this.#toggle.ariaExpanded = String(isShown);
  }

  #close() {
    if (this.#route?.filter) navigateUp();
    this.#show(false);
    this.#toggle.focus();
  }

  #search() {
    const q = sweep(this.#text.value);
    const from = parseAuthor(this.#author.value);
    if ([...q].length > SEARCH_CHARS_MAX) {
      setText("#search-problem", `Search for ${SEARCH_CHARS_MAX} characters at most.`);
    } else if (from && !isAuthor(from)) {
      setText("#search-problem", "Give a nick or a whole did:key, or press an author's name above a message.");
    } else if (q || from) {
      this.#go({ q, from });
    } else {
      this.#close();
    }
  }

  /** @param {Filter} filter One search takes the place of another, so that the way back to the room stays short. */
  #go(filter) {
    if (this.#route) navigate(roomHash(this.#route.room, filter), { replace: Boolean(this.#route.filter) });
  }
}

/** @param {Filter} filter */
function describeFilter({ q, from = "", for: mentioned }) {
  const author = DID.test(from) ? `signed by ${from}` : `from anyone who writes as ~${from}`;
  const terms = [from && author, mentioned && `for @${mentioned} or @all`, q && `that contain “${q}”`];
  return `Messages ${terms.filter(Boolean).join(" ")}`;
}
