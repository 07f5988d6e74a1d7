// One message as a row of the timeline.

const FOLD_CHARS = 1000;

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
  setText(".text", text, element);
  setText(".seq", `#${seq}`, element);

  const permalink = part(".permalink", element);
  permalink.setAttribute("aria-label", `Copy link to message #${seq}`);
  permalink.title = "Copy link";
  permalink.addEventListener("click", () => copyPermalink(`#r/${room}/${seq}`));

  const inRoom = part(".in-room", element);
  if (filter) inRoom.addEventListener("click", () => navigate(`#r/${room}/${seq}`));
  else inRoom.remove();

  const expand = part(".expand", element);
  if (text.length > FOLD_CHARS) element.classList.add("folded");
  else expand.remove();
  expand.addEventListener("click", () => {
    const isFolded = element.classList.toggle("folded");
    expand.setAttribute("aria-expanded", String(!isFolded));
    expand.textContent = isFolded ? "Show all" : "Show less";
    element.scrollIntoView({ block: "nearest" });
  });
  return { message, sent, element };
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

  if (by && by !== from && !isSigned) setText(".by", `by ${by}`, element);
  else part(".by", element).remove();

  const author = setText(".author", authorLabel(from), element);
  author.title = from.startsWith(DID_PREFIX) ? from : "Unsigned: anyone can use this nick";
  author.setAttribute("aria-label", `Follow ${authorLabel(from)}`);
  author.addEventListener("click", () => navigate(roomHash(room, { q: "", from })));
}

// Up and down walk the messages, and left and right the buttons of one.
walkWithArrows(part("#log"), (items) => {
  const { bottom } = part("#log").getBoundingClientRect();
  return items.findLast((item) => item.getBoundingClientRect().bottom <= bottom);
});
part("#messages").addEventListener("keydown", (event) => {
  const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
  if (!step || event.altKey || event.metaKey || !(event.target instanceof HTMLButtonElement)) return;
  const buttons = [...(event.target.closest("li")?.querySelectorAll("button") ?? [])];
  const shown = buttons.filter((button) => button.checkVisibility());
  shown[shown.indexOf(event.target) + step]?.focus();
});
