// The layout around every view: navigation, current caller and connection status.

import { emitEvent, eventBus, getJson, pollWhileVisible } from "./api.js";
import { renderIcon } from "./components/icons.js";
import { renderIconButton, renderNotice } from "./components/widgets.js";
import { h, setChildren } from "./dom.js";

const THEME_KEY = "skillway.theme";
const INBOX_POLL_SECONDS = 5;

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage[THEME_KEY] ?? "";
}

function toggleTheme() {
  const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  if (THEME_KEY in localStorage && localStorage[THEME_KEY] !== systemTheme)
    localStorage.removeItem(THEME_KEY);
  else localStorage[THEME_KEY] = systemTheme === "dark" ? "light" : "dark";
  applyTheme();
}

export const renderBrand = (project) =>
  h(
    "div.brand",
    h("img", { src: "page/icon.svg", alt: "" }),
    h("div", h("strong", "skillway"), h("div.muted.small.truncate", project)),
  );

export function renderShell(me, signal) {
  const inboxBadge = h("span.count", { hidden: true });
  const sections = { catalogue: "Catalogue", runs: "Runs", inbox: "Inbox", ask: "Ask" };
  if (me.permissions.includes("runs.read_all")) sections.schedules = "Schedules";
  const links = Object.entries(sections).map(([name, label]) =>
    h("a", { href: `#/${name}` }, renderIcon(name), label, name === "inbox" && inboxBadge),
  );
  const account = h(
    "div.account",
    h("span.muted.truncate", me.id),
    renderIconButton("theme", "Switch between light and dark", toggleTheme),
    renderIconButton("sign_out", "Sign out", () => emitEvent("signed-out")),
  );
  const offlineNotice = renderNotice(
    "failed",
    "interrupted",
    "The server cannot be reached. Trying again…",
  );
  const offlineBanner = h("div.offline", { role: "status", hidden: true }, offlineNotice);
  const main = h("main", { tabindex: -1 });
  const sidebar = h("aside.sidebar", renderBrand(me.project), h("nav", links), account);

  async function updateInboxBadge() {
    const { length } = await getJson("inbox?limit=100", signal);
    setChildren(inboxBadge, length > 99 ? "99+" : length).hidden = !length;
  }
  pollWhileVisible(updateInboxBadge, INBOX_POLL_SECONDS, signal);
  eventBus.addEventListener("inbox-changed", () => updateInboxBadge().catch(() => {}), { signal });
  eventBus.addEventListener("offline", () => (offlineBanner.hidden = false), { signal });
  eventBus.addEventListener("online", () => (offlineBanner.hidden = true), { signal });

  function setActiveSection(section) {
    for (const link of links) link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
  }
  return { element: h("div.shell", sidebar, main, offlineBanner), main, setActiveSection };
}
