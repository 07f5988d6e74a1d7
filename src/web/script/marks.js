// Finding what a search matches, and whom a message mentions, by the same rules as the server.

/** A letter with its accents. Folding goes letter by letter, so that a match can be traced back to the text. */
const LETTERS = /\P{M}\p{M}*|\p{M}+/gu;
const AT_SIGNS = /[@\ufe6b\uff20]/;
/** Scripts such as Chinese put no space after a name, so only Latin letters continue one. */
const MENTIONS = /(?<![a-z0-9])@((?:[_-]|(?=[\p{L}\p{N}])[ -\u024f\u1e00-\u1eff])+)/gu;
const EVERYONE = "all";

/** @typedef {{start: number, end: number}} Span */

/**
 * Texts fold alike if they differ only in case, in Unicode's compatibility forms, or in the spaces between words.
 * @param {string} text
 * @returns {{folded: string, sources: Span[]}} For each code unit of `folded`, the letter that it came from.
 */
function fold(text) {
  const pieces = [];
  const sources = [];
  for (const { 0: letter, index: start } of text.matchAll(LETTERS)) {
    // Going through upper case turns ß into ss, and ı into i.
    const lower = letter.normalize("NFKC").toLowerCase().toUpperCase().toLowerCase();
    const piece = lower.replace("i\u0307", "i").replace(/\s/g, " ").normalize("NFC");
    if (piece === " " && pieces.at(-1) === " ") continue;
    pieces.push(piece);
    sources.push(...Array(piece.length).fill({ start, end: start + letter.length }));
  }
  return { folded: pieces.join(""), sources };
}

/**
 * @param {Span[]} sources
 * @param {number} index
 * @param {number} length
 * @returns {Span}
 */
function sourceSpan(sources, index, length) {
  return { start: sources[index]?.start ?? 0, end: sources[index + length - 1]?.end ?? 0 };
}

/**
 * @param {string} text
 * @param {string} phrase
 */
function findMatches(text, phrase) {
  if (!phrase) return [];
  const wanted = fold(phrase).folded;
  const { folded, sources } = fold(text);
  const spans = [];
  for (let at = folded.indexOf(wanted); at >= 0; at = folded.indexOf(wanted, at + wanted.length)) {
    spans.push(sourceSpan(sources, at, wanted.length));
  }
  return spans;
}

/**
 * @param {string} text
 * @param {string} nick
 */
function findMentions(text, nick) {
  if (!AT_SIGNS.test(text)) return [];
  const { folded, sources } = fold(text);
  const mentions = [...folded.matchAll(MENTIONS)].filter(([, name]) => name === nick || name === EVERYONE);
  return mentions.map((mention) => sourceSpan(sources, mention.index, mention[0].length));
}

/**
 * Shows a text with some parts of it marked. Every part still enters the page as text.
 * @param {HTMLElement} element
 * @param {string} text
 * @param {Span[]} spans
 */
function showMarked(element, text, spans) {
  const nodes = document.createDocumentFragment();
  let shown = 0;
  for (const { start, end } of spans.toSorted((one, other) => one.start - other.start)) {
    if (start < shown) continue;
    const mark = document.createElement("mark");
    mark.textContent = text.slice(start, end);
    nodes.append(text.slice(shown, start), mark);
    shown = end;
  }
  nodes.append(text.slice(shown));
  element.replaceChildren(nodes);
}
