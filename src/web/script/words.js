// Names and figures as text. Nothing here touches the document or the network.
// The scripts in this directory are joined into one module, in the order that mod.rs gives.

const NAME = /^[a-z0-9][a-z0-9_-]{0,47}$/;
const NAME_RULE = "1 to 48 of a to z, 0 to 9, - and _, starting with a letter or digit";
const DID_PREFIX = "did:key:";
const DID = /^did:key:z6Mk[1-9A-HJ-NP-Za-km-z]{44}$/;
const EVENTS_ROOM = "events";
const CLASS_PREFIXES = /^(?:(?:p|mb|d|e)-)*/;

/**
 * @param {string} name
 * @param {"p" | "mb" | "d" | "e"} marker
 */
function hasClass(name, marker) {
  const markers = CLASS_PREFIXES.exec(name)?.[0] ?? "";
  return markers.split("-").includes(marker);
}

/**
 * @param {string} room
 * @param {Access} access
 */
function describeClasses(room, { isUnknown, owner }) {
  if (room === EVENTS_ROOM) return "New rooms, as the server announces them";
  const labels = /** @type {const} */ ([
    ["p", "Unlisted"],
    ["mb", "Mailbox"],
    ["d", owner ? `Owned by ${authorLabel(owner)}` : isUnknown ? "" : "No owner"],
    ["e", "Messages expire"],
  ]);
  return labels.flatMap(([marker, label]) => (label && hasClass(room, marker) ? [label] : [])).join(" · ");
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
const shortTime = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle: "short", hourCycle: "h23" });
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

/** @param {number} seconds */
function agoLabel(seconds) {
  return seconds < 1 ? "just now" : `${durationLabel(Math.floor(seconds))} ago`;
}

/**
 * A wait in whole words. It is rounded up, so that whoever waits that long has waited enough.
 * @param {number} ms
 */
function waitWords(ms) {
  const seconds = Math.ceil(ms / 1000);
  if (seconds < 90) return counted(seconds, "second");
  const minutes = Math.ceil(seconds / 60);
  return minutes < 120 ? counted(minutes, "minute") : counted(Math.ceil(minutes / 60), "hour");
}

/**
 * A large count comes from a difference of seqs, which removed messages make too high, so it is not given.
 * @param {number} count
 */
function newMessagesLabel(count) {
  return count > 999 ? "Many new messages" : counted(count, "new message");
}

/**
 * Reads a typed nick as it is meant: `@Mary Ann` is `mary-ann`. The result may still be no name.
 * @param {string} typed
 */
function tidyNick(typed) {
  return typed.trim().toLowerCase().replace(/^[~@]/, "").replace(/\s+/g, "-");
}

/**
 * @param {string} text
 * @param {number} charsMax
 */
function shortened(text, charsMax) {
  // No code point takes more than two code units, so the rest of a long text need not be split.
  const chars = [...text.slice(0, 2 * charsMax + 1)];
  return chars.length > charsMax ? `${chars.slice(0, charsMax).join("")}…` : text;
}

function randomId() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}
