// Which notes are tasks, and which of those are blocked or held, by the same rules as the server's `/take`.

const HOLD_SUFFIX = "-held";
const TASK_NEEDS_BYTES_MAX = 4096;
const TASK_WORD = /^(todo|done)(?![\p{Alphabetic}\p{N}_-])/iu;
const NEEDS_WORDS = /\sneeds:(\S*)/g;

/**
 * @typedef {"todo" | "blocked" | "held" | "done"} Column
 * @typedef {{word: string, text: string, needs: string[], hasTooManyNeeds: boolean}} TaskValue
 * @typedef {object} Task
 * @property {Note} note
 * @property {string} text The value without its first word and its needs.
 * @property {Column} column
 * @property {Note} [hold]
 * @property {string} [obstacle] Why it is blocked.
 */

/** @type {WeakMap<Note, TaskValue>} A board is sorted again at each change, when nearly every note is as it was. */
const taskValues = new WeakMap();

/**
 * @param {Note} note
 * @returns {TaskValue} Its word is `todo`, `done` or empty.
 */
function taskValueOf(note) {
  const known = taskValues.get(note);
  if (known) return known;
  const value = sweep(note.value ?? "");
  const word = TASK_WORD.exec(value)?.[0].toLowerCase() ?? "";
  const lists = [...value.matchAll(NEEDS_WORDS)].map(([, list = ""]) => `${list.replace(/[.;]+$/, "")},`).join("");
  const rest = value.slice(word.length).replace(NEEDS_WORDS, "");
  const parsed = {
    word,
    text: rest.replace(/^[\s:]+/, ""),
    needs: lists.split(",").filter(Boolean),
    hasTooManyNeeds: new TextEncoder().encode(lists).length > TASK_NEEDS_BYTES_MAX,
  };
  taskValues.set(note, parsed);
  return parsed;
}

/** @param {Note} note */
function isTodo(note) {
  return taskValueOf(note).word === "todo";
}

/** @param {Note | undefined} note */
function isDone(note) {
  return note !== undefined && taskValueOf(note).word === "done";
}

/** @param {string} ns */
function canHoldTasks(ns) {
  return NAME.test(ns) && !ROOM_NAMESPACES.includes(ns);
}

/** @param {string} key A longer key leaves no room for the suffix, and the hold of `p` would be unlisted. */
function canBeHeld(key) {
  return NAME.test(key + HOLD_SUFFIX) && !hasClass(key + HOLD_SUFFIX, "p");
}

/**
 * A finished board has no task left, but one note that says `done` among many others does not make a board.
 * @param {Note[]} notes
 */
function looksLikeBoard(notes) {
  const others = notes.filter((note) => !isDone(note) && !note.key.endsWith(HOLD_SUFFIX));
  return notes.some(isTodo) || notes.filter(isDone).length > others.length;
}

/**
 * @param {Note} note
 * @param {Map<string, Note>} notes All of its namespace.
 * @returns {Task | undefined} Nothing if the note neither is nor was a task.
 */
function taskOf(note, notes) {
  const { word, text } = taskValueOf(note);
  if (word === "done") return { note, text, column: "done" };
  // A damaged note may have been a task, so the server counts it as one.
  const mayBeTask = note.isUnreadable && !note.key.endsWith(HOLD_SUFFIX);
  if (word !== "todo" && !mayBeTask) return undefined;
  const hold = notes.get(note.key + HOLD_SUFFIX);
  if (hold && !note.isUnreadable) return { note, text, column: "held", hold };
  const obstacle = obstacleOf(note, notes);
  return obstacle ? { note, text, column: "blocked", obstacle } : { note, text, column: "todo" };
}

/**
 * @param {Note} note
 * @param {Map<string, Note>} notes
 * @returns {string} Empty if nothing blocks the task.
 */
function obstacleOf(note, notes) {
  const { needs, hasTooManyNeeds } = taskValueOf(note);
  if (note.isUnreadable) return "Unreadable: this note is damaged on the server.";
  if (!canBeHeld(note.key)) return "No agent can take it under this key. Give it a shorter one.";
  if (hasTooManyNeeds) return "Its list of needs is too long.";
  const unmet = needs.filter((need) => !isDone(notes.get(need)));
  const names = unmet.map((need) => (notes.has(need) ? need : `${need} (no such task)`));
  return unmet.length > 0 ? `Needs ${names.join(", ")}` : "";
}

/** @param {string} value A task's. Only its first word changes, so that the board still says what was done. */
function doneValue(value) {
  return value.replace(/todo/i, "done");
}

/**
 * A key that follows the highest numbered one, with as many digits, since tasks are taken in the order of their keys.
 * @param {string[]} keys
 */
function nextTaskKey(keys) {
  let highest = { stem: "t", digits: "000" };
  for (const key of keys) {
    const [, stem = "", digits] = /^(.*?)(\d{1,9})$/.exec(key) ?? [];
    if (digits && Number(digits) >= Number(highest.digits)) highest = { stem, digits };
  }
  return highest.stem + String(Number(highest.digits) + 1).padStart(highest.digits.length, "0");
}
