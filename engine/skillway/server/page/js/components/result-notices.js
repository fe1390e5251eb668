// Notices displayed above a result's outputs: errors, degradations and notes.

import { h } from "../dom.js";
import { formatDuration } from "../format.js";
import { hasSucceeded } from "./badges.js";
import { renderNotice, renderParagraph } from "./widgets.js";

const MAX_LINES = 8;

export const renderDegradation = ({ note, age, cause, used }) => [
  `${note} `,
  h(
    "span.muted.small.cause",
    `${cause} → ${used}`,
    age === null ? "" : `, ${formatDuration(age)} old`,
  ),
];

function collapseOverflow(lines) {
  const overflow = lines.slice(MAX_LINES);
  const details =
    overflow.length > 0 && h("details", h("summary", `${overflow.length} more`), overflow);
  return [lines.slice(0, MAX_LINES), details];
}

/** `renderStepLink` renders a step path. */
export function renderResultNotices(result, renderStepLink = (step) => h("b", step)) {
  const { status, error, tag } = result;
  const renderStepMessage = (step, ...children) =>
    renderParagraph(step && [renderStepLink(step), " "], children);
  const reasons = collapseOverflow([
    ...result.degradations.map((degradation) =>
      renderStepMessage(degradation.step, renderDegradation(degradation)),
    ),
    ...result.notes.map((note) => renderParagraph(note)),
  ]);
  const cleanupErrors = result.cleanup_errors.map((cleanupError) =>
    renderStepMessage(cleanupError.step, `${cleanupError.code}: ${cleanupError.message}`),
  );
  const notices = [];
  if (error) {
    const [tone, title] = status === "failed" ? ["failed", "Failed"] : ["neutral", "Cancelled"];
    notices.push(
      renderNotice(
        tone,
        status,
        `${title}: ${error.code}`,
        renderStepMessage(error.step, error.message),
        reasons,
      ),
    );
  } else if (status === "degraded") {
    notices.push(
      renderNotice(tag, "degraded", `Degraded: this result has ${tag} confidence`, reasons),
    );
  } else if (result.degradations.some((degradation) => degradation.confidence < 1)) {
    notices.push(renderNotice(tag, "degraded", `Degraded so far, to ${tag} confidence`, reasons));
  } else if (hasSucceeded(status) && result.confidence < 1) {
    notices.push(
      renderNotice(tag, "note", `An estimate: this result has ${tag} confidence`, reasons),
    );
  } else if (reasons[0].length) {
    notices.push(renderNotice("neutral", "note", "Notes", reasons));
  }
  if (cleanupErrors.length)
    notices.push(
      renderNotice("failed", "failed", "Cleaning up failed", collapseOverflow(cleanupErrors)),
    );
  if (status === "interrupted") {
    notices.push(
      renderNotice(
        "low",
        status,
        "Interrupted",
        renderParagraph("Its process stopped. It can be resumed."),
      ),
    );
  }
  return notices;
}
