import { appendQuery, getJson } from "../api.js";
import { renderRunList } from "../components/run-list.js";
import { renderError, renderHeading } from "../components/widgets.js";
import { h, setChildren } from "../dom.js";

const STATUSES = ["ok", "degraded", "failed", "cancelled", "waiting", "running", "interrupted"];

export async function renderHistoryView({ query, signal }) {
  const names = (await getJson("catalogue", signal)).map((entry) => entry.name);
  const list = h("div.card");
  let listController = new AbortController();

  function renderFilter(name, label, emptyLabel, choices) {
    const selectedValue = query.get(name) ?? "";
    const options = [...new Set(["", ...choices, selectedValue])].map((value) =>
      h("option", { value, selected: value === selectedValue }, value || emptyLabel),
    );
    return h("select", { name, "aria-label": label, onchange: reloadList }, options);
  }
  const filters = [
    renderFilter("name", "Name", "All names", names),
    renderFilter("status", "Status", "Any status", STATUSES),
    renderFilter("since", "Started within", "Any time", ["1h", "24h", "7d", "30d"]),
  ];

  async function reloadList() {
    listController.abort();
    listController = new AbortController();
    const listSignal = AbortSignal.any([signal, listController.signal]);
    const filterValues = Object.fromEntries(filters.map((select) => [select.name, select.value]));
    history.replaceState(null, "", appendQuery("#/runs", filterValues));
    const content = await renderRunList(filterValues, listSignal).catch(renderError);
    if (!listSignal.aborted) setChildren(list, content);
  }

  await reloadList();
  return h(
    "div.stack",
    h("div.row", renderHeading("Runs", "Newest first."), h("div.row.align-end", filters)),
    list,
  );
}
