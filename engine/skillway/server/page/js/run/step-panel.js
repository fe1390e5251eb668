// Details of one step: its degradations, and each attempt with its arguments and output.

import { renderConfidenceMeter, renderStatusBadge } from "../components/badges.js";
import { renderDegradation } from "../components/result-notices.js";
import { renderIconButton, renderNotice, renderParagraph } from "../components/widgets.js";
import { h } from "../dom.js";
import { formatCount, formatDuration } from "../format.js";
import { isDisplayable, isFailureEvent, isWithinStep, renderEventList } from "./events.js";

const MAX_REASONS = 5;
const FAILURE_SECTION_THRESHOLD = 20;

export const stripItemIndexes = (path) => path.replace(/\[\d+\]/g, "");

/** Return the degraded steps among the transitive dependencies of `node`. */
function findDegradedUpstream(node, nodes) {
  const nodesByPath = new Map(nodes.map((other) => [other.path, other]));
  const visited = new Set([node]);
  for (const { after, parent } of visited) {
    for (const path of [...after, parent])
      if (nodesByPath.has(path)) visited.add(nodesByPath.get(path));
  }
  return [...visited].filter(
    (other) => other.status === "degraded" && !isWithinStep(node.path, other.path),
  );
}

function renderDegradationNotice(node, nodes, { degradations }, events) {
  const getDegradations = (path) =>
    degradations.filter(({ step }) => isWithinStep(stripItemIndexes(step), path));
  const direct = getDegradations(node.path);
  if (node.status !== "degraded" && !(node.status === "skipped" && direct.length)) return null;
  const inherited = new Set(
    findDegradedUpstream(node, nodes).flatMap(({ path }) => getDegradations(path)),
  );
  const lines = [
    ...direct.map((degradation) =>
      renderParagraph(
        degradation.step !== node.path && h("b", `${degradation.step} `),
        renderDegradation(degradation),
      ),
    ),
    ...[...inherited].map((degradation) =>
      renderParagraph(
        "It comes after ",
        h("b", degradation.step),
        ": ",
        renderDegradation(degradation),
      ),
    ),
  ];
  // The result lists degradations only after the run stops, so fall back to the branch events.
  const latestNote = events.findLast((event) => event.event === "branch" && event.note)?.note;
  const visibleLines = lines.length
    ? lines.slice(0, MAX_REASONS)
    : renderParagraph(latestNote ?? "What it read or got was degraded.");
  const overflowLine =
    lines.length > MAX_REASONS && renderParagraph(`And ${lines.length - MAX_REASONS} more.`);
  return renderNotice(node.tag, "degraded", "Why it is degraded", visibleLines, overflowLine);
}

export function renderStepPanel(node, nodes, run, renderFileLink, onClose) {
  const stepEvents = run.events.filter((event) => isWithinStep(event.place, node.path));
  const events = stepEvents.filter(isDisplayable);
  const endEvent = stepEvents.findLast(
    (event) => event.event === "step" && event.place === node.path,
  );
  const statistics =
    endEvent?.attempts > 0 &&
    `${formatCount(endEvent.attempts, "attempt")}, ${formatDuration(endEvent.seconds)}`;
  const { error } = run.result;
  const causedFailure = error && isWithinStep(stripItemIndexes(error.step), node.path);
  const failureEvents =
    events.length > FAILURE_SECTION_THRESHOLD ? events.filter(isFailureEvent) : [];
  return h(
    "section.card.step-panel",
    { "aria-label": `Step ${node.path}` },
    h(
      "header.row",
      h("h2", node.path),
      h("span.align-end", renderIconButton("failed", "Close the step", onClose)),
    ),
    h(
      "div.stack.padded",
      h(
        "div.row",
        renderStatusBadge(node),
        renderConfidenceMeter(node),
        h("span.muted.small.align-end", statistics),
      ),
      renderDegradationNotice(node, nodes, run.result, events),
      causedFailure && renderNotice("failed", "failed", error.code, renderParagraph(error.message)),
      failureEvents.length > 0 && [
        h("h3", "What went wrong"),
        renderEventList(failureEvents, renderFileLink, node.path),
        h("h3", "Everything"),
      ],
      events.length
        ? renderEventList(events, renderFileLink, node.path)
        : h("p.muted", "No call is recorded for it."),
    ),
  );
}
