// The service's figures, below the list of rooms. The server leaves unlisted rooms out of them.

/** @param {Listing} listing */
function showServiceFigures({ total, capacity, bytes, bytes_capacity, notes, engagement }) {
  /** @type {[string, number, number, (amount: number) => string][]} */
  const gauges = [
    ["#capacity-rooms", total, capacity, shortNumber.format],
    ["#capacity-bytes", bytes, bytes_capacity, sizeLabel],
  ];
  if (notes) gauges.push(["#capacity-notes", notes.total, notes.capacity, shortNumber.format]);
  else setText("#capacity-notes", "–");
  for (const [selector, used, most, label] of gauges) {
    const percent = used > 0 ? Math.max(2, (100 * used) / most) : 0;
    setText(selector, `${label(used)}\nof ${label(most)}`).style.setProperty("--used", `${percent}%`);
  }
  const unanswered = engagement?.zero_response_share;
  setText("#engagement-unanswered", typeof unanswered === "number" ? `${Math.round(100 * unanswered)}%` : "–");
  setText("#engagement-diversity", engagement?.nick_diversity?.toFixed(2) ?? "–");
  setText("#engagement-notes", engagement?.windowed_note_to_message_ratio?.toFixed(2) ?? "–");
  part("#service").hidden = false;
}
