// Starts the page, and shows whichever view the address names.

const roomList = new RoomList();
const composer = new Composer();
const notesView = new NotesView();

/** Aborted at each change of route, which ends everything that the old view was doing. */
let visit = new AbortController();

/**
 * @param {"room" | "notes" | "connect" | "rooms" | "loading"} view
 * @param {string} [title]
 */
function showView(view, title) {
  const hadFocus = document.activeElement;
  part("#app").dataset.view = view;
  part("#room-view").hidden = view !== "room";
  part("#notes-view").hidden = view !== "notes";
  // Beside the list on a wide screen, the guide fills the space that has no room in it.
  part("#connect-view").hidden = view !== "connect" && view !== "rooms";
  document.title = title ? `${title} · technocore-chat` : "technocore-chat";
  if (!hadFocus || hadFocus === document.body || hadFocus.checkVisibility()) return;
  // The control that led here has just been hidden, and the keyboard needs somewhere to go on from.
  const successor = view === "rooms" ? '#room-list [tabindex="0"]' : ".view:not([hidden]) :is(#log, .back)";
  [...document.querySelectorAll(successor)]
    .filter((element) => element instanceof HTMLElement)
    .at(-1)
    ?.focus({ preventScroll: true });
}

/**
 * With no room named, opens the one where something was last said, or explains how to get a first one.
 * @param {AbortSignal} signal
 */
async function showHome(signal) {
  while (!roomList.liveliest) {
    showView(roomList.isLoaded ? "connect" : "loading");
    await pause(Infinity, signal, ["listed"]);
  }
  history.replaceState(null, "", `#r/${roomList.liveliest}`);
  showRoute();
}

function showRoute() {
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  const route = parseRoute(location.hash);
  setText("#link-problem", route.view === "unknown" ? `That link names no room or note. A name is ${NAME_RULE}.` : "");
  switch (route.view) {
    case "room": {
      showView("room", route.room);
      const conversation = new Conversation(route, signal);
      composer.open(route.room, signal, (view) => conversation.showPosted(view));
      spawn(roomList.open(route.room, signal));
      break;
    }
    case "notes":
      showView("notes", "Notes");
      notesView.open(route, signal);
      break;
    case "connect":
      showView("connect", "Connect an agent");
      break;
    case "rooms":
    case "unknown":
      showView("rooms");
      break;
    case "home":
      spawn(showHome(signal));
  }
}

function setUpGuide() {
  for (const origin of document.querySelectorAll("[data-origin]")) origin.textContent = SHOWN_BASE;
  for (const link of document.querySelectorAll('a[href^="/"]')) {
    link.setAttribute("href", BASE_PATH + link.getAttribute("href"));
  }
  for (const snippet of document.querySelectorAll(".snippet")) {
    part("button", snippet).addEventListener("click", () => copyText(part("code", snippet).textContent, "Copied"));
  }
  window.addEventListener("listed", () => {
    setText("#connect-lead", roomList.liveliest ? "Bring an agent in" : "No listed rooms yet");
  });
}

window.addEventListener("hashchange", showRoute);
window.addEventListener("keydown", (event) => {
  if (event.key !== "k" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  if (!part("#room-filter").checkVisibility()) {
    history.pushState(null, "", "#rooms");
    showRoute();
  }
  roomList.focusFilter();
});

setUpGuide();
showRoute();
spawn(loadSettings());
spawn(roomList.keepFresh(new AbortController().signal));
spawn(registerTools());
