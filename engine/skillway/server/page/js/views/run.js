// The live view of one run.

import { appendQuery, encodePath, postJson } from "../api.js";
import { hasSucceeded, renderConfidenceMeter, renderStatusBadge } from "../components/badges.js";
import { renderDecisionCard } from "../components/decision-card.js";
import { createFileLinkRenderer, renderDownloadButton } from "../components/files.js";
import { renderIcon } from "../components/icons.js";
import { renderResultNotices } from "../components/result-notices.js";
import { renderValue } from "../components/value.js";
import {
  renderActionButton,
  renderCard,
  renderEmptyState,
  renderError,
  renderTable,
  renderTabs,
  renderTimestamp,
} from "../components/widgets.js";
import { h, memoizeRender, setChildren } from "../dom.js";
import { formatDuration } from "../format.js";
import { createGraph } from "../graph/graph.js";
import { isDisplayable, isWithinStep, renderEventList } from "../run/events.js";
import { renderStepPanel, stripItemIndexes } from "../run/step-panel.js";
import { isTerminal, watchRun } from "../run/watcher.js";

const STATUS_PRIORITY = ["failed", "waiting", "running", "degraded"];
const MAX_DECISION_CARDS = 20;

function renderControls({ id, result, request }, reconnect) {
  const errorContainer = h("div");
  const createPostHandler = (endpoint) => async () => {
    await postJson(encodePath`runs/${id}/${endpoint}`);
    reconnect();
  };
  const cancelRun = () =>
    confirm("Cancel this run? What it has done is undone where it can be.") &&
    createPostHandler("cancel")();
  const rerunLink =
    request.name &&
    h(
      "a.button",
      { href: encodePath`#/catalogue/${request.name}?like=${id}` },
      renderIcon("play"),
      "Run again",
    );
  if (isTerminal(result)) return rerunLink;
  return (
    request.may_manage && [
      errorContainer,
      result.status === "interrupted" &&
        renderActionButton("button.primary", "Resume", errorContainer, createPostHandler("resume")),
      renderActionButton("button", "Cancel run", errorContainer, cancelRun),
    ]
  );
}

function renderHeader(run, reconnect) {
  const { id, result, request } = run;
  return [
    h(
      "p.small.muted.text",
      h("a", { href: "#/runs" }, "Runs"),
      ` / ${id} · started by ${request.caller}, `,
      renderTimestamp(result.started_at),
    ),
    h(
      "div.row",
      h("h1", result.name),
      h(
        "span.row",
        { role: "status" },
        renderStatusBadge(result),
        renderConfidenceMeter(result, " confidence"),
      ),
      h("div.row.align-end", renderControls(run, reconnect)),
    ),
  ];
}

function renderSideCards({ id, result, request, files }, renderFileLink) {
  const outputsJson = JSON.stringify(result.outputs);
  const otherFiles = files.filter((file) => !outputsJson.includes(JSON.stringify(file.path)));
  const emptyMessage = isTerminal(result)
    ? "It has none."
    : "They come when the run has succeeded.";
  const hasOutputs = hasSucceeded(result.status) && outputsJson !== "{}";
  const outputsCard = renderCard(
    "Outputs",
    hasOutputs ? renderValue(result.outputs, renderFileLink) : h("p.muted", emptyMessage),
  );
  if (result.status === "degraded")
    outputsCard.firstChild.append(h("span.align-end", renderStatusBadge(result)));
  return [
    outputsCard,
    otherFiles.length > 0 &&
      renderCard(
        otherFiles.length < files.length ? "Other files" : "Files",
        h(
          "div.stack.compact",
          otherFiles.map((file) => renderDownloadButton(id, file)),
        ),
      ),
    Object.keys(request.inputs).length > 0 && renderCard("Inputs", renderValue(request.inputs)),
  ];
}

function renderStepTable(nodes, { steps }, renderStepLink) {
  const getSummary = ({ path }) =>
    Object.hasOwn(steps, path) && steps[path].attempts ? steps[path] : null;
  const columns = {
    Step: (node) => [renderStepLink(node.path), h("div.muted.small", node.detail)],
    Status: renderStatusBadge,
    Confidence: (node) => renderConfidenceMeter(node),
    "Attempts~": (node) => getSummary(node)?.attempts,
    "Took~": (node) =>
      getSummary(node) && h("span.numeric", formatDuration(getSummary(node).seconds)),
  };
  return renderTable(columns, nodes);
}

