// Renders any JSON value: tabular data as a table, and a run's file paths as download buttons.

import { h, setChildren } from "../dom.js";
import { formatCount } from "../format.js";
import { paginateItems, renderPagedTable } from "./widgets.js";

const MAX_TEXT_LENGTH = 2000;
const MAX_EXPANDED_DEPTH = 3;
const MAX_TABLE_COLUMNS = 40;

const isContainer = (value) =>
  typeof value === "object" && value !== null && !JSON.isRawJSON?.(value);
const isRecord = (value) => isContainer(value) && !Array.isArray(value);
const isTableHandle = (value) =>
  Array.isArray(value.columns) &&
  Array.isArray(value.preview) &&
  value.preview.every(isRecord) &&
  Object.keys(value).sort().join() === "columns,path,preview,row_count";

/** `renderFileLink` maps the path of a run file to a download button, and other strings to null. */
export function renderValue(value, renderFileLink = () => null, depth = 0) {
  const renderChild = (child) => renderValue(child, renderFileLink, depth + 1);
  if (typeof value === "string") return renderFileLink(value) ?? renderString(value);
  if (!isContainer(value) || !Object.keys(value).length) {
    return h("code.scalar", JSON.stringify(value));
  }
  if (depth > MAX_EXPANDED_DEPTH) return renderCollapsed(value, renderFileLink);
  if (Array.isArray(value)) return renderArray(value, renderChild);
  if (!isTableHandle(value)) return renderRecord(value, renderChild);
  const totalLabel = formatCount(value.row_count, "row");
  const countLabel =
    value.preview.length < value.row_count
      ? `${value.preview.length} of ${totalLabel}`
      : totalLabel;
  const preview = renderRows(value.columns, value.preview, renderChild);
  return h("div.stack.compact", preview, h("span.muted.small", countLabel));
}

function renderString(text) {
  if (!text) return h("code.scalar", '""');
  if (text.length <= MAX_TEXT_LENGTH) return h("span.text", text);
  const label = `… Show all ${formatCount(text.length, "character")}`;
  const moreButton = h(
    "button.link",
    { type: "button", onclick: () => setChildren(element, text) },
    label,
  );
  const element = h("span.text", text.slice(0, MAX_TEXT_LENGTH), moreButton);
  return element;
}

function renderCollapsed(value, renderFileLink) {
  const summary = h("summary", formatCount(Object.keys(value).length, "item"));
  const details = h("details", summary);
  details.addEventListener("toggle", () => details.append(renderValue(value, renderFileLink)), {
    once: true,
  });
  return details;
}

function renderRecord(record, renderChild) {
  const list = h("dl.pairs");
  const moreButton = paginateItems(list, Object.entries(record), ([name, value]) => {
    const children = isContainer(value) ? Object.values(value) : [];
    const classSuffix = (isRecord(value) ? children.length : children.some(isContainer))
      ? ".wide"
      : "";
    return [h(`dt${classSuffix}`, name), h(`dd${classSuffix}`, renderChild(value))];
  });
  return h("div", list, moreButton);
}

function renderArray(items, renderChild) {
  const isFlat = (item) => isRecord(item) && !Object.values(item).some(isContainer);
  const columns = items.every(isFlat) ? [...new Set(items.flatMap(Object.keys))] : [];
  if (columns.length && columns.length <= MAX_TABLE_COLUMNS)
    return renderRows(columns, items, renderChild);
  const list = h(items.some(isContainer) ? "ul.items.nested" : "ul.items");
  return h(
    "div",
    list,
    paginateItems(list, items, (item) => h("li", renderChild(item))),
  );
}

function renderRows(columns, rows, renderChild) {
  const renderCell = (row, name) => h("td", Object.hasOwn(row, name) && renderChild(row[name]));
  const renderRow = (row) =>
    h(
      "tr",
      columns.map((name) => renderCell(row, name)),
    );
  const table = renderPagedTable(
    columns.map((name) => h("th", name)),
    rows,
    renderRow,
    25,
  );
  table.classList.add("value-table");
  return table;
}
