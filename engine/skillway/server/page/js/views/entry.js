// The detail view of a workflow or skill: its signature and its run form.

import { encodePath, getJson } from "../api.js";
import { renderBadge, renderEffectBadge } from "../components/badges.js";
import { renderDrillTable } from "../components/drill.js";
import { renderRunForm } from "../components/run-form.js";
import { renderRunList } from "../components/run-list.js";
import { formatType, getProperties } from "../components/schema.js";
import {
  renderCard,
  renderParagraph,
  renderSection,
  renderTable,
  renderTabs,
} from "../components/widgets.js";
import { h, setChildren } from "../dom.js";
import { createGraph } from "../graph/graph.js";
import { formatErrorCodes } from "../graph/node.js";

function renderAboutPanel(signature) {
  const renderList = (title, items) =>
    items.length > 0 &&
    renderSection(
      title,
      h(
        "ul.bullets",
        items.map((item) => h("li.text", item.request ?? item)),
      ),
    );
  const outputs = getProperties(signature.output_schema);
  const columns = {
    Output: ({ name }) => h("code", name),
    Type: formatType,
    "About~": (property) => property.description,
  };
  return h(
    "div.stack.padded",
    renderParagraph(signature.description || "It has no description."),
    renderList("Use when", signature.use_when),
    renderList("Avoid when", signature.avoid_when),
    renderList("Examples", signature.examples),
    renderList("Error codes", signature.errors),
    renderList("Needs the permissions", signature.permissions),
    outputs.length > 0 && h("div.value-table", renderTable(columns, outputs)),
  );
}

function renderGraphPanel(layout) {
  const details = h("div.stack.compact.padded.small.selected-step", { "aria-live": "polite" });
  const graph = createGraph(layout, (selectedPath) => {
    const node = layout.nodes.find((candidate) => candidate.path === selectedPath);
    const renderBranch = (branch) =>
      renderParagraph(`On ${formatErrorCodes(branch)}, falls back to `, h("b", branch.label));
    const dependencies =
      node.after.length > 0 && renderParagraph(`Waits for ${node.after.join(", ")}`);
    graph.selectStep(selectedPath);
    setChildren(
      details,
      renderParagraph(h("b", node.path), ` · ${node.detail}`),
      dependencies,
      node.branches.map(renderBranch),
    );
  });
  return h("div.stack.no-gap", graph.element, details);
}

export async function renderEntryView({ me, name, query, signal }) {
  const signature = await getJson(encodePath`catalogue/${name}`, signal);
  const isWorkflow = signature.kind === "workflow";
  const [layout, previousRequest] = await Promise.all([
    isWorkflow && getJson(encodePath`catalogue/${name}/graph`, signal),
    query.has("like") && getJson(encodePath`runs/${query.get("like")}/request`, signal),
  ]);
  // Omit masked inputs, or the literal "***" would be submitted as their value.
  const inputs = Object.entries(previousRequest.inputs ?? {}).filter(
    ([, value]) => !JSON.stringify(value).includes("***"),
  );
  const failableSteps =
    me.is_owner && layout ? layout.nodes.filter((node) => node.body).map((node) => node.path) : [];
  let [drillTable, runList] = [];
  const graphPanel = layout && renderGraphPanel(layout);
  const panels = {
    ...(isWorkflow && {
      Graph: () => graphPanel,
      Drill: async () =>
        (drillTable ??= renderDrillTable(
          await getJson(encodePath`catalogue/${name}/drill`, signal),
        )),
    }),
    About: () => renderAboutPanel(signature),
    Runs: async () => (runList ??= await renderRunList({ name: signature.name }, signal)),
  };
  const header = h(
    "header.heading",
    h(
      "p.small.muted",
      h("a", { href: "#/catalogue" }, "Catalogue"),
      signature.domain && ` / ${signature.domain}`,
    ),
    h(
      "div.row",
      h("h1", signature.name),
      renderBadge("accent", `${signature.kind} ${signature.version}`),
      renderEffectBadge(signature.effect),
    ),
    isWorkflow && h("p.muted.narrow", signature.description.split("\n\n")[0]),
  );
  const form = renderCard("Run", renderRunForm(name, signature, new Map(inputs), failableSteps));
  return h("div.stack", header, h("div.split", renderTabs(panels), form));
}
