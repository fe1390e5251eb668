// Navigation in a large graph: search by step path, or cycle through the steps with a given status.

import { getTone, renderBadge } from "../components/badges.js";
import { generateId, h, memoizeRender } from "../dom.js";
import { formatCount, formatStatus } from "../format.js";

export function createSearchBar(initialNodes, onSelect) {
  let [nodes, currentIndex] = [initialNodes, -1];
  const paths = nodes.map((node) => node.path);
  const datalist = h(
    "datalist",
    { id: generateId() },
    paths.map((value) => h("option", { value })),
  );

  function onchange({ target: { value } }) {
    const match = paths.includes(value)
      ? value
      : paths.find((path) => value && path.includes(value));
    if (match) onSelect(match);
  }
  function selectNextWithStatus(status) {
    const nextIndex = nodes.findIndex(
      (node, index) => index > currentIndex && node.status === status,
    );
    currentIndex = nextIndex < 0 ? nodes.findIndex((node) => node.status === status) : nextIndex;
    onSelect(paths[currentIndex]);
  }

  const statusCounts = h(
    "div.row.align-end",
    h("span.muted.small", formatCount(nodes.length, "step")),
  );
  const renderCounts = memoizeRender(statusCounts, (counts) =>
    counts.map(([status, count]) =>
      h(
        "button.link",
        {
          type: "button",
          title: "Go to the next such step",
          onclick: () => selectNextWithStatus(status),
        },
        renderBadge(getTone({ status }), `${count} ${formatStatus(status)}`),
      ),
    ),
  );
  function update(newNodes) {
    nodes = newNodes;
    const groups = [...Map.groupBy(nodes, (node) => node.status)];
    renderCounts(groups.map(([status, members]) => [status, members.length]).sort());
  }

  const label = "Find a step";
  const input = h("input", {
    list: datalist.id,
    placeholder: label,
    "aria-label": label,
    onchange,
  });
  return { element: h("div.row.search-bar", input, datalist, statusCounts), update };
}
