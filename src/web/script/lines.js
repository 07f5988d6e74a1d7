// Comparing two texts line by line: to mark where they differ, and to give back the line endings that a text box drops.

const LINE_ENDINGS = /\r\n|\r|\n/g;

/** @param {string} text */
function asInTextBox(text) {
  return text.replace(LINE_ENDINGS, "\n");
}

/**
 * Pairs equal lines: first those at both ends, and then the rest in their order. It takes linear time.
 * @param {string[]} lines
 * @param {string[]} others
 * @returns {(number | undefined)[]} For each line, the index of its twin among the others.
 */
function pairLines(lines, others) {
  const shorter = Math.min(lines.length, others.length);
  let head = 0;
  while (head < shorter && lines[head] === others[head]) head++;
  let tail = 0;
  while (head + tail < shorter && lines.at(-1 - tail) === others.at(-1 - tail)) tail++;

  /** @type {Map<string | undefined, number[]>} The unpaired indexes of each text, the lowest last. */
  const unpaired = new Map();
  for (let at = others.length - tail - 1; at >= head; at--) {
    const indexes = unpaired.get(others[at]) ?? [];
    indexes.push(at);
    unpaired.set(others[at], indexes);
  }
  return lines.map((line, at) => {
    if (at < head) return at;
    return at >= lines.length - tail ? at + others.length - lines.length : unpaired.get(line)?.pop();
  });
}

/**
 * Each line keeps the ending that it had. A new or changed one takes that of the line whose place it is in.
 * @param {string} typed With LF alone, as a text box gives it.
 * @param {string} original
 */
function withEndingsOf(typed, original) {
  if (!original.includes("\r")) return typed;
  const endings = original.match(LINE_ENDINGS) ?? [];
  const lines = typed.split("\n");
  const twins = pairLines(lines, original.split(LINE_ENDINGS));
  let place = -1;
  const ended = lines.map((line, at) => {
    place = twins[at] ?? place + 1;
    return at === lines.length - 1 ? line : line + (endings[place] ?? endings.at(-1));
  });
  return ended.join("");
}

/**
 * @param {string} text With LF alone, as is `other`.
 * @param {string} other
 * @returns {Span[]} The lines of the text that the other lacks, or has in another order.
 */
function differingLines(text, other) {
  const lines = text.split("\n");
  const twins = pairLines(lines, other.split("\n"));
  const spans = [];
  let start = 0;
  let lastTwin = -1;
  for (const [at, line] of lines.entries()) {
    const twin = twins[at];
    if (line && (twin === undefined || twin < lastTwin)) spans.push({ start, end: start + line.length });
    if (line) lastTwin = twin ?? lastTwin;
    start += line.length + 1;
  }
  return spans;
}
