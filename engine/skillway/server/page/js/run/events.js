// Renders a run's journal events.

import { renderBadge } from "../components/badges.js";
import { renderValue } from "../components/value.js";
import { paginateItems, renderParagraph, renderSection } from "../components/widgets.js";
import { h } from "../dom.js";
import { formatDuration } from "../format.js";

const DECISION_LABELS = {
  approve: "Approved",
  deny: "Denied",
  expire: "Nobody decided in time",
  done: "Said to have happened",
  failed: "Said not to have happened",
  repeat: "To be done again",
};

function describeCall(event, renderFileLink) {
  const attempt = event.key.match(/#(\d+)[^/#]*$/)?.[1];
  const name = `${event.purpose === "undo" ? "Undo: " : ""}${event.skill.split("@")[0]}`;
  const title = attempt ? `${name}, attempt ${attempt}` : name;
  const annotation = "reused" in event ? "reused" : formatDuration(event.seconds ?? 0);
  const isTruncated = typeof event.arguments === "string";
  const argumentsSection = renderSection(
    isTruncated ? "Arguments (their start)" : "Arguments",
    renderValue(event.arguments, renderFileLink),
  );
  if ("output" in event) {
    const incompleteNotes = (event.incomplete ?? []).map(([, note]) =>
      renderParagraph(renderBadge("medium", "incomplete"), " ", note),
    );
    const outputSection = renderSection("Output", renderValue(event.output, renderFileLink));
    return {
      tone: incompleteNotes.length ? "medium" : "full",
      title,
      annotation,
      body: [incompleteNotes, argumentsSection, outputSection],
    };
  }
  if (!event.error)
    return (
      "withdrawn" in event && {
        tone: "neutral",
        title,
        annotation: "cancelled",
        body: argumentsSection,
      }
    );
  const traceback =
    event.traceback && h("details", h("summary", "Traceback"), h("pre", event.traceback));
  const errorMessage = renderParagraph(
    renderBadge("failed", event.error.code),
    " ",
    event.error.message,
  );
  return { tone: "failed", title, annotation, body: [errorMessage, traceback, argumentsSection] };
}

const EVENT_FORMATTERS = {
  call: describeCall,
  branch: ({ used, cause, note, error }) => ({
    tone: error ? "failed" : "medium",
    title: `${error ? "Could not fall" : "Fell"} back to ${used} after ${cause}`,
    body: renderParagraph(error?.message ?? note),
  }),
  question: (event) => ({
    tone: "waiting",
    title: "Asked a person",
    body: renderParagraph(event.text),
  }),
  decision: ({ verdict, by }) => ({
    tone: "waiting",
    title: DECISION_LABELS[verdict] + (by ? ` by ${by}` : ""),
  }),
  sleep: ({ seconds }) => ({ tone: "neutral", title: `Waited ${formatDuration(seconds)}` }),
  cancel: ({ message }) => ({ tone: "neutral", title: message }),
  rejected: () => ({ tone: "failed", title: "The output did not meet “expect”" }),
  undone: () => ({ tone: "neutral", title: "Undone" }),
};

export const isDisplayable = (event) =>
  event.event in EVENT_FORMATTERS && !(event.event === "call" && "hold" in event);

export const isFailureEvent = (event) =>
  "error" in event || ["branch", "rejected"].includes(event.event);

export const isWithinStep = (location, stepPath) =>
  location.startsWith(stepPath) && /^($|[/~!])/.test(location.slice(stepPath.length));

/** The step path is omitted from events whose path equals `currentStepPath`. */
export function renderEventList(events, renderFileLink, currentStepPath) {
  const list = h("div.stack");
  const moreButton = paginateItems(list, events, (event) => {
    const { tone, title, annotation, body } = EVENT_FORMATTERS[event.event](event, renderFileLink);
    const stepPath = event.key.replace(/[#+]\d+|~\d+$|!.*/g, "");
    const time = new Date(event.time).toLocaleTimeString(undefined, { hour12: false });
    return h(
      "div.stack.compact.event",
      { "data-tone": tone },
      h(
        "div.row",
        h("strong", title),
        h("span.muted.small.numeric.align-end", annotation ? `${annotation} · ${time}` : time),
      ),
      stepPath && stepPath !== currentStepPath && h("code.muted.text", stepPath),
      body,
    );
  });
  return [list, moreButton];
}
