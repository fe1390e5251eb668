// A conversation with the model. Its state is kept until the page is reloaded.

import { emitEvent, encodePath, getJson, postJson } from "../api.js";
import { renderConfidenceMeter, renderStatusBadge } from "../components/badges.js";
import { renderDecisionCard } from "../components/decision-card.js";
import { createFileLinkRenderer } from "../components/files.js";
import { renderIcon } from "../components/icons.js";
import { createRunStarter } from "../components/run-form.js";
import { renderValue } from "../components/value.js";
import {
  renderActionButton,
  renderHeading,
  renderNotice,
  renderParagraph,
  renderTabs,
  runAction,
} from "../components/widgets.js";
import { h, setChildren } from "../dom.js";
import { createGraph } from "../graph/graph.js";

const conversationsByCaller = new WeakMap();

async function renderReplyRun({ run_id, name, outputs, ...result }, resumeConversation) {
  const [files, [inboxEntry]] = await Promise.all([
    getJson(encodePath`runs/${run_id}/files`),
    result.waiting.length ? getJson(encodePath`inbox?run_id=${run_id}`) : [],
  ]);
  const renderFileLink = createFileLinkRenderer(run_id, files);
  const link = h("a", { href: encodePath`#/runs/${run_id}` }, name);
  const decisionCards = h("div.stack");
  async function onDecided() {
    await getJson(encodePath`runs/${run_id}?wait=300`);
    setChildren(decisionCards);
    await resumeConversation();
  }
  setChildren(
    decisionCards,
    inboxEntry?.waiting.map((wait) => renderDecisionCard(run_id, wait, onDecided, renderFileLink)),
  );
  return h(
    "div.stack.compact.reply-run",
    h("div.row", link, renderStatusBadge(result), renderConfidenceMeter(result)),
    outputs !== null && renderValue(outputs, renderFileLink),
    decisionCards,
  );
}

async function renderReplyCard(reply, resumeConversation) {
  const runs = reply.results.filter((result) => result.run_id);
  return h(
    "div.card.padded.stack",
    h("div.row", renderStatusBadge(reply), renderConfidenceMeter(reply, " confidence")),
    renderParagraph(reply.text),
    await Promise.all(runs.map((result) => renderReplyRun(result, resumeConversation))),
  );
}

function renderPlanCard({ yaml, notes, graph }) {
  const [errorContainer, startRun] = [h("div"), createRunStarter()];
  const runButton = renderActionButton(
    "button.primary",
    [renderIcon("play"), "Run this plan"],
    errorContainer,
    () => startRun({ yaml }),
  );
  return h(
    "div.stack.compact",
    renderTabs({
      Graph: () => createGraph(graph).element,
      YAML: () => h("div.padded", h("pre", yaml)),
    }),
    renderNotice(
      "neutral",
      "note",
      "Nothing has run yet",
      notes.map((note) => renderParagraph(note)),
    ),
    h("div.row", runButton),
    errorContainer,
  );
}

function renderConversation() {
  const [log, errorContainer] = [h("div.stack", { role: "log" }), h("div")];
  const busyIndicator = h(
    "p.row.muted",
    { role: "status", hidden: true },
    renderIcon("running"),
    "Working…",
  );
  const requestInput = h("textarea", {
    "aria-label": "Request",
    placeholder: "Say what you want done",
    onkeydown,
  });
  let conversationId;

  async function appendToLog(renderEntries) {
    busyIndicator.hidden = false;
    try {
      log.append(...(await renderEntries()));
      busyIndicator.parentNode.scrollIntoView({ block: "end" });
    } finally {
      busyIndicator.hidden = true;
      emitEvent("inbox-changed");
    }
  }
  async function fetchReply(url, request) {
    const reply = await postJson(url, { conversation: conversationId, request });
    conversationId = reply.conversation;
    return renderReplyCard(reply, () =>
      runAction(askButton, errorContainer, () =>
        appendToLog(async () => [await fetchReply("ask/resume")]),
      ),
    );
  }
  const createSubmitHandler = (fetchResponse) => () =>
    appendToLog(async () => {
      const request = requestInput.value;
      const response = await fetchResponse(request);
      if (requestInput.value === request) requestInput.value = "";
      return [h("p.text.request", request), response];
    });
  const askButton = renderActionButton(
    "button.primary",
    "Ask",
    errorContainer,
    createSubmitHandler((request) => fetchReply("ask", request)),
  );
  const fetchPlan = async (goal) => renderPlanCard(await postJson("plan", { goal }));
  const planButton = renderActionButton(
    "button",
    "Plan a workflow",
    errorContainer,
    createSubmitHandler(fetchPlan),
  );
  const resetButton = renderActionButton(
    "button.ghost.align-end",
    "New conversation",
    errorContainer,
    () => {
      conversationId = undefined;
      setChildren(log);
    },
  );
  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    askButton.click();
  }
  return h(
    "div.stack",
    log,
    busyIndicator,
    errorContainer,
    h(
      "div.card.padded.field",
      requestInput,
      h("div.row.buttons", askButton, planButton, resetButton),
    ),
  );
}

export function renderAskView({ me }) {
  if (!conversationsByCaller.has(me)) conversationsByCaller.set(me, renderConversation());
  const description = "A model chooses what to run, or drafts a workflow for you to look over.";
  const setupHint = renderParagraph(
    "Set SKILLWAY_MODEL and OPENAI_BASE_URL, or “model” in skillway.yaml.",
  );
  return h(
    "div.stack.narrow",
    renderHeading("Ask", description),
    !me.has_model && renderNotice("medium", "note", "No model is set", setupHint),
    conversationsByCaller.get(me),
  );
}
