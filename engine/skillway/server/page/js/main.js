// Authentication and hash-based routing.
//
// A view is an async function that takes {me, name, query, signal} and returns an element.
// `signal` is aborted when the user navigates away.

import { clearToken, eventBus, getJson, hasToken, saveToken } from "./api.js";
import { renderEmptyState, renderError } from "./components/widgets.js";
import { h, setChildren } from "./dom.js";
import { applyTheme, renderShell } from "./shell.js";
import { renderAskView } from "./views/ask.js";
import { renderCatalogueView } from "./views/catalogue.js";
import { renderEntryView } from "./views/entry.js";
import { renderHistoryView } from "./views/history.js";
import { renderInboxView } from "./views/inbox.js";
import { renderRunView } from "./views/run.js";
import { renderSchedulesView } from "./views/schedules.js";
import { renderSignInView } from "./views/sign-in.js";

const LIST_VIEWS = new Map([
  ["catalogue", renderCatalogueView],
  ["runs", renderHistoryView],
  ["inbox", renderInboxView],
  ["ask", renderAskView],
  ["schedules", renderSchedulesView],
]);
const DETAIL_VIEWS = new Map([
  ["catalogue", renderEntryView],
  ["runs", renderRunView],
]);
const renderNotFoundView = () =>
  renderEmptyState("note", "There is no such page", "Choose one from the menu.");

let session = null;
let viewController = new AbortController();

function signOut(error) {
  session?.controller.abort();
  viewController.abort();
  session = null;
  setChildren(document.body, renderSignInView(handleNavigation, error));
}

async function signIn() {
  const [me, controller] = [await getJson("me"), new AbortController()];
  session?.controller.abort();
  session = { me, controller, ...renderShell(me, controller.signal) };
  setChildren(document.body, session.element);
}

async function renderRoute() {
  viewController.abort();
  const { signal } = (viewController = new AbortController());
  const [route, queryString] = location.hash.slice(2).split("?");
  const [section, name] = (route || "catalogue").split("/");
  const renderView = (name ? DETAIL_VIEWS : LIST_VIEWS).get(section) ?? renderNotFoundView;
  const { me, main, setActiveSection } = session;
  setActiveSection(section);
  let content;
  try {
    const query = new URLSearchParams(queryString);
    content = await renderView({ me, name: name && decodeURIComponent(name), query, signal });
  } catch (error) {
    content = h("div.narrow", renderError(error));
  }
  if (signal.aborted) return;
  setChildren(main, content).focus({ preventScroll: true });
  scrollTo(0, 0);
  document.title = `${main.querySelector("h1")?.textContent ?? me.project} · skillway`;
}

async function handleNavigation() {
  const token = location.hash.match(/^#token=(.+)/)?.[1];
  if (token) {
    saveToken(token);
    history.replaceState(null, "", location.pathname);
  }
  if (!hasToken()) return signOut();
  try {
    if (token || !session) await signIn();
  } catch (error) {
    return signOut(error);
  }
  await renderRoute();
}

eventBus.addEventListener("signed-out", () => {
  clearToken();
  signOut();
});
addEventListener("hashchange", handleNavigation);
applyTheme();
handleNavigation();
