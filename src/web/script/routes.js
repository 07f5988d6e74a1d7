// What the part of the address after `#` names, and the moves between such places.

const SEARCH_CHARS_MAX = 256;

/**
 * @typedef {{q: string, from: string}} Filter An empty string is no condition.
 * @typedef {{view: "room", room: string, seq?: number, filter?: Filter}} RoomRoute
 * @typedef {object} NotesRoute
 * @property {"notes"} view
 * @property {string} [ns]
 * @property {string} [key]
 * @property {string} prefix
 * @property {string[]} trail The cursor of each page after the first, up to the one on show.
 * @typedef {RoomRoute | NotesRoute | {view: "home" | "rooms" | "connect" | "key" | "unknown"}} Route
 */

/**
 * @param {string} hash The part of an address from its `#` on.
 * @returns {Route}
 */
function parseRoute(hash) {
  // A link pasted into a sentence often takes the sentence's punctuation along.
  const [path = "", query] = hash.replace(/^#?\/?|[/.,;)]+$/g, "").split(/\/?\?(.*)/s);
  const params = new URLSearchParams(query);
  const [kind, ...names] = path.split("/").map(parseSegment);
  if (names.length > 2) return { view: "unknown" };
  if (kind === "r") return parseRoomRoute(names, params);
  if (kind === "kv") return parseNotesRoute(names, params);
  if (names.length > 0) return { view: "unknown" };
  if (kind === "rooms" || kind === "connect" || kind === "key") return { view: kind };
  return { view: kind ? "unknown" : "home" };
}

/**
 * Names are in lower case, but the case of a DID matters.
 * @param {string} segment
 */
function parseSegment(segment) {
  const did = segment.replace(/%3A/gi, ":");
  return DID.test(did) ? did : segment.toLowerCase();
}

/**
 * @param {string[]} names
 * @param {URLSearchParams} params
 * @returns {Route}
 */
function parseRoomRoute([room = "", seq], params) {
  if (!NAME.test(room)) return { view: "unknown" };
  if (seq !== undefined) {
    const isSeq = /^\d{1,15}$/.test(seq) && Number(seq) > 0;
    return isSeq ? { view: "room", room, seq: Number(seq) } : { view: "unknown" };
  }
  const q = params.get("q") ?? "";
  const from = parseSegment(params.get("from") ?? "");
  if ([...q].length > SEARCH_CHARS_MAX || (from && !isAuthor(from))) return { view: "unknown" };
  return { view: "room", room, filter: q || from ? { q, from } : undefined };
}

/**
 * @param {string[]} names
 * @param {URLSearchParams} params
 * @returns {Route}
 */
function parseNotesRoute([ns, key], params) {
  if (ns !== undefined && !NAME.test(ns) && !DID.test(ns)) return { view: "unknown" };
  if (key !== undefined && !NAME.test(key)) return { view: "unknown" };
  return { view: "notes", ns, key, prefix: params.get("prefix") ?? "", trail: params.getAll("after") };
}

/** @param {string} from */
function isAuthor(from) {
  return NAME.test(from) || DID.test(from);
}

/** @param {[string, string][]} pairs Those with an empty value are left out. */
function routeQuery(pairs) {
  const query = String(new URLSearchParams(pairs.filter(([, value]) => value)));
  // A full stop at the end of a link would be taken for a sentence's.
  return query && `?${query.replaceAll(".", "%2E").replaceAll("%3A", ":")}`;
}

/**
 * @param {string} room
 * @param {Filter} [filter]
 */
function roomHash(room, filter) {
  return `#r/${room}${routeQuery(Object.entries(filter ?? {}))}`;
}

/** @param {NotesRoute} route */
function notesHash({ ns, key, prefix, trail }) {
  const path = ["#kv", ns, key].filter(Boolean).join("/");
  const cursors = trail.map((after) => /** @type {[string, string]} */ (["after", after]));
  return path + routeQuery([["prefix", prefix], ...cursors]);
}

/**
 * Reads what someone typed or pasted as a place: `Lobby`, `#lobby`, `/r/lobby` or a whole address.
 * @param {"r" | "kv"} kind
 * @param {string} typed
 * @returns {string} The hash that it stands for, which may name nothing.
 */
function typedHash(kind, typed) {
  const lead = new RegExp(`^(?:https?://[^/]+(?:/t/[^/]+)?(?:/humans/?)?)?#?/?(?:${kind}/)?`, "i");
  return `#${kind}/${typed.trim().replace(lead, "")}`;
}

/**
 * Where the back arrow leads from a place.
 * @param {Route} route
 */
function parentHash(route) {
  if (route.view === "room" && route.filter) return roomHash(route.room);
  if (route.view === "notes" && route.key) return notesHash({ ...route, key: undefined });
  return "#rooms";
}

/**
 * Goes to a place, or opens it afresh if it is the current one. Its view is on show when this returns.
 * @param {string} hash
 * @param {{replace?: boolean}} [options]
 */
function navigate(hash, { replace = false } = {}) {
  if (replace || location.hash === hash) history.replaceState(history.state, "", hash);
  else history.pushState({ cameFrom: location.hash }, "", hash);
  window.dispatchEvent(new HashChangeEvent("hashchange"));
}

/** Adds nothing to the history, so that the browser's Back does not return to the place just left. */
function navigateUp() {
  const parent = parentHash(parseRoute(location.hash));
  if (history.state?.cameFrom === parent) history.back();
  else navigate(parent, { replace: true });
}
