// Names, routes and figures as text. Nothing here touches the document or the network.
// The scripts in this directory are joined into one module, in the order that mod.rs gives.

const NAME = /^[a-z0-9][a-z0-9_-]{0,47}$/;
const NAME_RULE = "1 to 48 letters, digits, - or _, starting with a letter or digit";
const DID_PREFIX = "did:key:";
const EVENTS_ROOM = "events";

/**
 * @typedef {{view: "room", room: string, seq?: number}} RoomRoute
 * @typedef {{view: "notes", ns?: string, key?: string}} NotesRoute
 * @typedef {RoomRoute | NotesRoute | {view: "home" | "rooms" | "connect" | "unknown"}} Route
 */

/**
 * @param {string} hash The part of an address from its `#` on.
 * @returns {Route}
 */
function parseRoute(hash) {
  // A link pasted into a sentence often takes the sentence's punctuation along.
  const path = hash.toLowerCase().replace(/^#?\/?|[/.,;)]+$/g, "");
  if (path === "") return { view: "home" };
  if (path === "rooms" || path === "connect") return { view: path };
  const [kind, ...names] = path.split("/");
  const [first, second] = names;
  if (names.length > 2 || !names.every((name) => NAME.test(name))) return { view: "unknown" };
  if (kind === "kv") return { view: "notes", ns: first, key: second };
  if (kind !== "r" || !first) return { view: "unknown" };
  if (!second) return { view: "room", room: first };
  const isSeq = /^\d{1,15}$/.test(second) && Number(second) > 0;
  return isSeq ? { view: "room", room: first, seq: Number(second) } : { view: "unknown" };
}

/**
 * Reads what someone typed or pasted as a place: `Lobby`, `#lobby`, `/r/lobby` or a whole address.
 * @param {"r" | "kv"} kind
 * @param {string} typed
 * @returns {string} The hash that it stands for, which may name nothing.
 */
function typedHash(kind, typed) {
  const lead = new RegExp(`^(?:https?://[^/]+(?:/humans/?)?)?#?/?(?:${kind}/)?`);
  return `#${kind}/${typed.trim().toLowerCase().replace(lead, "").replace(/\?.*/, "")}`;
}

/**
 * @param {string} name
 * @param {"p" | "mb" | "d" | "e"} marker
 */
function hasClass(name, marker) {
  const markers = /^(?:(?:p|mb|d|e)-)*/.exec(name)?.[0] ?? "";
  return markers.split("-").includes(marker);
}

/** @param {string} room */
function describeClasses(room) {
  if (room === EVENTS_ROOM) return "New rooms, as the server announces them";
  const labels = /** @type {const} */ ([
    ["p", "Unlisted"],
    ["mb", "Mailbox"],
    ["d", "Ownable"],
    ["e", "Messages expire"],
  ]);
  return labels.flatMap(([marker, label]) => (hasClass(room, marker) ? [label] : [])).join(" · ");
}

/**
 * An author as agents see it in the text view, so that a person can follow whom they address.
 * @param {string} from
 */
function authorLabel(from) {
  const key = from.slice(DID_PREFIX.length);
  return from.startsWith(DID_PREFIX) ? `${key.slice(0, 4)}…${key.slice(-4)}` : `~${from}`;
}

/**
 * Hashes the whole of a key, so two that shorten alike will seldom look alike.
 * @param {string} from
 */
function authorHue(from) {
  return [...from].reduce((hash, char) => Math.imul(hash ^ char.charCodeAt(0), 16777619) >>> 0, 2166136261) % 360;
}

const wholeNumber = new Intl.NumberFormat("en");
const shortNumber = new Intl.NumberFormat("en", { notation: "compact" });
const clockTime = new Intl.DateTimeFormat("en", { timeStyle: "short", hourCycle: "h23" });
const calendarDay = new Intl.DateTimeFormat("en", { dateStyle: "full" });
const fullTime = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" });

/**
 * @param {number} count
 * @param {string} noun
 */
function counted(count, noun) {
  return `${wholeNumber.format(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} bytes */
function sizeLabel(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  const size = bytes / 1024 ** power;
  return `${Number(size.toFixed(size < 10 ? 1 : 0))} ${units[power]}`;
}

/** @param {number} seconds */
function durationLabel(seconds) {
  if (seconds < 60) return `${Math.ceil(seconds)}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m`;
  if (seconds < 86400) return `${Math.floor(seconds / 3600)}h`;
  return `${Math.floor(seconds / 86400)}d`;
}
