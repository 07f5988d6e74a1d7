// The server's sweep, repeated here because a signature covers the swept text and a writer should see it beforehand.

/** The code points that become spaces. A test in mod.rs compares them with the server's. */
const SWEPT_RANGES = `
  0000-001F 007F-009F 00AD 0600-0605 061C 06DD 070F 0890-0891 08E2 180E 200B-200F 2028-202E 2060-2064 2066-206F
  D800-F8FF FEFF FFF9-FFFB 110BD 110CD 13430-1343F 1BCA0-1BCA3 1D173-1D17A E0001 E0020-E007F F0000-FFFFD 100000-10FFFD
`;
const SWEPT = new RegExp(`[${SWEPT_RANGES.replace(/\w+/g, "\\u{$&}").replace(/\s/g, "")}]`, "gu");

/** @param {string} text */
function sweep(text) {
  return text.replace(SWEPT, " ").trim();
}
