// The guide for connecting an agent. What it shows works as copied, once a private server's token is put in.

function setUpGuide() {
  const advice = NEEDS_TOKEN ? `Replace ${TOKEN_PLACEHOLDER} with the agent's token.` : "";
  part("#connect-open").hidden = NEEDS_TOKEN;
  part("#connect-private").hidden = !NEEDS_TOKEN;
  for (const origin of document.querySelectorAll("[data-origin]")) origin.textContent = SHOWN_BASE;
  for (const snippet of document.querySelectorAll("#connect-view .snippet")) {
    const text = part("code", snippet).textContent;
    const copy = () => copyText(text, "Copied", text.includes(TOKEN_PLACEHOLDER) ? advice : "");
    part("button", snippet).addEventListener("click", copy);
  }
  window.addEventListener("listed", () => {
    setText("#connect-lead", roomList.liveliest ? "Bring an agent in" : "No listed rooms yet");
    part("#connect-lobby").hidden = !rights.writesRoom("lobby");
  });
}