export async function renderRunView({ name: id, query, signal }) {
  const { run, reconnect } = await watchRun(id, signal, updateView);
  const graph = run.layout instanceof Error ? null : createGraph(run.layout, selectStep);
  const getNodes = () =>
    graph
      ? run.layout.nodes
      : Object.entries(run.result.steps).map(([path, step]) => ({ ...step, path, after: [] }));
  const renderFileLink = (text) => createFileLinkRenderer(id, run.files)(text);
  let selectedPath = query.get("step");

  const renderStepLink = (step) =>
    h("button.link", { type: "button", onclick: () => revealStep(step) }, step);
  function revealStep(step) {
    const node = getNodes().findLast((node) => isWithinStep(stripItemIndexes(step), node.path));
    graph?.revealStep(node?.path);
    selectStep(node?.path);
  }
  function selectStep(step) {
    selectedPath = step;
    history.replaceState(null, "", appendQuery(encodePath`#/runs/${id}`, { step }));
    updateView();
    stepPanel.element.scrollIntoView({ block: "nearest" });
  }

  /** Create a region that `update` re-renders when the value of `getDependencies()` has changed. */
  function createRegion(selector, getDependencies, renderContent) {
    const element = h(selector);
    const render = memoizeRender(element, renderContent);
    return { element, update: () => render(getDependencies()) };
  }
  const getSelectedNode = () => getNodes().find((node) => node.path === selectedPath);
  const countStepEvents = () =>
    run.events.filter((event) => isWithinStep(event.place, selectedPath)).length;
  const header = createRegion(
    "header.heading",
    () => [run.result.status, run.result.tag],
    () => renderHeader(run, reconnect),
  );
  const notices = createRegion(
    "div.stack.compact",
    () => ({ ...run.result, steps: null }),
    () => renderResultNotices(run.result, renderStepLink),
  );
  const decisionCards = createRegion(
    "div.stack.compact",
    () => run.waits,
    () => [
      run.waits
        .slice(0, MAX_DECISION_CARDS)
        .map((wait) => renderDecisionCard(id, wait, reconnect, renderFileLink)),
      run.waits.length > MAX_DECISION_CARDS &&
        h("p.muted", `${run.waits.length - MAX_DECISION_CARDS} more are waiting.`),
    ],
  );
  const sideCards = createRegion(
    "div.stack",
    () => [run.result.status, run.files],
    () => renderSideCards(run, renderFileLink),
  );
  const stepPanel = createRegion(
    "div",
    () =>
      getSelectedNode() && [
        getSelectedNode(),
        countStepEvents(),
        run.result.status,
        run.files.length,
      ],
    () =>
      getSelectedNode() &&
      renderStepPanel(getSelectedNode(), getNodes(), run, renderFileLink, () => selectStep(null)),
  );
  const stepTable = createRegion(
    "div.scroll-panel",
    () => [getNodes(), run.result.steps],
    () => renderStepTable(getNodes(), run.result, renderStepLink),
  );
  const timeline = createRegion(
    "div.stack.padded.scroll-panel",
    () => [run.events.length, run.files.length],
    () => renderEventList(run.events.filter(isDisplayable), renderFileLink),
  );
  const createTabRenderer = (tab) => () => (tab.update(), tab.element);
  const tabs = renderTabs({
    Graph: () => graph?.element ?? h("div.padded", renderError(run.layout)),
    Steps: createTabRenderer(stepTable),
    Timeline: createTabRenderer(timeline),
  });
  const split = h("div.split", tabs, h("div.stack", stepPanel.element, sideCards.element));
  const view = h("div.stack", header.element, notices.element, decisionCards.element, split);

  function updateView() {
    if (run.isNotFound)
      return setChildren(
        view,
        renderEmptyState("ok", "This run no longer waits for you", "Or it has been removed."),
      );
    for (const region of [header, notices, decisionCards, sideCards, stepPanel]) region.update();
    for (const tab of [stepTable, timeline]) if (tab.element.isConnected) tab.update();
    graph?.update(run.layout, run.result.status === "running" ? run.progress : {});
    graph?.selectStep(selectedPath);
  }

  updateView();
  const priorityNode = STATUS_PRIORITY.map((status) =>
    getNodes().find((node) => node.status === status),
  ).find(Boolean);
  graph?.revealStep(selectedPath ?? priorityNode?.path);
  return view;
}
