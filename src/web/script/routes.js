// What the part of the address after `#` names.

const SEARCH_CHARS_MAX = 256;

/**
 * @typedef {{q?: string, from?: string, for?: string}} Filter An empty string is no condition.
 * @typedef {{view: "room", room: string, seq?: number, filter?: Filter}} RoomRoute
 * @typedef {object} NotesRoute
 * @property {"notes"} view
 * @property {string} [ns]
 * @property {string} [key]
 * @property {"board" | "list"} [as] With neither, the namespace's notes decide.
 * @property {string} [prefix] Of the keys in a list.
 * @property {string} [after] The key after which a list's page starts.
 * @property {string} [q] What the tasks on a board must hold.
 * @property {string} [files] The namespace of a board's reserved files, if it is not the usual one.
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
  const from = parseAuthor(params.get("from") ?? "");
  const mentioned = tidyNick(params.get("for") ?? "");
  const isValid =
    [...q].length <= SEARCH_CHARS_MAX && (!from || isAuthor(from)) && (!mentioned || NAME.test(mentioned));
  if (!isValid) return { view: "unknown" };
  return { view: "room", room, filter: q || from || mentioned ? { q, from, for: mentioned } : undefined };
}

/**
 * @param {string[]} names
 * @param {URLSearchParams} params
 * @returns {Route}
 */
function parseNotesRoute([ns, key], params) {
  if (ns !== undefined && !NAME.test(ns) && !DID.test(ns)) return { view: "unknown" };
  if (key !== undefined && !NAME.test(key)) return { view: "unknown" };
  const given = (/** @type {string} */ name) => params.getAll(name).at(-1) || undefined;
  const as = /** @type {const} */ (["board", "list"]).find((form) => form === given("as"));
  const files = given("files");
  if (files !== undefined && !NAME.test(files)) return { view: "unknown" };
  return { view: "notes", ns, key, as, prefix: given("prefix"), after: given("after"), q: given("q"), files };
}

/** @param {string} typed A DID, or a nick as the page shows it or as someone might type it. */
function parseAuthor(typed) {
  return DID.test(typed.trim()) ? typed.trim() : tidyNick(typed);
}

/** @param {string} from */
function isAuthor(from) {
  return NAME.test(from) || DID.test(from);
}

/** @param {Record<string, string | undefined>} params Those with no value are left out. */
function routeQuery(params) {
  const pairs = Object.entries(params).flatMap(([name, value]) => (value ? [[name, value]] : []));
  const query = String(new URLSearchParams(pairs));
  // A full stop at the end of a link would be taken for a sentence's.
  return query && `?${query.replaceAll(".", "%2E").replaceAll("%3A", ":")}`;
}

/**
 * @param {string} room
 * @param {Filter} [filter]
 */
function roomHash(room, filter) {
  return `#r/${room}${routeQuery(filter ?? {})}`;
}

/** @param {NotesRoute} route */
function notesHash({ ns, key, as, prefix, after, q, files }) {
  const path = ["#kv", ns, key].filter(Boolean).join("/");
  return path + routeQuery({ as, prefix, after, q, files });
}

/**
 * Reads a link or a path, with or without its scheme and host: `/r/lobby`, `#connect`, `host/humans#kv/board`.
 * @param {string} typed
 * @returns {string | undefined} Nothing if it is neither. So `lobby` and `#lobby` are just names.
 */
function addressHash(typed) {
  const link = typed.trim();
  const hash = /#.*/.exec(link)?.[0] ?? /(?:^|\/)((?:r|kv)\/.*)/i.exec(link)?.[1]?.replace(/^/, "#");
  const view = hash && parseRoute(hash).view;
  return view === "unknown" || view === "home" ? undefined : hash;
}

/** @param {string | null} next The path of a listing's next page, if it has one. */
function cursorOf(next) {
  return next ? (new URL(next, location.origin).searchParams.get("after") ?? undefined) : undefined;
}
