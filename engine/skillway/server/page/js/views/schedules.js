import { encodePath, getJson, pollWhileVisible } from "../api.js";
import { renderBadge, renderStatusBadge } from "../components/badges.js";
import {
  renderEmptyState,
  renderHeading,
  renderTable,
  renderTimestamp,
} from "../components/widgets.js";
import { h, memoizeRender } from "../dom.js";
import { formatDateTime, formatRelativeTime } from "../format.js";

const REFRESH_SECONDS = 5;

function renderLastFiring({ due, outcome, note, run_id, status }) {
  const outcomeBadge = status
    ? h("a", { href: encodePath`#/runs/${run_id}` }, renderStatusBadge({ status }))
    : renderBadge(outcome === "failed" ? "failed" : "neutral", outcome);
  return [h("div.row", outcomeBadge, renderTimestamp(due)), h("div.muted.small.text", note)];
}

const COLUMNS = {
  Schedule: ({ name, workflow }) => [
    h("strong.text", name),
    h("div.small", h("a.text", { href: encodePath`#/catalogue/${workflow}` }, workflow)),
  ],
  "When~": ({ cron, timezone }) => [h("code", cron), h("div.muted.small", timezone)],
  Next: ({ next, enabled }) =>
    next
      ? [renderTimestamp(next), h("div.muted.small", formatDateTime(next))]
      : renderBadge("neutral", enabled ? "never" : "disabled"),
  Last: ({ last }) => (last ? renderLastFiring(last) : h("span.muted", "Not yet")),
};

export async function renderSchedulesView({ signal }) {
  const list = h("div.card");
  const emptyState = renderEmptyState(
    "schedules",
    "No schedules",
    "Add them under “schedules” in skillway.yaml.",
  );
  const render = memoizeRender(list, (schedules) =>
    schedules.length ? renderTable(COLUMNS, schedules) : emptyState,
  );
  async function loadSchedules() {
    const schedules = await getJson("schedules", signal);
    render(
      schedules,
      schedules.map(({ next, last }) => [
        next && formatRelativeTime(next),
        last && formatRelativeTime(last.due),
      ]),
    );
  }
  await loadSchedules();
  pollWhileVisible(loadSchedules, REFRESH_SECONDS, signal);
  return h("div.stack", renderHeading("Schedules", "Workflows that start by the clock."), list);
}
