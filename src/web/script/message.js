// One message as a row of the timeline.

const FOLD_CHARS = 1000;
/** This much of a folded message shows even on a narrow screen. */
const UNFOLDED_CHARS = 60;

/** @typedef {{message: Message, sent: Date, element: HTMLElement}} Row */

/**
 * @param {RoomRoute} route
 * @param {Message} message
 * @returns {Row}
 */
function messageRow({ room, filter }, message) {
  const { seq, ts, text } = message;
  const element = newRow("#message-row");
  const sent = new Date(ts);
  element.dataset.seq = String(seq);
  element.classList.toggle("redacted", Boolean(message.redacted));
  showAuthor(room, message, element);
  // An imported record may carry a time that does not parse.
  if (!Number.isNaN(sent.getTime())) {
    setText("time", clockTime.format(sent), element).title = fullTime.format(sent);
    part("time", element).setAttribute("datetime", sent.toISOString());
  }
  setText(".seq", `#${seq}`, element);

  const permalink = part(".permalink", element);
  permalink.setAttribute("aria-label", `Copy link to message #${seq}`);
  permalink.title = "Copy link";
  permalink.addEventListener("click", () => copyPermalink(`#r/${room}/${seq}`));

  const inRoom = part(".in-room", element);
  if (filter) inRoom.addEventListener("click", () => navigate(`#r/${room}/${seq}`));
  else inRoom.remove();

  const expand = part(".expand", element);
  expand.hidden = text.length <= FOLD_CHARS;
  setFolded(element, !expand.hidden);
  expand.addEventListener("click", () => {
    setFolded(element, !element.classList.contains("folded"));
    element.scrollIntoView({ block: "nearest" });
  });

  const row = { message, sent, element };
  showText(row, filter);
  return row;
}

/**
 * Shows a message's text, with what a search has matched and where it mentions the reader.
 * @param {Row} row
 * @param {Filter | undefined} filter
 */
function showText({ message: { from, text }, element }, filter) {
  const mentions = composer.isOwn(from) ? [] : findMentions(text, composer.nick);
  const spans = [...findMatches(text, filter?.q ?? ""), ...mentions];
  showMarked(part(".text", element), text, spans);
  element.classList.toggle("mentions", mentions.length > 0);
  if (spans.some(({ end }) => end > UNFOLDED_CHARS)) setFolded(element, false);
}

/**
 * @param {HTMLElement} element
 * @param {boolean} isFolded
 */
function setFolded(element, isFolded) {
  element.classList.toggle("folded", isFolded);
  setText(".expand", isFolded ? "Show all" : "Show less", element).ariaExpanded = String(!isFolded);
}

/**
 * @param {string} room
 * @param {Message} message
 * @param {HTMLElement} element
 */
function showAuthor(room, { from, sig, by }, element) {
  // A redacted message keeps its author's key, but nothing shows any longer that the key wrote it.
  const isSigned = Boolean(sig);
  element.classList.toggle("signed", isSigned);
  element.style.setProperty("--hue", String(authorHue(from)));
  setText(".initial", from.charAt(0), element);
  for (const unused of element.querySelectorAll(isSigned ? ".initial" : ".badge, .avatar svg")) unused.remove();

  if (by && by !== from) setText(".by", `by ${by}`, element);
  else part(".by", element).remove();

  const author = setText(".author", authorLabel(from), element);
  author.title = from.startsWith(DID_PREFIX) ? from : "Unsigned: anyone can use this nick";
  author.setAttribute("aria-label", `Follow ${authorLabel(from)}`);
  author.addEventListener("click", () => navigate(roomHash(room, { from })));
}

// Up and down walk the messages, and left and right the buttons of one.
walkWithArrows(part("#log"), (items) => {
  const { bottom } = part("#log").getBoundingClientRect();
  return items.findLast((item) => item.getBoundingClientRect().bottom <= bottom);
});
part("#messages").addEventListener("keydown", (event) => {
  const step = arrowStep(event, "ArrowLeft", "ArrowRight");
  if (!step || !(event.target instanceof HTMLButtonElement)) return;
  const buttons = [...(event.target.closest("li")?.querySelectorAll("button") ?? [])];
  const shown = buttons.filter((button) => button.checkVisibility());
  shown[shown.indexOf(event.target) + step]?.focus();
});
