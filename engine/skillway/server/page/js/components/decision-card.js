// A pending approval or unknown-outcome call, with the decisions that the caller may submit.

import { ApiError, emitEvent, encodePath, parseJson, postJson } from "../api.js";
import { h } from "../dom.js";
import { renderIcon } from "./icons.js";
import { renderDegradation } from "./result-notices.js";
import { renderValue } from "./value.js";
import { renderActionButton, renderNotice, renderParagraph, renderSection } from "./widgets.js";

export function renderDecisionCard(runId, wait, onDecided, renderFileLink) {
  const errorContainer = h("div");
  const renderButton = (selector, label, endpoint, getBody) =>
    renderActionButton(selector, label, errorContainer, async () => {
      await postJson(encodePath`runs/${runId}/${endpoint}`, getBody());
      emitEvent("inbox-changed");
      await onDecided();
    });
  const isApproval = wait.reason === "approval";
  const hasArguments = Object.keys(wait.arguments).length > 0;
  const reasons = wait.degradations.map((degradation) =>
    renderParagraph(h("b", degradation.step), " ", renderDegradation(degradation)),
  );
  const requiredAccess = wait.role ? `the role “${wait.role}”` : "the permission runs.approve";
  const notice = renderNotice(
    "waiting",
    "waiting",
    isApproval ? `${wait.step} waits for approval` : `Did ${wait.step} happen?`,
    h(
      "div.stack.decision",
      renderParagraph(wait.text),
      reasons.length > 0 &&
        renderNotice("medium", "degraded", "It would use degraded data", reasons),
      hasArguments &&
        h(
          "div.card.padded",
          renderSection(wait.skill ?? "Arguments", renderValue(wait.arguments, renderFileLink)),
        ),
      isApproval
        ? renderApprovalButtons(wait, renderButton)
        : wait.may_approve && renderUnknownOutcomeButtons(wait, renderButton),
      !wait.may_approve &&
        h("p.muted.small", `The owner must decide, or someone else with ${requiredAccess}.`),
      errorContainer,
    ),
  );
  return h("section", { "aria-label": `Decision on ${wait.step}` }, notice);
}

const renderApprovalButtons = ({ step, may_approve, may_deny }, renderButton) =>
  h(
    "div.row",
    may_approve &&
      renderButton("button.primary", [renderIcon("ok"), "Approve"], "approve", () => ({ step })),
    may_deny && renderButton("button", "Deny", "approve", () => ({ step, deny: true })),
  );

function renderUnknownOutcomeButtons({ step, needs_output }, renderButton) {
  const label = "If it happened, its output as JSON";
  const outputInput =
    needs_output && h("textarea.mono", { "aria-label": label, placeholder: label });
  function buildDoneBody() {
    try {
      return { done: { [step]: outputInput ? parseJson(outputInput.value) : null } };
    } catch {
      throw new ApiError("INVALID_PARAMS", "Later steps read this call's output. Give it as JSON.");
    }
  }
  return [
    outputInput,
    h(
      "div.row",
      renderButton("button", "It happened", "resume", buildDoneBody),
      renderButton("button", "It did not happen", "resume", () => ({ failed: [step] })),
      renderButton("button", "Do it again", "resume", () => ({ repeat: [step] })),
    ),
  ];
}
