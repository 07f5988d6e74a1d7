// What every view needs from the document: typed look-ups, list keys, the clipboard and cancellable waits.

const TOAST_MS = 2500;
/** A long toast stays for as long as it takes to read. */
const TOAST_MS_PER_CHAR = 80;
/** A filter is applied once typing has paused for this long. */
const TYPING_PAUSE_MS = 300;
/** For work that lasts as long as the page. */
const FOREVER = new AbortController().signal;

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @param {ParentNode} [within]
 * @returns {T}
 */
function pick(selector, type, within = document) {
  const found = within.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`the page has no ${type.name} at ${selector}`);
  return found;
}

/**
 * @param {string} selector
 * @param {ParentNode} [within]
 */
function part(selector, within) {
  return pick(selector, HTMLElement, within);
}

/**
 * The one way that text enters the page. Unchanged text is left alone, which keeps a selection in it and keeps a
 * live region from repeating itself.
 * @param {string} selector
 * @param {string} text
 * @param {ParentNode} [within]
 */
function setText(selector, text, within) {
  const element = part(selector, within);
  if (element.textContent !== text) element.textContent = text;
  return element;
}

/** @param {string} selector A template that holds one list item. */
function newRow(selector) {
  return part("li", document.importNode(pick(selector, HTMLTemplateElement).content, true));
}

/**
 * Makes these the list's rows. Taking a row out, even to put it straight back, would swallow a click that is under
 * way on it, so a row that is already in its place is left alone.
 * @param {HTMLElement} list
 * @param {HTMLElement[]} rows
 */
function showRows(list, rows) {
  const focused = document.activeElement;
  const wanted = new Set(/** @type {Element[]} */ (rows));
  for (const row of [...list.children]) if (!wanted.has(row)) row.remove();
  let next = list.firstElementChild;
  for (const row of rows) {
    if (row === next) next = row.nextElementSibling;
    else list.insertBefore(row, next);
  }
  if (focused instanceof HTMLElement && list.contains(focused)) focused.focus({ preventScroll: true });
}

/** Whether the keyboard has nowhere to go on from, as when the control that had the focus has been hidden. */
function isFocusLost() {
  const focused = document.activeElement;
  return !focused || focused === document.body || !focused.checkVisibility();
}

/** @param {string[]} selectors The first that is on show gets the focus. */
function focusFirst(...selectors) {
  const candidates = selectors.map((selector) => document.querySelector(selector));
  const shown = candidates.find((element) => element?.checkVisibility());
  if (shown instanceof HTMLElement) shown.focus({ preventScroll: true });
}

/** @param {HTMLElement | undefined} element */
function focusInView(element) {
  element?.focus({ preventScroll: true });
  element?.scrollIntoView({ block: "nearest" });
}

/**
 * @param {KeyboardEvent} event
 * @param {string} back
 * @param {string} forward
 * @returns {number} -1 or 1 if the key is one of those two, with no modifier, and else 0.
 */
function arrowStep(event, back, forward) {
  if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey || event.isComposing) return 0;
  return { [back]: -1, [forward]: 1 }[event.key] ?? 0;
}

/**
 * @param {string} selector A form.
 * @param {() => void} act
 */
function onSubmit(selector, act) {
  part(selector).addEventListener("submit", (event) => {
    event.preventDefault();
    act();
  });
}

/**
 * @param {HTMLInputElement} input
 * @param {() => void} act It is dropped if the reader goes elsewhere first.
 */
function onTypingPause(input, act) {
  let timer = 0;
  input.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(act, TYPING_PAUSE_MS);
  });
  window.addEventListener("hashchange", () => clearTimeout(timer));
}

/** @param {ParentNode} list */
function itemsOf(list) {
  return [...list.querySelectorAll("button")].filter((button) => "item" in button.dataset);
}

/**
 * Lets the arrow keys walk a list, so that its hundreds of buttons need not be tab stops.
 * @param {HTMLElement} list
 * @param {(items: HTMLElement[]) => HTMLElement | undefined} [entry] Where to start when no item has the focus.
 */
function walkWithArrows(list, entry = (items) => items[0]) {
  list.addEventListener("keydown", (event) => {
    const step = arrowStep(event, "ArrowUp", "ArrowDown");
    if (!step) return;
    event.preventDefault();
    const items = itemsOf(list);
    const at = items.findIndex((item) => item.closest("li")?.contains(document.activeElement));
    focusInView(at < 0 ? entry(items) : items[at + step]);
  });
}

/**
 * Marks the item whose value is open, and makes it the list's one tab stop.
 * @param {ParentNode} list
 * @param {string | undefined} value
 */
function markCurrent(list, value) {
  const items = itemsOf(list);
  const stop = items.find((item) => item.value === value) ?? items[0];
  for (const item of items) {
    item.setAttribute("aria-current", String(item.value === value));
    item.tabIndex = item === stop ? 0 : -1;
  }
}

/**
 * Asks before something that cannot be undone.
 * @param {string} question
 * @param {string} action The label of the button that goes ahead.
 * @returns {Promise<boolean>}
 */
function confirmed(question, action) {
  const dialog = pick("#confirm-dialog", HTMLDialogElement);
  setText("#confirm-question", question);
  setText("#confirm-yes", action);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((answer) => {
    dialog.addEventListener("close", () => answer(dialog.returnValue === "yes"), { once: true });
  });
}

let toastTimer = 0;

/** @param {string} text */
function toast(text) {
  setText("#toast", text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => setText("#toast", ""), Math.max(TOAST_MS, text.length * TOAST_MS_PER_CHAR));
}

/**
 * @param {string} text
 * @param {string} confirmation
 * @param {string} [advice] What must be done to the text before it works.
 */
async function copyText(text, confirmation, advice = "") {
  try {
    await navigator.clipboard.writeText(text);
    toast(`${confirmation}${advice && `. ${advice}`}`);
  } catch {
    // Browsers give a page the clipboard only over HTTPS or on localhost, and many instances are neither.
    const field = pick("#copy-text", HTMLInputElement);
    field.value = text;
    setText("#copy-advice", advice);
    pick("#copy-dialog", HTMLDialogElement).showModal();
    field.select();
  }
}

/**
 * Waits for a time, or until one of the named events reaches the window. Rejects once the signal is aborted.
 * @param {number} ms May be Infinity.
 * @param {AbortSignal} signal
 * @param {string[]} [events]
 */
async function pause(ms, signal, events = []) {
  signal.throwIfAborted();
  if (ms <= 0) return;
  const over = new AbortController();
  let timer = 0;
  await new Promise((wake) => {
    if (ms < Infinity) timer = setTimeout(wake, ms);
    signal.addEventListener("abort", wake, { signal: over.signal });
    for (const event of events) window.addEventListener(event, wake, { signal: over.signal });
  });
  clearTimeout(timer);
  over.abort();
  signal.throwIfAborted();
}

/**
 * Lets work run on by itself. Being cancelled is how most of it ends; any other failure still reaches the console.
 * @param {Promise<unknown>} work
 */
function spawn(work) {
  work.catch((/** @type {unknown} */ error) => {
    if (!(error instanceof DOMException && error.name === "AbortError")) reportError(error);
  });
}
