// Generic widgets shared by the views.

import { generateId, h, setChildren } from "../dom.js";
import { formatDateTime, formatRelativeTime } from "../format.js";
import { renderIcon } from "./icons.js";

const PAGE_SIZE = 100;

export const renderHeading = (title, description) =>
  h("header.heading", h("h1", title), description && h("p.muted", description));

export const renderCard = (title, ...content) =>
  h(
    "section.card",
    { "aria-label": title },
    h("header.row", h("h2", title)),
    h("div.stack.padded", content),
  );

export const renderSection = (title, ...content) => h("div.stack.compact", h("h3", title), content);

export const renderNotice = (tone, iconName, title, ...lines) =>
  h(
    "div.notice",
    { "data-tone": tone },
    renderIcon(iconName),
    h("div.stack", h("strong", title), lines),
  );

export const renderError = (error) =>
  h(
    "div",
    { role: "alert" },
    renderNotice("failed", "failed", error.code ?? "Error", renderParagraph(error.message)),
  );

export const renderEmptyState = (iconName, title, description) =>
  h("div.empty", renderIcon(iconName), h("strong", title), h("p", description));

export const renderParagraph = (...children) => h("p.text", children);

export const renderTimestamp = (timestamp) =>
  h(
    "time",
    { datetime: timestamp, title: formatDateTime(timestamp) },
    formatRelativeTime(timestamp),
  );

export const renderIconButton = (iconName, label, onclick) =>
  h(
    "button.ghost",
    { type: "button", title: label, "aria-label": label, onclick },
    renderIcon(iconName),
  );

/** `columns` maps headers to cell renderers. A header ending in ~ is hidden on narrow screens. */
export function renderTable(columns, rows) {
  const entries = Object.entries(columns);
  const getClassSuffix = (name) => (name.endsWith("~") ? ".desktop-only" : "");
  const headerCells = entries.map(([name]) =>
    h(`th${getClassSuffix(name)}`, name.replace("~", "")),
  );
  const renderRow = (row) =>
    h(
      "tr",
      entries.map(([name, renderCell]) => h(`td${getClassSuffix(name)}`, renderCell(row))),
    );
  return renderPagedTable(headerCells, rows, renderRow);
}

export function renderPagedTable(headerCells, rows, renderRow, pageSize = 3 * PAGE_SIZE) {
  const body = h("tbody");
  const moreButton = paginateItems(body, rows, renderRow, pageSize);
  return h("div.scroll", h("table", h("thead", h("tr", headerCells)), body), moreButton);
}

/** Append one page of `items` to `parent`. Return a "Show more" button, or null if none remain. */
export function paginateItems(parent, items, renderItem, pageSize = PAGE_SIZE) {
  let renderedCount = 0;
  const moreButton = h("button.ghost.small", { type: "button", onclick: appendPage });
  function appendPage() {
    parent.append(...items.slice(renderedCount, (renderedCount += pageSize)).flatMap(renderItem));
    setChildren(
      moreButton,
      `Show more (${(items.length - renderedCount).toLocaleString("en")} left)`,
    );
    moreButton.hidden = renderedCount >= items.length;
  }
  appendPage();
  return moreButton.hidden ? null : moreButton;
}

/** Run `callback` unless `button` is busy, and render any error in `errorContainer`. */
export async function runAction(button, errorContainer, callback) {
  // Use aria-disabled, because a button with the `disabled` attribute loses keyboard focus.
  if (button.ariaDisabled === "true") return;
  button.ariaDisabled = "true";
  setChildren(errorContainer);
  try {
    await callback();
  } catch (error) {
    setChildren(errorContainer, renderError(error));
  } finally {
    button.ariaDisabled = null;
  }
}

export function renderActionButton(selector, label, errorContainer, callback) {
  const onclick = () => runAction(button, errorContainer, callback);
  const button = h(selector, { type: "button", onclick }, label);
  return button;
}

/** `panels` maps tab names to render functions, optionally async, called on tab selection. */
export function renderTabs(panels) {
  const names = Object.keys(panels);
  const panel = h("div", { role: "tabpanel", id: generateId() });
  let selectedName;
  async function selectTab(name) {
    selectedName = panel.ariaLabel = name;
    buttons.forEach((button, index) => {
      button.ariaSelected = String(names[index] === name);
      button.tabIndex = names[index] === name ? 0 : -1;
    });
    const content = await Promise.resolve()
      .then(panels[name])
      .catch((error) => h("div.padded", renderError(error)));
    if (selectedName === name) setChildren(panel, content);
  }
  function onkeydown(event) {
    const offset = { ArrowLeft: names.length - 1, ArrowRight: 1 }[event.key];
    if (!offset) return;
    const nextButton = buttons[(names.indexOf(selectedName) + offset) % names.length];
    nextButton.focus();
    nextButton.click();
  }
  const buttons = names.map((name) =>
    h("button", { role: "tab", "aria-controls": panel.id, onclick: () => selectTab(name) }, name),
  );
  selectTab(names[0]);
  return h("section.card", h("div.tabs", { role: "tablist", onkeydown }, buttons), panel);
}
