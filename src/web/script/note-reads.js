// Reading one note, and saying how old it is, who wrote it and how long it will last.

const CLOCK_TICK_MS = 1000;
const PREVIEW_CHARS = 200;

/**
 * @typedef {object} Note
 * @property {string} ns
 * @property {string} key
 * @property {number} rev 0 if there is no such note.
 * @property {string | null} value
 * @property {number | null} age_seconds
 * @property {number | null} expires_in_seconds
 * @property {string} [by] On a private server, the name of the token that wrote it.
 * @property {number} readAt When the reply came, which the two times count from.
 * @property {boolean} [isUnreadable] The server has the note, and finds it damaged.
 */

/**
 * @param {Omit<Note, "readAt">} note As the server has just sent it.
 * @returns {Note}
 */
function received(note) {
  return { ...note, readAt: Date.now() };
}

/**
 * @param {string} ns
 * @param {string} key
 */
function absentNote(ns, key) {
  return received({ ns, key, rev: 0, value: null, age_seconds: null, expires_in_seconds: null });
}

/**
 * @param {string} ns
 * @param {string} key
 * @returns {Note}
 */
function unreadableNote(ns, key) {
  return { ...absentNote(ns, key), isUnreadable: true };
}

/**
 * @param {string} ns
 * @param {string} key
 * @param {AbortSignal} signal
 * @param {Note} [known] With this, the read is held until the note changes.
 */
async function readNote(ns, key, signal, known) {
  const options = { poll: known !== undefined, givesUpOn: "cannot_read" };
  const note = await read(`/kv/${ns}/${key}`, { rev: known?.rev ?? 0 }, signal, options);
  return note ? received(note) : unreadableNote(ns, key);
}

/**
 * Reports a note at once, and then each change. It is for the notes that `/watch` leaves out: unlisted ones, and those
 * that describe rooms.
 * @param {string} ns
 * @param {string} key
 * @param {AbortSignal} signal
 * @param {(note: Note) => unknown} report
 */
async function followNote(ns, key, signal, report) {
  /** @type {Note | undefined} */
  let known;
  for (;;) {
    const note = await readNote(ns, key, signal, known);
    if (note.rev !== known?.rev || note.isUnreadable !== known.isUnreadable) await report(note);
    known = note;
  }
}

/** @param {Note} note */
function ageSeconds({ age_seconds, readAt }) {
  return (age_seconds ?? 0) + (Date.now() - readAt) / 1000;
}

/** @param {Note} note */
function leaseSecondsLeft({ expires_in_seconds, readAt }) {
  return expires_in_seconds === null ? undefined : expires_in_seconds - (Date.now() - readAt) / 1000;
}

/** @param {Note} note The `ttl` that it was written with, if any. */
function leaseSeconds({ age_seconds, expires_in_seconds }) {
  return expires_in_seconds === null ? undefined : (age_seconds ?? 0) + expires_in_seconds;
}

/**
 * Only the server knows whether a lease was renewed, so one whose time has run out here is never called expired.
 * @param {Note} note
 */
function leaseLabel(note) {
  const secondsLeft = leaseSecondsLeft(note);
  if (secondsLeft === undefined) return "";
  return secondsLeft > 0 ? `expires in ${durationLabel(secondsLeft)}` : "due for renewal";
}

/**
 * @param {Note | undefined} note
 * @param {ParentNode} within What holds the elements for its age, its writer and its lease.
 */
function showNoteFacts(note, within) {
  const isPresent = note !== undefined && note.value !== null;
  const lease = note?.isUnreadable ? "unreadable" : isPresent ? leaseLabel(note) : "";
  setText(".note-lease", lease, within).hidden = !lease;
  setText(".by", note?.by ? `by ${note.by}` : "", within).hidden = !note?.by;
  setText(".note-age", isPresent ? agoLabel(ageSeconds(note)) : "", within);
}

/**
 * @param {Note} one
 * @param {Note} other
 */
function inKeyOrder(one, other) {
  return one.key < other.key ? -1 : 1;
}
