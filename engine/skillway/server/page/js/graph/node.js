// A graph node: one step, with its fallback branches listed below the label.

import { getTone } from "../components/badges.js";
import { renderIcon } from "../components/icons.js";
import { h, memoizeRender } from "../dom.js";
import { formatStatus } from "../format.js";

export const formatErrorCodes = (branch) => branch.errors.join(", ") || "any error";

const renderBranch = (branch) =>
  h(
    "span.branch",
    {
      "data-tone": branch.tag ?? "medium",
      "data-status": branch.status,
      title: `On ${formatErrorCodes(branch)}`,
    },
    renderIcon("fallback"),
    h("span.truncate", `${branch.used} on ${formatErrorCodes(branch)}`),
    h("b", branch.tag),
  );

function formatState({ status, tag }) {
  if (tag && tag !== "full" && tag !== "none") return tag;
  return status && status !== "ok" ? formatStatus(status) : "";
}

function renderNodeContent(node, progress) {
  const progressBar = progress?.fraction > 0 && h("span.progress-bar");
  if (progressBar) progressBar.style.width = `${progress.fraction * 100}%`;
  return [
    h(
      "span.node-header",
      h("span.node-icon", renderIcon(node.status ?? (node.is_group ? "workflow" : "skill"))),
      h("strong.truncate", node.label),
      h("span.state", formatState(node)),
      h("span.detail.truncate", progress?.message || node.detail),
    ),
    progressBar,
    h("span.branches", node.branches.map(renderBranch)),
  ];
}

export function createNodeButton(node, onclick) {
  const title = `${node.path}: ${node.detail}`;
  const element = h(node.is_group ? "button.node.group" : "button.node", {
    tabindex: -1,
    title,
    onclick,
  });
  const { x: left, y: top, width, height } = node;
  for (const [name, pixels] of Object.entries({ left, top, width, height }))
    element.style[name] = `${pixels}px`;
  const render = memoizeRender(element, renderNodeContent);
  function update(newNode, progress) {
    Object.assign(element.dataset, {
      step: newNode.path,
      tone: getTone(newNode),
      status: newNode.status ?? "",
    });
    element.ariaLabel = [
      newNode.path,
      newNode.status && formatStatus(newNode.status),
      newNode.tag && `${newNode.tag} confidence`,
    ]
      .filter(Boolean)
      .join(", ");
    render(newNode, progress);
  }
  update(node);
  return { node, element, update };
}
