// Moves between places, and what each entry of the browser's history remembers: the way that led to it, and where
// the reader was in it.

const TRAIL_ENTRIES_MAX = 20;
const PLACES_KEPT_MAX = 100;
const PLACES_STORAGE_KEY = "technocore-chat.places";

/**
 * @typedef {object} Entry
 * @property {string} id
 * @property {string[]} trail The hashes of the entries before it, the nearest first.
 */

/** @returns {Entry} */
function currentEntry() {
  if (!history.state?.id) history.replaceState({ id: randomId(), trail: [] }, "");
  return history.state;
}

/**
 * Goes to a place, or opens it afresh if it is the current one. Its view is on show when this returns.
 * @param {string} hash
 * @param {{replace?: boolean}} [options]
 */
function navigate(hash, { replace = false } = {}) {
  const { trail } = currentEntry();
  const id = randomId();
  if (replace || location.hash === hash) history.replaceState({ id, trail }, "", hash);
  else history.pushState({ id, trail: [location.hash, ...trail].slice(0, TRAIL_ENTRIES_MAX) }, "", hash);
  window.dispatchEvent(new HashChangeEvent("hashchange"));
}

/**
 * Goes up a level. If the reader came from there it goes back, so that they find their place again, and so that the
 * browser's Back does not return to what they have just left.
 */
function navigateUp() {
  const route = parseRoute(location.hash);
  const { trail } = currentEntry();
  const steps = 1 + trail.findIndex((hash, at) => isWayUp(route, parseRoute(hash), at === 0));
  if (steps > 0) history.go(-steps);
  else navigate(parentHash(route), { replace: true });
}

/**
 * @param {Route} route
 * @param {Route} earlier
 * @param {boolean} isLatest Whether `earlier` is the entry just before.
 */
function isWayUp(route, earlier, isLatest) {
  // Signing in is a detour, often from a room that no list would lead back to.
  if (route.view === "key") return isLatest;
  if (route.view === "room" && earlier.view === "room" && earlier.room === route.room) {
    return route.filter ? !earlier.filter : isLatest && route.seq !== undefined && earlier.filter !== undefined;
  }
  if (route.view === "notes" && route.key) return earlier.view === "notes" && notesHash(earlier) === parentHash(route);
  return earlier.view === "rooms" && parentHash(route) === "#rooms";
}

/** @param {Route} route */
function parentHash(route) {
  if (route.view === "room" && route.filter) return roomHash(route.room);
  if (route.view === "notes" && route.key) return notesHash({ ...route, key: undefined });
  return "#rooms";
}

/**
 * Keeps the reader's place in one part of the page with the current entry, when they leave it or reload.
 * @template T
 * @param {string} name The part.
 * @param {AbortSignal} signal Aborted when the reader leaves.
 * @param {() => T} describe Where the reader is now.
 * @returns {T | undefined} Where they were when they last left this entry.
 */
function keepPlace(name, signal, describe) {
  const key = `${name} ${currentEntry().id}`;
  /** @type {() => Map<string, T>} */
  const recallPlaces = () => new Map(JSON.parse(tabStore.recall(PLACES_STORAGE_KEY) || "[]"));
  const save = () => {
    const places = recallPlaces();
    places.delete(key);
    places.set(key, describe());
    tabStore.keep(PLACES_STORAGE_KEY, JSON.stringify([...places].slice(-PLACES_KEPT_MAX)));
  };
  signal.addEventListener("abort", save);
  window.addEventListener("pagehide", save, { signal });
  return recallPlaces().get(key) ?? undefined;
}
