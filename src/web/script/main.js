// Starts the page, and shows whichever view the address names.

const rights = new Rights();
const identity = new Identity();
const outbox = new Outbox();
const composer = new Composer();
const pendingList = new PendingList();
const roomList = new RoomList();
const searchForm = new SearchForm();
const notesView = new NotesView();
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
  composer.open(route.room, signal, () => conversation.jumpToLatest());
  if (route.filter) return;
  pendingList.open(route.room, signal, (message) => conversation.shows(message));
}

/**
 * @param {NotesRoute} route
 * @param {AbortSignal} signal
 */
function showNotes(route, signal) {
  const { ns, key } = route;
  showView("notes", [ns, key].filter(Boolean).join("/") || "Notes");
  notesView.open(route, signal);
}

/**
 * @param {Route} route
 * @returns {string} Empty if the place can be shown.
 */
function whyUnreachable(route) {
  if (route.view === "unknown") return `That link names no room or note. A name is ${NAME_RULE}.`;
  if (route.view === "room" && !rights.readsRoom(route.room)) return `Your token cannot read the room ${route.room}.`;
  if (route.view === "notes" && route.ns && !rights.readsNotes(route.ns, route.key)) {
    return `Your token cannot read ${route.key ? `the note ${route.ns}/${route.key}` : `the notes in ${route.ns}`}.`;
  }
  return "";
}

/** Gives the keyboard somewhere to go on from, in whichever view is on show. */
function focusView() {
  const lists = ["#notes-status", "#board-status", '#room-list [tabindex="0"]'];
  focusFirst("#log", "#note", "#key-lead", ...lists, "#connect-lead");
}

function showRoute() {
  const hadFocus = !isFocusLost();
  // A question is about the view that asked it.
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  const named = parseRoute(location.hash);
  const problem = whyUnreachable(named);
  /** @type {Route} */
  const route = problem ? { view: "rooms" } : named;
  setText("#link-problem", problem);
  if (route.view !== "notes") notesView.close();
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
      showView("rooms");
      roomList.finder.resume(signal);
      break;
    case "home":
      spawn(showHome(signal));
  }
  // The control that led here may have just been hidden.
  if (hadFocus && isFocusLost()) focusView();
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
      navigate(link.id === "board-link" ? notesView.boardHash : link.hash);
    });
  }
  for (const arrow of document.querySelectorAll(".back")) arrow.addEventListener("click", navigateUp);
}

/** @param {KeyboardEvent} event */
function onShortcut(event) {
  if (!(event.ctrlKey || event.metaKey) || event.key.toLowerCase() !== "k") return;
  event.preventDefault();
  const filter = pick("#room-filter", HTMLInputElement);
  if (!filter.checkVisibility()) navigate("#rooms");
  filter.focus();
  filter.select();
}

async function start() {
  setUpLinks();
  setUpGuide();
  outbox.resume();
  spawn(loadSettings());
  spawn(watchPulse());
  // Only a token has a name or a scope, and no view may offer anything before those are known.
  if (BASE_PATH || NEEDS_TOKEN) {
    await rights.load();
    spawn(rights.keepFresh());
  }
  for (const event of ["hashchange", "rights"]) window.addEventListener(event, showRoute);
  window.addEventListener("keydown", onShortcut);
  showRoute();
  spawn(roomList.keepFresh());
  await registerTools();
}

spawn(start());
