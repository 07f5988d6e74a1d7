// The notes view: one page of a namespace's keys, and the value of one of them.

const KEYS_LISTED = 200;

class NotesView {
  #path = pick("#notes-path", HTMLInputElement);
  #keys = part("#note-keys");
  #next = part("#notes-next");
  /** @type {NotesRoute} */
  #route = { view: "notes" };
  /** @type {string | undefined} The namespace whose keys are on show. */
  #listed;
  /** Where the next page starts. After the last page, that is the start again. */
  #nextAfter = "";

  constructor() {
    walkWithArrows(this.#keys);
    part("#notes-finder").addEventListener("submit", (event) => {
      event.preventDefault();
      const hash = typedHash("kv", this.#path.value);
      if (parseRoute(hash).view === "notes") {
        this.#listed = undefined;
        navigate(hash);
      } else {
        setText("#notes-status", `A namespace, and a key, is ${NAME_RULE}.`);
      }
    });
  }

  /**
   * @param {NotesRoute} route
   * @param {AbortSignal} signal
   */
  open(route, signal) {
    const { ns, key } = route;
    this.#route = route;
    this.#path.value = [ns, key].filter(Boolean).join("/");
    part("#note").hidden = !key;
    // Going from key to key keeps the page of keys, and the reader's place in it.
    if (!key || ns !== this.#listed) {
      this.#listed = undefined;
      this.#keys.replaceChildren();
      this.#next.hidden = true;
      setText("#notes-status", ns ? "Loading keys…" : "Namespaces are never listed, so type one. Try “topic”.");
      if (ns) spawn(this.#list(ns, "", signal));
    }
    markCurrent(this.#keys, key);
    if (!ns) return;
    this.#next.addEventListener("click", () => spawn(this.#list(ns, this.#nextAfter, signal)), { signal });
    if (key) spawn(showNote(ns, key, signal));
  }

  /**
   * @param {string} ns
   * @param {string} after
   * @param {AbortSignal} signal
   */
  async #list(ns, after, signal) {
    const params = { limit: KEYS_LISTED, after: after || undefined, format: "json" };
    /** @type {{keys: string[], next: string | null}} */
    const { keys, next } = (await read(`/kv/${ns}`, params, signal)).json;
    this.#listed = ns;
    this.#keys.replaceChildren(...keys.map((key) => keyRow(ns, key)));
    markCurrent(this.#keys, this.#route.key);
    this.#nextAfter = (next && keys.at(-1)) || "";
    this.#next.hidden = !next && !after;
    this.#next.textContent = next ? "Next keys" : "Back to the first keys";
    const extent = `${counted(keys.length, "key")}${after && ` after ${after}`}${next ? ", and more follow" : ""}`;
    setText("#notes-status", keys.length > 0 ? extent : `No listed notes in ${ns}.`).scrollIntoView({
      block: "nearest",
    });
    if (after) itemsOf(this.#keys)[0]?.focus();
  }
}

/**
 * @param {string} ns
 * @param {string} key
 */
function keyRow(ns, key) {
  const row = newRow("#key-row");
  const button = pick("button", HTMLButtonElement, row);
  button.textContent = button.value = key;
  button.addEventListener("click", () => navigate(`#kv/${ns}/${key}`));
  return row;
}

/**
 * @param {string} ns
 * @param {string} key
 * @param {AbortSignal} signal
 */
async function showNote(ns, key, signal) {
  setText("#note-name", `${ns}/${key}`);
  setText("#note-value", "");
  setText("#note-status", "Loading…");
  const { status, text } = await read(`/kv/${ns}/${key}`, { format: "raw" }, signal, { mayBeMissing: true });
  setText("#note-status", status === 200 ? "" : "There is no such note. It was never written, or it has expired.");
  setText("#note-value", status === 200 ? text : "");
}
