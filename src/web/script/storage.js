// What the page keeps across reloads: in one store that all tabs of an origin share, and in one for this tab alone.

class Store {
  #open;
  /**
   * What the browser would not store, because site data is blocked or full. It lasts until the next reload.
   * @type {Map<string, string>}
   */
  #unstored = new Map();

  /** @param {() => Storage} open */
  constructor(open) {
    this.#open = open;
  }

  /** @param {string} key */
  recall(key) {
    return this.#unstored.get(key) ?? this.#use((storage) => storage.getItem(key)) ?? "";
  }

  /** @param {string} prefix */
  recallAll(prefix) {
    const keys = new Set([...(this.#use(Object.keys) ?? []), ...this.#unstored.keys()]);
    const values = [...keys].filter((key) => key.startsWith(prefix)).map((key) => this.recall(key));
    return values.filter(Boolean);
  }

  /**
   * @param {string} key
   * @param {string} value An empty one removes the key.
   */
  keep(key, value) {
    this.#unstored.set(key, value);
    this.#use((storage) => {
      if (value) storage.setItem(key, value);
      else storage.removeItem(key);
      this.#unstored.delete(key);
    });
  }

  /** @param {string} key */
  survivesReload(key) {
    return !this.#unstored.has(key);
  }

  /**
   * A browser that blocks site data throws on any use of its storage.
   * @template T
   * @param {(storage: Storage) => T} use
   */
  #use(use) {
    try {
      return use(this.#open());
    } catch {
      return undefined;
    }
  }
}

const browserStore = new Store(() => localStorage);
const tabStore = new Store(() => sessionStorage);

/**
 * Text that has not been sent yet. Each tab keeps its own, so that no other can erase it. The latest is kept for
 * all tabs too, so that it outlasts the closing of its tab.
 */
class Draft {
  #key;
  /** Another tab's draft, which this tab never showed and has written over in the shared store. */
  #displaced = "";
  /** What this tab has last shown or kept. */
  text;

  /** @param {string} key */
  constructor(key) {
    this.#key = key;
    this.text = tabStore.recall(key) || browserStore.recall(key);
    tabStore.keep(key, this.text);
  }

  /** @param {string} text An empty one ends the draft. */
  keep(text) {
    const shared = browserStore.recall(this.#key);
    if (shared !== this.text) this.#displaced = shared;
    browserStore.keep(this.#key, text || this.#displaced);
    tabStore.keep(this.#key, text);
    this.text = text;
  }
}
