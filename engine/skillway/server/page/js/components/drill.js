// The drill table: the effect of each step's failure on the run's result.

import { h } from "../dom.js";
import { formatCount } from "../format.js";
import { renderBadge, renderConfidenceMeter, renderStatusBadge } from "./badges.js";
import { renderParagraph, renderTable } from "./widgets.js";

const MAX_NAMES = 8;

function renderNames(label, names) {
  const overflowText = names.length > MAX_NAMES ? ` and ${names.length - MAX_NAMES} more` : "";
  return (
    names.length > 0 &&
    renderParagraph(
      h("span.muted", `${label}: `),
      names.slice(0, MAX_NAMES).join(", "),
      overflowText,
    )
  );
}

const renderCalls = (label, calls) =>
  renderNames(
    label,
    calls.map(({ step, skill }) => `${step} (${skill})`),
  );
const renderResult = (row) => h("div.row", renderStatusBadge(row), renderConfidenceMeter(row));

const renderConsequences = (row) => [
  row.branches.map(({ step, used, note }) =>
    renderParagraph(h("b", `${step} → ${used}`), " ", note),
  ),
  renderNames(row.status === "failed" ? "Missing" : "Degraded", row.outputs),
  renderCalls("Still happens", row.effects),
  renderCalls("Undone", row.undone),
  renderCalls("Does not happen", row.prevented),
  row.otherwise.map((scenario) =>
    h(
      "details",
      h("summary", `If also ${scenario.also}: ${scenario.status}`),
      renderResult(scenario),
      renderConsequences(scenario),
    ),
  ),
];

const COLUMNS = {
  "If this step fails": (row) => [
    h(
      "div.row",
      h("strong.text", row.step),
      row.single_point && renderBadge("failed", "single point"),
    ),
    h("code.muted", row.cause),
  ],
  "The run is": (row) =>
    row.reached ? renderResult(row) : h("span.muted", "Reached only after another failure"),
  "What follows": (row) => h("div.small", renderConsequences(row)),
};

export function renderDrillTable(rows) {
  const singlePoints = new Set(rows.filter((row) => row.single_point).map((row) => row.step));
  const summary = singlePoints.size
    ? `It has ${formatCount(singlePoints.size, "single point")} of failure.`
    : "It has no single point of failure.";
  return h(
    "div.scroll-panel.drill",
    h("p.padded.muted", `Worked out without calling any skill. ${summary}`),
    renderTable(COLUMNS, rows),
  );
}
