// Starts the page, and shows whichever view the address names.

const identity = new Identity();
const outbox = new Outbox();
const pendingList = new PendingList();
const roomList = new RoomList();
const composer = new Composer();
const searchForm = new SearchForm();
const board = new Board();
new SignInView();

/** Aborted at each change of route, which ends everything that the old view was doing. */
let visit = new AbortController();

/**
 * @param {"room" | "notes" | "connect" | "key" | "rooms" | "loading"} view
 * @param {string} [title]
 */
function showView(view, title) {
  part("#app").dataset.view = view;
  part("#room-view").hidden = view !== "room";
  part("#notes-view").hidden = view !== "notes";
  part("#key-view").hidden = view !== "key";
  // Beside the list on a wide screen, the guide fills the space that has no room in it.
  part("#connect-view").hidden = view !== "connect" && view !== "rooms";
  document.title = title ? `${title} · technocore-chat` : "technocore-chat";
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
  navigate(roomHash(roomList.liveliest), { replace: true });
}

/**
 * @param {RoomRoute} route
 * @param {AbortSignal} signal
 */
function showRoom(route, signal) {
  showView("room", route.room);
  searchForm.open(route);
  const conversation = new Conversation(route, signal);
  spawn(roomList.open(route.room, signal));
  if (route.filter) return;
  composer.open(route.room, signal, () => conversation.jumpToLatest());
  pendingList.open(route.room, signal, (message) => conversation.shows(message));
}

/**
 * @param {NotesRoute} route
 * @param {AbortSignal} signal
 */
function showNotes(route, signal) {
  const { ns, key } = route;
  showView("notes", [ns, key].filter(Boolean).join("/") || "Notes");
  part("#note").hidden = !key;
  board.open(route, signal);
  if (ns && key) new OpenNote(ns, key, signal);
}

function showRoute() {
  const hadFocus = !isFocusLost();
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  const route = parseRoute(location.hash);
  setText("#link-problem", route.view === "unknown" ? `That link names no room or note. A name is ${NAME_RULE}.` : "");
  switch (route.view) {
    case "room":
      showRoom(route, signal);
      break;
    case "notes":
      showNotes(route, signal);
      break;
    case "connect":
      showView("connect", "Connect an agent");
      break;
    case "key":
      showView("key", "Your key");
      break;
    case "rooms":
    case "unknown":
      showView("rooms");
      break;
    case "home":
      spawn(showHome(signal));
  }
  // The control that led here may have just been hidden, and the keyboard needs somewhere to go on from.
  if (hadFocus && isFocusLost()) {
    focusFirst("#log", "#note", "#notes-status", "#key-lead", '#room-list [tabindex="0"]', "#connect-lead");
  }
}

function setUpLinks() {
  for (const link of document.querySelectorAll('a[href^="/"]')) {
    link.setAttribute("href", BASE_PATH + link.getAttribute("href"));
  }
  // Going through `navigate` lets the back arrow know where the reader came from.
  for (const link of document.querySelectorAll("a")) {
    link.addEventListener("click", (event) => {
      if (!link.hash || event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      navigate(link.hash);
    });
  }
  for (const arrow of document.querySelectorAll(".back")) arrow.addEventListener("click", navigateUp);
}

function setUpGuide() {
  for (const origin of document.querySelectorAll("[data-origin]")) origin.textContent = SHOWN_BASE;
  for (const snippet of document.querySelectorAll("#connect-view .snippet")) {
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
  const filter = pick("#room-filter", HTMLInputElement);
  if (!filter.checkVisibility()) navigate("#rooms");
  filter.focus();
  filter.select();
});

setUpLinks();
setUpGuide();
showRoute();
outbox.resume();
spawn(loadSettings());
if (BASE_PATH) spawn(composer.adoptTokenName());
spawn(watchPulse());
spawn(roomList.keepFresh());
spawn(registerTools());
