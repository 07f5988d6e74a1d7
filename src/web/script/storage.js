// What the page keeps across reloads. All tabs of one origin share it.

/**
 * What the browser would not store, because site data is blocked or full. It lasts as long as the tab.
 * @type {Map<string, string>}
 */
const unstored = new Map();

/**
 * A browser that blocks site data throws on any use of its storage.
 * @template T
 * @param {(storage: Storage) => T} use
 */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return undefined;
  }
}

/** @param {string} key */
function recall(key) {
  return unstored.get(key) ?? withStorage((storage) => storage.getItem(key)) ?? "";
}

/**
 * @param {string} key
 * @param {string} value An empty one removes the key.
 */
function keep(key, value) {
  unstored.set(key, value);
  withStorage((storage) => {
    if (value) storage.setItem(key, value);
    else storage.removeItem(key);
    unstored.delete(key);
  });
}

/** @param {string} key */
function survivesReload(key) {
  return !unstored.has(key);
}

/** @param {string} prefix */
function recallAll(prefix) {
  const keys = new Set([...(withStorage(Object.keys) ?? []), ...unstored.keys()]);
  const values = [...keys].filter((key) => key.startsWith(prefix)).map(recall);
  return values.filter(Boolean);
}
