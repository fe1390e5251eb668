// A paginated list of runs that polls for updates.

import { appendQuery, encodePath, getJson, pollWhileVisible } from "../api.js";
import { h, memoizeRender } from "../dom.js";
import { formatRelativeTime } from "../format.js";
import { renderConfidenceMeter, renderStatusBadge } from "./badges.js";
import { renderActionButton, renderEmptyState, renderTable, renderTimestamp } from "./widgets.js";

const PAGE_SIZE = 50;
const REFRESH_SECONDS = 3;

function getStatusReason({ error, waiting, degradations }) {
  if (error) return `${error.step}: ${error.code}`;
  return waiting[0]?.text ?? degradations[0]?.note ?? "";
}

const COLUMNS = {
  Run: (run) => [
    h("a.text", { href: encodePath`#/runs/${run.run_id}` }, run.name),
    h("div.muted.mono.truncate.run-id", run.run_id),
  ],
  Status: renderStatusBadge,
  "Confidence~": (run) => renderConfidenceMeter(run),
  "Why~": (run) => h("div.muted.small.clamped", getStatusReason(run)),
  "Caller~": (run) => run.caller,
  Started: (run) => renderTimestamp(run.started_at),
};

export async function renderRunList(filters, signal) {
  const [list, errorContainer] = [h("div"), h("div")];
  const render = memoizeRender(list, (runs) =>
    runs.length
      ? renderTable(COLUMNS, runs)
      : renderEmptyState("runs", "No runs", "None matches, or none was started yet."),
  );
  const olderButton = renderActionButton(
    "button.ghost.small",
    "Show older runs",
    errorContainer,
    () => loadPage(loadedRuns.at(-1).run_id),
  );
  let loadedRuns = [];

  async function loadPage(before) {
    const page = await getJson(
      appendQuery("runs", { ...filters, limit: PAGE_SIZE, before }),
      signal,
    );
    // Stop polling once older pages are loaded, so that rows do not shift while being read.
    if (!before && loadedRuns.length > PAGE_SIZE) return false;
    loadedRuns = before ? [...loadedRuns, ...page] : page;
    olderButton.hidden = page.length < PAGE_SIZE;
    render(
      loadedRuns,
      loadedRuns.map((run) => formatRelativeTime(run.started_at)),
    );
  }

  await loadPage();
  setTimeout(() => pollWhileVisible(loadPage, REFRESH_SECONDS, signal), REFRESH_SECONDS * 1000);
  return h("div", list, olderButton, errorContainer);
}
